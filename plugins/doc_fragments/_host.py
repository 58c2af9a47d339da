"""The options of every module that works on a brain host, built from the engine's own definitions."""

from __future__ import annotations

import json

import yaml

from ..module_utils._settings.fields import settings_of
from ..module_utils._settings.host import Host
from ._common import ModuleDocFragment as Common


def _option(name: str, doc: str, default: object) -> dict[str, object]:
    fallback = f"Left out, it is the variable C(brain_{name})"
    if default and isinstance(default, str | int | float):
        fallback += f", or else V({default})"
    return {"description": [doc, f"{fallback}."], "type": "raw"}


class ModuleDocFragment:
    # It includes _common and _common.sealed, since one fragment cannot extend another.
    DOCUMENTATION = json.dumps(
        {
            **yaml.safe_load(Common.DOCUMENTATION),
            "options": {
                **yaml.safe_load(Common.SEALED)["options"],
                **{each.name: _option(each.name, each.doc, each.default) for each in settings_of(Host)},
            },
            "requirements": ["Python 3.10 or later", "python3-docker", "python3-yaml", "python3-dotenv"],
        }
    )
