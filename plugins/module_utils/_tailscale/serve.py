"""Read and edit single ports in a Serve config. A target is `http://address:port` behind HTTPS, or `tcp://address:port`."""

from __future__ import annotations

import copy
import re
from collections.abc import Mapping

from .localapi import Config

TCP = "tcp://"


def same_target(one: str | None, other: str | None) -> bool:
    def plain(target: str | None) -> str:
        return re.sub(r"//localhost:", "//127.0.0.1:", target or "").removesuffix("/")

    return plain(one) == plain(other)


def target_at(config: Config, name: str, port: int) -> str | None:
    """What the port's root serves under the node's name: "" for anything but a plain proxy, None if it is free."""
    listener = (config.get("TCP") or {}).get(str(port))
    if any(str(port) in (session.get("TCP") or {}) for session in (config.get("Foreground") or {}).values()):
        return ""
    if listener is None:
        return None
    if not listener.get("HTTPS"):
        return TCP + listener["TCPForward"] if listener.keys() == {"TCPForward"} else ""
    handler = (((config.get("Web") or {}).get(f"{name}:{port}") or {}).get("Handlers") or {}).get("/")
    if handler is None:
        # A brain added to a port with Funnel on would be on the public internet.
        return "" if (config.get("AllowFunnel") or {}).get(f"{name}:{port}") else None
    return str(handler.get("Proxy", ""))


def serves(config: Config, name: str, port: int, target: str) -> bool:
    return same_target(target_at(config, name, port), target)


def ports_in_use(config: Config) -> set[int]:
    return {
        int(port) for part in (config, *(config.get("Foreground") or {}).values()) for port in part.get("TCP") or {}
    }


def edited(config: Config, name: str, owned: Mapping[int, str], wanted: Mapping[int, str]) -> Config:
    """The config with `owned` entries replaced by `wanted` ones, under any earlier node name too. The rest is kept."""
    config = copy.deepcopy(config)
    listeners, sites = config.get("TCP") or {}, config.get("Web") or {}
    emptied = _remove_sites(sites, name, owned, wanted)
    served = {int(site.rpartition(":")[2]) for site in sites}
    for site in emptied:
        (config.get("AllowFunnel") or {}).pop(site, None)
        if int(port := site.rpartition(":")[2]) not in served:
            listeners.pop(port, None)
    config.update(TCP=listeners, Web=sites)
    for number, target in owned.items():
        if target.startswith(TCP) and wanted.get(number) != target and target_at(config, name, number) == target:
            del listeners[str(number)]
    for number, target in wanted.items():
        if target_at(config, name, number) is not None:
            continue
        if target.startswith(TCP):
            listeners.setdefault(str(number), {"TCPForward": target.removeprefix(TCP)})
        else:
            listeners.setdefault(str(number), {"HTTPS": True})
            sites.setdefault(f"{name}:{number}", {}).setdefault("Handlers", {})["/"] = {"Proxy": target}
    return {key: value for key, value in config.items() if value}


def _remove_sites(sites: Config, name: str, owned: Mapping[int, str], wanted: Mapping[int, str]) -> list[str]:
    emptied = []
    for site, entry in list(sites.items()):
        node, _, port = site.rpartition(":")
        handlers = entry.get("Handlers") or {}
        proxy = (handlers.get("/") or {}).get("Proxy")
        still_wanted = node == name and same_target(proxy, wanted.get(int(port)))
        if proxy and same_target(proxy, owned.get(int(port))) and not still_wanted:
            del handlers["/"]
            if not handlers:
                del sites[site]
                emptied.append(site)
    return emptied
