"""Inject one fault at one step, while the run holds the host lock."""

import contextlib
import errno
import os
import shutil
import signal
import subprocess
import threading
from pathlib import Path

from . import DISK, ENGINE_DISK, SHARED
from .progress import Progress

_BALLAST = "ballast"


class Trap:
    def __init__(self, fault, way, step):
        self._progress, self._steps, self._landed = Progress(), [], False
        self._inject = {"kill": _kill, "drop": _drop, "engine": _restart_engine, "disk": _fill}[fault]
        self._thread = threading.Thread(target=self._wait, args=(way, step))
        self._thread.start()

    def close(self):
        """Wait until the engine is back, and make room again."""
        self._progress.close()
        self._thread.join()
        for disk in (DISK, ENGINE_DISK):
            (disk / _BALLAST).unlink(missing_ok=True)
        return {"landed": self._landed, "steps": self._steps}

    def _wait(self, way, step):
        for seen in self._progress:
            self._steps.append(seen)
            if len(self._steps) >= step and (worker := _lock_holder()):
                with contextlib.suppress(ProcessLookupError, FileNotFoundError):  # It ended just now.
                    self._inject(worker, way)
                    self._landed = True
                return


def _lock_holder():
    found = SHARED.stat()
    place = f"{os.major(found.st_dev):02x}:{os.minor(found.st_dev):02x}:{found.st_ino}"
    locks = map(str.split, Path("/proc/locks").read_text().splitlines())
    return next((int(lock[4]) for lock in locks if lock[1] == "FLOCK" and lock[5] == place), None)


@contextlib.contextmanager
def _frozen(worker):
    """Or it would be some steps further before the fault takes hold."""
    os.kill(worker, signal.SIGSTOP)
    try:
        yield
    finally:
        with contextlib.suppress(ProcessLookupError):
            os.kill(worker, signal.SIGCONT)


def _descendants(process):
    for listing in Path(f"/proc/{process}/task").glob("*/children"):
        with contextlib.suppress(OSError):
            for child in map(int, listing.read_text().split()):
                yield from (child, *_descendants(child))


def _kill(worker, way):
    with _frozen(worker):
        for process in (worker, *(_descendants(worker) if way == "with its children" else ())):
            with contextlib.suppress(ProcessLookupError):
                os.kill(process, signal.SIGKILL)


def _drop(worker, _):
    """End the sshd process that serves the run's connection."""
    process = worker
    while Path(f"/proc/{process}/comm").read_text().strip() not in ("sshd", "sshd-session"):
        process = int(Path(f"/proc/{process}/stat").read_text().rpartition(")")[2].split()[1])
    os.kill(process, signal.SIGKILL)


def _restart_engine(worker, way):
    with _frozen(worker):
        subprocess.run(["systemctl", "reset-failed", "docker.service", "docker.socket"], check=True)
        if way == "crash":
            subprocess.run(["systemctl", "kill", "--kill-who=main", "--signal=KILL", "docker.service"], check=True)
        restart = subprocess.Popen(["systemctl", "restart", "docker.service"])
    if restart.wait():
        raise RuntimeError("the lab host's engine did not start again")


def _fill(worker, way):
    with _frozen(worker):
        for disk in (DISK, ENGINE_DISK) if way == "the engine's too" else (DISK,):
            with (disk / _BALLAST).open("wb") as ballast:
                while free := shutil.disk_usage(disk).free:
                    try:
                        os.posix_fallocate(ballast.fileno(), os.fstat(ballast.fileno()).st_size, max(free // 2, 4096))
                    except OSError as error:
                        if error.errno != errno.ENOSPC:
                            raise
