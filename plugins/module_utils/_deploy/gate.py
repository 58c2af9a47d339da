"""The readiness gate: a container that was just started has to become ready, and stay ready without restarting."""

from __future__ import annotations

import itertools
import re
import threading
import time
from collections.abc import Mapping
from contextlib import suppress

from .._base.errors import BrainError
from .._docker.engine import Engine
from .._docker.spec import Container
from .._plan.memory import accepted_tokens, uses_memory
from .._plan.model import ContainerStep
from .._settings.contract import MEMORY, Contract
from .._settings.environment import uses_store
from .._settings.host import Host
from . import probe

PERMANENT_STORE_FAULTS = ("IDENTITY REFUSED", "STORE MISCONFIGURED")
_TOKEN_REFUSED = re.compile(r"\bmemory\b.*\b401\b|\b401\b.*\bmemory\b")


class NotReady(BrainError):
    """The container exited, looped, timed out, or cannot do its work."""


def servers_to_attach(step: ContainerStep, contract: Contract) -> dict[str, list[str]]:
    """A swap's `must_attach`: what the old container has attached, and memory if it is new to the brain."""
    if step.desired is None or step.name == MEMORY:
        return {}
    spec, servers, live = step.desired.spec, step.desired.servers, step.live
    found: dict[str, list[str]] = {}
    if live and live.status == "running":
        extra = spec.env.get("EXTRA_MCP_SERVERS", "")
        same_manifest = spec.source_of(contract.manifest_mount) == live.spec.source_of(contract.manifest_mount)
        with suppress(probe.NoAnswer):
            for name in probe.readiness(live.spec).attached:
                if name in servers:
                    found[name] = [servers[name]]
                elif extra and same_manifest and extra == live.spec.env.get("EXTRA_MCP_SERVERS"):
                    # The brain picks its own names for extra servers, so any of their URLs may be the one.
                    found[name] = extra.split(contract.servers_separator)
    if uses_memory(spec) and not (live and uses_memory(live.spec)):
        found.update({name: [] for name, url in servers.items() if url == spec.env["MEMORY_URL"]})
    return found


class Gate:
    """Create it just after the start.

    `must_attach` maps the servers that the brain has to attach to their URLs. One that does not answer at them is let
    off, so that a robot that is switched off fails no deploy. Memory, when new to the brain, has none and never is.
    """

    def __init__(
        self, engine: Engine, host: Host, name: str, container: str, must_attach: Mapping[str, list[str]] | None = None
    ) -> None:
        self._engine, self._host, self._name = engine, host, name
        self._must_attach = dict(must_attach or {})
        self._started = self._running(container)
        self._ready_at = 0.0

    def wait(self, *, any_identity: bool = False) -> None:
        """Wait for the first good answer. `any_identity` accepts a secret store's refusal, as an undo has to."""
        deadline = time.monotonic() + self._host.ready_timeout
        for attempt in itertools.count(1):
            problem = self._problem()
            # Docker's proxy accepts before the app listens, and another process may take a looping container's port.
            if problem is None or attempt % 4 == 0 or time.monotonic() > deadline:
                self._require_same_start()
            if problem is None:
                break
            if time.monotonic() > deadline:
                raise NotReady(f"not ready after {self._host.ready_timeout} s: {problem}")
            time.sleep(min(0.05 + attempt / 200, 0.5))
        self._ready_at = time.monotonic()
        if not any_identity:
            self._require_working_identity()
            self._require_accepted_token()

    def settle(self) -> None:
        """After `wait`, let the settling time pass, and check that it has not restarted and is still ready."""
        time.sleep(max(0, self._ready_at + self._host.settle_time - time.monotonic()))
        if self._problem() is not None:
            self.wait()
        self._require_same_start()

    def watch(self, seconds: float, interrupted: threading.Event) -> None:
        """Check that it stays up and ready for this long. An interruption ends the watch early."""
        deadline = time.monotonic() + seconds
        while (left := deadline - time.monotonic()) > 0 and not interrupted.wait(min(left, 0.5)):
            self._require_same_start()
            if self._problem() is not None:
                self.wait(any_identity=True)

    def pass_through(self) -> None:
        self.wait()
        self.settle()

    def _running(self, container: str) -> Container:
        found = self._engine.inspect(container)
        if found is None:
            raise NotReady("its container was removed")
        if found.status != "running":
            raise NotReady(f"it exited with code {found.exit_code}")
        return found

    def _require_same_start(self) -> None:
        if self._running(self._started.id).started_at != self._started.started_at:
            raise NotReady("it exited and was restarted")

    def _problem(self) -> str | None:
        try:
            return self._memory_problem() if self._name == MEMORY else self._brain_problem()
        except probe.NoAnswer as error:
            return str(error)

    def _memory_problem(self) -> str | None:
        spec = self._started.spec
        tokens = accepted_tokens(spec)
        for token in tokens or {""}:
            if (status := probe.get_own(spec, "/sse", token)[0]) != 200:
                return f"it answers {status} to {'one of its own tokens' if token else 'a client'}"
        if tokens and probe.get_own(spec, "/sse")[0] == 200:
            raise NotReady("it lets in a client with no token")
        return None

    def _brain_problem(self) -> str | None:
        servers = probe.readiness(self._started.spec).servers
        missing = [name for name in self._must_attach if not servers.get(name)]
        unlisted = [name for name in missing if name not in servers and self._must_attach[name]]
        if len(unlisted) <= sum(attached for name, attached in servers.items() if name not in self._must_attach):
            # This image has other names for them.
            missing = [name for name in missing if name not in unlisted]
        for name in missing:
            if not self._must_attach[name]:
                return f"it has not reached {name}; a firewall may keep containers from the host's memory port"
            if not all(map(self._answers, self._must_attach[name])):
                del self._must_attach[name]
        answering = [name for name in missing if name in self._must_attach]
        return f"{', '.join(answering)} was attached, still answers, and has not attached again" if answering else None

    def _answers(self, url: str) -> bool:
        with suppress(probe.NoAnswer):
            return probe.server_status(url, self._started.spec, self._engine.bridge_gateway()) < 500
        return False

    def _require_working_identity(self) -> None:
        if not uses_store(self._started.spec.env):
            return
        line = credentials_line(self._engine.logs(self._started))
        if fault := next((fault for fault in PERMANENT_STORE_FAULTS if fault in line), None):
            raise NotReady(f"its boot line says {fault}")

    def _require_accepted_token(self) -> None:
        """Readiness shows memory as attached even when it has refused the brain. Only the log tells."""
        if [] in self._must_attach.values():
            log = self._engine.logs(self._started)
            connected = any("mcp_server_connected" in line and "memory" in line for line in log)
            if not connected and any(map(_TOKEN_REFUSED.search, log)):
                raise NotReady("memory refuses it with 401; check the Authorization header in its manifest")


def credentials_line(log: list[str]) -> str:
    """The boot line in which a brain says where its credentials came from."""
    return next((line for line in log if " credentials (" in line), "")
