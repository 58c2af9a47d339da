"""Take over the containers that the old brainctl started, so that `site` neither refuses nor restarts them."""

from __future__ import annotations

from dataclasses import replace

from .._deploy.apply import write_files
from .._docker.fleet import instances_in, survey
from .._docker.spec import PREFIX_LABEL
from .._files.claims import INVENTORY
from .._host.readiness import layout_of
from .._host.session import Session
from .._plan.https import stored_entries, urls_of
from .._plan.model import Plan
from .._plan.request import Request
from .._settings.contract import MEMORY
from .._settings.host import Host, parse_host
from .._state.records import dump
from .host import learn_paths
from .inventory import secret_setting
from .model import Adoption, Settings, merged
from .proposal import is_old
from .trial import Trial


def unadopted(session: Session) -> list[str]:
    records = session.state.instances
    found = instances_in(session.containers(), session.host.prefix)
    return sorted(
        name
        for name, listed in found.items()
        if PREFIX_LABEL not in listed.labels and (name not in records or records[name].adopted != listed.id)
    )


def adopt_in(session: Session) -> Adoption:
    """For a caller with no inventory. In check mode the session can plan on as if the adoption were written."""
    trial = Trial(session, from_inventory=False)
    if session.request.check:
        edits = {name: values for name, (_, values) in trial.scene.kept.items()}
        session.retarget(session.host, replace(session.request, edits=merged(edits, session.request.edits)))
    return _commit(trial)


def export(session: Session) -> Adoption:
    """The settings of every brain on the host. Nothing is adopted."""
    return replace(_report(Trial(session, from_inventory=False), "not adopted yet"), adopted=[], changed=False)


def adopt(host: Host, request: Request) -> Adoption:
    """For an inventory, which may say no more than how to reach the host."""
    with Session(host, replace(request, check=True)) as look:
        paths = learn_paths(look.layout, survey(look.engine, host.prefix).containers)
    host = replace(host, **paths, declared={**host.declared, **paths})
    # A host with nothing on it gets no directory for the lock.
    with Session(host, request if layout_of(host).shared.is_dir() else replace(request, check=True)) as session:
        return _commit(Trial(session, from_inventory=True))


def _commit(trial: Trial) -> Adoption:
    session, check = trial.session, trial.session.request.check
    report = _report(trial, "adopt" if check else "adopted")
    vars(session.state).update(vars(trial.state))
    if report.changed and not check:
        session.begin_changes()
        writes = Plan(session.layout, session.request, trial.observed, files=trial.files, claims=trial.state.claims)
        write_files(session, writes)
        session.save()
        for name in report.adopted:
            session.journal.add(name, "adopted", "another tool started it")
    return report


def _report(trial: Trial, newly: str) -> Adoption:
    adopted = sorted(filter(trial.is_adopted, trial.proposal.fresh))
    specs = {name: live.spec for name, live in sorted(trial.containers.items())}
    urls = urls_of(specs, trial.observed.tailnet, stored_entries(trial.state.serve))
    results = {name: "left alone" for name in specs if is_old(trial.containers[name]) and not trial.is_adopted(name)}
    results.update(dict.fromkeys(adopted, newly))
    instances = _instances_without_secrets(trial)
    _note_undeclared(trial)
    return Adoption(
        check=trial.session.request.check,
        settings=_with_images_in_force(trial, instances),
        adopted=adopted,
        changed=bool(trial.files) or dump(trial.state) != dump(trial.session.state),
        findings=list(dict.fromkeys(trial.scene.findings)),
        rows=[(name, results.get(name, "managed"), urls.get(name, "")) for name in specs],
    )


def _with_images_in_force(trial: Trial, instances: list[Settings]) -> Settings:
    """BRAIN_IMAGE is stored with the container alone, and `site` must not move a brain off that image."""
    shared = dict(trial.proposal.shared)
    records = trial.state.instances
    images = {name: records[name].image for name in trial.containers.keys() & records.keys() if records[name].image}
    usual = parse_host(shared)
    if images.get(MEMORY, usual.memory.image) != usual.memory.image:
        shared["memory"] = {**shared.get("memory", {}), "image": images[MEMORY]}
    own = {name: {"image": image} for name, image in images.items() if image != usual.image}
    return {**shared, "instances": [{**own.get(each["name"], {}), **each} for each in instances]}


def _instances_without_secrets(trial: Trial) -> list[Settings]:
    safe = []
    for name, settings in trial.proposal.instances.items():
        if not (key := secret_setting(settings)):
            safe.append(settings)
        elif name not in trial.listed:
            problem = f"it is left out of the inventory, since its {key} seems to hold a secret"
            fix = f"copy its settings from {trial.session.layout.state}/state.json, with that one in a vault"
            trial.scene.find(name, problem, fix)
    return safe


def _note_undeclared(trial: Trial) -> None:
    """The state has only fingerprints of what an inventory wrote into files."""
    keys = {key for claims in trial.state.claims.values() for key, claim in claims.items() if claim[0] == INVENTORY}
    if keys and not trial.listed:
        trial.scene.find(
            "",
            f"an inventory wrote {', '.join(sorted(keys))}, and `site` removes what the inventory no longer names",
            "copy brain_env, brain_secret_env, brain_instance_secrets and brain_manifests from that inventory",
        )
