"""A brain host's directories. Only a directory itself ever changes owner, never what is in it."""

from __future__ import annotations

import os
import pwd
import stat
from collections.abc import Mapping
from functools import partial
from pathlib import Path

from ..._base.errors import Fault, Refused
from ..._base.steps import Step
from .account import groups_of, is_me, lookup

PRIVATE, ORDINARY = 0o700, 0o755
SYSTEM_DIRECTORIES = frozenset(
    Path(name)
    for name in "/ /boot /dev /etc /home /media /mnt /opt /root /run /srv /usr /usr/local /var /var/lib".split()  # noqa: SIM905
)


def directory_steps(user: str, modes: Mapping[Path, int]) -> list[Step]:
    steps: list[Step] = []
    faults = []
    for path in sorted(modes):
        try:
            found = path.stat()
        except FileNotFoundError:
            create = partial(_create, path, user, modes[path])
            steps.append(Step(f"create {path}", create, needs_root=not _can_create(path, user)))
        except PermissionError:
            steps.append(Step(f"look at {path}, which this account cannot see", lambda: None))
        except OSError as error:
            faults.append(Fault(str(path), "", error.strerror or "cannot be read"))
        else:
            if problem := _obstacle(path, found, user):
                faults.append(Fault(str(path), "", problem))
            steps += _repairs(path, found, user, modes[path])
    if faults:
        raise Refused(faults)
    return steps


def _obstacle(path: Path, found: os.stat_result, user: str) -> str:
    if not stat.S_ISDIR(found.st_mode):
        return "is not a directory; move it away"
    if _writable(path, found, user) or _owns(found, user):
        return ""
    if path.resolve() in SYSTEM_DIRECTORIES:
        return f"belongs to the system and is not handed to {user}; name a directory inside it"
    if found.st_uid != 0:
        owner = _name_of(found.st_uid)
        return f"belongs to {owner}, and {user} cannot write to it; set brain_user to {owner}, or change its owner"
    return ""


def _repairs(path: Path, found: os.stat_result, user: str, mode: int) -> list[Step]:
    steps = []
    if not _writable(path, found, user):
        steps.append(Step(f"give {path} to {user}", partial(_give, path, user), found.st_uid != os.geteuid()))
    if mode == PRIVATE and found.st_mode & 0o077:
        if not steps and not _owns(found, user) and found.st_uid == 0:
            # Closing it to its group would shut the account out.
            steps.append(Step(f"give {path} to {user}", partial(_give, path, user)))
        steps.append(Step(f"make {path} private", partial(path.chmod, mode), found.st_uid != os.geteuid()))
    return steps


def _owns(found: os.stat_result, user: str) -> bool:
    account = lookup(user)
    return account is not None and account.pw_uid == found.st_uid


def _writable(path: Path, found: os.stat_result, user: str) -> bool:
    account = lookup(user)
    if account is None:
        return False
    if account.pw_uid == 0 or is_me(user):
        return account.pw_uid == 0 or os.access(path, os.R_OK | os.W_OK | os.X_OK)
    shift = 6 if found.st_uid == account.pw_uid else 3 if found.st_gid in groups_of(account) else 0
    return found.st_mode >> shift & 0o7 == 0o7


def _can_create(path: Path, user: str) -> bool:
    return is_me(user) and os.access(next(parent for parent in path.parents if parent.exists()), os.W_OK | os.X_OK)


def _create(path: Path, user: str, mode: int) -> None:
    """Missing parents go to whoever owns the place above them: the account in its home, root under /srv."""
    for parent in reversed(path.parents):
        if not parent.exists():
            parent.mkdir()
            parent.chmod(ORDINARY)
            if _owns(parent.parent.stat(), user):
                _give(parent, user)
    # A new account's home may be the very directory.
    path.mkdir(mode, exist_ok=True)
    path.chmod(mode)
    _give(path, user)


def _give(path: Path, user: str) -> None:
    account = pwd.getpwnam(user)
    found = path.stat()
    if found.st_uid != account.pw_uid:
        os.chown(path, account.pw_uid, account.pw_gid)
    path.chmod(stat.S_IMODE(found.st_mode) | stat.S_IRWXU)


def _name_of(uid: int) -> str:
    try:
        return pwd.getpwuid(uid).pw_name
    except KeyError:
        return f"uid {uid}"
