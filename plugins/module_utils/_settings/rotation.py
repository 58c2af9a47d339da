"""The variables of the playbook `rotate` and of robots, and the kinds of secret that can be rotated."""

from __future__ import annotations

from dataclasses import MISSING, dataclass
from typing import Any

from . import values
from .fields import Invalid, accepts, setting
from .identity import secret_entries

HOST_SECRET_VARIABLES = {
    "operator_key": "OPERATOR_KEY",
    "admin_secret": "ADMIN_SECRET_KEY",
    "event_secret": "RVC_EVENT_SECRET",
    "usage_secret": "RVC_USAGE_SECRET",
    "memory_token": "MEMORY_TOKEN",
    "robot_memory_tokens": "MEMORY_ROBOT_TOKENS",
}
# Changes no secret: it only catches up the robots that earlier rotations left to do.
ROBOTS = "robots"
# Everything that the named brains hold, in an emergency, and in whichever other brains have it too.
COMPROMISED = "compromised"
# What the named brains alone hold. It lies beside an identity's credential, and so leaks with it.
OWN_SECRETS = "own_secrets"
KINDS = (*HOST_SECRET_VARIABLES, ROBOTS, COMPROMISED, OWN_SECRETS)


@accepts(type="string")
def _shell_command(raw: object) -> str:
    if not isinstance(raw, str):
        raise Invalid("must be one shell command, as text")
    return raw


@dataclass(frozen=True)
class RotationOptions:
    """Rotation."""

    PLAYBOOKS = ("rotate",)

    rotate: tuple[str, ...] = setting(values.names, "What to rotate: one or more kinds of secret. Required.", tuple)
    rotate_older_than: float = setting(values.number(0, 3650), "Rotate only what is older than so many days.", 0)
    rotate_emergency: bool = setting(
        values.boolean, "After a leak: revoke first, and restart brains that are held or in mid-mission too.", False
    )
    rotate_provider_keys: list[Any] = setting(
        secret_entries, "The new provider keys, as in `brain_store_secrets`. Give them in a vaulted file.", list
    )
    rotate_secrets: tuple[str, ...] = setting(
        values.names, "For the role `rekey` on its own: the kinds of host secret to rotate.", tuple
    )
    rotate_robots_done: tuple[str, ...] = setting(
        values.names, "The ids of robots that were updated and relaunched by hand.", tuple
    )

    @property
    def is_emergency(self) -> bool:
        return self.rotate_emergency or COMPROMISED in self.rotate


@dataclass(frozen=True)
class RobotOptions:
    """A robot in the group `brain_robots`."""

    PLAYBOOKS = ("site", "rotate")
    PREFIX = "robot_"

    env_file: str = setting(values.path, "The robot's env file, such as `~/r1.env`.", MISSING)
    id: str | None = setting(
        values.robot_id, "The robot id that its brains use. By default the first label of its inventory name."
    )
    relaunch: str = setting(
        _shell_command,
        "A shell command that relaunches the stack and then ends. With none, the file is updated and the robot stays "
        "to do.",
        "",
    )
    relaunch_timeout: int = setting(values.integer(1, 86400), "Seconds that the command may take.", 300)
