"""Make a machine a brain host: plan the steps that it needs, and carry them out if this process is allowed to."""

from __future__ import annotations

import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from ..._base.errors import BrainError
from ..._base.redact import one_line
from ..._base.steps import Step
from ..._files.disk import Disk
from ..._files.layout import Account, Layout, connecting_user, find_account
from ..._plan.firewall import firewall_files, needs_firewall, unit_name
from ..._session.report import Report
from ..._settings.contract import MEMORY
from ..._settings.host import Host
from ..._tailscale.localapi import LocalApi
from . import engine
from .account import account_steps, directory_steps, find_user, is_current_user, new_account_home
from .engine import EngineState
from .packages import install_steps, missing_packages
from .programs import find_program, run, try_run, unit_log


@dataclass(frozen=True)
class Requirements:
    """What the host needs beyond its settings. These are the options of the module `brain_host_setup`."""

    packages: Sequence[str] = ()
    builds: bool = False
    directories: bool = True
    # Ansible runs on the host itself, so it cannot log in again to pick up a new group.
    local: bool = False
    # For a run as root: whether the account's own run reached an engine. Root may see another engine, or none.
    session_access: bool | None = None


@dataclass
class Preparation(Report):
    user: str = ""
    # Every step that the host needs. `changes` has those that were carried out, or in check mode would be.
    steps: list[str] = field(default_factory=list)
    needs_root: bool = False
    # Whether the account's session reaches an engine. None if this is root's session, or another account's.
    session_access: bool | None = None

    def as_dict(self) -> dict[str, Any]:
        return {name: getattr(self, name) for name in ("user", "steps", "needs_root", "session_access")}


def prepare(host: Host, requirements: Requirements, *, check: bool) -> Preparation:
    """Carry out every step or none. If one needs root and this process is not root, only report that."""
    report = Preparation(check=check, user=host.user or connecting_user(), session_access=requirements.session_access)
    state = EngineState.REACHABLE if requirements.session_access else engine.probe(engine.socket_path())
    if os.geteuid() != 0 and is_current_user(report.user):
        report.session_access = state is EngineState.REACHABLE
    steps = _plan(host, requirements, state, report)
    report.steps = [step.summary for step in steps]
    report.needs_root = os.geteuid() != 0 and any(step.needs_root for step in steps)
    if report.needs_root and not check:
        # The run as root that follows gives the same warnings.
        return replace(report, warnings=[])
    for step in steps:
        try:
            if not check:
                step.apply()
        except OSError as error:
            raise BrainError(f"Could not {step.summary}: {error.strerror}") from error
        report.add_change(step.summary)
    return report


def _plan(host: Host, requirements: Requirements, state: EngineState, report: Preparation) -> list[Step]:
    user = report.user
    if state is EngineState.DOWN and engine.socket_path() != engine.SYSTEM_SOCKET:
        raise BrainError(
            f"No Docker engine answers at DOCKER_HOST={os.environ['DOCKER_HOST']}. Start it, or unset that."
        )
    no_engine = state is EngineState.DOWN and not find_program("dockerd") and not engine.SNAP.is_dir()
    needs_socket_access = requirements.local and report.session_access is False
    extra = [*requirements.packages, *(["acl"] if needs_socket_access and not find_program("setfacl") else [])]
    steps = [
        *install_steps(missing_packages(extra, engine=no_engine, builds=requirements.builds)),
        *account_steps(user, has_access=bool(report.session_access)),
        *engine.engine_steps(state),
    ]
    if needs_socket_access:
        steps.append(Step(f"let the open sessions of {user} use the engine", lambda: _grant_socket_access(user)))
    if requirements.directories:
        steps += _directory_steps(host, user)
    if engine.SYSTEMD.is_dir() and needs_firewall(host, Disk()):
        steps += firewall_steps(host)
    if host.tailscale_socket and not _is_root(user):
        steps += operator_steps(host.tailscale_socket, user, report.warnings)
    if state is EngineState.DOWN and not engine.starts_at_boot():
        report.warnings.append(
            "This host has no init system, so Docker does not start at boot. Run site again after each reboot."
        )
    return steps


def _directory_steps(host: Host, user: str) -> list[Step]:
    layout = Layout(host, find_account(user) if find_user(user) else Account(user, -1, -1, new_account_home(user)))
    modes = {layout.src: 0o755, layout.state.parent: 0o755, **layout.directories}
    # Memory's data belongs to its container once it exists.
    if host.memory.data and not os.path.lexists(layout.data_directory(MEMORY)):
        modes[layout.data_directory(MEMORY)] = 0o755
    return directory_steps(user, modes)


def firewall_steps(host: Host) -> list[Step]:
    disk, files = Disk(), firewall_files(host)
    if all(disk.text(path) == text for path, text in files.items()):
        return []
    return [Step(f"install the firewall rules of {unit_name(host)}", lambda: _install_firewall(unit_name(host), files))]


def _install_firewall(unit: str, files: Mapping[Path, str]) -> None:
    for path, text in files.items():
        path.parent.mkdir(exist_ok=True)
        path.parent.chmod(0o755)
        # The files say that the rules are in force, so until they are, each differs by a last line.
        path.write_text(f"{text}# Not in force yet.\n")
        path.chmod(0o644)
    run("systemctl", "daemon-reload")
    run("systemctl", "enable", unit)
    if try_run("systemctl", "restart", unit).returncode:
        raise BrainError(f"The firewall rules could not be applied:\n{unit_log(unit)}")
    for path, text in files.items():
        path.write_text(text)
    run("systemctl", "daemon-reload")


def _is_root(user: str) -> bool:
    account = find_user(user)
    return account is not None and account.pw_uid == 0


def _grant_socket_access(user: str) -> None:
    """Let sessions that predate the group use the engine. This lasts until the engine next creates its socket."""
    run("setfacl", "--modify", f"user:{user}:rw", str(engine.SYSTEM_SOCKET))


def operator_steps(socket: str, user: str, warnings: list[str]) -> list[Step]:
    """Make the account Tailscale's operator if there is none. A node has only one, and it is never replaced."""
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
