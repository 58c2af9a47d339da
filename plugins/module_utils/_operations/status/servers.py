"""The MCP servers that a live container was given, which may no longer be those in the inventory."""

from __future__ import annotations

from dataclasses import dataclass, field
from pathlib import Path

from ..._docker.spec import Spec
from ..._files.disk import Disk
from ..._files.yamlfile import load_yaml
from ..._settings.contract import Contract
from ..._settings.fields import Invalid
from ..._settings.manifest import VARIABLE, check_manifest

ROBOT, MEMORY_SERVER, OTHER = "robot", "memory", "other"


@dataclass(frozen=True)
class Server:
    name: str
    kind: str
    url: str = field(repr=False)
    header: str = field(default="", repr=False)


class ServerLists:
    """Reads each mounted manifest once, however many brains share it."""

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
