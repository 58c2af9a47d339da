"""The secrets that a host generates for itself, by the word that asks for their rotation."""

from __future__ import annotations

VARIABLES = {
    "operator_key": "OPERATOR_KEY",
    "admin_secret": "ADMIN_SECRET_KEY",
    "event_secret": "RVC_EVENT_SECRET",
    "usage_secret": "RVC_USAGE_SECRET",
    "memory_token": "MEMORY_TOKEN",
    "robot_memory_tokens": "MEMORY_ROBOT_TOKENS",
}
# Changes no secret: it only catches up the robots that earlier rotations left to do.
ROBOTS = "robots"
KINDS = (*VARIABLES, ROBOTS)
