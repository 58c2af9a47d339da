"""Add notes and warnings about settings whose effect people might not expect."""

from __future__ import annotations

from collections.abc import Mapping

from .._docker.spec import Spec
from .._settings.environment import all_robot_tokens, uses_store
from .._settings.instance import Instance
from .._settings.overrides import provider_keys_needed, reasoners_off, shutdown_seconds
from .drift import discarded_limit
from .env_files import EnvDraft
from .https import callback_url, urls_of
from .model import CREATE, SWAPS, ContainerStep, DesiredContainer, Plan


def advise(plan: Plan, instance: Instance, step: ContainerStep, desired: DesiredContainer) -> None:
    name, env, contract = instance.name, desired.spec.env, plan.host.contract
    if "watchdog_body" in reasoners_off(instance, contract, env):
        plan.standing_notes.add(
            name,
            "body checks are off, so a fault no longer stops a stored plan. "
            "Turning off only chat_llm and watchdog_observer (--no-chat-llm --no-watchdog-observer) keeps them.",
        )
    if not instance.identity and not uses_store(env):
        for key, consequence in provider_keys_needed(instance, contract, env).items():
            if not env.get(key):
                plan.standing_notes.add(name, f"no {key}, so {consequence}.")
    if (needed := shutdown_seconds(instance)) > plan.host.stop_timeout_of(instance):
        plan.warnings.add(name, f"a stop may take {needed:g} s, more than its stop_timeout; a kill loses data")
    if step.live and step.action not in SWAPS and discarded_limit(desired.spec, step.live):
        plan.warnings.add(name, "has no memory limit, since this Docker cannot enforce one; see `docker info`")
    if step.action in SWAPS:
        before = step.live.spec.env.get("ROBOT_PROFILE") if step.live else plan.record_of(name).settings.get("profile")
        if before and before != instance.profile:
            plan.warnings.add(name, f"changing the profile retires the lessons stored under {before!r}")
    if step.action == CREATE and "ROBOT_ID" in env:
        step.causes.append(f"robot id {env['ROBOT_ID']}")
    if instance.identity and instance.identity.robot_id != env.get("ROBOT_ID"):
        plan.warnings.add(name, "its identity is for another robot id than its manifest gives; set robot_id")


def advise_on_callbacks(plan: Plan, specs: Mapping[str, Spec]) -> None:
    """A robot that posts its spend to the wrong address loses it in silence."""
    urls = urls_of(specs, plan.observed.tailnet, plan.serve.wanted, predicted=True)
    for step in plan.steps:
        spec = specs.get(step.name)
        if spec is None or step.desired is None or not spec.env.get("ROBOT_HOST"):
            continue
        if not (address := callback_url(spec, urls.get(step.name, ""))):
            problem = "has no address at which its robot can report spend and events; serve it over HTTPS, or set bind."
            plan.standing_notes.add(step.name, problem)
        else:
            plan.standing_notes.add(step.name, f"its robot reports spend and events to {address}/usage and /events.")


def advise_on_memory(plan: Plan, shared: EnvDraft) -> None:
    users = [instance for instance in plan.host.present if instance.memory != "none"]
    if users and all(instance.memory == "scoped" for instance in users):
        plan.standing_notes.add("", "No brain here has admin memory, so none sees every robot's lessons.")
    for instance in users if all_robot_tokens(shared.values) else ():
        if instance.memory == "admin" and "memory" not in instance.declared:
            plan.standing_notes.add(
                instance.name, "can read every robot's memory. Set `memory: scoped`, or `memory: admin` to confirm."
            )
