"""Everything that a status can find: its verdict, what was seen, the likely cause, and the fix."""

from __future__ import annotations

from ..._settings.status import ALIVE, BROKEN, DEGRADED
from .report import Finding

_RECREATE = "run site with -e brain_only=<name>"
_RAISE_TIMEOUT = "raise its stop_timeout, or lower observability.shutdown_budget_s"
_NO_ROOM = (
    "snapshots, archives or images have piled up, or the data has grown",
    "run brainctl clean, which lists what takes the space",
)

CATALOGUE = {
    "missing": (BROKEN, "it has no container", "it was never deployed, or its container was removed", "run site"),
    "stopped": (
        BROKEN,
        "it is not running ({how})",
        "someone stopped it, or Docker could not start it at boot",
        "run site, which starts it",
    ),
    "paused": (BROKEN, "it is paused", "someone paused it", "run docker unpause on its container"),
    "crash_loop": (
        BROKEN,
        "it keeps exiting and restarting",
        "it refuses its settings or its database, or the image is faulty",
        "fix what its last log lines name and run site, or run rollback",
    ),
    "not_ready": (
        BROKEN,
        "it runs but is not ready ({why})",
        "it is still starting, or it hangs",
        "read its log; if it stays so, restart it",
    ),
    "deploy_unfinished": (
        DEGRADED,
        "a deploy of it has not finished",
        "one is running now, or one was interrupted",
        "run site, which waits for the first and finishes or undoes the second",
    ),
    "robot_off": (
        DEGRADED,
        "its robot does not answer ({why})",
        "the robot is switched off, or off the network",
        "switch it on; the brain attaches within 30 s",
    ),
    "robot_not_listening": (
        DEGRADED,
        "its robot is up, but refuses connections to {servers}",
        "the robot's stack is not running, or its servers listen on 127.0.0.1 only",
        "launch the stack, with its servers on an address that this host can reach",
    ),
    "robot_vanished": (
        DEGRADED,
        "it shows {servers} as attached, but the robot does not answer there ({why})",
        "the robot or its stack went away, and the brain has not noticed",
        "bring the robot back; restart the brain if its tools still fail",
    ),
    "robot_address_changed": (
        DEGRADED,
        "its robot, {robot}, is now at {new}, and the container still has {old}",
        "a robot's address is fixed when the container is created",
        _RECREATE,
    ),
    "robot_unresolved": (
        DEGRADED,
        "the name {robot} does not resolve {where}",
        "the name is wrong, the robot left the tailnet, or Tailscale is down on this host",
        f"check the name with tailscale status, then {_RECREATE}",
    ),
    "server_silent": (
        DEGRADED,
        "it cannot reach {servers} ({why})",
        "the server is down, or its URL is wrong",
        "start the server, or correct the manifest or servers",
    ),
    "not_attached": (
        DEGRADED,
        "it has not attached {servers}, which this host can reach",
        "the server came up in the last 30 s, rejects the brain's header, or is firewalled from containers",
        "wait 30 s; then look for the server's name in the brain's log",
    ),
    "no_servers": (
        DEGRADED,
        "it has no MCP servers at all",
        "the manifest's variables were empty, usually for want of robot",
        f"set robot or servers, then {_RECREATE}",
    ),
    "header_missing": (
        DEGRADED,
        "it attached a server without its Authorization header",
        "a variable in the manifest's header has no value",
        f"set the variable in brain_secret_env, then {_RECREATE}",
    ),
    "memory_token_rejected": (
        DEGRADED,
        "memory answers 401 to {what}, so it neither recalls nor learns",
        "memory's tokens changed while it kept running, or its manifest sends no Authorization header",
        f"check the manifest's memory entry, then {_RECREATE}",
    ),
    "memory_unreachable": (
        DEGRADED,
        "it cannot reach memory ({why})",
        "memory is down, or has moved to another port",
        "run site",
    ),
    "memory_open": (
        ALIVE,
        "it lets in anyone who can reach it",
        "it runs with no MEMORY_TOKEN",
        "set brain_memory.auth: token and run site",
    ),
    "usage_rejected": (
        DEGRADED,
        "it rejects the robot's usage reports, so their spend and lessons are lost",
        "its robot id, {robot_id}, differs from the robot's own",
        "set robot_id to ROBOT_ID from the robot's r1.env, and run site",
    ),
    "identity_refused": (
        DEGRADED,
        "the secret store refused its identity at boot",
        "its credential was revoked or has expired, or its account is disabled",
        "run rotate for it",
    ),
    "store_misconfigured": (
        DEGRADED,
        "it could not use its secret store",
        "the image lacks the store's SDK, or its secrets file lacks a setting",
        "run site with an operator token; if that changes nothing, rebuild the image",
    ),
    "store_unavailable": (
        DEGRADED,
        "its secret store did not answer at boot, so it fell back on its environment",
        "an outage of the store, or of this host's way to it",
        "it reads the store again at intervals; restart it once the store is back to see that it does",
    ),
    "keys_from_environment": (
        DEGRADED,
        "it has an identity, but took provider keys from its environment",
        "they were never moved to the store, or the store denies it their names",
        "store them under robot__<robot id>__<KEY>, and check the grant with audit",
    ),
    "own_keys_from_environment": (
        ALIVE,
        "it has an identity, and took some keys from its environment",
        "they were never moved to the store, which is usual for OPERATOR_KEY",
        "none needed, unless they should rotate with no restart",
    ),
    "crashed": (
        DEGRADED,
        "Docker has restarted it ({count} in all), and writes that were queued are lost",
        "it crashed, or was killed for want of memory",
        "read its log from before the restart; a deliberate restart clears this",
    ),
    "stop_interrupted": (
        DEGRADED,
        "its last stop was not graceful, so it may have lost data",
        "the stop timeout is too short, or the host lost power",
        f"{_RAISE_TIMEOUT}; its next graceful restart clears this",
    ),
    "stop_timeout_short": (
        DEGRADED,
        "it says that its shutdown may take longer than it is given",
        "the stop timeout is too short",
        _RAISE_TIMEOUT,
    ),
    "https_missing": (
        DEGRADED,
        "Tailscale Serve no longer fronts it",
        "Tailscale is down, the node was renamed, or someone reset Serve",
        "bring Tailscale up and run site",
    ),
    "log_unreadable": (
        DEGRADED,
        "its log is unreadable ({why})",
        "its log driver keeps nothing that Docker can read back",
        _RECREATE,
    ),
    "host_unreadable": (
        BROKEN,
        "its brains could not be probed ({why})",
        "Docker is down, or the host was never set up",
        "start Docker, or run site",
    ),
    "disk_low": (ALIVE, "the disk of {path} is filling up, and has {free} free", *_NO_ROOM),
    "disk_full": (DEGRADED, "the disk of {path} has only {free} free, so deploys and writes may fail", *_NO_ROOM),
    "backup_failed": (
        DEGRADED,
        "the latest backup of {system} failed ({why})",
        "the repository is unreachable or locked, its password changed, or some data could not be read",
        "fix that, and run brainctl backup --scheduled",
    ),
    "proof_failed": (
        DEGRADED,
        "the newest backup of {system} could not be restored in a test ({why})",
        "the repository is damaged or unreachable, or the backup was incomplete",
        "run restic check, and then brainctl backup --scheduled",
    ),
    "state_unreadable": (
        DEGRADED,
        "commands that change it will refuse to run ({why})",
        "a file was edited or cut short, a later release wrote it, or this account may not open it",
        "do as that message says",
    ),
}


def make_finding(code: str, **details: object) -> Finding:
    verdict, *texts = CATALOGUE[code]
    return Finding(code, verdict, *(text.format(**details) for text in texts))
