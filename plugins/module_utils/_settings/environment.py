"""The rules for environment variables, wherever they come from: the inventory, brain.env or a secrets file."""

from __future__ import annotations

import re
from collections.abc import Mapping

from . import values
from .fields import MAX_ITEMS, Invalid, Problems

MAX_VALUE_BYTES = 60_000
SHORTEST_OPERATOR_KEY = 16
MEMORY_KEYS = ("MEMORY_TOKEN", "MEMORY_ROBOT_TOKENS")
# The robot tokens that the collection generates. They have a key of their own, since the inventory may own the map.
GENERATED_TOKENS = "MEMORY_GENERATED_TOKENS"
TOKEN_MAPS = (GENERATED_TOKENS, "MEMORY_ROBOT_TOKENS")
# Keys of brain.env that no brain gets.
HOST_ONLY_KEYS = (*MEMORY_KEYS, GENERATED_TOKENS)
STORE_BACKENDS = ("google", "infisical")
KEY_PATH = "GOOGLE_APPLICATION_CREDENTIALS"
# By the setting that gives each.
TENANT_KEYS = {"customer": "ROBOT_CUSTOMER", "factory": "ROBOT_FACTORY"}
PROVIDER_KEYS = ("ANTHROPIC_API_KEY", "GROQ_API_KEY")
# Each is computed per brain; the value says where to set it.
DERIVED = {
    "BRAIN_NAME": "name",
    "ROBOT_HOST": "robot",
    "ROBOT_ID": "robot_id",
    "ROBOT_PROFILE": "profile",
    "MEMORY_URL": "memory",
    "MEMORY_AUTH_TOKEN": "memory",
    "EXTRA_MCP_SERVERS": "servers",
    "RVC_OVERRIDES": "overrides",
}
# The brain no longer reads these, and the old brainctl keeps them from it.
RETIRED = ("PERCEPTION_URL", "EPISODIC_URL")
# No env file can give a brain one of these. A file's RVC_OVERRIDES goes beneath the instance's own.
IGNORED_IN_FILES = frozenset({*DERIVED, *RETIRED} - {"RVC_OVERRIDES"})
# A name with one of these endings is a secret beyond doubt.
SECRET_ENDINGS = ("_KEY", "_TOKEN", "_SECRET", "_PASSWORD", "_HASH")
_SECRET_NAME = re.compile(r"KEY|TOKEN|SECRET(?!S_)|PASS|HEADER|HASH|AUTH|DSN")
_PUBLIC_NAME = re.compile(
    r"REASONER_\w+|SKILL_LIBRARY_VISIBLE|ROBOT_(CUSTOMER|FACTORY)|BINABIK_SECRETS_BACKEND|GOOGLE_SECRETS_PROJECT"
    r"|GOOGLE_APPLICATION_CREDENTIALS|INFISICAL_(URL|ENVIRONMENT)|BRAIN_NAME|ROBOT_(HOST|ID|PROFILE)|ROBOTS_FILE"
    r"|MEMORY_URL|RVC_OVERRIDES"
)
_BEARER = re.compile(r"[!-~]+")
_MOST_BLANKS = 1000
_LONG_GAP = re.compile(rf"(?<![^\S\r\n])[^\S\r\n]{{{_MOST_BLANKS + 1}}}")

variable_name = values.matching(r"[A-Za-z_][\w.-]*", "a variable name: letters, digits and _")


def is_variable_name(key: object) -> bool:
    try:
        variable_name(key)
    except Invalid:
        return False
    return True


def is_secret(key: str, declared_plain: bool = False) -> bool:
    """Whether a variable's value has to be hidden. One that nobody declared plain is a secret until known otherwise."""
    return bool(_SECRET_NAME.search(key.upper())) if declared_plain else not _PUBLIC_NAME.fullmatch(key)


def is_named_like_a_secret(key: str) -> bool:
    """Whether the name itself suggests a secret. `is_secret` also counts names that it does not know."""
    return is_secret(key) and is_secret(key, declared_plain=True)


def uses_store(env: Mapping[str, str]) -> bool:
    """Whether a brain with these variables fetches its keys from a secret store."""
    return env.get("BINABIK_SECRETS_BACKEND") in STORE_BACKENDS


def robot_tokens(text: str) -> dict[str, str]:
    """Parse MEMORY_ROBOT_TOKENS into tokens by robot id."""
    robots: dict[str, str] = {}
    tokens: dict[str, str] = {}
    for position, entry in enumerate(filter(str.strip, text.split(",")), 1):
        robot_id, _, token = (part.strip() for part in entry.partition(":"))
        if not re.fullmatch(r"[\w-]+", robot_id, re.ASCII) or not _BEARER.fullmatch(token):
            raise Invalid(f"entry {position} is not <robot id>:<token>; write it like rap-1:tokenA,rap-2:tokenB")
        if robot_id in tokens:
            raise Invalid(f"entry {position} repeats an earlier robot id; keep one")
        if robots.setdefault(token, robot_id) != robot_id:
            raise Invalid(f"entry {position} repeats an earlier token, so two robots would share a memory")
        tokens[robot_id] = token
    return tokens


def tokens_in(text: str) -> dict[str, str]:
    """Like `robot_tokens`, but empty for a faulty map, which `check_value` reports."""
    try:
        return robot_tokens(text)
    except Invalid:
        return {}


def all_robot_tokens(host_values: Mapping[str, str]) -> dict[str, str]:
    """Every robot's token in brain.env, by robot id. One that was given wins over one that was generated."""
    return {robot_id: token for key in TOKEN_MAPS for robot_id, token in tokens_in(host_values.get(key, "")).items()}


def token_map(tokens: Mapping[str, str]) -> str:
    return ",".join(f"{robot_id}:{token}" for robot_id, token in tokens.items())


def check_value(key: str, value: str) -> None:
    """Raise `Invalid` for a value that the engine, the brain or memory would reject."""
    if re.search(r"[\x00\ud800-\udfff]", value):
        raise Invalid("holds a NUL or a broken character, which no environment can carry")
    if len(value.encode()) > MAX_VALUE_BYTES:
        raise Invalid(f"is over the limit of {MAX_VALUE_BYTES} bytes; mount a file instead")
    if not value:
        return
    if key == "OPERATOR_KEY" and len(value) < SHORTEST_OPERATOR_KEY:
        raise Invalid(f"needs {SHORTEST_OPERATOR_KEY} characters or more; remove it to have one generated")
    if key == "ADMIN_PASSWORD_HASH" and not re.fullmatch(r"\$argon2(id|i|d)(\$[^$\s]+){3,4}", value):
        raise Invalid("must be a whole Argon2 hash ($argon2id$...), never the password itself")
    if key == "BINABIK_SECRETS_BACKEND":
        values.one_of("env", *STORE_BACKENDS)(value)
    if key == "MEMORY_TOKEN" and not _BEARER.fullmatch(value):
        raise Invalid("is sent as a bearer token, so it can hold only visible ASCII characters")
    if key in TOKEN_MAPS:
        robot_tokens(value)


def check_blanks(line: str) -> None:
    """The distributions' dotenv takes quadratic time over a run of blanks."""
    if _LONG_GAP.search(line):
        raise Invalid(f"has more than the limit of {_MOST_BLANKS} blanks in a row")


def needs_quotes(value: str) -> bool:
    """Whether an env file has to quote the value, which `docker run --env-file` would then misread."""
    return value != value.strip() or value.startswith(("'", '"', "#")) or bool(re.search(r"\s#", value))


def _value(raw: object) -> str:
    if isinstance(raw, bool):
        return str(raw).lower()
    if not isinstance(raw, str):
        raise Invalid("must be text; put it in quotes, since YAML reads 0755 and 1.10 as other numbers")
    if re.search(r"[\r\n]", raw):
        raise Invalid("must be one line; trim it, or mount a file instead")
    check_blanks(raw)
    if needs_quotes(raw) and raw.endswith("\\"):
        raise Invalid("needs quotes and ends in a backslash, which an env file cannot hold")
    return str(raw)


def _variable_problems(key: str, value: str, for_one_brain: bool) -> Problems:
    if key in DERIVED:
        return [(key, f"is derived for each brain; use the instance's {DERIVED[key]} setting")]
    # Hosts have stored instances' `env`, which has to stay readable. The planner drops these from it.
    if key in RETIRED and not for_one_brain:
        return [(key, "is retired, and no brain gets it; remove it")]
    if key == GENERATED_TOKENS:
        return [(key, "is written by the collection; put your own tokens in MEMORY_ROBOT_TOKENS")]
    if for_one_brain and key in MEMORY_KEYS:
        return [(key, "belongs to the whole host; move it to brain_secret_env")]
    if key in ("OPERATOR_KEY", "MEMORY_TOKEN") and not value:
        return [(key, "is empty; give it a value, or remove it to have one generated")]
    try:
        check_value(key, value)
    except Invalid as invalid:
        return invalid.under(key)
    return []


def variables(*, for_one_brain: bool) -> values.Parser[dict[str, str]]:
    def parse(raw: object) -> dict[str, str]:
        problems: Problems = []
        try:
            found = values.mapping_of(variable_name, _value)(raw)
        except Invalid as invalid:
            if not isinstance(raw, Mapping) or len(raw) > MAX_ITEMS:
                raise
            problems = invalid.problems
            faulty = {key for key, _ in problems}
            named = {key: value for key, value in raw.items() if is_variable_name(key) and key not in faulty}
            found = {key: value for key, value in named.items() if isinstance(value, str)}
        problems += [
            problem for key, value in found.items() for problem in _variable_problems(key, value, for_one_brain)
        ]
        if problems:
            raise Invalid(problems)
        return found

    return parse
