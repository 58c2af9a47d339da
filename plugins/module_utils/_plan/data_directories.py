"""Give every data directory exactly one writer, and never start a brain on the wrong one."""

from __future__ import annotations

from collections.abc import Iterable
from pathlib import Path, PurePosixPath

from .._base.errors import Fault
from .._docker.engine import Listed
from .._docker.spec import HELPER_LABEL
from .._settings.contract import MEMORY
from .model import START, SWAPS, ContainerStep, Plan


def data_directory_of(plan: Plan, step: ContainerStep) -> str | None:
    """The data directory that the container has after the step."""
    return step.result.source_of(plan.host.contract.data_mount(step.name)) if step.result else None


def other_writers(everything: Iterable[Listed], paths: set[str], own: set[str | None]) -> list[str]:
    """Running containers, of any prefix, that mount a data directory under one of these paths."""
    return [
        listed.name
        for listed in everything
        if listed.active and listed.id not in own and HELPER_LABEL not in listed.labels and listed.writes_to & paths
    ]


def plan_data_directories(plan: Plan) -> None:
    disk = plan.observed.disk
    for step in plan.steps:
        if step.action not in (*SWAPS, START) or not (source := data_directory_of(plan, step)):
            continue
        directory = Path(source)
        paths = {source, str(disk.real_path(directory))}
        for writer in other_writers(plan.observed.fleet.everything, paths, {step.live.id if step.live else None}):
            plan.refuse(Fault(step.name, "", f"the running container {writer} mounts {directory}; stop it first"))
        if step.action == START and not disk.exists(directory):
            plan.refuse(
                Fault(step.name, "", f"its data directory {directory} is gone; put it back, or remove the container")
            )
        elif step.action in SWAPS:
            _check_same_directory(plan, step, directory)
            _check_volumes(plan, step)
            if not disk.exists(directory):
                plan.directories[directory] = 0o755
            if step.name != MEMORY:
                _plan_moves(plan, step, directory)


def _check_same_directory(plan: Plan, step: ContainerStep, directory: Path) -> None:
    disk = plan.observed.disk
    before = step.live.spec.source_of(plan.host.contract.data_mount(step.name)) if step.live else None
    if before and disk.real_path(Path(before)) != disk.real_path(directory) and not disk.has_entries(directory):
        problem = (
            f"its data is in {before} and {directory} is empty; stop it and move the data, or restore the old path"
        )
        plan.refuse(Fault(step.name, "", problem))
    elif before and not disk.exists(directory) and step.name not in plan.request.seeds:
        problem = f"its data directory {directory} is gone; put it back, or create an empty one to start afresh"
        plan.refuse(Fault(step.name, "", problem))


def _check_volumes(plan: Plan, step: ContainerStep) -> None:
    """Memory's data mount is an assumption. An image that keeps its data elsewhere would lose it at each recreate."""
    image = plan.observed.fleet.images.get(step.record.image_id) if step.record else None
    volumes = [PurePosixPath(volume) for volume in image.volumes] if image else []
    targets = {PurePosixPath(mount.target) for mount in step.result.mounts} if step.result else set()
    unmounted = [volume for volume in volumes if volume not in targets]
    if step.name == MEMORY and volumes and unmounted == volumes:
        problem = f"its image keeps data in {volumes[0]}; set brain_contract.memory_data_mount to that"
        plan.refuse(Fault(MEMORY, "", problem))
    elif unmounted:
        plan.warnings.add(step.name, f"its image has a volume at {unmounted[0]}, which each recreate empties; mount it")


def _plan_moves(plan: Plan, step: ContainerStep, directory: Path) -> None:
    disk, folders, shared = plan.observed.disk, plan.host.contract.legacy_folders, plan.layout.shared
    moves = [(shared / kind / step.name, directory / folder) for kind, folder in folders.items()]
    mounted = {mount.source for mount in step.result.mounts} if step.result else set()
    moves = [
        (source, destination) for source, destination in moves if disk.exists(source) and str(source) not in mounted
    ]
    if taken := [str(destination) for _, destination in moves if disk.exists(destination)]:
        plan.warnings.add(step.name, f"its old metrics and missions were not moved, since {' and '.join(taken)} exists")
    else:
        step.moves = [[str(source), str(destination)] for source, destination in moves]
        step.causes += [f"moves {source} into its data directory" for source, _ in moves]
