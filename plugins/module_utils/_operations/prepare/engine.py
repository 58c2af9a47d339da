"""Start the Docker engine, and have it start at boot. One that runs is never restarted."""

from __future__ import annotations

import os
import socket
import subprocess
import time
from enum import Enum
from pathlib import Path

from ..._base.errors import BrainError
from ..._base.steps import Step
from .programs import find_program, last_lines, run, search_path, try_run, unit_log

SYSTEM_SOCKET = Path("/var/run/docker.sock")
SYSTEMD = Path("/run/systemd/system")
SNAP = Path("/snap/docker")
INIT_SCRIPT = Path("/etc/init.d/docker")
INITTAB = Path("/etc/inittab")
LOG = Path("/var/log/docker.log")
START_TIMEOUT = 120


class EngineState(Enum):
    REACHABLE = "reachable"
    DENIED = "permission denied"
    DOWN = "down"


def socket_path() -> Path | None:
    """Where clients look for the engine. None if DOCKER_HOST names something other than a socket."""
    scheme, _, path = (os.environ.get("DOCKER_HOST") or f"unix://{SYSTEM_SOCKET}").partition("://")
    return Path(path) if scheme == "unix" else None


def starts_at_boot() -> bool:
    return SYSTEMD.is_dir() or INITTAB.exists()


def probe(path: Path | None) -> EngineState:
    if path is None:
        return EngineState.REACHABLE  # It is not this machine's to start.
    with socket.socket(socket.AF_UNIX) as connection:
        connection.settimeout(START_TIMEOUT)
        try:
            connection.connect(str(path))
            connection.sendall(b"GET /_ping HTTP/1.0\r\n\r\n")
            return EngineState.REACHABLE if b" 200 " in connection.recv(64) else EngineState.DOWN
        except PermissionError:
            return EngineState.DENIED
        except OSError:
            return EngineState.DOWN


def engine_steps(state: EngineState) -> list[Step]:
    steps = [Step("start the Docker engine", _start)] if state is EngineState.DOWN else []
    if SYSTEMD.is_dir() and try_run("systemctl", "is-enabled", "docker.service").stdout.strip() == "disabled":
        steps.append(Step("start the Docker engine at boot", lambda: run("systemctl", "enable", "docker.service")))
    return steps


def _start() -> None:
    if probe(SYSTEM_SOCKET) is EngineState.REACHABLE:
        return  # Installing the package started it.
    if SYSTEMD.is_dir():
        _start_unit()
    else:
        _start_without_systemd()


def _start_unit() -> None:
    unit = "snap.docker.dockerd.service" if SNAP.is_dir() else "docker.service"
    started = try_run("systemctl", "enable", "--now", unit)
    if started.returncode or not _wait_for_engine():
        raise BrainError(f"The Docker engine did not start:\n{last_lines(started.stdout)}\n{unit_log(unit)}")


def _start_without_systemd() -> None:
    daemon = None
    if INIT_SCRIPT.exists() and find_program("update-rc.d"):
        run("update-rc.d", "docker", "defaults")
    # The init script gives up where it may not raise the limit on open files, as in most containers.
    if not INIT_SCRIPT.exists() or _start_detached(str(INIT_SCRIPT), "start").wait():
        daemon = _start_detached("dockerd")
    if not _wait_for_engine(daemon):
        raise BrainError(f"The Docker engine did not start. {LOG} ends:\n{last_lines(LOG.read_text(errors='replace'))}")


def _start_detached(*command: str) -> subprocess.Popen[bytes]:
    """Start a process that outlives the connection, and holds none of its streams or settings."""
    with LOG.open("ab") as log:
        return subprocess.Popen(
            command,
            stdin=subprocess.DEVNULL,
            stdout=log,
            stderr=log,
            cwd="/",
            env={"PATH": search_path()},
            start_new_session=True,
        )


def _wait_for_engine(daemon: subprocess.Popen[bytes] | None = None) -> bool:
    deadline = time.monotonic() + START_TIMEOUT
    while probe(SYSTEM_SOCKET) is not EngineState.REACHABLE:
        if time.monotonic() > deadline or (daemon and daemon.poll() is not None):
            return False
        time.sleep(0.2)
    return True
