"""What the collection records on an identity, as Infisical metadata, so that any host's run can tell whose it is."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import asdict, dataclass, fields

from ..._base.errors import BrainError
from ..._settings.identity import Identity
from ..interface import owner_of
from .client import Json

_PREFIX = "binabik."
_FORMAT = "1"


@dataclass(frozen=True)
class Marks:
    owner: str = ""
    instance: str = ""
    kind: str = ""
    robot: str = ""
    site: str = ""
    shared: str = ""
    project: str = ""
    # Set when the collection gave it the viewer role on the whole project.
    viewer: str = ""

    @classmethod
    def of(cls, identity: Identity, owner: str, project_id: str) -> Marks:
        return cls(
            owner=owner_of(identity, owner),
            instance=identity.name if identity.kind == "brain" else "",
            kind=identity.kind,
            robot=identity.robot_id,
            site=identity.site_id,
            shared="yes" if identity.shared and identity.kind == "brain" else "",
            project=project_id,
            viewer="yes" if identity.isolation == "project" else "",
        )

    @classmethod
    def read(cls, name: str, metadata: Iterable[Json]) -> Marks:
        values = {entry["key"]: entry["value"] for entry in metadata}
        if values.get(f"{_PREFIX}format", _FORMAT) != _FORMAT:
            raise BrainError(f"The identity {name} was made by a newer binabik.brain; upgrade the collection.")
        return cls(**{field.name: values.get(_PREFIX + field.name, "") for field in fields(cls)})

    def belong_to(self, identity: Identity, host: str) -> bool:
        return self.owner == owner_of(identity, host) and (identity.kind != "robot" or self.robot == identity.robot_id)

    def merged_into(self, metadata: Iterable[Json]) -> list[Json]:
        """An update replaces the whole list, so other people's entries are sent back with ours."""
        theirs = {entry["key"]: entry["value"] for entry in metadata if not entry["key"].startswith(_PREFIX)}
        ours = {_PREFIX + key: value for key, value in {"format": _FORMAT, **asdict(self)}.items() if value}
        return [{"key": key, "value": value} for key, value in {**theirs, **ours}.items()]
