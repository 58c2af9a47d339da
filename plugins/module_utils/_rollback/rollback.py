"""Return brains to an earlier image, through the same gate and undo as any deploy."""

from __future__ import annotations

from dataclasses import replace
from pathlib import Path

from .._deploy import stores
from .._deploy.outcome import DONE, UNDONE
from .._errors import BrainError, Refused
from .._host.converge import converge_in
from .._host.report import Report, Row
from .._host.session import Session
from .._images.pins import Pin, pins_in_force, set_pins
from .._images.pointing import retreat
from .._images.scope import references_of
from .._images.tags import short
from .._images.words import how_to
from .._settings.contract import MEMORY
from .._settings.fields import Invalid, faults_of
from .choice import Earlier, choose


def rollback(session: Session, *, to: str = "", snapshot: bool = False) -> Report:
    """`to` starts the id of a kept image. With `snapshot`, each store also goes back to when that image last had it."""
    host, request, state = session.host, session.request, session.state
    if not host.only:
        example = ", as in -e brain_only=main" if request.from_inventory else ""
        raise BrainError(f"name the brains to roll back{example}")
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
        row.causes = [cause for cause in row.causes if cause != f"image {reference} changed"]
        _explain(session, report, row, earlier, snapshot)
        if (
            row.result == DONE
            and earlier.image == reference
            and retreat(session, reference, left[name], earlier.image_id)
        ):
            report.changes[f"tag {reference}"] = [f"back to {short(earlier.image_id)}"]
    return report


def _choose_all(session: Session, names: list[str], to: str, snapshot: bool) -> tuple[dict[str, Earlier], list[str]]:
    chosen, notes, faults = {}, [], []
    for name in names:
        try:
            if earlier := choose(session, name, to, snapshot=snapshot):
                chosen[name] = earlier
            else:
                notes.append(f"{name} is rolled back already. For another image, {how_to(session.request, 'to')}.")
        except Invalid as invalid:
            faults += faults_of(name, invalid)
    if faults:
        raise Refused(faults)
    return chosen, notes


def _explain(session: Session, report: Report, row: Row, earlier: Earlier, snapshot: bool) -> None:
    name = row.name
    loss = f"all that {name} has stored since {earlier.replaced} ({earlier.age} ago)"
    logins = "" if name == MEMORY else " Admin logins revoked since then work again until ADMIN_SECRET_KEY changes."
    if snapshot and row.result == DONE:
        taken = Path(session.state.instances[name].history[-1]["snapshot"])
        before, _, stamp = taken.name.rpartition(f".{stores.SNAPSHOT}-")
        row.set_aside = str(taken.with_name(f"{before}.{stores.NEWER}-{stamp}"))
        report.notes.append(f"The snapshot lacks {loss}. That is kept in {row.set_aside}.{logins}")
    elif snapshot and report.check:
        report.notes.append(f"The snapshot lacks {loss}. The newer store would be kept beside it.{logins}")
    elif row.result == UNDONE and not snapshot and Path(earlier.snapshot).is_dir():
        report.errors.append(
            f"{name}: if the log shows that the earlier image refuses the newer store, "
            f"{how_to(session.request, 'snapshot')} to start it on its snapshot. That lacks {loss}; "
            f"the newer store is kept beside it.{logins}"
        )
