"""brain-v42's scheduled work, as systemd timers that run each job inside the server's container.

There a job has the server's image, settings and secrets, and an upgrade that stops the server stops the job too.
"""

from __future__ import annotations

import os
from collections.abc import Iterator
from typing import NamedTuple

from ...._base.steps import Step
from ...._settings.brain_v42 import DRY, OFF, Settings
from ...._settings.status import ALIVE, DEGRADED
from ... import timers
from ...prepare.programs import find_program, try_run
from ..companion import Signal
from ..stack import Stack
from .services import SERVER


class Job(NamedTuple):
    # For sh, after `python -m`.
    program: str
    # The flag without which it is a dry run.
    apply_flag: str
    calendar: str
    timeout_seconds: int


# The times and limits are upstream's.
JOBS = {
    "session_sweep": Job("brain_v42.maintenance.session_sweep", "--wet", "*-*-* 06:00", 300),
    "claim_verify": Job(
        "brain_v42.maintenance.claim_verify --run-date $(date +%F) --report-dir /tmp", "--wet", "*-*-* 06:05", 300
    ),
    "embedding_backfill": Job("brain_v42.maintenance.embedding_backfill --limit 100", "--execute", "*-*-* 04:30", 900),
    "graph_inventory": Job("brain_v42.scripts.rebuild_graph_projection", "", "weekly", 900),
}


def modes(settings: Settings) -> dict[str, str]:
    """By job: off, dry or on."""
    if settings.state == "absent":
        return dict.fromkeys(JOBS, OFF)
    return {**vars(settings.jobs), "graph_inventory": settings.jobs.graph_inventory if settings.graph else OFF}


def command(stack: Stack, name: str, mode: str) -> list[str]:
    job = JOBS[name]
    # Ending `docker exec` would leave the job running, so the time limit is inside.
    script = f"exec timeout {job.timeout_seconds} python -m {job.program} {'' if mode == DRY else job.apply_flag}"
    return [find_program("docker") or "docker", "exec", stack.container_name(SERVER), "sh", "-c", script.strip()]


def _unit_name(stack: Stack, job: str) -> str:
    return f"binabik-{stack.network}-{job.replace('_', '-')}"


def _steps(stack: Stack, settings: Settings) -> Iterator[Step]:
    for name, mode in modes(settings).items():
        service = [
            f"User={stack.session.layout.account.name}",
            f"ExecStart={timers.command_line(*command(stack, name, mode))}",
        ]
        units = timers.unit_files(
            f"brain-v42's {name}", service, [f"OnCalendar={JOBS[name].calendar}", "Persistent=true"]
        )
        yield from timers.timer_steps(_unit_name(stack, name), {} if mode == OFF else units)


def install_timers(stack: Stack, settings: Settings) -> bool:
    """Install and remove the timers. Returns whether that is left to do, since this process is not root."""
    if not timers.SYSTEMD_RUNS.is_dir():
        if wanted := [name for name, mode in modes(settings).items() if mode != OFF]:
            stack.report.warnings.append(f"This host does not run systemd, so nothing starts {', '.join(wanted)}.")
        return False
    steps = list(_steps(stack, settings))
    if steps and os.geteuid() != 0 and not stack.check:
        return True
    for step in steps:
        if stack.will(step.summary, "brain_v42_jobs"):
            step.apply()
    return False


def signals(stack: Stack, settings: Settings) -> Iterator[Signal]:
    for name, mode in modes(settings).items():
        if mode == OFF:
            continue
        unit = _unit_name(stack, name)
        if try_run("systemctl", "is-active", f"{unit}.timer").returncode:
            yield Signal(name, DEGRADED, "its timer is not running", "run site")
        elif not try_run("systemctl", "is-failed", f"{unit}.service").returncode:
            yield Signal(name, DEGRADED, "its last run failed", f"read `journalctl -u {unit}`")
        else:
            yield Signal(name, ALIVE, f"its timer is running ({mode}), and its last run, if any, did not fail")
