"""Recreate some containers with new secrets, and with nothing else that is new."""

from __future__ import annotations

from collections.abc import Collection, Mapping
from dataclasses import replace

from ..._deploy.converge import converge_in
from ..._docker.spec import Container
from ..._session.report import DEFERRED, Report
from ..._session.session import Session
from ..._settings.host import Host
from ..._settings.validate import parse_host
from ..._state.records import stored_settings

Edits = Mapping[str, Mapping[str, str | None]]


def aim_at(session: Session, live: Mapping[str, Container], names: Collection[str], edits: Edits) -> None:
    """Point the session at these containers alone, with the settings and images that they were deployed with.

    Neither a moved tag nor an edit of the inventory that has not been deployed yet may go live with a rotation.
    """
    host, request = session.host, session.request
    images = {name: record.image_id for name, record in session.state.instances.items()}
    images.update({name: container.image_id for name, container in live.items()})
    pinned = {name: images[name] for name in names if images.get(name)}
    request = replace(request, from_inventory=False, edits=edits, images=pinned, user_only=host.only)
    session.retarget(_as_deployed(session, live.keys(), names), request)


def redeploy(session: Session) -> Report:
    """Converge after `aim_at`. A container that has to wait is recorded, so that the next `site` recreates it too."""
    report = converge_in(session)
    report.errors += [f"run site first: {'; '.join(reasons)}" for reasons in report.missing_prerequisites.values()]
    if not session.request.check:
        deferred = session.state.features.rekey.deferred
        for row in report.rows:
            if row.result == DEFERRED and (live := session.engine.inspect(session.layout.container(row.name))):
                deferred[row.name] = live.id
            elif row.result:
                deferred.pop(row.name, None)
        session.save()
    return report


def _as_deployed(session: Session, running: Collection[str], names: Collection[str]) -> Host:
    wanted = session.host
    stored = parse_host({**wanted.declared, **stored_settings(session.state, {*running, *names})})
    held = {instance.name for instance in wanted.present if instance.hold}
    instances = [replace(instance, hold=instance.name in held) for instance in stored.instances]
    # The planner refuses a container that it has no settings for, and says to adopt it.
    unknown = set(running) - {instance.name for instance in instances}
    instances += [instance for instance in wanted.present if instance.name in unknown]
    return replace(
        stored,
        instances=tuple(instances),
        # No name at all would mean every brain.
        only=tuple(sorted(names)) or ("",),
        allow_cutoff=wanted.allow_cutoff or session.request.emergency,
        interrupt=wanted.interrupt,
        wait_idle=wanted.wait_idle,
        overwrite=wanted.overwrite,
    )
