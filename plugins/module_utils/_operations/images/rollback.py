"""Return brains to an earlier image, through the same gate and undo as any deploy."""

from __future__ import annotations

import time
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from ..._base.clock import DAY, epoch
from ..._base.errors import BrainError, Refused
from ..._deploy import snapshots
from ..._deploy.converge import refuse_before_recovery
from ..._deploy.recovery import recover
from ..._docker.images import title
from ..._plan.images import affected, references_of
from ..._session.report import DONE, UNDONE, Report, Row
from ..._session.session import Session
from ..._settings.contract import MEMORY
from ..._settings.fields import Invalid, faults_of
from ..._state.images import Pin
from ..._state.pins import deferred_images, expect_pins, pin_of, pins_in_force
from ..._state.records import EarlierImage
from .resolver import revert_tag
from .rollouts import ImageChange, fingerprint_of, image_changes, latest_rollout
from .update import converge_images, remember_deferred

_UNITS = (("days", DAY), ("hours", 3600), ("minutes", 60))


class RollbackTarget(EarlierImage):
    def __str__(self) -> str:
        return f"{title(self.image, self.image_id)}, which ran until {self.replaced}"

    @property
    def age(self) -> str:
        seconds = int(time.time() - epoch(self.replaced))
        return next((f"{seconds // size} {unit}" for unit, size in _UNITS if seconds >= 2 * size), f"{seconds} s")


def choose(session: Session, name: str, to: str, *, snapshot: bool) -> RollbackTarget | None:
    """The image to return to. None if the brain runs it already, so a repeated rollback never goes further back."""
    record, pin, to = session.state.instances.get(name), pin_of(session.state, name), to.removeprefix("sha256:")
    # The snapshot of data that another tool left has no known image.
    history = [RollbackTarget(**vars(entry)) for entry in reversed(record.history) if entry.image_id] if record else []
    if not record or not history:
        raise Invalid("has run no other image, so there is nothing to roll back to")
    others = [each for each in history if each.image_id != record.image_id]
    if not to and pin and pin.left:
        return None
    if to and record.image_id.removeprefix("sha256:").startswith(to) and not snapshot:
        return None
    matching = [each for each in history if each.image_id.removeprefix("sha256:").startswith(to)] if to else others[:1]
    present = {each.image_id: str(each) for each in reversed(others) if session.engine.image(each.image_id)}
    offer = f"{_how_to_choose(session)} with one of: {'; '.join(present.values())}" if present else "no other is kept"
    if len({each.image_id for each in matching}) != 1:
        raise Invalid(f"{'several' if matching else 'none'} of its kept images match; {offer}")
    earlier = matching[0]
    if not session.engine.image(earlier.image_id):
        gone = title(earlier.image, earlier.image_id)
        raise Invalid(f"its image {gone} was removed from this host. Load it again; {'or ' if present else ''}{offer}")
    if snapshot and not Path(earlier.snapshot).is_dir():
        raise Invalid(f"its snapshot {earlier.snapshot} is gone; roll back without it, or restore a backup")
    return earlier


def rollback(
    session: Session, *, to: str = "", snapshot: bool = False, fleet_changes: Sequence[ImageChange] = ()
) -> Report:
    """Roll back the brains that the run names or, with no names, those that the latest rollout reached.

    `to` starts the id of a kept image. With `snapshot`, the data also goes back to when that image last ran.
    `fleet_changes` are the `image_changes` of every host in the run, since the latest rollout may have missed this one.
    """
    host, request, report = session.host, session.request, Report(check=session.request.check)
    if to and not host.only:
        raise BrainError(f"name the brains to take to that image{request.phrase(', as in -e brain_only=main', '')}")
    if session.needs_recovery():
        refuse_before_recovery(session)
        recover(session)
    if host.only:
        names = [name for name in host.only if name in references_of(host)]
        cancelled = _cancel_deferred_updates(session, report, names)
        names = [name for name in names if to or name not in cancelled]
    else:
        names = _reached_by_rollout(session, report, latest_rollout([*fleet_changes, *image_changes(session)]))
    if chosen := _choose_all(session, report, names, to, snapshot):
        report.absorb(_deploy(session, chosen, snapshot))
    if not request.check:
        _revert_tags(session, report, names)
        session.save()
    session.add_notices(report)
    return report


def _reached_by_rollout(session: Session, report: Report, rollout: dict[str, str]) -> list[str]:
    """The brains that run one of the rollout's images, or were rolled back from one."""
    state, (selected, _), names = session.state, affected(session.host), []

    def belongs(image_id: str) -> bool:
        return fingerprint_of(session, image_id) in rollout

    waiting = [name for name, each in deferred_images(state).items() if belongs(each.image_id)]
    _cancel_deferred_updates(session, report, waiting)
    for name in references_of(session.host):
        record, pin = state.instances.get(name), pin_of(state, name)
        if not (record and record.image_id and belongs((pin and pin.left) or record.image_id)):
            continue
        if name not in selected:
            report.warnings.append(f"{name}: is held, and stays on {title(record.image, record.image_id)}; name it")
        elif any(each.image_id not in ("", record.image_id) for each in record.history):
            names.append(name)
        else:
            report.warnings.append(f"{name}: stays on {title(record.image, record.image_id)}, its only image so far")
    if not rollout:
        report.notes.append("No brain has run another image, so there is nothing to roll back.")
    elif not names:
        images = ", ".join(rollout.values())
        report.notes.append(f"The latest rollout, of {images}, changed no brain here. Name a brain to roll it back.")
    return names


def _cancel_deferred_updates(session: Session, report: Report, names: list[str]) -> list[str]:
    """A brain that has yet to get an update is rolled back by not getting it. A deferred rollback is tried again."""
    records, cancelled = session.state.features.images, []
    for name, deferred in deferred_images(session.state).items():
        if name in names and not any(pin.left == deferred.replaces for pin in records.pins.get(name, ())):
            report.add_change(f"cancel the deferred update of {name}", title(deferred.reference, deferred.image_id))
            del records.deferred[name]
            cancelled.append(name)
    return cancelled


def _choose_all(
    session: Session, report: Report, names: list[str], to: str, snapshot: bool
) -> dict[str, RollbackTarget]:
    chosen, faults = {}, []
    for name in names:
        try:
            if earlier := choose(session, name, to, snapshot=snapshot):
                chosen[name] = earlier
            else:
                state = "runs that image already" if to else "is rolled back already"
                report.notes.append(f"{name} {state}. For another image, {_how_to_choose(session)}.")
        except Invalid as invalid:
            faults += faults_of(name, invalid)
    if faults and session.host.only:
        raise Refused(faults)
    # One brain that cannot go back must not keep the others on a bad image.
    report.errors += map(str, faults)
    return chosen


def _deploy(session: Session, chosen: dict[str, RollbackTarget], snapshot: bool) -> Report:
    host, request, state = session.host, session.request, session.state
    references, pins, coming = references_of(host), pins_in_force(state), {}
    for name, earlier in chosen.items():
        left = (name in pins and pins[name].left) or state.instances[name].image_id
        coming[name] = Pin(references[name], earlier.image_id, left)
        state.features.images.deferred.pop(name, None)
    if not request.check:
        expect_pins(state, coming)
        session.save()
    targets = {name: earlier.image_id for name, earlier in chosen.items()}
    deploy = replace(
        request,
        user_only=host.only,
        images=targets,
        restart={name: f"back to {each}{', and its snapshot' if snapshot else ''}" for name, each in chosen.items()},
        seeds={name: earlier.snapshot for name, earlier in chosen.items() if snapshot},
    )
    # An image that the brain has run before needs no time to prove itself.
    session.retarget(replace(host, only=tuple(chosen), bake_time=0), deploy)
    report = converge_images(session)
    # No later run may rewind data without being asked to.
    if not (request.check or snapshot):
        remember_deferred(session, report, targets)
    for name, earlier in chosen.items():
        _explain_data(session, report, report.row(name), earlier, snapshot)
    return report


def _revert_tags(session: Session, report: Report, names: list[str]) -> None:
    """With the last brain that is rolled back from an image, the tag leaves it too."""
    for name in names:
        if (pin := pin_of(session.state, name)) and pin.left:
            history = session.state.instances[name].history
            if any((each.image, each.image_id) == (pin.reference, pin.image_id) for each in history):
                revert_tag(session, report, pin.reference, pin.left, pin.image_id)


def _how_to_choose(session: Session) -> str:
    return session.request.phrase("add -e brain_rollback_to=<id>", "add --to <id>")


def _explain_data(session: Session, report: Report, row: Row, earlier: RollbackTarget, snapshot: bool) -> None:
    name = row.name
    loss = f"all that {name} has stored since {earlier.replaced} ({earlier.age} ago)"
    logins = "" if name == MEMORY else " Admin logins revoked since then work again until ADMIN_SECRET_KEY changes."
    if snapshot and row.result == DONE:
        taken = Path(session.state.instances[name].history[-1].snapshot)
        before, _, stamp = taken.name.rpartition(f".{snapshots.SNAPSHOT}-")
        row.set_aside = str(taken.with_name(f"{before}.{snapshots.NEWER}-{stamp}"))
        report.notes.append(f"The snapshot lacks {loss}. That is kept in {row.set_aside}.{logins}")
    elif snapshot and report.check:
        report.notes.append(f"The snapshot lacks {loss}. The newer data would be kept beside it.{logins}")
    elif (row.result == UNDONE or row.failed_rehearsal) and not snapshot and Path(earlier.snapshot).is_dir():
        option = session.request.phrase("-e brain_rollback_snapshot=true", "--snapshot")
        report.errors.append(
            f"{name}: if the log shows that the earlier image refuses the newer data, "
            f"add {option} to start it on its snapshot. That lacks {loss}; "
            f"the newer data is kept beside it.{logins}"
        )
