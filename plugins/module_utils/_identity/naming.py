"""How a secret's name says who may read it. Grants, probes and writers in every store go by this."""

from __future__ import annotations


def prefix_of(scope: str, scope_id: str) -> str:
    """Starts the name of each secret of a robot or a site. A company default has no double underscore."""
    return f"{scope}__{scope_id}__"


def own_prefixes(robot_id: str, site_id: str | None) -> list[str]:
    return [prefix_of("robot", robot_id), *([prefix_of("site", site_id)] if site_id else [])]


def may_read(name: str, robot_id: str, site_id: str) -> bool:
    """Whether a brain of this robot and site is meant to read the secret."""
    return "__" not in name or name.startswith(tuple(own_prefixes(robot_id, site_id)))
