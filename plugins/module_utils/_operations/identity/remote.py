"""A brain host's credential storage as the controller sees it: each call is one question to a module, in JSON."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import asdict
from typing import TYPE_CHECKING, Any

from ..._files.jsonfile import shaped
from .credentials import DeployResult, HostCredentials, Update

if TYPE_CHECKING:
    from .host_storage import HostStorage
Ask = Callable[[dict[str, Any]], Any]


class RemoteStorage:
    def __init__(self, ask: Ask) -> None:
        self._ask = ask

    def read(self, names: Sequence[str]) -> HostCredentials:
        found: HostCredentials = shaped(self._ask({"step": "read", "names": list(names)}), HostCredentials)
        return found

    def write(self, updates: Mapping[str, Update]) -> list[str]:
        return list(self._ask({"step": "write", "updates": {name: asdict(update) for name, update in updates.items()}}))

    def deploy(self, names: Sequence[str], *, emergency: bool) -> DeployResult:
        return DeployResult(**self._ask({"step": "deploy", "names": list(names), "emergency": emergency}))

    def journal(self, entries: Sequence[Sequence[str]]) -> None:
        self._ask({"step": "journal", "entries": entries})

    def copies(self, keys: Sequence[str]) -> list[str]:
        return list(self._ask({"step": "copies", "keys": list(keys)}))


def answer(storage: HostStorage, question: Mapping[str, Any]) -> Any:
    """The host's side of `RemoteStorage`."""
    if question["step"] == "read":
        return asdict(storage.read(question["names"]))
    if question["step"] == "write":
        return storage.write(shaped(question["updates"], dict[str, Update]))
    if question["step"] == "deploy":
        return asdict(storage.deploy(question["names"], emergency=question["emergency"]))
    if question["step"] == "journal":
        return storage.journal(question["entries"])
    return storage.copies(question["keys"])
