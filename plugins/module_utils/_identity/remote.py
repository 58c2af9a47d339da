"""A Keeper whose host is at the far end of a channel that carries JSON, and the code that answers there."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import asdict
from typing import TYPE_CHECKING, Any

from .holdings import Deployed, Holdings, Update

if TYPE_CHECKING:
    from .host import HostKeeper

Ask = Callable[[dict[str, Any]], Any]


class RemoteKeeper:
    def __init__(self, ask: Ask) -> None:
        self._ask = ask

    def read(self, names: Sequence[str]) -> Holdings:
        return Holdings.from_json(self._ask({"step": "read", "names": list(names)}))

    def write(self, updates: Mapping[str, Update]) -> list[str]:
        return list(self._ask({"step": "write", "updates": {name: asdict(update) for name, update in updates.items()}}))

    def deploy(self, names: Sequence[str], *, emergency: bool) -> Deployed:
        return Deployed(**self._ask({"step": "deploy", "names": list(names), "emergency": emergency}))


def answer(keeper: HostKeeper, question: Mapping[str, Any]) -> Any:
    if question["step"] == "read":
        return asdict(keeper.read(question["names"]))
    if question["step"] == "write":
        return keeper.write({name: Update.from_json(update) for name, update in question["updates"].items()})
    if question["step"] == "deploy":
        return asdict(keeper.deploy(question["names"], emergency=question["emergency"]))
    return keeper.copies(question["keys"])
