"""Try what is assumed about the images, by booting them with no network and none of the host's data or secrets."""

from __future__ import annotations

import json
import secrets
import tempfile
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import replace
from pathlib import Path

from ..._base.errors import BrainError
from ..._deploy.rehearsal import Boot, offline_boot
from ..._docker.helper import execute, idle_request
from ..._docker.spec import Confinement, Spec
from ..._session.missions import run_python
from ..._session.session import Session
from ..._settings.contract import DATA_MOUNT, MEMORY, PRICING_MOUNT, RECOVERIES_MOUNT
from ..._settings.instance import Mount
from .report import CONFIRMED, NOT_TRIED, WRONG, Check

# It shares the brain's loopback, stands for every MCP server, and prints the path of each request.
_LISTENER = """
import socket
server = socket.create_server(("127.0.0.1", 9220))
print("listening", flush=True)
while True:
    with server.accept()[0] as connection:
        print(*connection.recv(4096).decode("latin-1").split()[1:2], flush=True)
        connection.sendall(b"HTTP/1.1 404 Not Found\\r\\nContent-Length: 0\\r\\nConnection: close\\r\\n\\r\\n")
"""
# Prints the variables that the image's start-up files read, and that may name a manifest.
_MANIFEST_HINTS = """
import glob, os, re
names = ("gen_mcp_config.py", "entrypoint.sh")
places = (".", "", "/app", "/opt/*", "/usr/local/bin")
files = [path for top in places for name in names for path in glob.glob(f"{top}/{name}")]
text = " ".join([*os.environ, *(open(path, errors="replace").read() for path in files)])
print(", ".join(sorted(set(re.findall(r"\\b(?:[A-Z]+_)*(?:ROBOTS?_(?:FILE|CONFIG|YAML)|MANIFEST)[A-Z_]*", text)))))
"""
_TABLES = """
import sqlite3, sys
database = sqlite3.connect(f"file:{sys.argv[1]}?mode=ro", uri=True)
print(*(name for (name,) in database.execute("SELECT name FROM sqlite_master WHERE type = 'table'")))
"""
_TOOLS = "for tool in python3 sleep cp du mv rm; do command -v $tool >/dev/null || echo $tool; done"
_OTHER_LIST_KEYS = ("servers", "mcp_servers", "mcpServers", "mcp")
_SEPARATORS = (",", " ", ";", "\n")
# These two keys are known, so a failure with both is the separator's.
_KNOWN_OVERRIDES = ("reasoners.planner=true", "observability.shutdown_budget_s=20")
_ATTACH_SECONDS = 5


def _spec(session: Session, image: str, env: Mapping[str, str], *writable: str) -> Spec:
    contract = session.host.contract
    confinement = Confinement(
        contract.raw_sockets, contract.device_nodes, contract.new_privileges, contract.process_limit
    )
    # An offline boot puts an empty directory at each of these.
    mounts = tuple(Mount("", target) for target in writable)
    return Spec(image, env, mounts, (), session.host.stop_timeout, confinement=confinement)


def _failure(boot: Boot) -> str:
    return f"{boot.problem}: {boot.log[-1][:200]}" if boot.log else boot.problem


class BrainImage:
    def __init__(self, session: Session, image: str) -> None:
        self._session, self._engine, self._contract, self._image = session, session.engine, session.host.contract, image
        env = {"OPERATOR_KEY": secrets.token_hex(16), "BRAIN_NAME": "brain-doctor", "ROBOT_ID": "doctor"}
        self._plain = _spec(
            session, image, {**env, "ROBOT_HOST": "127.0.0.1"}, DATA_MOUNT, PRICING_MOUNT, RECOVERIES_MOUNT
        )

    def _check(self, assumption: str, fix: str = "") -> Check:
        return Check(self._image, assumption, WRONG if fix else CONFIRMED, fix)

    def _say(self, what: str) -> None:
        self._session.request.progress(self._image, f"trying {what}")

    def checks(self) -> Iterator[Check]:
        self._say("a boot with no network")
        with self._boot() as boot:
            yield self._check("boots, and /api/readyz says ready", boot.problem and _failure(boot))
            if boot.problem:
                yield Check(self._image, "the rest of the contract", NOT_TRIED, "the image has to boot first")
                return
            missing = execute(self._engine, boot.container, "list its tools", "sh", "-c", _TOOLS).split()
            fix = f"add {', '.join(missing)} to the image: snapshots, backups and the mission guard run in it"
            yield self._check("has python3 and coreutils", fix if missing else "")
            if "python3" in missing:
                yield Check(self._image, "the rest of the contract", NOT_TRIED, "the image needs python3 first")
                return
            yield from self._database(boot)
            hints = run_python(self._engine, boot.container, "read its start-up files", _MANIFEST_HINTS).strip()
            timeout = self._session.host.stop_timeout
            killed = self._engine.stop(boot.container, timeout)
            fix = f"it had to be killed after {timeout} s; raise brain_stop_timeout, or let the signal reach the brain"
            yield self._check("stops on SIGTERM", fix if killed else "")
        yield from self._servers(hints)
        yield from self._overrides()

    @contextmanager
    def _boot(self, network: str = "none", manifest: Mapping[str, object] | None = None, **env: str) -> Iterator[Boot]:
        contract = self._contract
        with tempfile.NamedTemporaryFile("w", suffix=".yaml") as file:
            json.dump(manifest or self._manifest([contract.manifest_list_key]), file)
            file.flush()
            Path(file.name).chmod(0o644)
            spec = replace(
                self._plain,
                env={**self._plain.env, contract.manifest_variable: contract.manifest_mount, **env},
                mounts=(*self._plain.mounts, Mount(file.name, contract.manifest_mount, True)),
            )
            with offline_boot(self._session, "doctor", spec, network=network) as boot:
                yield boot

    @staticmethod
    def _manifest(list_keys: Sequence[str]) -> dict[str, object]:
        """Each list has a server whose URL names that list."""
        return {
            key: [{"name": "probe", "url": f"http://${{ROBOT_HOST}}:9220/{key}/sse", "blocking": []}]
            for key in list_keys
        }

    def _database(self, boot: Boot) -> Iterator[Check]:
        path, assumption = f"{DATA_MOUNT}/brain.db", "has the tables missions and mission_events"
        try:
            tables = run_python(self._engine, boot.container, "open brain.db", _TABLES, path).split()
        except BrainError:
            fix = (
                f"there is no SQLite database at {path}; mount the directory that it uses, or a recreate loses its data"
            )
            yield self._check(f"keeps its database in {DATA_MOUNT}", fix)
            return
        yield self._check(f"keeps its database in {DATA_MOUNT}")
        if self._contract.mission_query or self._contract.mission_command:
            yield Check(self._image, assumption, NOT_TRIED, "brain_contract replaces the reading")
        elif {"missions", "mission_events"} <= set(tables):
            yield self._check(assumption)
        else:
            yield self._check(assumption, f"it has {', '.join(tables)}; set brain_contract.mission_query")

    def _dialled(self, expected: set[str], list_keys: Sequence[str], separator: str) -> set[str]:
        """The paths that the brain asks for, given a manifest with these lists and two extra servers."""
        engine = self._engine
        request = idle_request(self._image, self._session.host.prefix, (), "0:0")
        listener = engine.create(None, {**request, "Entrypoint": ["python3", "-I", "-S", "-c", _LISTENER]})

        def heard(wanted: set[str]) -> set[str]:
            deadline = time.monotonic() + _ATTACH_SECONDS
            while True:
                found = engine.inspect(listener)
                lines = set(engine.logs(found)) if found else set()
                if wanted <= lines or time.monotonic() > deadline:
                    return lines
                time.sleep(0.2)

        try:
            engine.start(listener)
            heard({"listening"})
            extra = separator.join(f"http://127.0.0.1:9220/extra-{number}/sse" for number in (1, 2))
            with self._boot(f"container:{listener}", self._manifest(list_keys), EXTRA_MCP_SERVERS=extra) as boot:
                return heard(set() if boot.problem else expected)
        finally:
            with suppress(BrainError):
                engine.remove(listener, force=True)

    def _servers(self, hints: str) -> Iterator[Check]:
        self._say("a manifest and two extra servers")
        key, separator = self._contract.manifest_list_key, self._contract.servers_separator
        extras = {"/extra-1/sse", "/extra-2/sse"}
        dialled, fix = self._dialled({f"/{key}/sse", *extras}, [key], separator), ""
        if f"/{key}/sse" not in dialled:
            others = [other for other in _OTHER_LIST_KEYS if other != key]
            again = self._dialled({f"/{other}/sse" for other in others}, others, separator)
            if found := next((other for other in others if f"/{other}/sse" in again), None):
                fix = f"set brain_contract.manifest_list_key: {found}"
            else:
                fix = "it dialled no server of ours; set brain_contract.manifest_variable or manifest_mount"
                fix += f" (the image mentions {hints})" if hints else ""
        yield self._check("reads our manifest", fix)
        fix = ""
        if not extras <= dialled:
            works = (each for each in _SEPARATORS if each != separator and extras <= self._dialled(extras, [key], each))
            fix = _separator_fix("servers_separator", next(works, None))
        yield self._check("splits EXTRA_MCP_SERVERS as we join it", fix)

    def _refusal(self, overrides: str) -> str:
        with self._boot(RVC_OVERRIDES=overrides) as boot:
            return boot.problem and _failure(boot)

    def _overrides(self) -> Iterator[Check]:
        self._say("overrides")
        contract, assumption = self._contract, "splits RVC_OVERRIDES as we join it"
        if not self._refusal("no_such_key_of_doctors=1"):
            yield Check(self._image, "accepts our overrides", NOT_TRIED, "it boots with a made-up one too")
            return

        def splits_at(separator: str) -> bool:
            # Unsplit, the whole would pass as one key with a long value. So a made-up second key has to be refused.
            accepts_both = not self._refusal(separator.join(_KNOWN_OVERRIDES))
            return accepts_both and bool(self._refusal(f"{_KNOWN_OVERRIDES[0]}{separator}no_such_key_of_doctors=1"))

        fix = ""
        if not splits_at(contract.overrides_separator):
            works = (each for each in _SEPARATORS if each != contract.overrides_separator and splits_at(each))
            fix = _separator_fix("overrides_separator", next(works, None))
        yield self._check(assumption, fix)
        for setting, value in (("planner_key", "groq"), ("planner_model_key", "a-model")):
            key = getattr(contract, setting)
            refusal = self._refusal(f"{key}={value}")
            yield self._check(f"accepts the override {key}", refusal and f"set brain_contract.{setting}; {refusal}")


def _separator_fix(setting: str, working: str | None) -> str:
    if working is None:
        return f"none of the usual separators works; set brain_contract.{setting}"
    return f"set brain_contract.{setting}: {json.dumps(working)}"


def memory_image_checks(session: Session, image: str) -> Iterator[Check]:
    session.request.progress(image, "trying a boot with no network")
    mount = session.host.contract.memory_data_mount
    spec = _spec(session, image, {"MEMORY_TOKEN": secrets.token_hex(16)}, mount)
    with offline_boot(session, MEMORY, spec) as boot:
        yield Check(
            image, "boots, and serves /sse", WRONG if boot.problem else CONFIRMED, boot.problem and _failure(boot)
        )
        if boot.problem:
            return
        with session.engine.api("list the files that memory wrote") as api:
            written = [change["Path"] for change in api.diff(boot.container) or ()]
        described = session.engine.image(image)
        elsewhere = [str(Path(path).parent) for path in written if path.endswith((".db", ".sqlite", ".sqlite3"))]
        elsewhere += [volume for volume in (described.volumes if described else ()) if volume != mount]
        assumption = f"keeps its data in {mount}"
        with suppress(BrainError):
            if execute(session.engine, boot.container, "list its data", "ls", "-A", mount).strip():
                yield Check(image, assumption, CONFIRMED)
                return
        if elsewhere:
            yield Check(image, assumption, WRONG, f"set brain_contract.memory_data_mount: {elsewhere[0]}")
        else:
            yield Check(image, assumption, NOT_TRIED, "it writes nothing at its start")
