"""A host's secrets and containers, compared with its record of the values that rotations replaced.

The record keeps fingerprints, never values. An old value is recorded before it is replaced, and counts only once its
target has another. So a run that is refused or killed in between leaves nothing to take back, and a value that the
inventory replaces later is followed up too.
"""

from __future__ import annotations

import time
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import asdict, dataclass, field
from functools import cached_property

from ..._base.clock import DAY, epoch
from ..._base.errors import Fault
from ..._docker.fleet import survey
from ..._docker.spec import Container
from ..._files.claims import fingerprint
from ..._files.disk import Disk
from ..._files.layout import Layout
from ..._plan.manifests import Manifests
from ..._session.session import Session
from ..._settings.contract import MEMORY
from ..._settings.environment import MEMORY_KEYS, is_named_like_a_secret
from ..._settings.fields import Invalid
from ..._settings.host import Host
from ..._settings.instance import Instance, robot_id_of
from ..._settings.rotation import COMPROMISED, HOST_SECRET_VARIABLES, OWN_SECRETS
from ..._state.holds import load_holds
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

    def fingerprint(self, value: str) -> str:
        return fingerprint(self.salt, value)

    def is_replaced(self, target: Target) -> bool:
        """Whether the unfinished rotation has already given the target its new value."""
        recent = time.time() - self.begun < _RESUMABLE_SECONDS
        return recent and self.before.get(target.id) not in (None, self.fingerprint(target.value))

    def retire(self, target: Target, also: Iterable[str], robot_ids: Iterable[str], *, is_replaced_here: bool) -> None:
        """`also` has still older values of the target, which stale containers run with."""
        if time.time() - self.begun >= _RESUMABLE_SECONDS:
            self.before = {}
        if is_replaced_here:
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
    layout: Layout
    state: State = field(repr=False)
    manifests: Manifests
    record: RotationRecord
    targets: dict[str, Target]
    # By instance name, memory included: each container, and its environment.
    live: dict[str, Container] = field(repr=False)
    containers: dict[str, Mapping[str, str]] = field(repr=False)

    @classmethod
    def of(cls, session: Session) -> Survey:
        fleet, layout, state = survey(session.engine, session.host.prefix), session.layout, session.state
        environments: dict[str, Mapping[str, str]] = {
            name: live.given_env(fleet.images.get(live.image_id)) for name, live in fleet.containers.items()
        }
        manifests, targets = Manifests(layout, Disk()), find_targets(layout, state)
        return cls(
            session.host, layout, state, manifests, RotationRecord.of(state), targets, fleet.containers, environments
        )

    def save(self, session: Session, robots_done: Sequence[str], why: str) -> None:
        """Put the record into the host's state, and these robots into its journal."""
        session.begin_changes()
        session.state.features.rekey = RotationRecords(**asdict(self.record))
        session.save()
        for robot_id in robots_done:
            session.journal.add(f"robot {robot_id}", "has the new secrets", why)

    def choose(self, kinds: Sequence[str]) -> list[Target]:
        """All of these kinds or, under `only`, those that the named brains use."""
        variables = {HOST_SECRET_VARIABLES[kind] for kind in kinds if kind in HOST_SECRET_VARIABLES}
        # Under OWN_SECRETS with no names, the brains in question are those whose credential is being replaced.
        named = self.host.only or [instance.name for instance in self.host.present if instance.identity]
        used = {target.id for name in named for target in self._used_by(name)}
        others = (env for name, env in self.containers.items() if name not in (*named, MEMORY))
        held_by_others = {value for env in others for value in secrets_in(env)}

        def is_chosen(target: Target) -> bool:
            is_own = bool(target.subject or target.robot_id) and target.value not in held_by_others
            if target.id in used and (COMPROMISED in kinds or (OWN_SECRETS in kinds and is_own)):
                return True
            return target.variable in variables and (target.id in used or not self.host.only)

        return list(filter(is_chosen, self.targets.values()))

    def days_old(self, target: Target) -> float:
        """By the earliest sign of its present value. A host that was upgraded has only its files and containers."""
        history, value = self.state.secret_history, fingerprint(self.state.secret, target.value)
        signs = [epoch(history.since[slot]) for slot in self._slots.get(value, ()) if slot in history.since]
        signs += self._created_with.get(target.value, [])
        with suppress(OSError):
            signs.append(target.path.stat().st_mtime)
        return (time.time() - min(signs, default=time.time())) / DAY

    @cached_property
    def _slots(self) -> dict[str, list[str]]:
        slots: dict[str, list[str]] = {}
        for slot, value in self.state.secret_history.current.items():
            slots.setdefault(value, []).append(slot)
        return slots

    @cached_property
    def _created_with(self) -> dict[str, list[float]]:
        created: dict[str, list[float]] = {}
        for name, env in self.containers.items():
            for value in secrets_in(env):
                created.setdefault(value, []).append(epoch(self.live[name].inspected["Created"]))
        return created

    def held(self) -> set[str]:
        """The brains that a hold keeps a routine rotation from, whether the inventory or a person placed it."""
        holds = load_holds(self.layout)
        return {
            instance.name
            for instance in self.host.present
            if self.host.holds(instance) or (holds.on(instance.name) and instance.name not in self.host.only)
        }

    def expose(self, names: Collection[str]) -> None:
        """Record the secrets of these brains that no rotation can replace, since someone else issues them."""
        replaceable = {*HOST_SECRET_VARIABLES.values(), "MEMORY_AUTH_TOKEN"}
        for name in names:
            for key, value in self.containers.get(name, {}).items():
                is_credential = key.startswith("INFISICAL_")
                if value and is_named_like_a_secret(key) and not (key in replaceable or is_credential):
                    self.record.exposed[self.record.fingerprint(value)] = key

    def still_exposed(self) -> dict[str, list[str]]:
        """By variable, the containers that have a value which a compromised brain held."""
        found: dict[str, list[str]] = {}
        for name, env in sorted(self.containers.items()):
            for key in env.keys() & self.record.exposed.values():
                if self.record.fingerprint(env[key]) in self.record.exposed:
                    found.setdefault(key, []).append(name)
        return found

    def retire(self, targets: Sequence[Target], replaced_here: Collection[str]) -> None:
        """Record the targets' values as old, with the containers and robots that are taken to have them."""
        users: dict[str, list[Instance]] = {}
        for instance in self.host.present:
            for source in self._sources_of(instance):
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
            if target.variable == "MEMORY_TOKEN":
                robots -= scoped
            self.record.retire(target, older, robots - {""}, is_replaced_here=target.id in replaced_here)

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

    def _sources_of(self, instance: Instance) -> Iterator[Target]:
        """Where a new container would get each secret but its robot's token. A customer's gets few of the host's."""
        for variable in HOST_SECRET_VARIABLES.values():
            source = target_for(self.targets, instance.name, variable)
            is_withheld = source and instance.customer and not source.subject and variable not in instance.share
            if variable == "MEMORY_TOKEN":
                is_withheld = instance.memory == "none" or bool(instance.customer and instance.memory != "admin")
            if source and not is_withheld:
                yield source

    def _used_by(self, name: str) -> Iterator[Target]:
        """What its container has, and what a new one would get."""
        if name == MEMORY:
            yield from (target for target in self.targets.values() if target.variable == "MEMORY_TOKEN")
            return
        running = secrets_in(self.containers.get(name, {}))
        yield from (target for target in self.targets.values() if target.value in running)
        for instance in (instance for instance in self.host.present if instance.name == name):
            sources = self._sources_of(instance)
            yield from (one for one in sources if one.variable != "MEMORY_TOKEN" or instance.memory == "admin")
            if token := self.targets.get(f"/{TOKEN_MAP}/{instance.robot_id or self.robot_of(instance)}"):
                yield token
