"""Close the data to the host's other accounts, and open a brain's own files to an image that does not run as root."""

from __future__ import annotations

import stat
from dataclasses import replace
from pathlib import Path

from .._docker.spec import VOLUME, Spec
from .._settings.environment import KEY_PATH
from .._settings.fields import Invalid
from .model import SWAPS, ContainerStep, Plan


def plan_permissions(plan: Plan) -> None:
    layout = plan.layout
    for directory in (layout.brain_data, layout.customers):
        _close(plan, directory)
    for step in plan.steps:
        if step.result is None or step.desired is None:
            continue
        _close(plan, layout.data_directory(step.name))
        image = plan.observed.fleet.images.get(step.record.image_id) if step.record else None
        if step.action in SWAPS and image and not image.runs_as_root:
            step.desired.spec = replace(step.result, groups=_open_to_group(plan, step, step.result))


def _mode_and_group(plan: Plan, path: Path) -> tuple[int, int] | None:
    """As they will be. None for a path that is missing, or that is not this account's to change."""
    account = plan.layout.account
    if path in plan.directories:
        return plan.modes.get(path, plan.directories[path]), account.gid
    try:
        found = plan.observed.disk.stat(path)
    except Invalid:
        return None
    if found is None or found.st_uid != account.uid:
        return None
    return plan.modes.get(path, stat.S_IMODE(found.st_mode)), found.st_gid


def _close(plan: Plan, directory: Path) -> None:
    if directory in plan.directories:
        plan.directories[directory] = 0o700
    # One that others may write to was opened on purpose, for a container that does not run as root.
    elif (found := _mode_and_group(plan, directory)) and found[0] & 0o007 and not found[0] & 0o022:
        plan.modes[directory] = found[0] & ~0o077


def _open_to_group(plan: Plan, step: ContainerStep, spec: Spec) -> tuple[int, ...]:
    """Let the group use what the collection mounts into the container. Returns the groups that it has to join."""
    layout, groups = plan.layout, set()
    ours = (layout.shared, layout.data_directory(step.name), Path(spec.env.get(KEY_PATH) or layout.shared))
    listed = {each.target for instance in plan.host.present if instance.name == step.name for each in instance.mounts}
    for mount in spec.mounts:
        path = Path(mount.source)
        if mount.source.startswith(VOLUME) or mount.target in listed or not any(map(path.is_relative_to, ours)):
            continue
        if found := _mode_and_group(plan, path):
            mode, group = found
            groups.add(group)
            needed = stat.S_IRGRP if mount.read_only else stat.S_IRWXG
            if mode & needed != needed:
                plan.modes[path] = mode | needed
    return tuple(sorted(groups))
