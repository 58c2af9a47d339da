"""What the stand-in brain reads at start, and every reason in it to refuse to start."""

import os
import re

import yaml

from .wire import die, log, switch

_OVERRIDE_KEYS = {
    "planner",
    "reasoners.planner",
    "scenarios_file",
    "agent.max_llm_steps",
    "llm.model",
    "observability.shutdown_budget_s",
}
_FEATURES = {
    *("robot_control", "recoveries", "fleet", "cost", "config", "waypoints", "demo"),
    *("credentials", "api", "logs", "stats", "missions", "skills", "*"),
}
_DEFAULT_PROFILES = "/opt/prompts/system_prompts.default.yaml"
# As in Hydra's grammar, quotes keep a value's spaces.
_WORD = re.compile(r"""(?:'(?:\\.|[^'\\])*'|"(?:\\.|[^"\\])*"|\S)+""")
_REASONERS = ("chat_llm", "planner", "watchdog_observer", "watchdog_body")
_VARIABLE = re.compile(r"\$\{(\w+)\}")


def check_environment(environ):
    if not re.fullmatch(r"[A-Za-z0-9_-]*", environ.get("ROBOT_ID", "")):
        die("ROBOT_ID must match [A-Za-z0-9_-]+")
    if environ.get("BINABIK_SECRETS_BACKEND", "env") not in ("env", "google", "infisical"):
        die("BINABIK_SECRETS_BACKEND must be env, google or infisical")


def overrides(environ):
    known = _OVERRIDE_KEYS | set(environ.get("STANDIN_OVERRIDE_KEYS", "").split(","))
    known.add(environ.get("STANDIN_MODEL_KEY", "planner.model"))
    text, separator = environ.get("RVC_OVERRIDES", ""), environ.get("STANDIN_OVERRIDES_SEPARATOR")
    found = {}
    for word in text.split(separator) if separator and text else _WORD.findall(text):
        key, equals, value = word.partition("=")
        # Hydra lets "+key" add a key that the configuration lacks.
        if not equals or not (key in known or key.startswith("+")):
            die(f"Could not override '{key}': no such key")
        found[key.lstrip("+")] = value.strip("'\"")
    if found.get("planner", "anthropic") not in ("anthropic", "groq"):
        die(f"Could not find 'planner/{found['planner']}'")
    return found


def reasoners(environ, overrides):
    """Which are on. An override wins over the variable, and with no planner the other three go too."""
    settings = {
        name: overrides.get(f"reasoners.{name}", environ.get(f"REASONER_{name.upper()}", "true")) for name in _REASONERS
    }
    return {name: "false" not in (setting.lower(), settings["planner"].lower()) for name, setting in settings.items()}


def active_profile(path):
    if path is None and not os.access(_DEFAULT_PROFILES, os.F_OK):
        return None
    profiles = _load(path or _DEFAULT_PROFILES)
    if not all(isinstance(profile, dict) for profile in profiles.values()):
        die("invalid profiles file: every profile must be a map")
    for name, profile in profiles.items():
        _check_ancestry(name, profiles)
        if not re.fullmatch(r"#[0-9a-fA-F]{6}", str(profile.get("brand", {}).get("accent", "#000000"))):
            die(f"invalid profiles file: {name} has a bad accent")
        if unknown := set(profile.get("unlocked", [])) - _FEATURES:
            die(f"invalid profiles file: {name} unlocks the unknown feature {min(unknown)}")
    return next((name for name, profile in profiles.items() if not profile.get("abstract")), None)


def servers(environ):
    """Each MCP server's name, mapped to its URL and header line."""

    def expand(text):
        return _VARIABLE.sub(lambda match: environ.get(match[1], ""), text)

    path = environ.get("ROBOTS_FILE", "/app/config/robot.yaml")
    list_key = environ.get("STANDIN_LIST_KEY", "servers")
    listed = _load(path).get(list_key) if "ROBOTS_FILE" in environ or os.access(path, os.F_OK) else None
    found = {}
    for entry in [] if switch("NO_MANIFEST") else listed or []:
        if url := expand(entry["url"]):
            header = entry.get("header", "")
            if not all(environ.get(variable) for variable in _VARIABLE.findall(header)):
                log(f"server {entry['name']} attached WITHOUT its {header.partition(':')[0]} header")
                header = ""
            found[entry["name"]] = (url, expand(header))
    extras = environ.get("EXTRA_MCP_SERVERS", "").split(environ.get("STANDIN_SERVERS_SEPARATOR", ","))
    for number, url in enumerate(filter(None, extras), 1):
        found[f"extra-{number}"] = (url, environ.get("EXTRA_MCP_HEADER", ""))
    if not found:
        log("no MCP servers resolved")
    return found


def _check_ancestry(name, profiles):
    chain = [name]
    while (parent := profiles[chain[-1]].get("extends")) is not None:
        if parent in chain or parent not in profiles:
            die(f"invalid profiles file: {name} has {'a circular' if parent in chain else 'an unknown'} extends")
        chain.append(parent)


def _load(path):
    try:
        with open(path, "rb") as file:  # noqa: PTH123 (pathlib is slow to import)
            document = yaml.safe_load(file) or {}
    except (OSError, yaml.YAMLError) as error:
        die(f"cannot read {path}: {error}")
    if not isinstance(document, dict):
        die(f"cannot read {path}: not a map")
    return document
