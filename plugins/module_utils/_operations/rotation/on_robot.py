"""On a robot: put new secrets into its env file, and relaunch its stack."""

from __future__ import annotations

import os
import stat
import subprocess
import tempfile
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from ..._base.errors import BrainError
from ..._base.redact import Redactor
from ..._files.atomic import write_file
from ..._files.claims import fingerprint
from ..._files.envfile import EnvFile, env_file_at
from ..._files.layout import Account
from ..._files.locking import locked
from ..._session.report import Report
from ..._settings.environment import is_secret

_SHOWN_LINES = 10
_READ_BYTES = 2**20


@dataclass
class RobotReport(Report):
    """An error means that the robot is not done."""

    # For the secrets that need nothing more, so that a rerun for the others does not relaunch it again.
    receipts: list[str] = field(default_factory=list)

    def as_dict(self) -> dict[str, Any]:
        return {"actions": self.actions(), "notes": self.notes, "receipts": self.receipts}


def update_robot(
    path: Path, robot_secrets: Mapping[str, Any], command: str, timeout: float, *, check: bool
) -> RobotReport:
    """Replace only values that `robot_secrets` names as old: any other was set by hand, or for another host.

    A variable is never added, since that would give the robot a secret that it did not have.
    """
    # Two hosts that share a robot can visit it in the same run.
    with locked(path.parent, "correct robot_env_file"):
        return _update(path, robot_secrets, command, timeout, check)


def _update(path: Path, robot_secrets: Mapping[str, Any], command: str, timeout: float, check: bool) -> RobotReport:
    report, env, states = RobotReport(), _read(path), {}
    values, new = env.values, {}
    for variable, candidates in robot_secrets["secrets"].items():
        states[variable], new[variable] = _judge(values.get(variable, ""), candidates, robot_secrets["salt"])
    report.notes = [
        f"{path} does not set {name}, so it needs no new one" for name in states if states[name] == "unused"
    ]
    if foreign := [name for name in states if states[name] == "foreign"]:
        report.errors = [f"{', '.join(foreign)} in {path} has a value that this host never had, and was left alone"]
    edits = {name: new[name] for name in states if states[name] == "old"}
    if edits:
        report.add_change(f"write {path}: {', '.join(edits)} changed")
        found = path.stat()
        mode = stat.S_IMODE(found.st_mode)
        # The stack may read the file as any account, so whoever can read it now must be able to afterwards.
        if mode & stat.S_IROTH:
            report.notes.append(f"every account can read {path} (mode {mode:04o}); narrow that if the stack allows")
        elif found.st_uid != 0 and os.geteuid() not in (0, found.st_uid):
            raise BrainError(f"the owner of {path} could lose access to it; connect as its owner, or with become")
        if not check:
            owner = Account("", found.st_uid, found.st_gid, path.parent)
            write_file(path, env.edited(edits), owner, mode, group=found.st_gid)
    # A value that is new already comes from a run that may have died before the relaunch.
    if edits or "new" in states.values():
        hidden = [*new.values(), *(value for name, value in values.items() if is_secret(name, declared_plain=True))]
        if problem := _relaunch(command, timeout, Redactor(hidden), check):
            return replace(report, errors=[problem])
        report.add_change("relaunch its stack")
    report.receipts = [
        one["receipt"] for name in states if name not in foreign for one in robot_secrets["secrets"][name]
    ]
    return report


def _read(path: Path) -> EnvFile:
    if not path.exists():
        raise BrainError(f"{path} does not exist; correct robot_env_file")
    try:
        return env_file_at(path)
    except ImportError as error:
        raise BrainError("the robot lacks python3-dotenv; install it") from error


def _judge(value: str, candidates: Sequence[Mapping[str, Any]], salt: str) -> tuple[str, str]:
    """What the robot's value is, and the one that it should have."""
    for candidate in candidates if value else ():
        if value == candidate["value"] or fingerprint(salt, value) in candidate["old"]:
            return "new" if value == candidate["value"] else "old", candidate["value"]
    return "foreign" if value else "unused", ""


def _relaunch(command: str, timeout: float, redactor: Redactor, check: bool) -> str:
    """What went wrong, if anything."""
    if not command:
        return "its env file is up to date, but it has no robot_relaunch command"
    try:
        if not check:
            relaunch(command, timeout, redactor)
    except BrainError as error:
        return str(error)
    return ""


def relaunch(command: str, timeout: float, redactor: Redactor) -> None:
    # The stack outlives the command: it would keep a pipe open, and must not die with this connection's session.
    with tempfile.TemporaryFile() as output:
        try:
            done = subprocess.run(
                ["/bin/sh", "-c", command],
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=output,
                timeout=timeout,
                start_new_session=True,
                check=False,
            )
        except subprocess.TimeoutExpired:
            raise BrainError(
                f"its relaunch command did not end within {timeout:g} s; it must not wait on the stack"
            ) from None
        if done.returncode:
            output.seek(max(0, output.seek(0, 2) - _READ_BYTES))
            lines = redactor.scrub(output.read().decode(errors="replace")).splitlines()[-_SHOWN_LINES:]
            raise BrainError("\n  | ".join([f"its relaunch command exited with {done.returncode}", *lines]))
