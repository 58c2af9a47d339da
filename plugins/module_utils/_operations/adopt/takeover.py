"""Take over the containers that the old brainctl started, so that `site` neither refuses nor restarts them."""

from __future__ import annotations

from dataclasses import replace

from ..._deploy.apply import write_files
from ..._docker.fleet import instances_in, survey
from ..._docker.spec import PREFIX_LABEL
from ..._files.claims import INVENTORY
from ..._plan.https import stored_entries, urls_of
from ..._plan.model import Plan
from ..._plan.request import Request
from ..._session.prerequisites import layout_of
from ..._session.report import Row
from ..._session.session import Session
from ..._settings.contract import MEMORY
from ..._settings.host import Host
from ..._settings.validate import parse_host
from ..._state.documents import dump
from .inventory import secret_setting
from .model import Adoption, Settings, merged
from .plan import AdoptionPlan
from .proposal import is_legacy, learn_paths


def unadopted(session: Session) -> list[str]:
    records = session.state.instances
    found = instances_in(session.containers(), session.host.prefix)
    return sorted(
        name
        for name, listed in found.items()
        if PREFIX_LABEL not in listed.labels and (name not in records or records[name].adopted != listed.id)
    )


def adopt_in(session: Session) -> Adoption:
    """Adopt for brainctl. In check mode the session can go on to plan as if the adoption had been saved."""
    plan = AdoptionPlan(session, from_inventory=False)
    if session.request.check:
        edits = {name: values for name, (_, values) in plan.legacy.values_to_save.items()}
        session.retarget(session.host, replace(session.request, edits=merged(edits, session.request.edits)))
    return _commit(plan)


def export(session: Session) -> Adoption:
    """The settings of every brain on the host. Nothing is adopted."""
    return replace(_report(AdoptionPlan(session, from_inventory=False), "not adopted yet"), adopted=[], changes={})


def adopt(host: Host, request: Request) -> Adoption:
    """Adopt for an inventory, which need say no more than how to reach the host."""
    with Session(host, replace(request, check=True)) as look:
        paths = learn_paths(look.layout, survey(look.engine, host.prefix).containers)
    host = replace(host, **paths, declared={**host.declared, **paths})
    # A host with nothing on it gets no directory for the lock.
    with Session(host, request if layout_of(host).shared.is_dir() else replace(request, check=True)) as session:
        return _commit(AdoptionPlan(session, from_inventory=True))


def _commit(plan: AdoptionPlan) -> Adoption:
    session, check = plan.session, plan.session.request.check
    report = _report(plan, "adopt" if check else "adopted")
    vars(session.state).update(vars(plan.state))
    if report.changed and not check:
        session.begin_changes()
        writes = Plan(
            session.layout,
            session.request,
            plan.observed,
            files=plan.files,
            claims=plan.state.claims,
        )
        write_files(session, writes)
        session.save()
        for name in report.adopted:
            session.journal.add(name, "adopted", "another tool started it")
    return report


def _report(plan: AdoptionPlan, newly: str) -> Adoption:
    adopted = sorted(filter(plan.is_adopted, plan.proposal.taken_over))
    specs = {name: live.spec for name, live in sorted(plan.containers.items())}
    urls = urls_of(specs, plan.observed.tailnet, stored_entries(plan.state.serve))
    results = {name: "left alone" for name in specs if is_legacy(plan.containers[name]) and not plan.is_adopted(name)}
    results.update(dict.fromkeys(adopted, newly))
    instances = _instances_without_secrets(plan)
    _note_undeclared(plan)
    has_changes = plan.files or dump(plan.state) != dump(plan.session.state)
    return Adoption(
        check=plan.session.request.check,
        settings=_with_images_in_force(plan, instances),
        adopted=adopted,
        changes={"record the adoption": adopted} if has_changes else {},
        findings=list(dict.fromkeys(plan.legacy.findings)),
        rows=[Row(name, results.get(name, "managed"), [], url=urls.get(name, "")) for name in specs],
    )


def _with_images_in_force(plan: AdoptionPlan, instances: list[Settings]) -> Settings:
    """BRAIN_IMAGE is stored with the container alone, and `site` must not move a brain off that image."""
    shared = dict(plan.proposal.shared)
    records = plan.state.instances
    images = {name: records[name].image for name in plan.containers.keys() & records.keys() if records[name].image}
    usual = parse_host(shared)
    if images.get(MEMORY, usual.memory.image) != usual.memory.image:
        shared["memory"] = {**shared.get("memory", {}), "image": images[MEMORY]}
    own = {name: {"image": image} for name, image in images.items() if image != usual.image}
    return {**shared, "instances": [{**own.get(each["name"], {}), **each} for each in instances]}


def _instances_without_secrets(plan: AdoptionPlan) -> list[Settings]:
    safe = []
    for name, settings in plan.proposal.instances.items():
        if not (key := secret_setting(settings)):
            safe.append(settings)
        elif name not in plan.listed:
            problem = f"it is left out of the inventory, since its {key} seems to hold a secret"
            fix = f"copy its settings from {plan.session.layout.state}/state.json, with that one in a vault"
            plan.legacy.note(name, problem, fix)
    return safe


def _note_undeclared(plan: AdoptionPlan) -> None:
    """An export lacks the values that an inventory wrote into files, since the state has only their fingerprints."""
    keys = {key for claims in plan.state.claims.values() for key, claim in claims.items() if claim[0] == INVENTORY}
    if keys and not plan.listed:
        plan.legacy.note(
            "",
            f"an inventory wrote {', '.join(sorted(keys))}, and `site` removes what the inventory no longer names",
            "copy brain_env, brain_secret_env, brain_instance_secrets and brain_manifests from that inventory",
        )
