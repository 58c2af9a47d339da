"""The shape of a robot manifest: the MCP servers that a brain attaches."""

from __future__ import annotations

import re
from collections.abc import Mapping
from dataclasses import MISSING, dataclass
from typing import Any

from . import values
from .contract import MEMORY
from .fields import Invalid, Problems, check_count, read_settings, setting, shown_key

VARIABLE = re.compile(r"\$\{(\w+)\}")
DEFAULT_MANIFEST = "r1"


def _url(raw: object) -> str:
    url = values.text(raw)
    if not url.startswith("${"):
        values.server_url(VARIABLE.sub("1", url))
    return url


@dataclass(frozen=True)
class Server:
    name: str = setting(values.text, "The name that the brain reports it under.", MISSING)
    url: str = setting(_url, "Its address. The container expands `${VAR}`.", MISSING)
    blocking: tuple[str, ...] = setting(values.list_of(values.text), "Tools that the brain waits for.", tuple)
    header: str | None = setting(values.text, "A whole header line to send.")
    event_secret: str | None = setting(values.text, "The HMAC secret of its events.")
    prefixed: bool | None = setting(values.boolean, "Whether its tools carry its name.")


def built_in_manifest(list_key: str) -> dict[str, Any]:
    return {
        list_key: [
            {"name": "r1-abstraction", "url": "http://${ROBOT_HOST}:9220/sse", "blocking": []},
            {"name": "grasp", "url": "http://${ROBOT_HOST}:9210/sse", "blocking": []},
            {
                "name": MEMORY,
                "url": "${MEMORY_URL}",
                "header": "Authorization: Bearer ${MEMORY_AUTH_TOKEN}",
                "blocking": [],
            },
        ]
    }


def check_manifest(raw: object, list_key: str, *, strict: bool) -> None:
    """Raise `Invalid` for a faulty manifest. One from the host may have keys that only the brain knows."""
    if not isinstance(raw, Mapping) or not isinstance(raw.get(list_key), list):
        raise Invalid(f"needs a list of MCP servers under {list_key!r} (brain_contract.manifest_list_key)")
    check_count(raw)
    check_count(raw[list_key])
    problems: Problems = []
    if strict:
        known = (list_key, "robot")
        problems += [(shown_key(key), f"unknown key; use {' and '.join(known)}") for key in raw if key not in known]
    try:
        robot_of(raw)
    except Invalid as invalid:
        problems += invalid.under("robot")
    seen = set()
    for position, entry in enumerate(raw[list_key], 1):
        if not isinstance(entry, Mapping):
            problems.append((f"{list_key}.{position}", "must be a mapping with a name and a url"))
            continue
        server, found = read_settings(Server, entry if strict else {key: entry.get(key) for key in ("name", "url")})
        if "name" in server and server["name"] in seen:
            found.append(("name", "is used by an earlier server"))
        seen.add(server.get("name"))
        problems += Invalid(found).under(f"{list_key}.{position}")
    if problems:
        raise Invalid(problems)


def robot_of(manifest: Mapping[str, Any]) -> str | None:
    robot = manifest.get("robot")
    return None if robot is None or VARIABLE.search(values.text(robot)) else values.host_name(robot)
