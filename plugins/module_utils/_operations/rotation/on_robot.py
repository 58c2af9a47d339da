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
    # By variable, the fingerprint of each of the host's values that the stack now runs with.
    has: dict[str, str] = field(default_factory=dict)
    # Why it was left as it is for now.
    waiting: str = ""

    def as_dict(self) -> dict[str, Any]:
        outcome = {"receipts": self.receipts, "has": self.has, "waiting": self.waiting}
        return {"actions": self.actions(), "notes": self.notes, **outcome}


def update_robot(
    path: Path, robot_secrets: Mapping[str, Any], command: str, timeout: float, *, check: bool
) -> RobotReport:
    """Replace only values that `robot_secrets` names as old: any other was set by hand, or for another host.

    A rotation never adds a variable, since that would give the robot a secret that it did not have.
    """
    # Two hosts that share a robot can visit it in the same run.
    with locked(path.parent, "correct robot_env_file"):
        return _update(path, robot_secrets, command, timeout, check)


def _update(path: Path, given: Mapping[str, Any], command: str, timeout: float, check: bool) -> RobotReport:
    report, env, adds = RobotReport(), _read(path), given.get("adds", False)
    states, new = {}, {}
    for variable, candidates in given["secrets"].items():
        states[variable], new[variable] = _judge(env.values.get(variable, ""), candidates, given["salt"], adds)
    unused, foreign, outdated = (
        [name for name in states if states[name] == one] for one in ("unused", "foreign", "old")
    )
    report.notes = [f"{path} does not set {name}, so it needs no new one" for name in unused]
    if foreign:
        remedy = f"; replace it with -e brain_overwrite={','.join(foreign)}" if adds else ""
        problem = f"{', '.join(foreign)} in {path} has a value that this host never had, and was left alone{remedy}"
        report.errors.append(problem)
    # It is there from before the file is written until the stack has been relaunched.
    marker = path.with_name(f".{path.name}.relaunch")
    # In a rotation, a value that is new already may have been typed in by someone who did not relaunch.
    if outdated or marker.exists() or (not adds and "new" in states.values()):
        if given.get("waiting"):
            return replace(report, waiting=given["waiting"])
        if outdated:
            _write(path, env, {name: new[name] for name in outdated}, marker, report, check)
        secrets = [value for name, value in (*new.items(), *env.values.items()) if is_secret(name, declared_plain=True)]
        if problem := _relaunch(command, timeout, Redactor(secrets), check):
            return replace(report, errors=[*report.errors, problem])
        report.add_change("relaunch its stack")
        if not check:
            marker.unlink(missing_ok=True)
    settled = (one for name in states if name not in foreign for one in given["secrets"][name])
    report.receipts = [one["receipt"] for one in settled if "receipt" in one]
    report.has = {name: fingerprint(given["salt"], value) for name, value in new.items() if value}
    return report


def _write(path: Path, env: EnvFile, edits: Mapping[str, str], marker: Path, report: RobotReport, check: bool) -> None:
    causes = (f"{name} {'changed' if env.values.get(name) else 'added'}" for name in edits)
    report.add_change(f"write {path}", *causes)
    found = path.stat()
    mode = stat.S_IMODE(found.st_mode)
    # The stack may read the file as any account, so whoever can read it now must be able to afterwards.
    if mode & stat.S_IROTH:
        report.notes.append(f"every account can read {path} (mode {mode:04o}); narrow that if the stack allows")
    elif found.st_uid != 0 and os.geteuid() not in (0, found.st_uid):
        raise BrainError(f"the owner of {path} could lose access to it; connect as its owner, or with become")
    if not check:
        owner = Account("", found.st_uid, found.st_gid, path.parent)
        write_file(marker, "", owner)
        write_file(path, env.edited(edits), owner, mode, group=found.st_gid)


def _read(path: Path) -> EnvFile:
    if not path.exists():
        raise BrainError(f"{path} does not exist; correct robot_env_file")
    try:
        return env_file_at(path)
    except ImportError as error:
        raise BrainError("the robot lacks python3-dotenv; install it") from error


def _judge(value: str, candidates: Sequence[Mapping[str, Any]], salt: str, adds: bool) -> tuple[str, str]:
    """What the robot's value is, and the one that it should have."""
    if not value:
        return ("old", candidates[0]["value"]) if adds else ("unused", "")
    if any(value == candidate["value"] for candidate in candidates):
        return "new", value
    for candidate in candidates:
        if candidate.get("replaces_any") or fingerprint(salt, value) in candidate["old"]:
            return "old", candidate["value"]
    return "foreign", ""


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
