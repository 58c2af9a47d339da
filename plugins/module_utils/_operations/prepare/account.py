"""The account that owns a brain host's files, its access to the engine, and its directories.

Only a directory itself ever changes owner, never what is in it.
"""

from __future__ import annotations

import grp
import os
import pwd
import re
import stat
from collections.abc import Mapping
from functools import partial
from pathlib import Path

from ..._base.errors import BrainError, Fault, Refused
from ..._base.steps import Step
from .programs import run

DOCKER_GROUP = "docker"
ACCOUNT_NAME = re.compile(r"[A-Za-z_][A-Za-z0-9_.-]{0,31}")
PRIVATE, ORDINARY = 0o700, 0o755
SYSTEM_DIRECTORIES = frozenset(
    Path(name)
    for name in "/ /boot /dev /etc /home /media /mnt /opt /root /run /srv /usr /usr/local /var /var/lib".split()  # noqa: SIM905
)


def find_user(user: str) -> pwd.struct_passwd | None:
    try:
        return pwd.getpwnam(user)
    except KeyError:
        return None


def is_current_user(user: str) -> bool:
    account = find_user(user)
    return account is not None and account.pw_uid == os.geteuid()


def new_account_home(user: str) -> Path:
    return Path("/home", user)


def _groups_of(account: pwd.struct_passwd) -> list[int]:
    return os.getgrouplist(account.pw_name, account.pw_gid)


def _in_docker_group(user: str) -> bool:
    """Whether the account's next login is in the group. A session that is already open may not be."""
    account = find_user(user)
    try:
        return account is not None and grp.getgrnam(DOCKER_GROUP).gr_gid in _groups_of(account)
    except KeyError:
        return False


def account_steps(user: str, *, has_access: bool) -> list[Step]:
    """Steps that create the account and, unless it `has_access` to an engine already, add it to the docker group."""
    account = find_user(user)
    steps = []
    if account is None:
        if not ACCOUNT_NAME.fullmatch(user):
            raise BrainError(f"brain_user: {user!r} cannot name a new account; use letters, digits, '_', '.' and '-'.")
        steps.append(Step(f"create the account {user}", lambda: _create_account(user)))
    if not (has_access or (account and account.pw_uid == 0) or _in_docker_group(user)):
        steps.append(Step(f"add {user} to the group {DOCKER_GROUP}", lambda: _join_docker_group(user)))
    return steps


def _create_account(user: str) -> None:
    run("useradd", "--create-home", "--home-dir", str(new_account_home(user)), "--shell", "/bin/bash", user)


def _join_docker_group(user: str) -> None:
    run("groupadd", "--force", "--system", DOCKER_GROUP)
    run("gpasswd", "--add", user, DOCKER_GROUP)


def directory_steps(user: str, modes: Mapping[Path, int]) -> list[Step]:
    """Steps that create these directories, or open them to the account. Raises `Refused` if one is another's."""
    steps: list[Step] = []
    faults = []
    for path in sorted(modes):
        try:
            status = path.stat()
        except FileNotFoundError:
            create = partial(_create_directory, path, user, modes[path])
            steps.append(Step(f"create {path}", create, needs_root=not _can_create(path, user)))
        except PermissionError:
            steps.append(Step(f"look at {path}, which this account cannot see", lambda: None))
        except OSError as error:
            faults.append(Fault(str(path), "", error.strerror or "cannot be read"))
        else:
            if problem := _why_unusable(path, status, user):
                faults.append(Fault(str(path), "", problem))
            steps += _repair_steps(path, status, user, modes[path])
    if faults:
        raise Refused(faults)
    return steps


def _why_unusable(path: Path, status: os.stat_result, user: str) -> str:
    if not stat.S_ISDIR(status.st_mode):
        return "is not a directory; move it away"
    if _writable(path, status, user) or _owns(status, user):
        return ""
    if path.resolve() in SYSTEM_DIRECTORIES:
        return f"belongs to the system and is not handed to {user}; name a directory inside it"
    if status.st_uid != 0:
        owner = _name_of(status.st_uid)
        return f"belongs to {owner}, and {user} cannot write to it; set brain_user to {owner}, or change its owner"
    return ""


def _repair_steps(path: Path, status: os.stat_result, user: str, mode: int) -> list[Step]:
    steps = []
    if not _writable(path, status, user):
        steps.append(Step(f"give {path} to {user}", partial(_make_owner, path, user), status.st_uid != os.geteuid()))
    if mode == PRIVATE and status.st_mode & 0o077:
        if not steps and not _owns(status, user) and status.st_uid == 0:
            # The account writes there through the group, and would lose that access with the mode.
            steps.append(Step(f"give {path} to {user}", partial(_make_owner, path, user)))
        steps.append(Step(f"make {path} private", partial(path.chmod, mode), status.st_uid != os.geteuid()))
    return steps


def _owns(status: os.stat_result, user: str) -> bool:
    account = find_user(user)
    return account is not None and account.pw_uid == status.st_uid


def _writable(path: Path, status: os.stat_result, user: str) -> bool:
    account = find_user(user)
    if account is None:
        return False
    if account.pw_uid == 0:
        return True
    if is_current_user(user):
        return os.access(path, os.R_OK | os.W_OK | os.X_OK)
    if status.st_uid == account.pw_uid:
        needed = stat.S_IRWXU
    else:
        needed = stat.S_IRWXG if status.st_gid in _groups_of(account) else stat.S_IRWXO
    return status.st_mode & needed == needed


def _can_create(path: Path, user: str) -> bool:
    nearest = next(parent for parent in path.parents if parent.exists())
    return is_current_user(user) and os.access(nearest, os.W_OK | os.X_OK)


def _create_directory(path: Path, user: str, mode: int) -> None:
    """Missing parents go to whoever owns the place above them: the account in its home, root under /srv."""
    for parent in reversed(path.parents):
        if not parent.exists():
            parent.mkdir()
            parent.chmod(ORDINARY)
            if _owns(parent.parent.stat(), user):
                _make_owner(parent, user)
    # A new account's home may be the very directory.
    path.mkdir(mode, exist_ok=True)
    path.chmod(mode)
    _make_owner(path, user)


def _make_owner(path: Path, user: str) -> None:
    account = pwd.getpwnam(user)
    status = path.stat()
    if status.st_uid != account.pw_uid:
        os.chown(path, account.pw_uid, account.pw_gid)
    path.chmod(stat.S_IMODE(status.st_mode) | stat.S_IRWXU)


def _name_of(uid: int) -> str:
    try:
        return pwd.getpwuid(uid).pw_name
    except KeyError:
        return f"uid {uid}"
