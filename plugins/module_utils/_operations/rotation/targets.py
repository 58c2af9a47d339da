"""The secrets on a host that can be rotated: where each is, who owns it, and which brains get it."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from pathlib import Path

from ..._base.errors import Fault, Refused
from ..._files.claims import INVENTORY, Ledger
from ..._files.disk import Disk
from ..._files.envfile import EnvFile
from ..._files.layout import Layout
from ..._settings.environment import GENERATED_TOKENS, MEMORY_KEYS, all_robot_tokens, robot_tokens, token_map
from ..._settings.fields import Invalid, faults_of
from ..._settings.rotation import HOST_SECRET_VARIABLES
from ..._state.records import State

TOKEN_MAP = "MEMORY_ROBOT_TOKENS"


@dataclass(frozen=True)
class Target:
    """One value: a variable in one file, or one robot's entry in the map of memory tokens."""

    # The instance whose secrets file it is in, or nothing for brain.env.
    subject: str
    variable: str
    robot_id: str
    path: Path
    value: str = field(repr=False)
    # What to edit, if something other than the host owns the value.
    source: str
    # The variable in the file. Generated robot tokens have one of their own.
    key: str

    @property
    def id(self) -> str:
        return f"{self.subject}/{self.variable}/{self.robot_id}"

    def __str__(self) -> str:
        entry = f"the token of {self.robot_id} in " if self.robot_id else ""
        return f"{entry}{self.key} in {self.path}"


def find_targets(layout: Layout, state: State) -> dict[str, Target]:
    """By id. Raises `Refused` if a file cannot be read."""
    host = layout.host
    files = {"": layout.env_file, **{instance.name: layout.secrets_file(instance) for instance in host.present}}
    found: list[Target] = []
    faults: list[Fault] = []
    for subject, path in files.items():
        try:
            values = EnvFile.parse(Disk().text(path)).values
            found += _targets_in(layout, subject, path, Ledger(state.secret, values, state.claims.get(str(path), {})))
        except Invalid as invalid:
            faults += faults_of(subject, invalid, str(path))
    if faults:
        raise Refused(faults)
    place = Path("the inventory")
    in_inventory = [
        Target(one.name, variable, "", place, one.env[variable], f"the env of {one.name} in brain_instances", variable)
        for one in host.present
        for variable in HOST_SECRET_VARIABLES.values()
        if one.env.get(variable)
    ]
    # A brain's own file wins over its env.
    return {target.id: target for target in (*in_inventory, *found)}


def _targets_in(layout: Layout, subject: str, path: Path, ledger: Ledger) -> Iterator[Target]:
    """A robot's given token comes after its generated one, and so wins."""
    for key in (GENERATED_TOKENS, *HOST_SECRET_VARIABLES.values()):
        variable = TOKEN_MAP if key == GENERATED_TOKENS else key
        if not (value := ledger.values.get(key)) or (subject and variable in MEMORY_KEYS):
            continue
        source = _source(layout, subject, key, ledger)
        for robot_id, token in (robot_tokens(value) if variable == TOKEN_MAP else {"": value}).items():
            yield Target(subject, variable, robot_id, path, token, source, key)


def _source(layout: Layout, subject: str, variable: str, ledger: Ledger) -> str:
    host = layout.host
    declared = (
        {f"brain_instance_secrets.{subject}": host.instance_secrets.get(subject, {})}
        if subject
        else {"brain_secret_env": host.secret_env, "brain_env": host.env}
    )
    for name, values in declared.items():
        if variable in values:
            return f"{name}.{variable}"
    if not ledger.is_declared(variable):
        return ""
    owner = ledger.owner(variable)
    return f"{variable} in the inventory that set it" if owner == INVENTORY else f"{variable} in the task for {owner}"


def target_for(targets: Mapping[str, Target], instance: str, variable: str) -> Target | None:
    """Where an instance's value of a variable comes from."""
    return targets.get(f"{instance}/{variable}/") or targets.get(f"/{variable}/")


def secrets_in(env: Mapping[str, str]) -> set[str]:
    """The values of rotatable kinds in a container's environment."""
    found = {
        env.get(variable, "")
        for variable in (*HOST_SECRET_VARIABLES.values(), "MEMORY_AUTH_TOKEN")
        if variable != TOKEN_MAP
    }
    return {*found, *all_robot_tokens(env).values()} - {""}


def edits_for(targets: Mapping[str, Target], new: Mapping[str, str]) -> dict[str, dict[str, str | None]]:
    """The edits of env files that give these targets, by id, their new values. An empty one drops a robot's token."""
    edits: dict[str, dict[str, str | None]] = {}
    for target in (targets[target_id] for target_id in new):
        value = new[target.id]
        if target.robot_id:
            entries = (one for one in targets.values() if one.key == target.key)
            tokens = {one.robot_id: new.get(one.id, one.value) for one in entries}
            value = token_map({robot_id: token for robot_id, token in tokens.items() if token})
        edits.setdefault(target.subject, {})[target.key] = value or None
    return edits
