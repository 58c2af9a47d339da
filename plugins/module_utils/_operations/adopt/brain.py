"""Read one brain's settings from its container and from Serve. Labels are only hints, since most names are unknown."""

from __future__ import annotations

import math
import re
from collections.abc import Collection
from contextlib import suppress
from pathlib import Path

from ..._docker.spec import WILDCARDS, Binding, Container
from ..._plan.https import target_of
from ..._plan.ports import front_binding
from ..._settings.contract import GATEWAY_NAME, MEMORY
from ..._settings.environment import DERIVED, MEMORY_KEYS, RETIRED, TENANT_KEYS, robot_tokens
from ..._settings.fields import Invalid, settings_of
from ..._settings.instance import Instance, robot_id_of
from ..._settings.overrides import SHUTDOWN_BUDGET_KEY, shutdown_seconds
from ..._tailscale import serve
from .model import LegacyHost, Settings
from .mounts import BrainMounts
from .overrides import override_settings, split_overrides, split_servers
from .variables import EnvSource, labelled_secrets_file, split_plain_from_secret, variables_in_no_file


def read_brain(legacy: LegacyHost, name: str, live: Container, declared: Collection[str], taken: set[Path]) -> Settings:
    """`declared` are the variables that an inventory sets, and `taken` the secrets files that have an owner."""
    found = _BrainReader(legacy, name, live).read(declared, taken)
    defaults = {each.name: each.default for each in settings_of(Instance)}
    # Admin memory has to be stated where robots have tokens, and for a customer, whose default is scoped.
    has_robot_tokens = EnvSource.read(legacy.layout.env_file, legacy.disk).values.get("MEMORY_ROBOT_TOKENS")
    if has_robot_tokens or found.get("customer"):
        defaults["memory"] = None
    return {key: found[key] for key, default in defaults.items() if found.get(key) not in (None, default, [], {})}


class _BrainReader:
    def __init__(self, legacy: LegacyHost, name: str, live: Container) -> None:
        self.legacy, self.name, self.live, self.env = legacy, name, live, live.spec.env
        self.host = legacy.layout.host
        self.shared = EnvSource.read(legacy.layout.env_file, legacy.disk)
        self.mounts = BrainMounts(legacy, name, live)

    def read(self, declared: Collection[str], taken: set[Path]) -> Settings:
        spec, contract = self.live.spec, self.host.contract
        overrides = split_overrides(self.env.get("RVC_OVERRIDES", ""), contract.overrides_separator)
        binding, robot = front_binding(spec), self.env.get("ROBOT_HOST") or None
        return {
            "name": self.name,
            "robot": robot,
            "robot_id": self._robot_id(robot),
            "profile": self.env.get("ROBOT_PROFILE"),
            **({"port": binding.port, "bind": binding.address} if binding else {}),
            "image": spec.image if spec.image != self.host.image else None,
            **self.mounts.settings(overrides),
            **override_settings(overrides, contract),
            "servers": split_servers(self.env.get("EXTRA_MCP_SERVERS", "")),
            **self._memory(),
            **https_settings(self.legacy, self.name, binding),
            **self._variables(declared, taken),
            "hosts": {name: address for name, address in spec.hosts.items() if name not in (robot, GATEWAY_NAME)},
            "limits": self._limits(),
            "stop_timeout": self._stop_timeout(overrides),
        }

    def _robot_id(self, robot: str | None) -> str | None:
        running = self.env.get("ROBOT_ID") or self.live.spec.labels.get("brain.robot_id") or ""
        usable = running
        if not re.fullmatch(r"[\w-]*", running, re.ASCII):
            is_address = re.fullmatch(r"[\d.]+", running)
            usable = re.sub(r"[^\w-]", "-", running if is_address else running.partition(".")[0], flags=re.ASCII)
            self.legacy.note(
                self.name,
                f"a current image exits on its robot id {running}, so a recreate makes that {usable}, "
                "and lessons stored under the old id are not recalled",
                "give the robot the same ROBOT_ID in its r1.env, or set another `robot_id`; then remove `hold`",
                holds=self.live.is_up,
            )
        with suppress(Invalid):
            if robot and robot_id_of(Instance(self.name), robot) == usable:
                return None
        return usable or (self.name if robot else None)

    def _memory(self) -> Settings:
        if not self.env.get("MEMORY_URL"):
            return {"memory": "none"}
        tenant = {
            setting: self.env.get(key, "")
            for setting, key in TENANT_KEYS.items()
            if self.env.get(key, "") != self.shared.values.get(key, "")
        }
        return {"memory": self._scope(), **tenant}

    def _scope(self) -> str:
        """Go by the token first, since the old label's values are unknown. In doubt, a brain is scoped."""
        token = self.env.get("MEMORY_AUTH_TOKEN", "")
        for values in (self.env, self.shared.values):
            if token and token == values.get("MEMORY_TOKEN"):
                return "admin"
            with suppress(Invalid):
                if token in robot_tokens(values.get("MEMORY_ROBOT_TOKENS", "")).values():
                    return "scoped"
        label = self.live.spec.labels.get("brain.memory_scope", "").lower()
        return "admin" if not token or label in ("", "admin", "0", "false", "no") else "scoped"

    def _variables(self, declared: Collection[str], taken: set[Path]) -> Settings:
        legacy, default = self.legacy, self.legacy.layout.secrets_file(Instance(self.name))
        used = labelled_secrets_file(legacy, self.live) or default
        own = default if used != default and used in taken else used
        taken.add(own)
        manifest = self.mounts.manifest
        skip = {
            *declared,
            *DERIVED,
            *RETIRED,
            *MEMORY_KEYS,
            *TENANT_KEYS.values(),
            self.host.contract.manifest_variable,
        }
        skip.add(manifest.variable or "" if manifest else "")
        values = variables_in_no_file(legacy, self.name, self.live, self.shared, EnvSource.read(own, legacy.disk), skip)
        if own != used:
            # Brains cannot share a secrets file, so this one gets its own copy.
            values.update(EnvSource.read(used, legacy.disk).values.items() & legacy.given_env(self.live).items())
        return {
            "secrets_file": str(own) if own != default else None,
            "env": split_plain_from_secret(legacy, self.name, values, own),
        }

    def _limits(self) -> Settings:
        memory, cpus = self.live.spec.limits.memory, self.live.spec.limits.cpus
        limits = {"memory": memory if memory % 2**20 else f"{memory // 2**20}m"} if memory else {}
        return {**limits, **({"cpus": cpus} if cpus else {})}

    def _stop_timeout(self, overrides: dict[str, str]) -> int | None:
        timeout = min(max(self.live.spec.stop_timeout or 0, 0), 3600) or self.host.stop_timeout
        if any(key.lstrip("+") == SHUTDOWN_BUDGET_KEY for key in overrides):
            with suppress(Invalid):
                timeout = max(timeout, math.ceil(shutdown_seconds(Instance(self.name, overrides=overrides))))
        return timeout if timeout != self.host.stop_timeout else None


def serve_entry_of(legacy: LegacyHost, name: str, binding: Binding | None) -> tuple[int, str] | None:
    """The Serve port and target that front this container. A second entry for one brain is not taken over."""
    tailnet = legacy.tailnet
    if not (tailnet and binding):
        return None
    target = target_of(name, binding)
    for port in sorted(serve.ports_in_use(tailnet.config), key=lambda port: (port != 443, port)):
        # The engine serves no port that Docker holds on every address, and memory on its own port alone.
        usable = port == binding.port if name == MEMORY else port != binding.port or binding.address not in WILDCARDS
        if usable and serve.serves(tailnet.config, tailnet.name, port, target):
            return port, target
    return None


def https_settings(legacy: LegacyHost, name: str, binding: Binding | None) -> Settings:
    if legacy.tailnet is None:
        return {}
    if not legacy.tailnet.name:
        legacy.note(
            "",
            "Tailscale is not up, so the brains' Serve entries were not read and stay as they are",
            "start it, and give each brain the `primary` or `https_port` that `tailscale serve status` shows",
        )
        return {}
    if (entry := serve_entry_of(legacy, name, binding)) is None:
        return {"https": False}
    if (legacy.tailnet.config.get("AllowFunnel") or {}).get(f"{legacy.tailnet.name}:{entry[0]}"):
        legacy.note(
            name, "Funnel puts it on the public internet", "turn that off with `tailscale funnel`, unless meant"
        )
    return {"primary": True} if entry[0] == 443 else {"https_port": entry[0]}
