"""tailscaled's LocalAPI. Unlike the command, it edits many Serve ports at once and never waits for a person."""

from __future__ import annotations

import http.client
import json
import os
import socket
import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from .._base.errors import BrainError
from .._base.redact import one_line

Config = dict[str, Any]
_ATTEMPTS = 6


@dataclass(frozen=True)
class Tailnet:
    name: str = ""
    # Why Serve cannot be edited now, and the remedy.
    obstacle: str = ""
    https: bool = False
    needs_operator: bool = False
    own_addresses: tuple[str, ...] = ()
    # IPv4 addresses by lower-case MagicDNS name, short and full.
    peers: Mapping[str, str] = field(default_factory=dict)
    config: Config = field(default_factory=dict)


class _Connection(http.client.HTTPConnection):
    def __init__(self, path: str) -> None:
        super().__init__("local-tailscaled.sock")
        self._path = path

    def connect(self) -> None:
        self.sock = socket.socket(socket.AF_UNIX)
        self.sock.settimeout(10)
        self.sock.connect(self._path)


class LocalApi:
    def __init__(self, path: str) -> None:
        self._path = path

    @property
    def installed(self) -> bool:
        return bool(self._path) and Path(self._path).exists()

    def call(self, method: str, route: str, body: object = None, etag: str = "") -> tuple[int, str, str]:
        """The reply's status, text and ETag."""
        connection = _Connection(self._path)
        try:
            headers = {"If-Match": etag} if etag else {}
            connection.request(method, f"/localapi/v0/{route}", None if body is None else json.dumps(body), headers)
            reply = connection.getresponse()
            return reply.status, reply.read().decode(), reply.headers.get("Etag", "")
        except (OSError, http.client.HTTPException) as error:
            raise BrainError(f"tailscaled does not answer at {self._path} ({error}); start it") from error
        finally:
            connection.close()

    def get(self, route: str) -> tuple[Config, str]:
        status, text, etag = self.call("GET", route)
        if status != 200:
            raise BrainError(f"tailscaled refused to give its {route}: {one_line(text.strip())}")
        return json.loads(text) or {}, etag

    def observe(self, user: str) -> Tailnet | None:
        """None where there is no Tailscale."""
        if not self.installed:
            return None
        try:
            status, config, prefs = (self.get(route)[0] for route in ("status", "serve-config", "prefs"))
        except BrainError as error:
            return Tailnet(obstacle=str(error))
        own = status.get("Self") or {}
        name = (own.get("DNSName") or "").removesuffix(".")
        operator = prefs.get("OperatorUser") or ""
        obstacle = ""
        if status.get("BackendState") != "Running" or not name:
            obstacle = f"Tailscale is not up (its state is {status.get('BackendState')}); run `tailscale up`"
        elif os.geteuid() != 0 and operator not in ("", user):
            obstacle = f"Tailscale's operator is {operator}; run `sudo tailscale set --operator={user}`, or use become"
        return Tailnet(
            name=name,
            obstacle=obstacle,
            https="https" in (own.get("CapMap") or {}),
            needs_operator=os.geteuid() != 0 and not operator,
            own_addresses=tuple(own.get("TailscaleIPs") or ()),
            peers=_addresses([own, *(status.get("Peer") or {}).values()], name.partition(".")[2]),
            config=config,
        )

    def edit(self, change: Callable[[Config], Config]) -> Config:
        """Read, change and write the Serve config, again if another writer came between. Returns it as read back."""
        for attempt in range(_ATTEMPTS):
            config, etag = self.get("serve-config")
            changed = change(config)
            if cleared := _without_retyped_ports(config, changed):
                self.call("POST", "serve-config", cleared, etag)
                config, etag = self.get("serve-config")
                changed = change(config)
            status, text, _ = self.call("POST", "serve-config", changed, etag)
            if status == 200:
                return self.get("serve-config")[0]
            if status != 412 and "netMap is nil" not in text:
                break
            time.sleep(0.05 * 2**attempt)
        remedy = "; run with become, or as Tailscale's operator" if status in (401, 403) else ""
        raise BrainError(f"tailscaled refused to change Serve: {one_line(text.strip())}{remedy}")


def _without_retyped_ports(before: Config, after: Config) -> Config | None:
    """One write cannot turn a TCP port into an HTTPS one, or back. This is the write that has to come first."""
    old, new = before.get("TCP") or {}, after.get("TCP") or {}
    retyped = {port for port in old.keys() & new.keys() if old[port].get("HTTPS") != new[port].get("HTTPS")}
    if not retyped:
        return None
    sites = {site: entry for site, entry in (before.get("Web") or {}).items() if site.rpartition(":")[2] not in retyped}
    return {**before, "TCP": {port: entry for port, entry in old.items() if port not in retyped}, "Web": sites}


def _addresses(nodes: list[Config], tailnet: str) -> dict[str, str]:
    found = {}
    for node in nodes:
        name = (node.get("DNSName") or "").removesuffix(".").lower()
        address = next((address for address in node.get("TailscaleIPs") or () if ":" not in address), None)
        if name and address:
            found[name] = address
            short, _, domain = name.partition(".")
            # A node shared from another tailnet has no short name here.
            if domain == tailnet.lower():
                found[short] = address
    return found
