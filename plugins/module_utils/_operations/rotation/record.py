"""What a host remembers of its rotations. It keeps fingerprints of old values, never the values.

An old value is recorded before it is replaced, and counts only once its target has another. So a run that is refused
or killed in between leaves nothing to take back, and a value that the inventory replaces later is followed up too.
"""

from __future__ import annotations

import time
from collections.abc import Iterable, Mapping
from dataclasses import asdict

from ..._base.clock import DAY
from ..._files.claims import fingerprint
from ..._state.records import State
from ..._state.rotation import RotationRecords
from .targets import Target, secrets_in

# A request that comes later than this is a new one, and no retry.
_RESUMABLE_SECONDS = DAY


class RotationRecord(RotationRecords):
    @classmethod
    def of(cls, state: State) -> RotationRecord:
        return cls(**asdict(state.features.rekey))

    def store_in(self, state: State) -> None:
        state.features.rekey = RotationRecords(**asdict(self))

    def mark(self, value: str) -> str:
        return fingerprint(self.salt, value)

    def is_replaced(self, target: Target) -> bool:
        """Whether the unfinished rotation has already given the target its new value."""
        recent = time.time() - self.begun < _RESUMABLE_SECONDS
        return recent and self.before.get(target.id) not in (None, self.mark(target.value))

    def retire(self, target: Target, also: Iterable[str], robot_ids: Iterable[str]) -> None:
        """`also` has still older values of the target, which stale containers run with."""
        if time.time() - self.begun >= _RESUMABLE_SECONDS:
            self.before = {}
        if not target.source:
            self.begun, self.before[target.id] = time.time(), self.mark(target.value)
        marks = {self.mark(value) for value in (target.value, *also)}
        for old in (self.retired, *(self.robots.setdefault(robot_id, {}) for robot_id in robot_ids)):
            old[target.id] = sorted(marks.union(old.get(target.id, ())))

    def outdated(self, old: Mapping[str, list[str]], targets: Mapping[str, Target]) -> dict[str, set[str]]:
        """Of the fingerprints in `old`, by target, those that are not of its present value."""
        found = {key: set(marks) - {self.mark(targets[key].value)} for key, marks in old.items() if key in targets}
        return {key: marks for key, marks in found.items() if marks}

    def holders(
        self, targets: Mapping[str, Target], containers: Mapping[str, Mapping[str, str]]
    ) -> dict[str, set[str]]:
        """By container, the targets whose old value is in its environment."""
        by_mark: dict[str, set[str]] = {}
        for target_id, marks in self.outdated(self.retired, targets).items():
            for mark in marks:
                by_mark.setdefault(mark, set()).add(target_id)
        found = {
            name: {target_id for value in secrets_in(env) for target_id in by_mark.get(self.mark(value), ())}
            for name, env in containers.items()
        }
        return {name: target_ids for name, target_ids in found.items() if target_ids}
