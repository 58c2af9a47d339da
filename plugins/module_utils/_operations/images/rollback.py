"""Return brains to an earlier image, through the same gate and undo as any deploy."""

from __future__ import annotations

import time
from dataclasses import replace
from pathlib import Path

from ..._base.clock import DAY, epoch
from ..._base.errors import BrainError, Refused
from ..._deploy import snapshots
from ..._deploy.converge import converge_in
from ..._deploy.recovery import recover
from ..._docker.images import short
from ..._plan.images import references_of
from ..._session.report import DONE, UNDONE, Report, Row
from ..._session.session import Session
from ..._settings.contract import MEMORY
from ..._settings.fields import Invalid, faults_of
from ..._state.images import Pin
from ..._state.pins import pin_of, pins_in_force, set_pins
from ..._state.records import EarlierImage
from .resolver import revert_tag

_UNITS = (("days", DAY), ("hours", 3600), ("minutes", 60))


class RollbackTarget(EarlierImage):
    def __str__(self) -> str:
        return f"{short(self.image_id)} (ran until {self.replaced})"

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
    offer = f"{_how_to_choose(session)} with one of {', '.join(map(str, others)) or 'none'}"
    if len({each.image_id for each in matching}) != 1:
        raise Invalid(f"{'several' if matching else 'none'} of its kept images match; {offer}")
    earlier = matching[0]
    if not session.engine.image(earlier.image_id):
        raise Invalid(f"its image {short(earlier.image_id)} was removed from this host; load it again, or {offer}")
    if snapshot and not Path(earlier.snapshot).is_dir():
        raise Invalid(f"its snapshot {earlier.snapshot} is gone; roll back without it, or restore a backup")
    return earlier


def rollback(session: Session, *, to: str = "", snapshot: bool = False) -> Report:
    """`to` starts the id of a kept image. With `snapshot`, the data also goes back to when that image last ran."""
    host, request, state = session.host, session.request, session.state
    if not host.only:
        example = request.phrase(", as in -e brain_only=main", "")
        raise BrainError(f"name the brains to roll back{example}")
    recover(session)
    references, pins = references_of(host), pins_in_force(state)
    chosen, notes = _choose_all(session, [name for name in host.only if name in references], to, snapshot)
    if not chosen:
        return Report(check=request.check, notes=notes)
    running = {name: state.instances[name].image_id for name in chosen}
    left = {name: (name in pins and pins[name].left) or running[name] for name in chosen}
    if not request.check:
        coming = {name: Pin(references[name], earlier.image_id, left[name]) for name, earlier in chosen.items()}
        set_pins(state, pins, coming)
        session.save()
    deploy = replace(
        request,
        images={name: earlier.image_id for name, earlier in chosen.items()},
        restart={
            name: f"back to {earlier}{' and its snapshot' if snapshot else ''}" for name, earlier in chosen.items()
        },
        seeds={name: earlier.snapshot for name, earlier in chosen.items() if snapshot},
    )
    session.retarget(replace(host, only=tuple(chosen)), deploy)
    report = converge_in(session)
    report.notes += notes
    for name, earlier in chosen.items():
        row, reference = report.row(name), references[name]
        _explain_data(session, report, row, earlier, snapshot)
        if (
            row.result == DONE
            and earlier.image == reference
            and revert_tag(session, reference, left[name], earlier.image_id)
        ):
            report.changes[f"tag {reference}"] = [f"back to {short(earlier.image_id)}"]
    return report


def _choose_all(
    session: Session, names: list[str], to: str, snapshot: bool
) -> tuple[dict[str, RollbackTarget], list[str]]:
    chosen, notes, faults = {}, [], []
    for name in names:
        try:
            if earlier := choose(session, name, to, snapshot=snapshot):
                chosen[name] = earlier
            else:
                notes.append(f"{name} is rolled back already. For another image, {_how_to_choose(session)}.")
        except Invalid as invalid:
            faults += faults_of(name, invalid)
    if faults:
        raise Refused(faults)
    return chosen, notes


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
    elif row.result == UNDONE and not snapshot and Path(earlier.snapshot).is_dir():
        option = session.request.phrase("-e brain_rollback_snapshot=true", "--snapshot")
        report.errors.append(
            f"{name}: if the log shows that the earlier image refuses the newer data, "
            f"add {option} to start it on its snapshot. That lacks {loss}; "
            f"the newer data is kept beside it.{logins}"
        )
