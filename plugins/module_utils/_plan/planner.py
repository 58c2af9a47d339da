"""The plan for a whole host: a function of its settings and of what was observed, with no effect on either."""

from __future__ import annotations

from dataclasses import replace

from .._base.errors import Fault
from .._docker.spec import Spec
from .._files.layout import Layout
from .._settings.contract import MEMORY
from .._settings.environment import is_secret
from .._settings.fields import Invalid
from .._settings.instance import Instance
from .advice import advise, advise_on_callbacks, advise_on_memory
from .brain_spec import DesiredBrains
from .customers import (
    check_boundaries,
    plan_customer_directories,
    plan_own_secrets,
    plan_robot_tokens,
    revoke_own_secrets,
)
from .data_directories import plan_data_directories
from .drift import decide, is_free_to_change, is_managed, leave_stale
from .env_files import note_moved_secrets, plan_instance_env, plan_shared_env, release_instance_env
from .firewall import plan_firewall
from .https import plan_serve
from .identities import plan_identities
from .images import plan_images
from .manifests import Manifests
from .memory import plan_memory
from .model import ABSENT, REMOVE, SKIPPED, STALE, SWAPS, UNLISTED, ContainerStep, FileChange, Observed, Plan
from .permissions import plan_permissions
from .ports import assign_ports, check_bindings
from .prompts import Prompts, shipped_path
from .request import Request

# These never reach the container, so they take effect even on a brain that is left running.
_HOST_SIDE_SETTINGS = ("hold", "primary", "https", "https_port")


def make_plan(layout: Layout, request: Request, observed: Observed) -> Plan:
    """Never raises for the user's mistakes: they are all in the plan's `faults`."""
    plan = Plan(layout, request, observed, claims=dict(observed.state.claims))
    try:
        _fill(plan)
    except Invalid as invalid:
        plan.refuse(*(Fault("", key, problem) for key, problem in invalid.problems))
    plan.claims = {path: claims for path, claims in plan.claims.items() if claims}
    return plan


def resulting_specs(plan: Plan) -> dict[str, Spec]:
    return {step.name: step.result for step in plan.steps if step.result}


def _fill(plan: Plan) -> None:
    host, observed = plan.host, plan.observed
    plan.directories.update(
        {path: mode for path, mode in plan.layout.directories.items() if not observed.disk.exists(path)}
    )
    plan_images(plan)
    _hide_live_secrets(plan)
    manifests = Manifests(plan.layout, observed.disk)
    shared = plan_shared_env(plan, lambda draft: plan_robot_tokens(plan, draft, manifests))
    manifests.plan(plan)
    prompts = Prompts(plan)
    prompts.plan_shipped()
    desired_brains, ports = DesiredBrains(plan, shared, manifests, prompts), assign_ports(plan)
    for instance in host.instances:
        plan.steps.append(
            _present_step(plan, instance, desired_brains, ports[instance.name])
            if instance.present
            else _absent_step(plan, instance)
        )
    listed = {instance.name for instance in host.instances} | {MEMORY}
    for name in sorted(observed.fleet.containers.keys() - listed):
        plan.steps.append(
            ContainerStep(name, UNLISTED, ["not in the inventory, so left alone"], observed.fleet.containers[name])
        )
    if memory := plan_memory(plan, shared):
        plan.steps.insert(0, memory)
    note_moved_secrets(plan)
    _remember_settings(plan)
    advise_on_memory(plan, shared)
    check_bindings(plan)
    plan_data_directories(plan)
    plan_customer_directories(plan)
    prompts.plan_links()
    plan_permissions(plan)
    check_boundaries(plan)
    plan_firewall(plan)
    plan_identities(plan)
    _check_names_and_images(plan)
    _keep_secrets_out_of_git(plan)
    plan.serve = plan_serve(plan, resulting_specs(plan))
    advise_on_callbacks(plan, resulting_specs(plan))
    absent = {instance.name for instance in host.instances if not instance.present}
    if host.only and absent.issuperset(host.only) and not plan.request.from_inventory:
        _only_remove(plan)


def _only_remove(plan: Plan) -> None:
    """Turn faults into warnings and write no file: `brainctl down` stops a robot, so it has to work on any host."""
    for fault in plan.faults:
        plan.warnings.add("", str(fault))
    plan.faults, plan.files, plan.modes, plan.claims = [], [], {}, dict(plan.observed.state.claims)
    plan.secret_history = plan.observed.state.secret_history


def _hide_live_secrets(plan: Plan) -> None:
    """A container that is being replaced may print the values that it was given."""
    fleet = plan.observed.fleet
    plain = {*plan.host.env, *plan.host.memory.env, *(key for instance in plan.host.instances for key in instance.env)}
    for live in fleet.containers.values():
        given = live.given_env(fleet.images.get(live.image_id)).items()
        plan.secrets.update(value for key, value in given if is_secret(key, key in plain))


def _present_step(plan: Plan, instance: Instance, desired_brains: DesiredBrains, port: int) -> ContainerStep:
    name = instance.name
    own = plan_instance_env(
        plan,
        instance,
        lambda draft: plan_own_secrets(plan, instance, draft, desired_brains.shared, desired_brains.manifests),
    )
    desired = desired_brains.desired(instance, own, port) if own.readable else None
    if desired is None:
        return ContainerStep(name, SKIPPED, ["its settings have a fault"], plan.observed.fleet.containers.get(name))
    step = decide(plan, name, desired, held=instance.hold)
    if step.record:
        step.record = replace(step.record, secrets_file=str(own.path) if own.values else "")
    if plan.host.selects(name):
        advise(plan, instance, step, desired)
    return step


def _absent_step(plan: Plan, instance: Instance) -> ContainerStep:
    name = instance.name
    live = plan.observed.fleet.containers.get(name)
    if live is None or is_free_to_change(plan, name, instance.hold):
        was_a_customers = bool(plan.record_of(name).settings.get("customer"))
        release_instance_env(plan, instance, lambda draft: revoke_own_secrets(draft) if was_a_customers else None)
    if live is None:
        return ContainerStep(name, ABSENT)
    if not is_free_to_change(plan, name, instance.hold):
        step = ContainerStep(name, STALE, live=live)
        leave_stale(plan, step, ["state: absent"], held=instance.hold)
        return step
    if not is_managed(plan, name, live):
        plan.warnings.add(name, "was started by another tool, so its settings go with its container")
    return ContainerStep(name, REMOVE, [plan.request.phrase("state: absent; its data stays", "its data stays")], live)


def _remember_settings(plan: Plan) -> None:
    instances = {instance.name: instance for instance in plan.host.instances}
    for step in plan.steps:
        if step.record is None or (instance := instances.get(step.name)) is None:
            continue
        settings = dict(instance.declared)
        if (
            step.action not in SWAPS
            and step.desired
            and step.live
            and step.record.settings
            and _is_waiting(plan, instance, step)
        ):
            settings = {key: value for key, value in step.record.settings.items() if key not in _HOST_SIDE_SETTINGS}
            settings.update({key: instance.declared[key] for key in _HOST_SIDE_SETTINGS if key in instance.declared})
        inventory = dict(instance.declared) if plan.request.from_inventory else step.record.inventory
        step.record = replace(step.record, settings=settings, inventory=inventory)


def _is_waiting(plan: Plan, instance: Instance, step: ContainerStep) -> bool:
    """Whether the inventory asks for something that the running container has not been given."""
    return bool(step.differences) and not is_free_to_change(plan, instance.name, instance.hold)


def _check_names_and_images(plan: Plan) -> None:
    fleet, request = plan.observed.fleet, plan.request
    names = {listed.name for listed in fleet.everything}
    for step in plan.steps:
        if step.action not in SWAPS or step.desired is None:
            continue
        if step.live is None and (name := plan.layout.container(step.name)) in names:
            plan.refuse(Fault(step.name, "name", f"the container {name} exists and is not ours; pick another name"))
        reference = step.desired.spec.image
        if (
            fleet.images.get(reference)
            or reference in {*request.pending_images, *plan.pulls}
            or step.name in request.images
        ):
            continue
        if "/" in reference:
            plan.pulls.append(reference)
        else:
            # A bare name would be looked for on Docker Hub, where a private image is not.
            problem = f"{reference} is not on this host; load it, build it from brain_sources, or name its registry"
            plan.refuse(Fault("", "image", problem))


def _keep_secrets_out_of_git(plan: Plan) -> None:
    """On hosts that the old brainctl set up, the root is a git checkout."""
    layout, disk = plan.layout, plan.observed.disk
    if not disk.exists(layout.root / ".git" / "HEAD"):
        return
    path = layout.root / ".git" / "info" / "exclude"
    lines = (disk.text(path) or "").splitlines()
    private = [
        layout.env_file,
        layout.secrets,
        *(layout.secrets_file(each) for each in plan.host.present if each.secrets_file),
    ]
    private += [layout.manifest(key) for key in plan.host.manifests]
    private += [shipped_path(layout, key) for key in plan.host.profiles]
    patterns = [
        ".*.tmp",
        *(f"/{each.relative_to(layout.root)}" for each in private if each.is_relative_to(layout.root)),
    ]
    if missing := [pattern for pattern in patterns if pattern not in lines]:
        plan.files.insert(0, FileChange(path, ["keep secrets out of git"], "\n".join([*lines, *missing, ""]), 0o644))
