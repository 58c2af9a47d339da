"""The settings of `brainctl`'s installation on a host, and of `adopt`."""

from __future__ import annotations

from dataclasses import dataclass

from . import values
from .fields import setting


def _directory_or_none(raw: object) -> str:
    return "" if raw == "" else values.absolute_path(raw)


@dataclass(frozen=True)
class InstallOptions:
    """Installing brainctl"""

    PLAYBOOKS = ("site", "adopt", "restore", "move")

    bin_dir: str | None = setting(
        _directory_or_none,
        "The directory to link brainctl into; `''` makes no links. Default: ~/.local/bin, and /usr/local/bin as root. "
        "With another `brain_prefix` the default is no links.",
    )


@dataclass(frozen=True)
class AdoptOptions:
    """Adoption"""

    PLAYBOOKS = ("adopt",)

    adopt_file: str = setting(
        values.text,
        "The controller's file for the host's variables. Default: host_vars/<host>/brain.yml beside the inventory.",
        "",
    )
