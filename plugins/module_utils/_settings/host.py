"""A host's settings. Each is the inventory variable `brain_<name>` and the module option `<name>`."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from . import environment, values
from .contract import MEMORY_PORT, Contract
from .fields import Invalid, section_of, setting
from .instance import Instance, Mount, mounts
from .sources import Sources, parse_sources

MAX_INSTANCES = 1000
_manifest_key = values.matching(r"\w[\w-]*", "letters, digits, - and _")


_profiles_key = values.matching(r"\w[\w.-]*", "letters, digits, dots, - and _")


def _profiles_content(raw: object) -> object:
    if not raw or not isinstance(raw, str | Mapping):
        raise Invalid("must be the file's text, as lookup('file', ...) gives it, or a mapping of profiles")
    return raw


def _instance_list(raw: object) -> list[object]:
    if not isinstance(raw, list):
        raise Invalid("must be a list of instances, each starting with `- name: ...`")
    if len(raw) > MAX_INSTANCES:
        raise Invalid(f"has more than the limit of {MAX_INSTANCES} instances")
    return raw


@dataclass(frozen=True)
class Memory:
    image: str = setting(values.image, "Its image.", "binabik-brain-memory:latest")
    port: int = setting(values.port, "Its host port.", MEMORY_PORT)
    data: str | None = setting(values.absolute_path, "Its data directory. Default: <shared>/memory.")
    auth: str = setting(
        values.one_of("auto", "token", "none"),
        "auto generates a token unless memory already runs open; token always does; none runs it open.",
        "auto",
    )
    bind: str | None = setting(values.ip_address, "An address for robots, beside loopback and the bridge gateway.")
    serve: bool = setting(values.boolean, "Forward its port through Tailscale Serve once it has a token.", True)
    env: Mapping[str, str] = setting(environment.variables(for_one_brain=True), "Plain variables for it.", dict)
    mounts: tuple[Mount, ...] = setting(mounts, "Extra mounts.", tuple)


@dataclass(frozen=True)
class Host:
    instances: tuple[Instance, ...] = setting(_instance_list, "The brains.", tuple)
    image: str = setting(
        values.image, "The brains' image. A missing one is pulled if its name has a `/`.", "binabik-brain:latest"
    )
    sources: Sources | None = setting(parse_sources, "The repositories to build the images from.")
    memory: Memory = setting(section_of(Memory), "The shared memory container.", Memory)
    env: Mapping[str, str] = setting(environment.variables(for_one_brain=False), "Plain values for brain.env.", dict)
    secret_env: Mapping[str, str] = setting(
        environment.variables(for_one_brain=False), "Secret values for brain.env.", dict
    )
    instance_secrets: Mapping[str, Mapping[str, str]] = setting(
        values.mapping_of(values.instance_name, environment.variables(for_one_brain=True)),
        "Secret values for each brain's own secrets file, by instance name.",
        dict,
    )
    manifests: Mapping[str, Any] = setting(
        values.mapping_of(_manifest_key, lambda raw: raw), "Manifests to write as robots/<key>.yaml.", dict
    )
    profiles: Mapping[str, Any] = setting(
        values.mapping_of(_profiles_key, _profiles_content),
        "Files of chat profiles to write as prompts/<key>.yaml, each as text or as a mapping.",
        dict,
    )
    only: tuple[str, ...] = setting(
        values.names, "Act on these instances alone, held and stale ones too. `memory` names memory.", tuple
    )
    allow_cutoff: bool = setting(values.boolean, "Change memory even if that cuts off brains left running.", False)
    interrupt: bool = setting(values.boolean, "Stop brains even in mid-mission.", False)
    overwrite: tuple[str, ...] = setting(
        values.names,
        "Keys or files whose hand-changed value the inventory may replace, and replaced secrets that may come back.",
        tuple,
    )
    claim: tuple[str, ...] = setting(
        values.names, "Instances that may take over the data or robot id of another customer's earlier brain.", tuple
    )
    user: str | None = setting(
        values.matching(r"\w[\w.@-]*", "an account name"),
        "The account that owns the files. Default: the connecting one.",
    )
    root: str = setting(
        values.absolute_path, "Holds brain.env, robots/ and secrets/.", "~/sage/orchestrator/brain-host"
    )
    env_file: str | None = setting(values.absolute_path, "The shared env file. Default: <root>/brain.env.")
    src: str = setting(values.absolute_path, "Holds the source checkouts.", "~/sage/orchestrator/src")
    shared: str = setting(values.absolute_path, "Holds the data and the host's state.", "~/sage/orchestrator/shared")
    prefix: str = setting(
        values.matching(r"[A-Za-z0-9][\w-]{0,39}", "up to 40 letters, digits, - and _"),
        "Starts each container's name.",
        "brain-",
    )
    port_base: int = setting(values.port, "The first port to hand out.", 8001)
    stop_timeout: int = setting(values.stop_timeout, "Seconds that a container gets to stop.", 30)
    ready_timeout: int = setting(values.integer(1, 3600), "Seconds that a container gets to become ready.", 60)
    settle_time: float = setting(values.number(0, 600), "Seconds that it must then stay up.", 1)
    wait_idle: int = setting(
        values.integer(0, 86400), "Seconds to wait for a brain's mission to end before its change is deferred.", 120
    )
    rehearse: bool = setting(
        values.boolean, "Boot each new configuration on a copy of the data before any brain is stopped.", True
    )
    bake_time: float = setting(
        values.number(0, 3600),
        "Seconds that a new image must stay healthy on its first brain before others get it.",
        30,
    )
    lock_timeout: int = setting(values.integer(0, 86400), "Seconds to wait for another run on the host.", 600)
    parallel: int = setting(values.integer(1, 64), "How many brains change at once after the canary.", 8)
    keep: int = setting(values.integer(1, 100), "How many earlier images and snapshots each brain keeps.", 3)
    tailscale_socket: str = setting(
        values.text, "tailscaled's socket. Empty leaves Tailscale alone.", "/var/run/tailscale/tailscaled.sock"
    )
    firewall: bool = setting(
        values.boolean, "Install the firewall rules that ufw or the separation of customers calls for.", True
    )
    contract: Contract = setting(section_of(Contract), "Overrides for what is assumed about the images.", Contract)
    # The settings that describe the host itself, as the user wrote them. They hold no secret, and go into its state.
    declared: Mapping[str, Any] = field(default_factory=dict)

    @property
    def present(self) -> list[Instance]:
        return [instance for instance in self.instances if instance.present]

    def selects(self, name: str) -> bool:
        return not self.only or name in self.only

    def holds(self, instance: Instance) -> bool:
        """Whether its `hold` counts in this run. Naming a brain overrides it."""
        return instance.hold and instance.name not in self.only

    def image_of(self, instance: Instance) -> str:
        return instance.image or self.image

    def stop_timeout_of(self, instance: Instance) -> int:
        return instance.stop_timeout or self.stop_timeout
