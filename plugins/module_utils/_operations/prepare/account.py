"""The account that owns a brain host's files, and its access to the engine."""

from __future__ import annotations

import grp
import os
import pwd
import re
from pathlib import Path

from ..._base.errors import BrainError
from ..._base.steps import Step
from .commands import run

DOCKER_GROUP = "docker"
ACCOUNT_NAME = re.compile(r"[A-Za-z_][A-Za-z0-9_.-]{0,31}")


def lookup(user: str) -> pwd.struct_passwd | None:
    try:
        return pwd.getpwnam(user)
    except KeyError:
        return None


def is_me(user: str) -> bool:
    account = lookup(user)
    return account is not None and account.pw_uid == os.geteuid()


def home_of_new(user: str) -> Path:
    return Path("/home", user)


def groups_of(account: pwd.struct_passwd) -> list[int]:
    return os.getgrouplist(account.pw_name, account.pw_gid)


def in_docker_group(user: str) -> bool:
    """Whether the account's next login is in the group. A session that is already open may not be."""
    account = lookup(user)
    try:
        return account is not None and grp.getgrnam(DOCKER_GROUP).gr_gid in groups_of(account)
    except KeyError:
        return False


def account_steps(user: str, *, has_access: bool) -> list[Step]:
    account = lookup(user)
    steps = []
    if account is None:
        if not ACCOUNT_NAME.fullmatch(user):
            raise BrainError(f"brain_user: {user!r} cannot name a new account; use letters, digits, '_', '.' and '-'.")
        steps.append(Step(f"create the account {user}", lambda: _create(user)))
    if not (has_access or (account and account.pw_uid == 0) or in_docker_group(user)):
        steps.append(Step(f"add {user} to the group {DOCKER_GROUP}", lambda: _join(user)))
    return steps


def _create(user: str) -> None:
    run("useradd", "--create-home", "--home-dir", str(home_of_new(user)), "--shell", "/bin/bash", user)


def _join(user: str) -> None:
    run("groupadd", "--force", "--system", DOCKER_GROUP)
    run("gpasswd", "--add", user, DOCKER_GROUP)
