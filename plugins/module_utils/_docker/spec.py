"""Containers and images. A `Spec` lists named aspects, such as `env:ROBOT_ID` or `ports`, which is how two compare."""

from __future__ import annotations

import json
import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, NamedTuple

from .._settings.contract import PROCESS_LIMIT
from .._settings.instance import Limits, Mount

PREFIX_LABEL = "binabik.prefix"
INSTANCE_LABEL = "binabik.instance"
HELPER_LABEL = "binabik.helper"
FORMAT_LABEL = "binabik.format"
CUSTOMER_LABEL = "binabik.customer"
# The limit that was asked for, since an engine may drop it and `docker update` may change it.
PROCESS_LIMIT_LABEL = "binabik.process_limit"
LABEL_FORMAT = "1"
BRAIN_LABELS = ("brain.robot", "brain.robot_id", "brain.memory_scope")
RESTART_POLICY = "unless-stopped"
# One network serves all customers. Its containers cannot reach each other, nor those on any other network.
CUSTOMER_NETWORK = "binabik-customers"
CUSTOMER_BRIDGE = "binabik0"
WILDCARDS = ("", "0.0.0.0", "::")
VOLUME = "volume:"
_COMPARED_LABELS = (*BRAIN_LABELS, CUSTOMER_LABEL)
_LOGGING = {"Type": "json-file", "Config": {"max-file": "3", "max-size": "10m"}}


class Binding(NamedTuple):
    address: str
    port: int
    container_port: int = 0

    def overlaps(self, other: Binding) -> bool:
        same_address = self.address == other.address or self.address in WILDCARDS or other.address in WILDCARDS
        return self.port == other.port and same_address

    @property
    def local_address(self) -> str:
        """The address at which the host itself reaches this port."""
        if self.address == "::":
            return "::1"  # Docker publishes it on IPv6 alone.
        return "127.0.0.1" if self.address in WILDCARDS else self.address

    @property
    def local_authority(self) -> str:
        """That address and the port, as a URL has them."""
        address = self.local_address
        return f"[{address}]:{self.port}" if ":" in address else f"{address}:{self.port}"


@dataclass(frozen=True)
class Confinement:
    """What a container may do that Docker allows by default."""

    raw_sockets: bool = False
    device_nodes: bool = False
    new_privileges: bool = False
    # 0 is no limit.
    process_limit: int = PROCESS_LIMIT

    def host_config(self) -> dict[str, Any]:
        capabilities = {"NET_RAW": self.raw_sockets, "MKNOD": self.device_nodes}
        return {
            "CapDrop": [name for name, allowed in capabilities.items() if not allowed],
            "SecurityOpt": [] if self.new_privileges else ["no-new-privileges"],
            "PidsLimit": self.process_limit or None,
        }

    @classmethod
    def from_inspect(cls, data: Mapping[str, Any]) -> Confinement:
        host_config, labels = data["HostConfig"], data["Config"].get("Labels") or {}
        dropped = {name.upper().removeprefix("CAP_") for name in host_config.get("CapDrop") or ()}
        options = host_config.get("SecurityOpt") or ()
        asked_limit = labels.get(PROCESS_LIMIT_LABEL, "")
        return cls(
            raw_sockets=dropped.isdisjoint({"NET_RAW", "ALL"}),
            device_nodes=dropped.isdisjoint({"MKNOD", "ALL"}),
            new_privileges=not any(re.fullmatch("no-new-privileges([:=]true)?", option) for option in options),
            process_limit=int(asked_limit) if asked_limit.isdecimal() else max(host_config.get("PidsLimit") or 0, 0),
        )


@dataclass(frozen=True)
class Image:
    id: str
    env: Mapping[str, str] = field(repr=False)
    labels: Mapping[str, str]
    # With the containerd store, a cached rebuild has a new id and the same content.
    content: str = field(repr=False)
    volumes: tuple[str, ...] = ()
    # The digests of its manifests. Docker's classic image store knows one only after a pull or a push.
    digests: frozenset[str] = frozenset()
    runs_as_root: bool = True

    @property
    def in_containerd(self) -> bool:
        """Whether it has a name in the containerd store, where an image's id is the digest of its manifest."""
        return self.id in self.digests

    @classmethod
    def from_inspect(cls, data: Mapping[str, Any]) -> Image:
        config = data.get("Config") or {}
        # Image and Hostname name the builder's intermediate containers.
        stable = {key: value for key, value in config.items() if value and key not in ("Image", "Hostname")}
        content = json.dumps([data["RootFS"].get("Layers"), stable], sort_keys=True)
        return cls(
            id=data["Id"],
            env=_environment(config),
            labels=config.get("Labels") or {},
            content=content,
            volumes=tuple(config.get("Volumes") or ()),
            digests=frozenset(name.rpartition("@")[2] for name in data.get("RepoDigests") or ()),
            runs_as_root=(config.get("User") or "").partition(":")[0] in ("", "0", "root"),
        )


@dataclass(frozen=True)
class Spec:
    """What a container receives."""

    image: str
    env: Mapping[str, str] = field(repr=False)
    mounts: tuple[Mount, ...]
    ports: tuple[Binding, ...]
    stop_timeout: int | None
    hosts: Mapping[str, str] = field(default_factory=dict)
    labels: Mapping[str, str] = field(default_factory=dict)
    limits: Limits = field(default_factory=Limits)
    init: bool = True
    logging: Mapping[str, Any] = field(default_factory=lambda: _LOGGING)
    # A new container joins the first. A live one lists all that it is on.
    networks: tuple[str, ...] = ("bridge",)
    # Further names for it on a network of our own.
    aliases: tuple[str, ...] = ()
    # Empty leaves the image's own.
    command: tuple[str, ...] = ()
    confinement: Confinement = Confinement()
    # Further group ids, through which an image that does not run as root reaches its files. They follow the image.
    groups: tuple[int, ...] = ()

    @cached_property
    def aspects(self) -> dict[str, str]:
        """Each comparable property but the image, by name. The values include secrets: show only the names."""
        return {
            **{f"env:{key}": value for key, value in self.env.items()},
            **{
                f"mount:{mount.target}": f"{mount.source}:ro" if mount.read_only else mount.source
                for mount in self.mounts
            },
            **{f"host:{name}": address for name, address in self.hosts.items()},
            **{f"label:{key}": value for key, value in self.labels.items() if key in _COMPARED_LABELS and value},
            "ports": ", ".join(f"{binding.address or '*'}:{binding.port}" for binding in sorted(self.ports)),
            "stop_timeout": str(self.stop_timeout or "unset"),
            "limits": f"{self.limits.memory} {round(self.limits.cpus * 1e9)}",
            "confinement": json.dumps(vars(self.confinement)),
            "init": str(self.init),
            "logging": json.dumps(self.logging, sort_keys=True),
            "network": ", ".join(self.networks),
            **({"command": json.dumps(self.command)} if self.command else {}),
        }

    def source_of(self, target: str) -> str | None:
        return next((mount.source for mount in self.mounts if mount.target == target), None)

    def create_request(self, prefix: str, instance: str) -> dict[str, Any]:
        published: dict[str, list[dict[str, str]]] = {}
        for binding in self.ports:
            # No address at all publishes on IPv6 as well.
            entry = {"HostIp": "" if binding.address == "0.0.0.0" else binding.address, "HostPort": str(binding.port)}
            published.setdefault(f"{binding.container_port}/tcp", []).append(entry)
        network = self.networks[0]
        return {
            "Image": self.image,
            "Cmd": list(self.command) or None,
            "Env": [f"{key}={value}" for key, value in self.env.items()],
            "Labels": {
                **self.labels,
                PREFIX_LABEL: prefix,
                INSTANCE_LABEL: instance,
                FORMAT_LABEL: LABEL_FORMAT,
                PROCESS_LIMIT_LABEL: str(self.confinement.process_limit),
            },
            "ExposedPorts": {port: {} for port in published},
            "StopTimeout": self.stop_timeout,
            "HostConfig": {
                "Mounts": mount_requests(self.mounts),
                "PortBindings": published,
                "ExtraHosts": [f"{name}:{address}" for name, address in self.hosts.items()],
                "RestartPolicy": {"Name": RESTART_POLICY},
                # Without init, a stop that comes before the brain has its signal handler takes the whole timeout.
                "Init": self.init,
                "LogConfig": self.logging,
                "Memory": self.limits.memory,
                "NanoCpus": round(self.limits.cpus * 1e9),
                "NetworkMode": network,
                "GroupAdd": [str(group) for group in self.groups],
                **self.confinement.host_config(),
            },
            **({"NetworkingConfig": {"EndpointsConfig": {network: {"Aliases": self.aliases}}}} if self.aliases else {}),
        }


def mount_requests(mounts: Iterable[Mount]) -> list[dict[str, Any]]:
    """Mounts, never Binds, which would create a missing source and boot a brain on an empty data directory."""
    return [
        {
            "Type": "volume" if mount.source.startswith(VOLUME) else "bind",
            "Source": mount.source.removeprefix(VOLUME),
            "Target": mount.target,
            "ReadOnly": mount.read_only,
        }
        for mount in mounts
    ]


@dataclass(frozen=True)
class Container:
    id: str
    name: str
    spec: Spec
    image_id: str
    status: str
    started_at: str
    exit_code: int
    restart_count: int
    restart_policy: str
    inspected: Mapping[str, Any] = field(repr=False, compare=False)

    @property
    def is_up(self) -> bool:
        return self.status in ("running", "paused")

    @property
    def has_run(self) -> bool:
        return not self.started_at.startswith("0001")

    def given_env(self, image: Image | None) -> dict[str, str]:
        """Its variables, less those that its image brings."""
        return {key: value for key, value in self.spec.env.items() if not image or image.env.get(key) != value}

    @classmethod
    def from_inspect(cls, data: Mapping[str, Any]) -> Container:
        config, host_config, state = data["Config"], data["HostConfig"], data["State"]
        spec = Spec(
            image=config["Image"],
            env=_environment(config),
            mounts=mounts_in(data),
            ports=tuple(
                Binding(entry.get("HostIp") or "0.0.0.0", int(entry["HostPort"]), int(port.partition("/")[0]))
                for port, entries in (host_config.get("PortBindings") or {}).items()
                for entry in entries or ()
                if entry.get("HostPort", "").isdigit()
            ),
            stop_timeout=config.get("StopTimeout"),
            hosts=dict(entry.split(":", 1) for entry in host_config.get("ExtraHosts") or ()),
            labels=config.get("Labels") or {},
            limits=Limits(host_config.get("Memory") or 0, (host_config.get("NanoCpus") or 0) / 1e9),
            init=bool(host_config.get("Init")),
            logging=host_config.get("LogConfig") or {},
            networks=tuple(sorted(data["NetworkSettings"].get("Networks") or ["bridge"])),
            command=tuple(config.get("Cmd") or ()),
            confinement=Confinement.from_inspect(data),
        )
        return cls(
            id=data["Id"],
            name=data["Name"].lstrip("/"),
            spec=spec,
            image_id=data["Image"],
            status=state["Status"],
            started_at=state["StartedAt"],
            exit_code=state["ExitCode"],
            restart_count=data["RestartCount"],
            restart_policy=(host_config.get("RestartPolicy") or {}).get("Name") or "no",
            inspected=data,
        )


def mounts_in(data: Mapping[str, Any]) -> tuple[Mount, ...]:
    """The mounts in an inspect or list reply, less the anonymous volumes that an image brings by itself."""
    return tuple(
        Mount(
            VOLUME + mount["Name"] if mount["Type"] == "volume" else mount["Source"],
            mount["Destination"],
            not mount["RW"],
        )
        for mount in data.get("Mounts") or ()
        if mount["Type"] == "bind" or (mount["Type"] == "volume" and not re.fullmatch("[0-9a-f]{64}", mount["Name"]))
    )


def _environment(config: Mapping[str, Any]) -> dict[str, str]:
    return dict(entry.split("=", 1) for entry in config.get("Env") or () if "=" in entry)
