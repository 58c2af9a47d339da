"""Track who wrote each value in a file, so that a run never reverts a hand edit silently."""

from __future__ import annotations

import hmac
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field

INVENTORY = "inventory"
# A generated value belongs to nobody: people and the inventory may both replace it.
GENERATED = "generated"

# By key: the owner and the fingerprint of the value that it wrote.
Claims = dict[str, list[str]]


def fingerprint(secret: str, value: str) -> str:
    """Keyed, so that a fingerprint on its own cannot be used to test guesses."""
    return hmac.digest(secret.encode(), value.encode(), "sha256").hex()[:32]


@dataclass
class Ledger:
    """The values in one file, the claims on them, and the edits decided so far."""

    secret: str
    values: dict[str, str]
    claims: Claims
    file_exists: bool = True
    changes: dict[str, str | None] = field(default_factory=dict)
    causes: dict[str, str] = field(default_factory=dict)

    def owner(self, key: str) -> str | None:
        """Who wrote the key's present value; None for a person."""
        owner, written = self.claims.get(key, (None, None))
        return owner if key in self.values and written == fingerprint(self.secret, self.values[key]) else None

    def is_declared(self, key: str) -> bool:
        return self.owner(key) not in (None, GENERATED)

    def put(self, key: str, value: str, owner: str) -> None:
        """Set a value, whoever wrote the present one."""
        if self.values.get(key) != value:
            change = "changed" if key in self.values else "added"
            self.causes[key] = "generated" if owner == GENERATED else change
            self.values[key] = self.changes[key] = value
        self.claims[key] = [owner, fingerprint(self.secret, value)]

    def remove(self, key: str) -> None:
        if self.values.pop(key, None) is not None:
            self.changes[key], self.causes[key] = None, "removed"
        self.claims.pop(key, None)

    def declare(self, wanted: Mapping[str, str], owner: str, overwrite: Collection[str] = ()) -> dict[str, str]:
        """Make `wanted` the whole of what `owner` has in the file. Returns what stands in the way, by key."""
        for key in [key for key, claim in self.claims.items() if claim[0] == owner and key not in wanted]:
            if self.owner(key) == owner:
                self.remove(key)
            else:
                del self.claims[key]  # Changed by hand, so it is now that person's line.
        obstacles = {}
        for key, value in wanted.items():
            obstacle = None if key in overwrite or self.values.get(key) == value else self._obstacle(key, owner)
            if obstacle:
                obstacles[key] = obstacle
            else:
                self.put(key, value, owner)
        return obstacles

    def _obstacle(self, key: str, owner: str) -> str | None:
        holder = self.owner(key)
        if holder is not None:
            return None if holder in (owner, GENERATED) else f"was set by {holder}"
        claimed = self.file_exists and self.claims.get(key, [None])[0] == owner
        if self.values.get(key):
            return "was changed by hand" if claimed else "has another value, set by hand"
        return "was removed by hand" if claimed else None
