"""Give every data directory exactly one writer, and never start a brain on the wrong one.

A directory can be renamed, linked or mounted while a container has it, so directories are compared by `Location`.
"""

from __future__ import annotations

from collections import defaultdict
from pathlib import Path, PurePosixPath

from .._base.errors import Fault
from .._docker.spec import HELPER_LABEL, Container
from .._files.disk import Location
from .._settings.contract import MEMORY
from .._settings.fields import Invalid
from .model import CHANGES, CREATE, SKIPPED, START, SWAPS, ContainerStep, Plan

_SECOND_NS = 10**9


def data_directory_of(plan: Plan, step: ContainerStep) -> str | None:
    """The data directory that the container has after the step."""
    return step.result.source_of(plan.host.contract.data_mount(step.name)) if step.result else None


def plan_data_directories(plan: Plan) -> None:
    _skip_blocked(plan)
    directories = {step.name: Path(source) for step in plan.steps if (source := data_directory_of(plan, step))}
    starting = [step for step in plan.steps if step.action in (*SWAPS, START) and step.name in directories]
    writers = _writers(plan) if starting else {}
    taken_by: dict[Location, str] = {}
    for step in starting:
        directory = directories.pop(step.name)
        location = plan.observed.disk.location(directory)
        for container, writer in writers.get(location, {}).items():
            if not (step.live and container == step.live.id):
                plan.refuse(Fault(step.name, "", f"the running container {writer} mounts {directory}; stop it first"))
        if (other := taken_by.setdefault(location, step.name)) != step.name:
            plan.refuse(Fault(step.name, "", f"{directory} is also the data directory of {other}; give each its own"))
        _plan_directory(plan, step, directory)
    new = [step.name for step in starting if step.action == CREATE and step.name not in plan.observed.state.instances]
    if plan.request.ask_other_hosts and (new := [name for name in new if name != MEMORY]):
        plan.missing_prerequisites["move"] = new
    for step in plan.steps:
        if step.live and step.live.is_up and step.name in directories:
            _warn_if_gone(plan, step.name, step.live, directories[step.name])


def _skip_blocked(plan: Plan) -> None:
    """A brain whose swap or move is not settled is left as it is, and holds up no other."""
    plan.faults = [fault for fault in plan.faults if fault.subject not in plan.observed.blocked]
    for step in plan.steps:
        if step.name in plan.observed.blocked:
            if step.with_memory or (step.name == MEMORY and any(each.with_memory for each in plan.steps)):
                problem = f"it has to change with memory's tokens, but {plan.observed.blocked[step.name]}"
                plan.faults.append(Fault(step.name, "", problem))
            if step.action in CHANGES:
                step.action = SKIPPED
            step.causes, step.record = ["its deploy or move is not settled"], None


def _writers(plan: Plan) -> dict[Location, dict[str, str]]:
    """The ids and names of the running containers, of any prefix, that can write to each directory."""
    observed = plan.observed
    writers: dict[Location, dict[str, str]] = defaultdict(dict)
    for listed in observed.fleet.everything:
        if listed.active and HELPER_LABEL not in listed.labels:
            mounted = observed.mounted().get(listed.id, {})
            for source in listed.writes_to:
                writers[mounted.get(source) or observed.disk.location(Path(source))][listed.id] = listed.name
    return writers


def _plan_directory(plan: Plan, step: ContainerStep, directory: Path) -> None:
    exists = plan.observed.disk.exists(directory)
    if step.action == START:
        if not exists:
            problem = f"its data directory {directory} is gone; put it back, or remove the container"
            plan.refuse(Fault(step.name, "", problem))
        return
    if step.live and (problem := _why_not_its_data(plan, step.name, step.live, directory)):
        plan.refuse(Fault(step.name, "", problem))
    _check_volumes(plan, step)
    if not exists:
        plan.directories[directory] = 0o755
    if step.name != MEMORY:
        _plan_moves(plan, step, directory)


def _location_in_use(plan: Plan, live: Container, source: str) -> Location:
    return plan.observed.mounted().get(live.id, {}).get(source) or plan.observed.disk.location(Path(source))


def _why_not_its_data(plan: Plan, name: str, live: Container, directory: Path) -> str:
    """Why the new container would not find in `directory` all that the live one has written."""
    disk, source = plan.observed.disk, live.spec.source_of(plan.host.contract.data_mount(name))
    if source is None:
        return ""
    in_use = _location_in_use(plan, live, source)
    if in_use == disk.location(directory):
        if disk.exists(directory) or name in plan.request.seeds:
            return ""
        return f"its data directory {directory} is gone; put it back, or create an empty one to start afresh"
    before = disk.path_to(in_use)
    where = before or f"a directory that was at {source} when it started"
    if not disk.has_entries(directory):
        return f"its data is in {where} and {directory} is empty; stop it and move the data, or restore the old path"
    if live.is_up and (before is None or disk.exists(before)):
        return f"it is writing to {where}, so {directory} is out of date; stop it, then copy or move the data there"
    if before and _is_newer(disk.last_write(before), disk.last_write(directory)):
        return f"its data in {before} is newer than that in {directory}; copy it again, or rename the old directory"
    return ""


def _is_newer(original: int, copy: int) -> bool:
    # tar, and some file systems, keep only whole seconds.
    return original > copy if copy % _SECOND_NS else original - copy >= _SECOND_NS


def _warn_if_gone(plan: Plan, name: str, live: Container, directory: Path) -> None:
    disk = plan.observed.disk
    try:
        if not directory.is_absolute() or disk.exists(directory):
            return
    except Invalid:
        return
    moved_to = disk.path_to(_location_in_use(plan, live, str(directory)))
    what = f"was moved to {moved_to}" if moved_to and moved_to != disk.real_path(directory) else "is gone"
    plan.warnings.add(name, f"its data directory {directory} {what}, so it cannot start again; put it back")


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
