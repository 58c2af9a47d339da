"""One brain's settings. To add one, add a field here and use it in `_plan/brain_spec.py`."""

from __future__ import annotations

import json
import re
from collections.abc import Mapping
from dataclasses import MISSING, dataclass, field
from typing import Any

from .._base.errors import suggestion
from . import environment, values
from .contract import override_key
from .fields import Invalid, accepts, section_of, setting, shown_key, word_of
from .identity import Identity, IdentitySettings

REASONERS = ("chat_llm", "planner", "watchdog_observer", "watchdog_body")


def hydra_string(text: str) -> str:
    """Quote text for Hydra, where a backslash escapes only before a quote."""
    return '"' + re.sub(r'(?<!\\)(\\*)("|$)', lambda match: match[1] * 2 + (match[2] and '\\"'), text) + '"'


def _list_item(raw: object) -> str:
    value = _override_value(raw)
    return hydra_string(value) if isinstance(raw, str) and " " in value and value[0] not in "\"'" else value


def _override_value(raw: object) -> str:
    if isinstance(raw, str):
        return values.text(raw)
    if isinstance(raw, list):
        return f"[{','.join(values.list_of(_list_item)(raw))}]"
    if raw is None or word_of(raw):
        return json.dumps(raw)
    raise Invalid("must be text, a number, a boolean or a list; write nested keys with dots")


def _host_address(raw: object) -> str:
    return "host-gateway" if raw == "host-gateway" else values.ip_address(raw)


def _reasoner(raw: object) -> str:
    if raw not in REASONERS:
        raise Invalid(f"unknown reasoner; {suggestion(shown_key(raw), REASONERS)}")
    return str(raw)


def _shared_key(raw: object) -> str:
    if (key := environment.variable_name(raw)) in ("OPERATOR_KEY", *environment.HOST_ONLY_KEYS):
        raise Invalid(f"is {key}, which would open other customers' brains or memory; remove it")
    return key


@dataclass(frozen=True)
class Limits:
    memory: int = setting(values.byte_size, "The most memory that it may use, such as 2g.", 0)
    cpus: float = setting(values.number(0.01, 1024), "How many CPUs it may use, such as 1.5.", 0)


@dataclass(frozen=True)
class Mount:
    source: str = setting(values.path, "A path on the host, or `volume:<name>`.", MISSING)
    target: str = setting(values.container_path, "The path in the container.", MISSING)
    read_only: bool = setting(values.boolean, "Whether the container may only read it.", False)


mounts = values.list_of(section_of(Mount))


@dataclass(frozen=True)
class Instance:
    name: str = setting(values.instance_name, "Names the container and the data directory.", MISSING)
    robot: str | None = setting(values.host_name, "The robot's host name or address. Default: the manifest's `robot`.")
    robot_id: str | None = setting(
        values.robot_id,
        "Must equal ROBOT_ID on the robot. Default: the first label of `robot`; required for an address or localhost.",
    )
    port: int | None = setting(values.port, "The host port. Default: the first free one, which it then keeps.")
    bind: str = setting(values.ip_address, "The host address to publish on.", "127.0.0.1")
    image: str | None = setting(values.image, "An image for this brain alone. Default: `brain_image`.")
    manifest: str | None = setting(
        values.path,
        "A name in robots/, or a path. Default: robots/<name>.yaml, else robots/r1.yaml, else a built-in r1.",
    )
    secrets_file: str | None = setting(values.path, "This brain's own env file. Default: secrets/<name>.env.")
    profile: str = setting(values.text, "The robot's capability tag. Changing it retires the old tag's lessons.", "")
    profiles_file: str | None = setting(values.path, "A file of chat profiles on the host, such as prompts/acme.yaml.")
    planner: str | None = setting(values.one_of("anthropic", "groq"), "The planner: anthropic or groq.")
    planner_model: str | None = setting(values.text, "The planner's model.")
    overrides: Mapping[str, str] = setting(values.mapping_of(override_key, _override_value), "Hydra overrides.", dict)
    models: bool = setting(values.boolean, "False turns all four reasoners off, so no provider key is needed.", True)
    reasoners: Mapping[str, bool] = setting(
        values.mapping_of(_reasoner, values.boolean), f"Switches for {', '.join(REASONERS)}.", dict
    )
    servers: tuple[str, ...] = setting(
        values.list_of(values.server_url), "Extra MCP server URLs, authenticated with EXTRA_MCP_HEADER.", tuple
    )
    memory: str = setting(
        values.one_of("admin", "scoped", "none"),
        "admin sees every robot, scoped only its own, none has no memory. A customer's brain defaults to scoped.",
        "admin",
    )
    customer: str | None = setting(
        values.text, "Whose brain it is. That keeps it apart from everyone else's, and sets ROBOT_CUSTOMER."
    )
    share: tuple[str, ...] = setting(
        values.list_of(_shared_key), "The secrets of brain.env that a customer's brain gets all the same.", tuple
    )
    factory: str | None = setting(values.text, "ROBOT_FACTORY, with memory. Default: the one in brain.env.")
    primary: bool = setting(values.boolean, "Serve it at `https://<host>/`. One per host.", False)
    https: bool = setting(values.boolean, "False keeps it off Tailscale Serve.", True)
    https_port: int | None = setting(values.port, "Its Serve port. Default: its own port number.")
    env: Mapping[str, str] = setting(
        environment.variables(for_one_brain=True), "Plain variables for this brain, over those of brain.env.", dict
    )
    mounts: tuple[Mount, ...] = setting(mounts, "Extra mounts.", tuple)
    hosts: Mapping[str, str] = setting(
        values.mapping_of(values.host_name, _host_address), "Extra entries for its hosts file: name to address.", dict
    )
    limits: Limits = setting(section_of(Limits), "Resource limits.", Limits)
    stop_timeout: int | None = setting(values.stop_timeout, "Seconds it gets to stop. Default: `brain_stop_timeout`.")
    hold: bool = setting(values.boolean, "Never restart or remove it unless a run names it.", False)
    identity: Identity | None = setting(
        accepts(section=IdentitySettings)(lambda raw: raw), "Its own account in a secret store."
    )
    renamed_from: str | None = setting(
        values.instance_name, "Its earlier name. It keeps that brain's data, port, URL, keys and identity."
    )
    state: str = setting(
        values.one_of("present", "absent"), "absent removes the container and keeps its data.", "present"
    )
    # As the user wrote them, for the host's state and to tell a default from a choice.
    declared: Mapping[str, Any] = field(default_factory=dict)

    @property
    def present(self) -> bool:
        return self.state == "present"

    @property
    def asks_for_https(self) -> bool:
        return self.https and (self.primary or self.https_port is not None or "https" in self.declared)


def robot_id_of(instance: Instance, robot: str | None) -> str:
    """The robot id that a brain runs under. Raises `Invalid` where it would be a guess."""
    if instance.robot_id:
        return instance.robot_id
    if robot and (values.is_ip_address(robot) or robot.lower() == "localhost"):
        raise Invalid("is required when robot is an address or localhost; use ROBOT_ID from the robot's r1.env")
    return robot.partition(".")[0] if robot else instance.name
