"""Find what a machine lacks to be a brain host, and supply it if this process is allowed to."""

from __future__ import annotations

import os
from collections.abc import Sequence
from dataclasses import dataclass, field

from ..._base.errors import BrainError
from ..._base.redact import one_line
from ..._base.steps import Step
from ..._files.layout import Account, Layout, connecting_user, find_account
from ..._settings.contract import MEMORY
from ..._settings.host import Host
from ..._tailscale.localapi import LocalApi
from . import engine
from .account import account_steps, home_of_new, is_me, lookup
from .commands import find, run
from .directories import directory_steps
from .engine import EngineState
from .packages import install_steps, missing_packages


@dataclass(frozen=True)
class Requirements:
    """What is wanted beyond the host's settings."""

    packages: Sequence[str] = ()
    builds: bool = False
    directories: bool = True
    # The account's session cannot log in again, so a new group would not reach it.
    local: bool = False
    # What the account's own session found, for a run as root that follows it. Root may see another engine, or none.
    session_access: bool | None = None


@dataclass
class Preparation:
    user: str
    steps: list[str] = field(default_factory=list)
    applied: bool = False
    needs_root: bool = False
    # Whether the account's session reaches an engine. None if this is root's session, or another account's.
    session_access: bool | None = None
    warnings: list[str] = field(default_factory=list)


def prepare(host: Host, requirements: Requirements, *, check: bool) -> Preparation:
    """Make every change or none: if one of them needs root and this process is not, only say so."""
    result = Preparation(host.user or connecting_user())
    state = EngineState.ANSWERS if requirements.session_access else engine.probe(engine.socket_path())
    is_own_session = os.geteuid() != 0 and is_me(result.user)
    result.session_access = state is EngineState.ANSWERS if is_own_session else requirements.session_access
    steps = _plan(host, requirements, state, result)
    result.steps = [step.summary for step in steps]
    result.needs_root = os.geteuid() != 0 and any(step.needs_root for step in steps)
    if check or result.needs_root:
        return result
    for step in steps:
        try:
            step.apply()
        except OSError as error:
            raise BrainError(f"Could not {step.summary}: {error.strerror}") from error
        result.applied = True
    return result


def _plan(host: Host, requirements: Requirements, state: EngineState, result: Preparation) -> list[Step]:
    user = result.user
    if state is EngineState.SILENT and engine.socket_path() != engine.SYSTEM_SOCKET:
        raise BrainError(
            f"No Docker engine answers at DOCKER_HOST={os.environ['DOCKER_HOST']}. Start it, or unset that."
        )
    no_engine = state is EngineState.SILENT and not find("dockerd") and not engine.SNAP.is_dir()
    admit = requirements.local and result.session_access is False
    extra = [*requirements.packages, *(["acl"] if admit and not find("setfacl") else [])]
    steps = [
        *install_steps(missing_packages(extra, engine=no_engine, builds=requirements.builds)),
        *account_steps(user, has_access=bool(result.session_access)),
        *engine.engine_steps(state),
    ]
    if admit:
        steps.append(Step(f"let the open sessions of {user} use the engine", lambda: _admit(user)))
    if requirements.directories:
        steps += _directory_steps(host, user)
    if host.tailscale_socket and not _is_root(user):
        steps += operator_steps(host.tailscale_socket, user, result.warnings)
    if state is EngineState.SILENT and not engine.starts_at_boot():
        result.warnings.append("This host has no init system, so Docker does not start at boot. Run again after one.")
    return steps


def _directory_steps(host: Host, user: str) -> list[Step]:
    layout = Layout(host, find_account(user) if lookup(user) else Account(user, -1, -1, home_of_new(user)))
    modes = {layout.src: 0o755, layout.state.parent: 0o755, **layout.directories}
    # Memory's data belongs to its container once it exists.
    if host.memory.data and not os.path.lexists(layout.data_directory(MEMORY)):
        modes[layout.data_directory(MEMORY)] = 0o755
    return directory_steps(user, modes)


def _is_root(user: str) -> bool:
    account = lookup(user)
    return account is not None and account.pw_uid == 0


def _admit(user: str) -> None:
    """Grant what the group grants, until the engine next makes its socket."""
    run("setfacl", "--modify", f"user:{user}:rw", str(engine.SYSTEM_SOCKET))


def operator_steps(socket: str, user: str, warnings: list[str]) -> list[Step]:
    """A node has one operator, so another account's place is never taken."""
    api = LocalApi(socket)
    if not api.installed:
        return []
    try:
        operator = api.get("prefs")[0].get("OperatorUser")
    except BrainError as error:
        warnings.append(f"Tailscale's operator was not checked: {error}")
        return []
    return [] if operator else [Step(f"make {user} Tailscale's operator", lambda: _set_operator(api, user))]


def _set_operator(api: LocalApi, user: str) -> None:
    status, text, _ = api.call("PATCH", "prefs", {"OperatorUser": user, "OperatorUserSet": True})
    if status != 200:
        raise BrainError(
            f"tailscaled refused to make {user} its operator: {one_line(text.strip())}. Set the operator in its "
            'configuration, or set brain_tailscale_socket to "" to do without HTTPS.'
        )
