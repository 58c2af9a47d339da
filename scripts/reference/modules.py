"""The index of modules, and meta/runtime.yml."""

from __future__ import annotations

from importlib import import_module
from pathlib import Path
from typing import Any, NamedTuple

import yaml

from ansible_collections.binabik.brain.plugins.module_utils._settings.host import Host

_PLUGINS = Path(__file__).parents[2] / "plugins"
# Modules that use the action plugin of another.
_SHARED_ACTIONS = {
    "brain_update": "brain_image",
    "google_secret": "sealed_module",
    "brain_v42": "companion",
    "agentibrain": "companion",
    "companion_info": "companion",
}


class Module(NamedTuple):
    name: str
    summary: str
    examples: str
    on_host: bool

    @property
    def internal(self) -> bool:
        return self.summary.endswith("(internal)")


def modules() -> list[Module]:
    found = []
    for name in sorted(path.stem for path in _PLUGINS.glob("modules/*.py")):
        code = import_module(f"ansible_collections.binabik.brain.plugins.modules.{name}")
        on_host = Host in getattr(getattr(code, "OPTIONS", None), "sections", ())
        summary = yaml.safe_load(code.DOCUMENTATION)["short_description"]
        found.append(Module(name, summary, code.EXAMPLES.strip(), on_host))
    return found


def runtime() -> dict[str, Any]:
    routes = {}
    for each in modules():
        action = _SHARED_ACTIONS.get(each.name, "host_module" if each.on_host else "sealed_module")
        if each.name in _SHARED_ACTIONS or not (_PLUGINS / f"action/{each.name}.py").exists():
            routes[each.name] = {"action_plugin": f"binabik.brain.{action}"}
    return {
        "requires_ansible": ">=2.19.0",
        "action_groups": {"host": [each.name for each in modules() if each.on_host]},
        "plugin_routing": {"modules": routes},
    }


def index() -> str:
    public = [each for each in modules() if not each.internal]
    internal = ", ".join(f"`{each.name}`" for each in modules() if each.internal)
    lines = ["## Public modules", "", "| Module | Purpose | In the group `host` |", "| --- | --- | --- |"]
    lines += [
        f"| [`{each.name}`](#{each.name}) | {each.summary} | {'yes' if each.on_host else ''} |" for each in public
    ]
    for each in public:
        lines += ["", f"### {each.name}", "", "```yaml", each.examples, "```"]
    lines += ["", "## Internal modules", ""]
    lines += [
        "Only the collection's own playbooks and roles use these, and they may change in any release:",
        f"{internal}.",
    ]
    return "\n".join(lines) + "\n"
