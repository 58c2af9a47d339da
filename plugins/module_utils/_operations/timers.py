"""Set a host up to work unattended: the backup repository, and the systemd timers for backups and metrics."""

from __future__ import annotations

import os
import shlex
import sys
from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

from .._base.errors import Fault, Refused
from .._base.steps import Step
from .._files.atomic import make_directory, write_file
from .._files.layout import Account, Layout
from .._plan.request import Request
from .._session.prerequisites import layout_of
from .._session.report import Report
from .._settings.backup import RepositoryOptions
from .._settings.host import Host
from .._settings.status import MetricsOptions
from .._state.backups import RepositoryConfig, config_path
from .._state.documents import dump
from .backup.repository import Repository, config_of
from .install.stamp import home_of
from .prepare.packages import install_steps
from .prepare.programs import find_program, run, try_run

UNITS = Path("/etc/systemd/system")
SYSTEMD_RUNS = Path("/run/systemd/system")
_ROOT = Account("root", 0, 0, Path("/root"))


@dataclass
class TimersReport(Report):
    user: str = ""
    needs_root: bool = False
    # Whether this host has yet to open its repository.
    needs_opening: bool = False

    def as_dict(self) -> dict[str, Any]:
        return {key: getattr(self, key) for key in ("user", "needs_root", "needs_opening")}


def set_up(
    host: Host, request: Request, backups: RepositoryOptions, metrics: MetricsOptions, label: str, *, opening: bool
) -> TimersReport:
    """Steps that need root are left, and reported, unless this process is root.

    Only a run with `opening` contacts a new repository. Two hosts that created one at once would ruin it.
    """
    layout, config = layout_of(host), config_of(backups, label)
    report = TimersReport(request.check, user=layout.account.name)
    timers = {
        "backup": _backup_units(layout, backups.backup_schedule) if config and backups.backup_schedule else {},
        "metrics": _metrics_units(layout, metrics) if metrics.metrics_directory else {},
    }
    steps = [*install_steps(_missing_packages(restic=bool(config), metrics=bool(timers["metrics"])))]
    if SYSTEMD_RUNS.is_dir():
        for job, units in timers.items():
            steps += timer_steps(f"binabik-{host.prefix}{job}", units)
    elif any(timers.values()):
        report.warnings.append("This host does not run systemd, so it has no timer for backups or metrics.")
    if metrics.metrics_directory and not (directory := Path(metrics.metrics_directory)).is_dir():
        steps.insert(0, Step(f"create {directory}", partial(make_directory, directory, _ROOT)))
    if os.geteuid() != 0 and steps and not request.check:
        report.needs_root, steps = True, []
    steps[:0] = _config_steps(layout, config)
    if config and not (repository := Repository(host, request, config)).was_opened:
        report.needs_opening = not opening
        if opening or request.check:
            steps.append(Step(f"open the backup repository {repository.location}", repository.open))
    for step in steps:
        if not request.check:
            step.apply()
        report.add_change(step.summary)
    return report


def _missing_packages(*, restic: bool, metrics: bool) -> list[str]:
    names = ["restic"] if restic and not find_program("restic") else []
    if metrics and try_run(sys.executable, "-c", "import prometheus_client").returncode:
        names.append("python3-prometheus-client")
    return names


def _config_steps(layout: Layout, config: RepositoryConfig | None) -> Iterator[Step]:
    path = config_path(layout)

    def write() -> None:
        make_directory(layout.state, layout.account, 0o700)
        write_file(path, dump(config), layout.account)

    if config is None and path.exists():
        yield Step(f"remove {path}", path.unlink)
    elif config and not _holds(path, dump(config)):
        yield Step(f"write {path}", write)


def _holds(path: Path, text: str) -> bool:
    return path.exists() and path.read_bytes() == text.encode()


def _backup_units(layout: Layout, schedule: str) -> dict[str, str]:
    if find_program("systemd-analyze") and try_run("systemd-analyze", "calendar", "--", schedule).returncode:
        raise Refused([Fault("", "brain_backup_schedule", "must be a systemd calendar, such as `*-*-* 03:00`")])
    service = [
        f"User={layout.account.name}",
        f"ExecStart={command_line(_brainctl(layout), 'backup', '--scheduled')}",
        "Nice=10",
        "TimeoutStartSec=20h",
    ]
    # A backup that fell into a power cut is made up for at the next boot.
    return unit_files("Back up the brains", service, [f"OnCalendar={schedule}", "Persistent=true"])


def _metrics_units(layout: Layout, options: MetricsOptions) -> dict[str, str]:
    """The directory is usually root's, so root's shell writes the file, and only the measuring runs as the operator."""
    account, file = layout.account, Path(options.metrics_directory, f"binabik-{layout.host.prefix}status.prom")
    become = ("setpriv", f"--reuid={account.uid}", f"--regid={account.gid}", "--init-groups", "--reset-env")
    measure = shlex.join([*become, _brainctl(layout), "status", "--prometheus"])
    staging, final = shlex.quote(f"{file}.tmp"), shlex.quote(str(file))
    script = f"rm -f {staging}; {measure} >{staging}; mv -fT {staging} {final}"
    service = [f"ExecStart={command_line('/bin/sh', '-eCc', script)}", "TimeoutStartSec=5min", "LogLevelMax=notice"]
    return unit_files("Measure the brains", service, ["OnActiveSec=1", f"OnUnitInactiveSec={options.metrics_interval}"])


def _brainctl(layout: Layout) -> str:
    return str(home_of(layout) / "bin" / "brainctl")


def command_line(*words: str) -> str:
    """Each word quoted so that systemd expands nothing in it."""
    escapes = str.maketrans({"\\": "\\\\", '"': '\\"', "%": "%%", "$": "$$"})
    return " ".join(f'"{word.translate(escapes)}"' for word in words)


def unit_files(description: str, service: list[str], timer: list[str]) -> dict[str, str]:
    head = ["# Written by binabik.brain, which undoes any edit.", "[Unit]", f"Description={description}"]
    order = ["Wants=network-online.target", "After=network-online.target docker.service"]
    return {
        "service": "\n".join([*head, *order, "", "[Service]", "Type=oneshot", *service, ""]),
        "timer": "\n".join(
            [*head, "", "[Timer]", *timer, "AccuracySec=1s", "", "[Install]", "WantedBy=timers.target", ""]
        ),
    }


def timer_steps(name: str, units: dict[str, str]) -> Iterator[Step]:
    """No `units` means that the timer should not exist."""
    timer, paths = f"{name}.timer", {kind: UNITS / f"{name}.{kind}" for kind in ("service", "timer")}

    def install() -> None:
        for kind, text in units.items():
            write_file(paths[kind], text, _ROOT, 0o644)
        run("systemctl", "daemon-reload")
        run("systemctl", "enable", timer)
        run("systemctl", "restart", timer)

    def remove() -> None:
        try_run("systemctl", "disable", "--now", timer)
        for path in paths.values():
            path.unlink(missing_ok=True)
        run("systemctl", "daemon-reload")

    if not units:
        if any(path.exists() for path in paths.values()):
            yield Step(f"remove {timer}", remove)
        return
    is_current = all(_holds(paths[kind], text) for kind, text in units.items())
    if not is_current or any(
        try_run("systemctl", question, timer).returncode for question in ("is-enabled", "is-active")
    ):
        yield Step(f"install and start {timer}", install)
