"""The fragment `binabik.brain._module.<name>` documents what follows from that module's OPTIONS and its name."""

from __future__ import annotations

import json
import re
from dataclasses import MISSING
from importlib import import_module
from typing import Any

from ..module_utils._ansible.options import Options
from ..module_utils._settings.fields import Setting
from ..module_utils._settings.host import Host

_PLUGINS = __name__.rsplit(".", 2)[0]
_INTERNAL = "Only the collection's own playbooks and roles use this module. It may change in any release."
_COMMON_RESULTS = (
    "Like every module that works on a brain host, it returns C(actions) (each change and its cause), C(report) (the "
    "lines that it prints), C(lacks) (the roles that have to run first) and, if it refuses, C(faults)."
)


def markup(doc: str) -> str:
    """A setting's Markdown as Ansible's markup."""
    return re.sub(r"`([^`]*)`", r"C(\1)", doc)


def _setting_doc(setting: Setting) -> dict[str, Any]:
    fallback = f"Left out, it is the variable C({setting.variable})"
    if setting.default is MISSING:
        fallback += ". One of the two is required"
    elif isinstance(setting.default, bool):
        fallback += f", or else V({json.dumps(setting.default)})"
    elif setting.default and isinstance(setting.default, str | int | float):
        fallback += f", or else V({setting.default})"
    return {"description": [markup(setting.doc), f"{fallback}."], "type": "raw"}


def _fragment(name: str) -> dict[str, Any]:
    module = import_module(f"{_PLUGINS}.modules.{name}")
    # A module that runs on the controller alone has no code, so its action plugin has the options.
    code = module if hasattr(module, "main") else import_module(f"{_PLUGINS}.action.{name}")
    options = getattr(code, "OPTIONS", Options())
    own = {key: {part: value for part, value in spec.items() if part != "no_log"} for key, spec in options.own.items()}
    fragment: dict[str, Any] = {
        "author": "The binabik.brain maintainers (@binabik)",
        "options": {**{each.name: _setting_doc(each) for each in options.settings}, **own},
        "attributes": {
            "check_mode": {"description": "Can predict its changes without making them.", "support": "full"},
            "diff_mode": {
                "description": "Says what changed, or would change. A secret shows as its name only.",
                "support": "N/A" if name.endswith("_info") else "full",
            },
        },
        "notes": [_INTERNAL] if "(internal)\n" in module.DOCUMENTATION else [],
    }
    if Host in options.sections:
        fragment["requirements"] = ["Python 3.10 or later", "python3-docker", "python3-yaml", "python3-dotenv"]
        fragment["notes"].append(_COMMON_RESULTS)
    return fragment


class ModuleDocFragment:
    def __getattr__(self, name: str) -> str:
        # Ansible asks for the last part of the fragment's name, in capitals.
        if not name.isupper() or name == "DOCUMENTATION":
            raise AttributeError(name)
        return json.dumps(_fragment(name.lower()))
