"""The options of building, updating and rolling back."""

from __future__ import annotations

from dataclasses import dataclass

from . import values
from .fields import setting


@dataclass(frozen=True)
class BuildOptions:
    """Building images"""

    PLAYBOOKS = ("site", "update", "move")

    rebuild: bool = setting(
        values.boolean, "Build without the cache even if the sources are unchanged, as for a new base image.", False
    )


@dataclass(frozen=True)
class ImageRoleOptions:
    """The image role"""

    PLAYBOOKS = ("site",)
    PREFIX = "image_"

    only_lacking: bool = setting(
        values.boolean, "Skip each image that is on the host and whose part of `brain_sources` is unchanged.", False
    )


@dataclass(frozen=True)
class UpdateOptions:
    """Updating"""

    PLAYBOOKS = ("update",)

    pull: bool = setting(values.boolean, "Turn it off to ship what is checked out, or already tagged.", True)


@dataclass(frozen=True)
class RollbackOptions:
    """Rolling back"""

    PLAYBOOKS = ("rollback",)
    PREFIX = "brain_rollback_"

    to: str = setting(
        values.text, "The start of a kept image's id, to go back to that one. An id that matches none lists them.", ""
    )
    snapshot: bool = setting(
        values.boolean, "Also put the data back as that image left it. The newer data is kept beside it.", False
    )
