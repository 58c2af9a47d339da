"""Stop a customer's brains, revoke their tokens, and delete their files. Each step is safe to repeat."""

from __future__ import annotations

import os
import re
from collections.abc import Collection, Iterator, Sequence
from contextlib import suppress
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path
from typing import Any

from ..._base.clock import now
from ..._base.errors import BrainError, Fault, Refused
from ..._deploy import snapshots
from ..._deploy.converge import converge_in
from ..._deploy.recovery import clear_leftovers, recover
from ..._deploy.retention import prune
from ..._docker.spec import CUSTOMER_LABEL, HELPER_LABEL
from ..._files.envfile import env_file_at
from ..._plan.request import Request
from ..._session.report import Report
from ..._session.session import Session
from ..._settings.contract import MEMORY
from ..._settings.environment import KEY_PATH, all_robot_tokens, is_named_like_a_secret, uses_store
from ..._settings.host import Host
from ..._settings.identity import Identity
from ..._settings.instance import Instance
from ..._settings.manifest import DEFAULT_MANIFEST
from ..._settings.validate import parse_host
from ..._state.holds import hold_file
from ..._state.offboarding import EXPORT_PENDING, DepartedBrain, OffboardRecord
from ..._state.records import stored_settings
from ..backup.backup import back_up
from ..backup.repository import stored_repository
from ..identity.directory_storage import machine_name
from ..rotation.redeploy import aim_at
from ..rotation.survey import Survey
from ..rotation.targets import edits_for

# What follows a data directory's name in that of a snapshot or of data that was set aside.
_COPY_SUFFIX = re.compile(r"\.[a-z-]+-\d{8}T\d{6}Z(-[0-9a-f]+)?")


@dataclass
class OffboardReport(Report):
    # None if the host has never had the customer.
    record: OffboardRecord | None = None
    # For the controller, which calls the secret stores: the host's name there, and the identities on its record.
    owner: str = ""
    identities: list[Identity] = field(default_factory=list)
    # Those of the other brains that have a container here, which the inventory may not list.
    others: list[Identity] = field(default_factory=list)
    archive: str = ""

    def as_dict(self) -> dict[str, Any]:
        return {
            "actions": self.actions(),
            "record": asdict(self.record) if self.record else None,
            "owner": self.owner,
            "identities": list(map(asdict, self.identities)),
            "others": list(map(asdict, self.others)),
            "archive": self.archive,
        }


def plan(host: Host, request: Request, customer: str) -> OffboardReport:
    with Session(host, replace(request, check=True)) as session:
        survey, section = Survey.of(session), session.state.features.identities
        record = _record_for(session, survey, customer)
        report = OffboardReport(record=record, owner=section.owner or machine_name(session.layout.state))
        for name, identity in ((name, section.records[name].identity) for name in sorted(section.records)):
            if identity and record and name in record.brains:
                report.identities.append(identity)
            elif identity and name in survey.live:
                report.others.append(identity)
        return report


def stop(
    host: Host, request: Request, customer: str, *, removed: Sequence[str], kept: Sequence[str], exports: bool
) -> OffboardReport:
    """Save the plan, remove the containers, and revoke their memory tokens. A mission or a hold defers that.

    `removed` and `kept` are the plan for the secret stores.
    """
    with Session(host, request) as session:
        recover(session)
        survey = Survey.of(session)
        if (record := _record_for(session, survey, customer)) is None or record.finished:
            return OffboardReport(record=record)
        _note_export(record, exports)
        record.removed = list(dict.fromkeys([*record.removed, *removed]))
        record.kept = list(dict.fromkeys([*record.kept, *kept]))
        session.begin_changes()
        session.state.features.offboarded[customer] = record
        session.save()
        report = OffboardReport(record=record)
        if running := [name for name in record.brains if name in survey.live and _is_theirs(survey, name, customer)]:
            aim_at(session, survey.live, running, {})
            instances = (replace(one, state="absent") if one.name in running else one for one in session.host.instances)
            session.retarget(
                replace(session.host, instances=tuple(instances)), replace(session.request, user_only=tuple(running))
            )
            report.absorb(converge_in(session))
            session.retarget(host, request)
        if not report.failed:
            _revoke_tokens(session, record, report)
        report.notes = []
        return report


def export(host: Host, request: Request, customer: str) -> OffboardReport:
    """Write an archive of their data alone, where `erase` deletes it again."""
    with Session(host, replace(request, check=True)) as session:
        layout, record = session.layout, session.state.features.offboarded[customer]
    directories = {name: layout.data_directory(name) for name in record.brains}
    if not (names := tuple(name for name, path in directories.items() if str(path) in record.paths and path.is_dir())):
        return OffboardReport(record=record)
    place = layout.customer_directory(customer) / "export"
    backup = back_up(
        replace(host, only=names), request, directory=str(place), label=layout.customer_directory(customer).name
    )
    return OffboardReport(record=record, archive=str(backup.path or ""), errors=backup.errors, warnings=backup.warnings)


def erase(host: Host, request: Request, customer: str, *, exported_to: str, every_host: bool) -> OffboardReport:
    """Delete their data, files and records. `every_host` also deletes their backups from other hosts."""
    with Session(host, request) as session:
        clear_leftovers(session)
        record, report = session.state.features.offboarded[customer], OffboardReport()
        session.begin_changes()
        record.erasing = record.erasing or now()
        record.export = exported_to if record.export == EXPORT_PENDING else record.export
        session.save()
        for path in map(Path, record.paths):
            try:
                _delete(session, path, report)
            except (BrainError, OSError) as error:
                report.errors.append(f"cannot delete {path}: {error}")
    # The repository has its own lock, and pruning it can take long.
    if not report.failed and (repository := stored_repository(host, request)):
        report.absorb(repository.forget(customer=customer, every_host=every_host))
    with Session(host, request) as session:
        report.record = record = session.state.features.offboarded[customer]
        if not report.failed:
            session.begin_changes()
            _forget(session, record)
            record.finished = now()
            session.save()
            session.journal.add(customer, "offboarded", ", ".join(record.brains))
            prune(session)
            report.add_change(f"forget {', '.join(record.brains) or customer}")
    return report


def _record_for(session: Session, survey: Survey, customer: str) -> OffboardRecord | None:
    """The work that an earlier run began, or else what there is to do."""
    earlier = session.state.features.offboarded.get(customer)
    if earlier and earlier.erasing and not earlier.finished:
        return earlier
    known = {*survey.live, *survey.state.instances, *(instance.name for instance in survey.host.instances)} - {MEMORY}
    names = sorted(name for name in known if _is_theirs(survey, name, customer))
    moved = survey.state.features.moved_away.get(customer, [])
    if earlier and earlier.finished:
        moved = [brain for brain in moved if os.path.lexists(brain.data)]
        # Until someone edits it, the inventory goes on listing the brains that are gone.
        names = [name for name in names if name not in earlier.brains or name in survey.state.instances]
    if not (names or moved):
        return earlier
    instances = [_instance(survey, name) for name in names]
    brains = {one.name: DepartedBrain(_robot_of(survey, one), one.memory != "none") for one in instances}
    record = OffboardRecord(now(), session.who, brains)
    in_use = {one.source for name, live in survey.live.items() if name not in names for one in live.spec.mounts}
    in_use.update(str(survey.layout.secrets_file(one)) for one in survey.host.present if one.name not in names)
    paths = (*_paths(survey, customer, instances), *(Path(brain.data) for brain in moved))
    record.paths = sorted({str(path) for path in paths if os.path.lexists(path)} - in_use)
    # It may appear later, with the export.
    record.paths = list(dict.fromkeys([*record.paths, str(survey.layout.customer_directory(customer))]))
    record.removed = [f"the container of {name}, with its operator key" for name in names if name in survey.live]
    record.removed += [
        f"the memory token of robot {robot_id}" for robot_id in _tokens_to_revoke(survey, record).values()
    ]
    if stored_repository(session.host, session.request):
        record.removed.append("their snapshots in the backup repository")
    lessons = (_lessons(survey, robot_id) for brain in moved for robot_id in brain.robot_ids)
    record.kept = list(dict.fromkeys([*lessons, *_kept(survey, instances, record)]))
    if earlier and not earlier.finished:
        # It saw the containers, tokens and accounts that are gone by now.
        record.begun, record.who, record.export = earlier.begun, earlier.who, earlier.export
        record.brains.update(earlier.brains)
        record.removed = list(dict.fromkeys([*earlier.removed, *record.removed]))
        record.kept = list(dict.fromkeys([*earlier.kept, *record.kept]))
    return record


def _is_theirs(survey: Survey, name: str, customer: str) -> bool:
    """The host's record wins over the inventory, which may have given the name to someone else already."""
    live, record = survey.live.get(name), survey.state.instances.get(name)
    settings = record.settings if record else {}
    if recorded := (live and live.spec.labels.get(CUSTOMER_LABEL)) or settings.get("customer"):
        return bool(recorded == customer)
    is_declared = any(one.name == name and one.customer == customer for one in survey.host.instances)
    return is_declared and (live is not None or not settings)


def _instance(survey: Survey, name: str) -> Instance:
    """With the settings that it was deployed with, if it was."""
    with suppress(Refused, StopIteration):
        return next(iter(parse_host(stored_settings(survey.state, [name])).instances))
    return next((instance for instance in survey.host.instances if instance.name == name), Instance(name))


def _robot_of(survey: Survey, instance: Instance) -> str:
    return survey.containers.get(instance.name, {}).get("ROBOT_ID") or instance.robot_id or survey.robot_of(instance)


def _paths(survey: Survey, customer: str, instances: Sequence[Instance]) -> Iterator[Path]:
    layout, names = survey.layout, {instance.name for instance in instances}
    others = [instance for instance in survey.host.present if instance.name not in names]
    others_data = {
        layout.data_directory(name).resolve() for name in {MEMORY, *survey.live, *survey.state.instances} - names
    }
    yield layout.customer_prompts(customer)
    for instance in instances:
        name, link = instance.name, layout.data_directory(instance.name)
        for directory in {link, link.resolve()}:
            if directory == link or not any(path.is_relative_to(directory) for path in (layout.root, *others_data)):
                yield directory
                copies = directory.parent.glob(f"{directory.name}.*")
                yield from (path for path in copies if _COPY_SUFFIX.fullmatch(path.name.removeprefix(directory.name)))
        if record := survey.state.instances.get(name):
            yield from (link.resolve().parent / Path(earlier.snapshot).name for earlier in record.history)
        yield from (layout.shared / legacy / name for legacy in ("metrics", "missions"))
        yield hold_file(layout, name)
        yield (secrets_file := layout.secrets_file(instance))
        if (key := Path(env_file_at(secrets_file).values.get(KEY_PATH, ""))).is_relative_to(layout.secrets):
            yield key
        # Editors and restores leave copies of both.
        yield from (layout.secrets / "keys" / name, *layout.secrets.glob(f"{name}.env*"))
        yield from (*layout.state.rglob(f"secrets/{name}.env"), *layout.state.rglob(f"secrets/keys/{name}"))
        if not any(other.manifest and layout.manifest(other.manifest) == layout.manifest(name) for other in others):
            yield from [layout.manifest(name)] if name != DEFAULT_MANIFEST else []
        if (robot_id := _robot_of(survey, instance)) and robot_id not in _other_robots(survey, names):
            yield from (layout.secrets / "robots" / f"{robot_id}.env", layout.secrets / "robots" / "keys" / robot_id)


def _other_robots(survey: Survey, names: Collection[str]) -> set[str]:
    return {env.get("ROBOT_ID", "") for name, env in survey.containers.items() if name not in names}


def _tokens_to_revoke(survey: Survey, record: OffboardRecord) -> dict[str, str]:
    """By target id, the robots whose memory token no remaining brain needs."""
    robots = {brain.robot_id for brain in record.brains.values()} - _other_robots(survey, record.brains) - {""}
    return {target.id: target.robot_id for target in survey.targets.values() if target.robot_id in robots}


def _lessons(survey: Survey, robot_id: str) -> str:
    return f"the lessons of robot {robot_id} inside memory, in {survey.layout.data_directory(MEMORY)}"


def _kept(survey: Survey, instances: Sequence[Instance], record: OffboardRecord) -> Iterator[str]:
    layout, others = survey.layout, _other_robots(survey, record.brains)
    host_values = env_file_at(layout.env_file).values
    host_secrets = {value: key for key, value in host_values.items() if value and is_named_like_a_secret(key)}
    for instance in instances:
        name, robot_id = instance.name, record.brains[instance.name].robot_id
        if instance.memory != "none":
            yield _lessons(survey, robot_id)
        if robot_id and robot_id in others:
            yield f"the memory token of robot {robot_id}, which another brain uses; rotate robot_memory_tokens"
        elif robot_id:
            yield f"the env file on robot {robot_id}, whose secrets no longer open anything of theirs"
        if held := sorted(
            host_secrets[value] for value in survey.containers.get(name, {}).values() if value in host_secrets
        ):
            yield f"the host's {', '.join(held)}, which {name} held and which still work; rotate or replace them"
        own = [mount.source for mount in instance.mounts] + ([instance.profiles_file] if instance.profiles_file else [])
        own += [instance.manifest] if instance.manifest and instance.manifest != name else []
        if own:
            yield f"what the settings of {name} name and others may use: {', '.join(own)}"
        env, credentials = survey.containers.get(name, {}), survey.state.features.identities.records.get(name)
        if uses_store(env) and not (instance.identity or (credentials and credentials.identity)):
            yield f"the account of {name} in {env['BINABIK_SECRETS_BACKEND']}, which the collection did not make"
        yield from (
            (f"the former account {former.identity.address}" for former in credentials.former) if credentials else ()
        )
    for archive in sorted(layout.archives.glob("*.tar")):
        yield f"the older archive {archive}"
    yield "archives that were copied elsewhere, and their entries in older backups of the host's own settings"
    yield f"the names of their brains in {layout.state / 'journal.jsonl'}, and any prompts in {layout.prompts}"


def _note_export(record: OffboardRecord, exports: bool) -> None:
    if record.export == EXPORT_PENDING and not exports:
        raise Refused([Fault("", "brain_offboard_export", "is required, since the run that this one resumes had it")])
    if exports and not record.export:
        if record.erasing:
            raise Refused(
                [Fault("", "brain_offboard_export", f"comes too late: the deletion began on {record.erasing}")]
            )
        record.export = EXPORT_PENDING


def _revoke_tokens(session: Session, record: OffboardRecord, report: Report) -> None:
    """Take them out of brain.env, and recreate memory, which ends no mission."""
    survey = Survey.of(session)
    robots = {brain.robot_id for brain in record.brains.values()} - _other_robots(survey, record.brains)
    edits = edits_for(survey.targets, dict.fromkeys(_tokens_to_revoke(survey, record), ""))
    is_accepted = not robots.isdisjoint(all_robot_tokens(survey.containers.get(MEMORY, {})))
    if edits or is_accepted:
        names = [MEMORY] if is_accepted else []
        aim_at(session, survey.live, names, edits)
        session.retarget(session.host, replace(session.request, user_only=tuple(names)))
        report.absorb(converge_in(session))
        survey = Survey.of(session)
        if not report.failed and not robots.isdisjoint(all_robot_tokens(survey.containers.get(MEMORY, {}))):
            report.errors.append("memory still accepts their tokens; recreate it with site -e brain_only=memory")


def _delete(session: Session, path: Path, report: Report) -> None:
    if not os.path.lexists(path):
        return
    session.request.progress("", f"deleting {path}")
    if path.is_symlink() or path.is_file():
        path.unlink()
    else:
        mounting = (each for each in session.engine.listing() if HELPER_LABEL not in each.labels)
        if user := next((each for each in mounting if any(Path(one).is_relative_to(path) for one in each.reads)), None):
            raise BrainError(f"the container {user.name} mounts it; remove that")
        if not (image := snapshots.helper_image(session)):
            raise BrainError("no brain image is here to delete root's files with; use sudo rm -r")
        # A disk's mount point stays, so only files that are left count as a failure.
        script = 'rm -rf -- "$1" 2>/dev/null || find "$1" ! -type d'
        if left := session.helpers.run(image, path.parent, "sh", "-c", script, "sh", path).splitlines():
            raise BrainError(f"{left[0]} is still there")
    session.journal.add(str(path), "deleted", "offboarded")
    report.add_change(f"delete {path}")


def _forget(session: Session, record: OffboardRecord) -> None:
    state = session.state
    features, history = state.features, state.secret_history
    by_name = (state.instances, state.standing_notes, features.identities.records, features.rekey.deferred)
    for name, brain in record.brains.items():
        for section in (*by_name, features.images.pins, features.images.deferred):
            section.pop(name, None)
        features.rekey.robots.pop(brain.robot_id, None)
        features.rekey.on_robots.pop(brain.robot_id, None)
    # An inventory that still has their secrets must not hand them to the next brain of that name.
    for slot in [slot for slot in (*history.current, *history.removed) if slot.partition(" ")[0] in record.brains]:
        history.note(slot, None, now(), revoked=True)
    state.claims = {path: claims for path, claims in state.claims.items() if path not in record.paths}
