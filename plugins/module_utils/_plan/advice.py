"""Add notes and warnings about settings whose effect people might not expect."""

from __future__ import annotations

from .._settings.environment import uses_store
from .._settings.instance import REASONERS, Instance
from .._settings.overrides import overrides_of, shutdown_seconds
from .env_files import EnvDraft
from .model import CREATE, SWAPS, ContainerStep, DesiredContainer, Plan


def advise(plan: Plan, instance: Instance, step: ContainerStep, desired: DesiredContainer) -> None:
    name, env, contract = instance.name, desired.spec.env, plan.host.contract
    overrides = {key.lstrip("+"): value for key, value in overrides_of(instance, contract).items()}
    off = {
        reasoner
        for reasoner, key in contract.reasoner_keys.items()
        if overrides.get(key, env.get(f"REASONER_{reasoner.upper()}", "")).lower() == "false"
    }
    off = set(REASONERS) if "planner" in off else off
    if "watchdog_body" in off:
        plan.notes.add(
            name,
            "body checks are off, so a fault no longer stops a stored plan. "
            "Turning off only chat_llm and watchdog_observer (--no-chat-llm --no-watchdog-observer) keeps them.",
        )
    if not instance.identity and not uses_store(env):
        planner_key = f"{overrides.get(contract.planner_key, 'anthropic').upper()}_API_KEY"
        if "planner" not in off and not env.get(planner_key):
            plan.notes.add(name, f"no {planner_key}, so the planner will refuse missions.")
        if "chat_llm" not in off and not env.get("GROQ_API_KEY"):
            plan.notes.add(name, "no GROQ_API_KEY, so chat has no model.")
    if (needed := shutdown_seconds(instance)) > plan.host.stop_timeout_of(instance):
        plan.warnings.add(name, f"a stop may take {needed:g} s, more than its stop_timeout; a kill loses data")
    if step.action in SWAPS:
        before = step.live.spec.env.get("ROBOT_PROFILE") if step.live else plan.record_of(name).settings.get("profile")
        if before and before != instance.profile:
            plan.warnings.add(name, f"changing the profile retires the lessons stored under {before!r}")
    if step.action == CREATE:
        step.causes.append(f"robot id {env['ROBOT_ID']}")
    if instance.identity and instance.identity.robot_id != env["ROBOT_ID"]:
        plan.warnings.add(name, "its identity is for another robot id than its manifest gives; set robot_id")


def advise_on_memory(plan: Plan, shared: EnvDraft) -> None:
    users = [instance for instance in plan.host.present if instance.memory != "none"]
    if users and all(instance.memory == "scoped" for instance in users):
        plan.notes.add("", "No brain here has admin memory, so none sees every robot's lessons.")
    for instance in users if shared.values.get("MEMORY_ROBOT_TOKENS") else ():
        if "memory" not in instance.declared:
            plan.notes.add(instance.name, "admin memory only by default, although robots have tokens; state `memory`.")
