"""HTTP probes of brains, memory and robots. They use no proxy and follow no redirect."""

from __future__ import annotations

import http.client
import json
from collections.abc import Mapping
from dataclasses import dataclass
from urllib.parse import urlsplit, urlunsplit

from .._base.errors import BrainError
from .._docker.spec import Spec
from .._plan.ports import front_binding
from .._settings.contract import GATEWAY_NAME

TIMEOUT = 3.0
_MAX_BODY = 2**20


class NoAnswer(BrainError):
    """The message says why, and never holds the URL, which may carry a secret."""


@dataclass(frozen=True)
class Readiness:
    tools_connected: object
    servers: Mapping[str, bool]

    @property
    def attached(self) -> set[str]:
        return {name for name, attached in self.servers.items() if attached}


def get(
    url: str,
    *,
    address: str | None = None,
    headers: Mapping[str, str] | None = None,
    read_body: bool = False,
    timeout: float = TIMEOUT,
) -> tuple[int, bytes]:
    """The status, and the body if `read_body` is set. `address` is dialled in place of the URL's host."""
    try:
        parts = urlsplit(url)
        kind = http.client.HTTPSConnection if parts.scheme == "https" else http.client.HTTPConnection
        connection = kind(address or parts.hostname or "", parts.port or kind.default_port, timeout=timeout)
        try:
            connection.request("GET", urlunsplit(("", "", parts.path or "/", parts.query, "")), headers=headers or {})
            with connection.getresponse() as reply:
                return reply.status, reply.read(_MAX_BODY) if read_body else b""
        finally:
            connection.close()
    except OSError as error:
        raise NoAnswer((error.strerror or str(error) or "no answer").lower()) from None
    except (http.client.HTTPException, ValueError):
        raise NoAnswer("the reply is not HTTP") from None


def get_own(
    spec: Spec, route: str, token: str = "", *, read_body: bool = False, timeout: float = TIMEOUT
) -> tuple[int, bytes]:
    """Ask a container at the port that it publishes."""
    if (binding := front_binding(spec)) is None:
        raise NoAnswer("it publishes no port")
    headers = {"Authorization": f"Bearer {token}"} if token else {}
    url = f"http://localhost:{binding.port}{route}"
    return get(url, address=binding.local_address, headers=headers, read_body=read_body, timeout=timeout)


def readiness(brain: Spec, timeout: float = TIMEOUT) -> Readiness:
    """Raises `NoAnswer` unless the brain says that it is ready. Any route gives 200, so only the body counts."""
    _, body = get_own(brain, "/api/readyz", read_body=True, timeout=timeout)
    try:
        reply = json.loads(body)
        if reply["status"] != "ready":
            raise NoAnswer("/api/readyz does not say ready")
        return Readiness(reply.get("tools_connected"), dict(reply.get("mcp_servers") or {}))
    except (ValueError, KeyError, TypeError, RecursionError):
        raise NoAnswer("/api/readyz does not answer like a brain") from None


def server_status(url: str, brain: Spec, gateway: str, timeout: float = TIMEOUT) -> int:
    """The status that an MCP server gives, reached at the address that this brain would use."""
    try:
        name = urlsplit(url).hostname or ""
    except ValueError:
        raise NoAnswer("its URL is invalid") from None
    address = {host.lower(): address for host, address in brain.hosts.items()}.get(name)
    if address == "host-gateway" or name == GATEWAY_NAME:
        address = gateway
    return get(url, address=address, timeout=timeout)[0]
