"""Say what the next `site` run will undo of a change made on the command line."""

from __future__ import annotations

import json
from collections.abc import Mapping
from typing import Any

from ...module_utils._base.errors import Refused
from ...module_utils._files.layout import Layout
from ...module_utils._settings import values
from ...module_utils._settings.host import Host
from ...module_utils._settings.instance import Instance, robot_id_of
from ...module_utils._settings.validate import parse_host
from ...module_utils._state.records import State
from .flags import SETTINGS


def after_up(state: State, layout: Layout, name: str) -> list[str]:
    """`layout.host` has the brain's new settings."""
    if (declared := _declared(state, name)) is None:
        return []
    try:
        inventory = parse_host({**state.settings, "instances": [declared]})
    except Refused:
        return [f"{name}: the inventory manages it, so the next site run gives it the inventory's settings again"]
    inventory_instance, new_instance = (
        inventory.instances[0],
        next(each for each in layout.host.instances if each.name == name),
    )
    if not inventory_instance.present:
        return [f"{name}: the inventory says state: absent, so {_next_run(declared)} removes it"]
    now, then = (
        _effective_settings(layout, layout.host, new_instance),
        _effective_settings(layout, inventory, inventory_instance),
    )
    # `site` lets a longer BRAIN_STOP_TIMEOUT stand, and puts a shorter one right.
    now["stop_timeout"] = new_instance.stop_timeout or min(layout.host.stop_timeout, inventory.stop_timeout)
    then["stop_timeout"] = inventory.stop_timeout_of(inventory_instance)
    # A brain keeps its port for good unless the inventory gives it one.
    differing = [key for key in SETTINGS if now[key] != then[key] and (key != "port" or inventory_instance.port)]
    changes = [
        f"{key} {_shown(new_instance.declared.get(key, now[key]))} -> {_shown(declared.get(key, then[key]))}"
        if key != "env"
        else f"env {', '.join(sorted({variable for variable, _ in now[key].items() ^ then[key].items()}))}"
        for key in differing
    ]
    if not changes:
        return []
    return [f"{name}: the inventory manages it, so {_next_run(declared)} reverts: {'; '.join(changes)}"]


def after_down(state: State, name: str) -> list[str]:
    declared = _declared(state, name)
    if declared is None or declared.get("state") == "absent":
        return []
    return [f"{name}: the inventory manages it, so the next site run starts it again; set state: absent there"]


def _declared(state: State, name: str) -> dict[str, Any] | None:
    return state.instances[name].inventory if name in state.instances else None


def _next_run(declared: Mapping[str, Any]) -> str:
    return "the next site run that names it" if values.boolean(declared.get("hold", False)) else "the next site run"


def _effective_settings(layout: Layout, host: Host, instance: Instance) -> dict[str, Any]:
    """The settings with their defaults and paths spelt out, so that two ways to say one thing compare equal."""
    found = {key: getattr(instance, key) for key in SETTINGS}
    found.update(image=host.image_of(instance), secrets_file=layout.secrets_file(instance))
    found["robot_id"] = robot_id_of(instance, instance.robot) if instance.robot else instance.robot_id
    found["manifest"] = instance.manifest and layout.manifest(instance.manifest)
    found["profiles_file"] = instance.profiles_file and layout.resolve(instance.profiles_file)
    return found


def _shown(value: object) -> str:
    text = (
        value
        if isinstance(value, str)
        else json.dumps(value, default=lambda each: getattr(each, "__dict__", str(each)))
    )
    return "unset" if text in ("", "null", "{}", "[]") else text
