"""The `rekey` section of a host's state: fingerprints of the secrets that rotations replaced, never their values."""

from __future__ import annotations

import secrets
from dataclasses import dataclass, field


@dataclass
class RotationRecords:
    ALWAYS_STORED = ("salt", "begun", "before", "retired", "robots")

    # Robots are sent this to recognise their old values, so it is not the key of the host's other fingerprints.
    salt: str = field(default_factory=lambda: secrets.token_hex(32))
    # The rotation that has not been seen through: when it began, and what each of its targets held then.
    begun: float = 0
    before: dict[str, str] = field(default_factory=dict)
    # By target: old values that a container may still have.
    retired: dict[str, list[str]] = field(default_factory=dict)
    # By robot id, then target: old values that the robot may still have.
    robots: dict[str, dict[str, list[str]]] = field(default_factory=dict)
    # By robot id, then variable: the value that the robot is known to run with.
    on_robots: dict[str, dict[str, str]] = field(default_factory=dict)
    # By instance: the id of a container that a rotation had to leave running, and that the next deploy recreates.
    deferred: dict[str, str] = field(default_factory=dict)
    # The values that a compromised brain held and that only their issuer can replace, each with its variable.
    exposed: dict[str, str] = field(default_factory=dict)
