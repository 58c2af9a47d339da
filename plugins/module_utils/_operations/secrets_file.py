"""Write one instance's secrets file without touching any container."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from dataclasses import replace
from pathlib import Path

from .._base.errors import Fault, Refused
from .._deploy.apply import write_files
from .._files.disk import Disk
from .._plan.env_files import close_draft, declare, open_draft
from .._plan.model import Observed, Plan
from .._plan.request import Request
from .._session.plan_report import build_report
from .._session.report import Report
from .._session.session import Session
from .._settings.environment import variables
from .._settings.fields import Invalid, faults_of
from .._settings.host import Host
from .._settings.instance import Instance
from .._settings.values import instance_name

_OWNER = "brain_secrets_file"


def write_secrets_file(host: Host, request: Request, name: str, secrets: object) -> tuple[Path, Report]:
    faults: list[Fault] = []
    values: dict[str, str] = {}
    try:
        instance_name(name)
    except Invalid as invalid:
        faults += faults_of("", invalid, "name")
    try:
        values = variables(for_one_brain=True)(secrets)
    except Invalid as invalid:
        faults += faults_of(name, invalid, "secrets")
    if faults:
        raise Refused(faults)
    instance = next((each for each in host.instances if each.name == name), Instance(name))
    with Session(replace(host, only=()), request, needs_engine=False) as session:
        return session.layout.secrets_file(instance), declare_secrets(session, [(instance, values)], _OWNER)


def declare_secrets(session: Session, wanted: Iterable[tuple[Instance, Mapping[str, str]]], owner: str) -> Report:
    """Make each instance's values the whole of what `owner` has in its file. Other lines stay, whoever wrote them."""
    plan = Plan(session.layout, session.request, Observed(session.state, Disk()), claims=dict(session.state.claims))
    for instance, values in wanted:
        draft = open_draft(plan, session.layout.secrets_file(instance), instance.name)
        declare(plan, draft, values, owner)
        close_draft(plan, draft)
    plan.claims = {path: claims for path, claims in plan.claims.items() if claims}
    session.redactor.add(*plan.secrets)
    if plan.faults:
        raise Refused(plan.faults)
    if not session.request.check:
        if plan.files:
            session.begin_changes()
        write_files(session, plan)
        session.save()
    return build_report(plan, {}, {})
