"""Find the Serve entries that front the old containers, so that each keeps its URL."""

from __future__ import annotations

from ..._docker.spec import WILDCARDS, Binding
from ..._plan.https import target_of
from ..._settings.contract import MEMORY
from ..._tailscale import serve
from .model import LegacyHost, Settings


def entry_of(legacy: LegacyHost, name: str, binding: Binding | None) -> tuple[int, str] | None:
    """The port and target that the engine takes over. A second entry for one brain stays as it is."""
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
        legacy.find(
            "",
            "Tailscale is not up, so the brains' Serve entries were not read and stay as they are",
            "start it, and give each brain the `primary` or `https_port` that `tailscale serve status` shows",
        )
        return {}
    if (entry := entry_of(legacy, name, binding)) is None:
        return {"https": False}
    if (legacy.tailnet.config.get("AllowFunnel") or {}).get(f"{legacy.tailnet.name}:{entry[0]}"):
        legacy.find(
            name, "Funnel puts it on the public internet", "turn that off with `tailscale funnel`, unless meant"
        )
    return {"primary": True} if entry[0] == 443 else {"https_port": entry[0]}
