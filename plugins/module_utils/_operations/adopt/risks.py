"""Say what is unsafe about an old container, and what its next recreate will change."""

from __future__ import annotations

from collections.abc import Iterable
from pathlib import Path

from ..._docker.run_options import extras_of
from ..._docker.spec import CUSTOMER_LABEL, WILDCARDS, Container
from ..._plan.drift import Difference
from ..._plan.memory import accepted_tokens, uses_memory
from ..._plan.model import DesiredContainer
from ..._settings.contract import BRAIN_PORT, GATEWAY_NAME, MEMORY, MEMORY_PORT
from ..._settings.environment import MEMORY_KEYS, RETIRED, TENANT_KEYS, uses_store
from .model import LegacyHost
from .mounts import manifest_of
from .overrides import split_overrides, split_servers

# Our defaults differ from the old script's in these, and neither a brain nor its users can tell.
_OUR_DEFAULTS = ("init", "confinement", "logging", "stop_timeout", "label:", f"host:{GATEWAY_NAME}")


def note_losses(legacy: LegacyHost, name: str, live: Container) -> None:
    """Note what the container has that no setting can express, and so a recreate would lose."""
    then = "" if name == MEMORY else "; then remove `hold`"
    extras = extras_of(live, legacy.fleet.images.get(live.image_id))
    if extras := extras + _further_ports(name, live):
        fix = "do without it, build it into the image, or rejoin a network with `docker network connect` afterwards"
        legacy.note(name, f"a recreate drops {', '.join(extras)}", fix + then, holds=True)
    if not live.spec.ports:
        legacy.note(name, "it has no fixed port, and a recreate publishes one", f"set `port`{then}", holds=True)
    if not legacy.fleet.images.get(live.spec.image):
        problem = f"the name {live.spec.image} no longer points at an image on this host"
        legacy.note(name, problem, f"build or load it, or set `image`{then}", holds=True)


def _further_ports(name: str, live: Container) -> list[str]:
    published = live.inspected["HostConfig"].get("PortBindings") or {}
    entries = {(port, entry.get("HostPort")) for port, each in published.items() for entry in each or ()}
    usual = f"{MEMORY_PORT if name == MEMORY else BRAIN_PORT}/tcp"
    own = min(entries, key=lambda entry: (entry[0] != usual, entry), default=0)
    return [f"the published port {outer}:{inner}" for inner, outer in sorted(entries - {own})]


def note_dangers(legacy: LegacyHost, name: str, live: Container, desired: DesiredContainer) -> None:
    env, labels = live.spec.env, desired.spec.labels
    scoped, customer = labels.get("brain.memory_scope") == "scoped", labels.get(CUSTOMER_LABEL)
    if any(binding.address in WILDCARDS for binding in live.spec.ports):
        fix = "remove `bind` (and `https: false`, if it has that) once people and its robot use its HTTPS address"
        if name == MEMORY:
            fix = "remove brain_memory.bind; with a token, robots then reach it through Tailscale Serve"
        legacy.note(name, "its port is open on every interface, whatever ufw says", fix)
    if name == MEMORY and not accepted_tokens(live.spec):
        fix = "set brain_memory.auth: token, which recreates it and its brains, and give the token to each robot"
        legacy.note(name, "it has no token, so whoever reaches it can read and write every lesson", fix)
    if scoped and any(env.get(key) for key in MEMORY_KEYS):
        fix = f"recreate it with -e brain_only={name}, then rotate the memory tokens"
        legacy.note(name, "it is scoped, yet has the admin token or other robots' tokens from brain.env", fix)
    if customer:
        fix = f"recreate it with -e brain_only={name}, and give its users and its robot the secrets that the run names"
        legacy.note(name, "it is a customer's brain, and is not kept apart from the others until it is recreated", fix)
    if not live.is_up:
        fix = "none, or set `state: absent`" if name != MEMORY else "none"
        legacy.note(name, f"it is {live.status}, and `site` brings it up", fix)
    if name != MEMORY and uses_store(env):
        fix = "to have it audited and rotated, give the brain an `identity`"
        legacy.note(name, "its secret store credential stays in its secrets file, and nothing rotates it", fix)


def note_changes(
    legacy: LegacyHost, name: str, live: Container, desired: DesiredContainer, differences: Iterable[Difference]
) -> None:
    """Note every other difference that the planner finds, so that nothing which adoption overlooked goes unsaid."""
    expected = _expected(legacy, name, live, desired)
    causes = [
        each.cause
        for each in differences
        if each.aspect not in expected
        and (name, each.aspect) not in legacy.explained
        and not each.aspect.startswith(_OUR_DEFAULTS)
        and (live.spec.aspects.get(each.aspect) or desired.spec.aspects.get(each.aspect))
    ]
    if causes:
        legacy.note(
            name,
            f"a recreate differs from it: {', '.join(dict.fromkeys(causes))}",
            "none if that is meant; else correct the inventory or the env file before the brain next changes",
        )


def _expected(legacy: LegacyHost, name: str, live: Container, desired: DesiredContainer) -> set[str]:
    """Aspects that differ in form alone."""
    if name == MEMORY:
        return set()
    contract, old, new = legacy.layout.host.contract, live.spec.env, desired.spec.env
    expected = {f"env:{key}" for key in (*MEMORY_KEYS, *RETIRED, contract.manifest_variable)}
    if not uses_memory(desired.spec):
        expected.update(f"env:{key}" for key in TENANT_KEYS.values())
    copies = {mount.target: desired.copies.get(Path(mount.source)) for mount in desired.spec.mounts}
    expected.update(f"mount:{target}" for target, content in copies.items() if content is not None)
    if desired.spec.source_of(contract.profiles_directory) == live.spec.source_of(contract.profiles_directory):
        expected.add(f"mount:{contract.profiles_directory}")
    if manifest := manifest_of(live, legacy.disk):
        expected.add(f"mount:{manifest.target}")
    before, after = (split_overrides(env.get("RVC_OVERRIDES", ""), contract.overrides_separator) for env in (old, new))
    if before == after:
        expected.add("env:RVC_OVERRIDES")
    if split_servers(old.get("EXTRA_MCP_SERVERS", "")) == split_servers(new.get("EXTRA_MCP_SERVERS", "")):
        expected.add("env:EXTRA_MCP_SERVERS")
    return expected
