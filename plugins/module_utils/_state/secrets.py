"""Fingerprints of the secrets that a host holds and has replaced, so that a replaced one does not come back unasked."""

from __future__ import annotations

from dataclasses import dataclass, field

MAX_REPLACED = 10_000


@dataclass(frozen=True)
class Replacement:
    slot: str
    when: str


@dataclass
class SecretHistory:
    """A slot is one place for one secret, such as a key in one env file."""

    # Fingerprints by slot.
    current: dict[str, str] = field(default_factory=dict)
    # By slot: when its present value was first seen.
    since: dict[str, str] = field(default_factory=dict)
    # The last value of each slot that is now empty. It counts as replaced once the slot gets another.
    removed: dict[str, str] = field(default_factory=dict)
    # By fingerprint, oldest first.
    replaced: dict[str, list[Replacement]] = field(default_factory=dict)
    # The keys of brain.env that the inventory declares plain. Runs with no inventory need to know them too.
    plain_keys: list[str] = field(default_factory=list)

    def returning(self, slot: str, fingerprint: str) -> Replacement | None:
        """How this value was replaced, if putting it in the slot would bring it back."""
        replacements = self.replaced.get(fingerprint)
        if not replacements or self.current.get(slot) == fingerprint:
            return None
        here = next((each for each in replacements if each.slot == slot), None)
        # A value that some slot still holds was moved or shared, and may go to further slots.
        return here or (None if fingerprint in self.current.values() else replacements[-1])

    def note(self, slot: str, fingerprint: str | None, when: str, *, revoked: bool = False) -> None:
        """Record the slot's value, or None for no value. A removal counts as a replacement only if `revoked`."""
        before = self.current.get(slot) or self.removed.get(slot)
        if fingerprint is None:
            self.since.pop(slot, None)
        elif before != fingerprint or slot not in self.since:
            self.since[slot] = when
        if fingerprint is None and not revoked:
            if slot in self.current:
                self.removed[slot] = self.current.pop(slot)
            return
        self.removed.pop(slot, None)
        if fingerprint is None:
            self.current.pop(slot, None)
        else:
            self.current[slot] = fingerprint
            self._forget(slot, fingerprint)
        if before and before != fingerprint:
            self.replaced[before] = [*self.replaced.pop(before, []), Replacement(slot, when)]
            if len(self.replaced) > MAX_REPLACED:
                del self.replaced[next(iter(self.replaced))]

    def _forget(self, slot: str, fingerprint: str) -> None:
        if others := [each for each in self.replaced.get(fingerprint, ()) if each.slot != slot]:
            self.replaced[fingerprint] = others
        else:
            self.replaced.pop(fingerprint, None)
