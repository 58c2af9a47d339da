"""A host's secrets and containers, compared with its record of the values that rotations replaced.

The record keeps fingerprints, never values. An old value is recorded before it is replaced, and counts only once its
target has another. So a run that is refused or killed in between leaves nothing to take back, and a value that the
inventory replaces later is followed up too.
"""

from __future__ import annotations

import time
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import asdict, dataclass, field

from ..._base.clock import DAY
from ..._base.errors import Fault
from ..._docker.fleet import survey
from ..._files.claims import fingerprint
from ..._files.disk import Disk
from ..._plan.manifests import Manifests
from ..._session.session import Session
from ..._settings.contract import MEMORY
from ..._settings.environment import MEMORY_KEYS
from ..._settings.fields import Invalid
from ..._settings.host import Host
from ..._settings.instance import Instance, robot_id_of
from ..._settings.rotation import HOST_SECRET_VARIABLES
from ..._state.records import State
from ..._state.rotation import RotationRecords
from .targets import TOKEN_MAP, Target, find_targets, secrets_in, target_for

# A request that comes later than this is a new one, and no retry.
_RESUMABLE_SECONDS = DAY
# The name under which a robot's env file has each secret that it shares with its host.
ON_ROBOTS = {
    "RVC_EVENT_SECRET": "RVC_EVENT_SECRET",
    "RVC_USAGE_SECRET": "RVC_USAGE_SECRET",
    "MEMORY_TOKEN": "MEMORY_TOKEN",
    TOKEN_MAP: "MEMORY_TOKEN",
}


class RotationRecord(RotationRecords):
    @classmethod
    def of(cls, state: State) -> RotationRecord:
        return cls(**asdict(state.features.rekey))

    def store_in(self, state: State) -> None:
        state.features.rekey = RotationRecords(**asdict(self))

    def fingerprint(self, value: str) -> str:
        return fingerprint(self.salt, value)

    def is_replaced(self, target: Target) -> bool:
        """Whether the unfinished rotation has already given the target its new value."""
        recent = time.time() - self.begun < _RESUMABLE_SECONDS
        return recent and self.before.get(target.id) not in (None, self.fingerprint(target.value))

    def retire(self, target: Target, also: Iterable[str], robot_ids: Iterable[str]) -> None:
        """`also` has still older values of the target, which stale containers run with."""
        if time.time() - self.begun >= _RESUMABLE_SECONDS:
            self.before = {}
        if not target.source:
            self.begun, self.before[target.id] = time.time(), self.fingerprint(target.value)
        fingerprints = {self.fingerprint(value) for value in (target.value, *also)}
        for old in (self.retired, *(self.robots.setdefault(robot_id, {}) for robot_id in robot_ids)):
            old[target.id] = sorted(fingerprints.union(old.get(target.id, ())))

    def outdated(self, old: Mapping[str, list[str]], targets: Mapping[str, Target]) -> dict[str, set[str]]:
        """Of the fingerprints in `old`, by target, those that are not of its present value."""
        found = {
            key: set(fingerprints) - {self.fingerprint(targets[key].value)}
            for key, fingerprints in old.items()
            if key in targets
        }
        return {key: fingerprints for key, fingerprints in found.items() if fingerprints}

    def holders(
        self, targets: Mapping[str, Target], containers: Mapping[str, Mapping[str, str]]
    ) -> dict[str, set[str]]:
        """By container, the targets whose old value is in its environment."""
        by_fingerprint: dict[str, set[str]] = {}
        for target_id, fingerprints in self.outdated(self.retired, targets).items():
            for one in fingerprints:
                by_fingerprint.setdefault(one, set()).add(target_id)
        found = {
            name: {
                target_id for value in secrets_in(env) for target_id in by_fingerprint.get(self.fingerprint(value), ())
            }
            for name, env in containers.items()
        }
        return {name: target_ids for name, target_ids in found.items() if target_ids}


@dataclass
class Survey:
    host: Host
    manifests: Manifests
    record: RotationRecord
    targets: dict[str, Target]
    # Each container's environment, by instance name, memory included.
    containers: dict[str, Mapping[str, str]] = field(repr=False)
    images: dict[str, str]

    @classmethod
    def of(cls, session: Session) -> Survey:
        fleet = survey(session.engine, session.host.prefix)
        return cls(
            session.host,
            Manifests(session.layout, Disk()),
            RotationRecord.of(session.state),
            find_targets(session.layout, session.state),
            {name: container.spec.env for name, container in fleet.containers.items()},
            {name: container.image_id for name, container in fleet.containers.items()},
        )

    def choose(self, kinds: Sequence[str]) -> list[Target]:
        """All of these kinds or, under `only`, those that the named brains use."""
        variables = [HOST_SECRET_VARIABLES[kind] for kind in kinds if kind in HOST_SECRET_VARIABLES]
        named = [instance for instance in self.host.present if instance.name in self.host.only]
        used = {target.id for instance in named for target in self._used_by(instance)}
        used |= {"/MEMORY_TOKEN/"} if MEMORY in self.host.only else set()
        return [
            one for one in self.targets.values() if one.variable in variables and (one.id in used or not self.host.only)
        ]

    def retire(self, targets: Sequence[Target]) -> None:
        """Record the targets' values as old, with the containers and robots that are taken to have them."""
        users: dict[str, list[Instance]] = {}
        for instance in self.host.present:
            for variable in HOST_SECRET_VARIABLES.values():
                source = target_for(self.targets, instance.name, variable)
                if source and (variable != "MEMORY_TOKEN" or instance.memory != "none"):
                    users.setdefault(source.id, []).append(instance)
        # By value. These include the robots of brains that the inventory does not list.
        running: dict[str, set[str]] = {}
        for env in self.containers.values():
            for value in secrets_in(env) if env.get("ROBOT_HOST") else ():
                running.setdefault(value, set()).add(env.get("ROBOT_ID", ""))
        current = {"", *(one.value for one in self.targets.values())}
        scoped = {one.robot_id for one in self.targets.values()}
        for target in targets:
            instances = users.get(target.id, [])
            # A stale container has a still older value, which works just as well.
            older = {self.containers.get(one.name, {}).get(target.variable, "") for one in instances} - current
            robots = {target.robot_id}
            if target.variable in ON_ROBOTS and not target.robot_id:
                robots = {*running.get(target.value, ()), *map(self.robot_of, instances)}
            self.record.retire(target, older, (robots - scoped if target.variable == "MEMORY_TOKEN" else robots) - {""})

    def robot_of(self, instance: Instance) -> str:
        """Its robot's id, or nothing if it has no robot."""
        with suppress(Invalid):
            if robot := self.manifests.robot(instance):
                return robot_id_of(instance, robot)
        return ""

    def holders(self) -> dict[str, set[str]]:
        """By container, the targets of which it still has an old value."""
        return self.record.holders(self.targets, self.containers)

    def manifest_faults(self, targets: Sequence[Target]) -> Iterator[Fault]:
        """A manifest that spells a secret out would go on using the old value."""
        by_value = {target.value: target for target in targets}
        for instance in self.host.present:
            with suppress(Invalid):
                manifest = self.manifests.choose(instance)
                for server in manifest.content.get(self.host.contract.manifest_list_key) or ():
                    spelt = [str(server.get("event_secret")), str(server.get("header")).rpartition(" ")[2]]
                    for target in (by_value[text] for text in spelt if text in by_value):
                        name = "MEMORY_AUTH_TOKEN" if target.variable in MEMORY_KEYS else target.variable
                        yield Fault(
                            "", str(manifest.path), f"spells out {target.variable}; write ${{{name}}} in its place"
                        )

    def _used_by(self, instance: Instance) -> Iterator[Target]:
        for variable in HOST_SECRET_VARIABLES.values():
            if variable == TOKEN_MAP:
                found = self.targets.get(f"/{TOKEN_MAP}/{instance.robot_id or self.robot_of(instance)}")
            elif variable == "MEMORY_TOKEN" and instance.memory != "admin":
                continue
            else:
                found = target_for(self.targets, instance.name, variable)
            if found:
                yield found
