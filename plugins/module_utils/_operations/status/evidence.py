"""Make every probe of a status. They all run at once, so that fifty silent robots cost one timeout."""

from __future__ import annotations

import time
from collections.abc import Callable, Hashable, Mapping
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any

from ..._base.clock import epoch
from ..._deploy import probe
from ..._docker.engine import Engine, EngineError
from ..._docker.fleet import Fleet
from ..._docker.spec import Container, Spec
from ..._files.disk import Disk
from ..._files.yamlfile import load_yaml
from ..._plan.memory import uses_memory
from ..._settings.contract import MEMORY, Contract
from ..._settings.fields import Invalid
from ..._settings.host import Host
from ..._settings.manifest import VARIABLE, check_manifest
from .log_parser import LogSummary, read_log

# Each holds a socket, and a process may usually have 1024 files open.
_MAX_PROBES = 700

# An HTTP status, or why there was none.
Answer = int | str
ROBOT, MEMORY_SERVER, OTHER = "robot", "memory", "other"


@dataclass(frozen=True)
class Server:
    name: str
    kind: str
    url: str = field(repr=False)
    header: str = field(default="", repr=False)


class ServerLists:
    """The MCP servers that each live container was given. A manifest is read once, however many brains share it."""

    def __init__(self, contract: Contract) -> None:
        self._contract = contract
        self._entries: dict[str, list[dict[str, str]]] = {}

    def of(self, spec: Spec) -> list[Server]:
        """Raises `Invalid` where the manifest cannot be read."""
        contract = self._contract
        source = spec.source_of(spec.env.get(contract.manifest_variable, contract.manifest_mount))
        if source is None:
            raise Invalid("no manifest is mounted where brain_contract expects it")
        if source not in self._entries:
            self._entries[source] = self._read(Path(source))
        listed = [_server(entry, spec) for entry in self._entries[source]]
        extras = filter(None, spec.env.get("EXTRA_MCP_SERVERS", "").split(contract.servers_separator))
        return [
            *(server for server in listed if server.url),
            *(Server(f"extra server {number}", OTHER, url) for number, url in enumerate(extras, 1)),
        ]

    def _read(self, path: Path) -> list[dict[str, str]]:
        if (text := Disk().text(path)) is None:
            raise Invalid(f"its manifest {path} is gone")
        check_manifest(manifest := load_yaml(text), self._contract.manifest_list_key, strict=False)
        return list(manifest[self._contract.manifest_list_key])


def _server(entry: dict[str, str], spec: Spec) -> Server:
    url, header = (
        VARIABLE.sub(lambda match: spec.env.get(match[1], ""), str(entry.get(key) or "")) for key in ("url", "header")
    )
    robot = spec.env.get("ROBOT_HOST", "").lower()
    on_robot = robot and any(f"://{robot}{after}" in url.lower() for after in ":/")
    kind = MEMORY_SERVER if url == spec.env.get("MEMORY_URL") else ROBOT if on_robot else OTHER
    return Server(entry["name"], kind, url, header)


@dataclass
class Evidence:
    """What was measured of one container. Where a probe failed, its field holds the reason as text."""

    live: Container
    uptime: float = 0
    # Whether it exited or started again while it was being probed.
    restarted_during_probe: bool = False
    readiness: probe.Readiness | str = "not running"
    answers: dict[Server, Answer] = field(default_factory=dict)
    manifest_error: str = ""
    # What memory answers to this brain's token. None for a brain without memory.
    memory: Answer | None = None
    sends_token: bool = False
    log: LogSummary | str = field(default_factory=LogSummary)
    # Whether this start was on a backup, which is copied while the database is open and so looks like a crash.
    restored: bool = False


class Prober:
    def __init__(self, engine: Engine, host: Host, fleet: Fleet, timeout: float) -> None:
        self._engine, self._host, self._fleet, self._timeout = engine, host, fleet, timeout
        self._lists = ServerLists(host.contract)
        self._pool = ThreadPoolExecutor(_MAX_PROBES)
        self._probes: dict[Hashable, Future[Any]] = {}

    def gather(self, containers: Mapping[str, Container]) -> dict[str, Evidence]:
        found = {name: Evidence(live) for name, live in containers.items()}
        with self._pool, ThreadPoolExecutor(2) as engine_calls:
            for name, evidence in found.items():
                self._start_probes(name, evidence)
            list(engine_calls.map(self._read_log, found, found.values()))
            for evidence in found.values():
                self._await_readiness(evidence)
            list(engine_calls.map(self._inspect_again, found.values()))
        return found

    def _probe(self, key: Hashable, question: Callable[[], object], keep: Callable[[Any], None]) -> None:
        """Run `question` once for each key, so that brains share probes, and hand its answer to `keep`."""

        def answer() -> object:
            try:
                return question()
            except probe.NoAnswer as silence:
                return str(silence)

        if key not in self._probes:
            self._probes[key] = self._pool.submit(answer)
        self._probes[key].add_done_callback(lambda done: keep(done.result()))

    def _await_readiness(self, evidence: Evidence) -> None:
        if asked := self._probes.get(evidence.live.id):
            asked.result()

    def _start_probes(self, name: str, evidence: Evidence) -> None:
        spec = evidence.live.spec
        # Another process may hold the port of a container that is not running.
        if evidence.live.status == "running":
            question = partial(_memory_readiness if name == MEMORY else probe.readiness, spec, self._timeout)
            self._probe(evidence.live.id, question, partial(setattr, evidence, "readiness"))
        if name == MEMORY:
            return
        try:
            servers = self._lists.of(spec)
        except Invalid as invalid:
            servers, evidence.manifest_error = [], str(invalid)
        token = spec.env.get("MEMORY_AUTH_TOKEN", "")
        for server in servers:
            evidence.answers[server] = "not asked"
            if server.kind == MEMORY_SERVER:
                token = server.header.partition("Bearer ")[2].strip()
            else:
                status = partial(probe.server_status, server.url, spec, self._fleet.gateway, self._timeout)
                self._probe((server.url, *spec.hosts.items()), status, partial(evidence.answers.__setitem__, server))
        if uses_memory(spec):
            evidence.sends_token = bool(token)
            url = spec.env["MEMORY_URL"]
            self._probe(
                (MEMORY, url, token), partial(self._try_token, url, token), partial(setattr, evidence, "memory")
            )

    def _try_token(self, url: str, token: str) -> int:
        """A token goes only to a port that our own running memory holds."""
        memory = self._fleet.containers.get(MEMORY)
        if memory is None or memory.status != "running":
            raise probe.NoAnswer("memory is not running")
        if not any(url.endswith(f":{binding.port}/sse") for binding in memory.spec.ports):
            raise probe.NoAnswer("memory is on another port")
        return probe.get_own(memory.spec, "/sse", token, timeout=self._timeout)[0]

    def _read_log(self, name: str, evidence: Evidence) -> None:
        if not evidence.live.has_run:
            return
        started = int(epoch(evidence.live.started_at))
        evidence.uptime = time.time() - started
        if name != MEMORY:
            try:
                evidence.log = read_log(self._engine, evidence.live, started, self._host.ready_timeout)
            except EngineError as error:
                evidence.log = str(error)

    def _inspect_again(self, evidence: Evidence) -> None:
        before, after = evidence.live, None
        with suppress(EngineError):
            after = self._engine.inspect(before.id)
        # A container that a deploy has just removed keeps its first look.
        if after is not None:
            evidence.live = after
            evidence.restarted_during_probe = after.restart_count > before.restart_count


def _memory_readiness(memory: Spec, timeout: float) -> probe.Readiness:
    status, _ = probe.get_own(memory, "/sse", memory.env.get("MEMORY_TOKEN", ""), timeout=timeout)
    if status != 200:
        raise probe.NoAnswer(f"it answers {status} to its own token")
    return probe.Readiness(None, {})
