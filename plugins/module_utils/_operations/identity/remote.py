"""Provisioning in a process of its own, which reaches the host's credentials through a channel that carries JSON."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import asdict
from typing import TYPE_CHECKING, Any

from ..._secret_backends.connect import open_store
from ..._secret_backends.interface import Location, Secret, SecretResult
from .credentials import Deployed, HostCredentials, Update
from .job import Job
from .provision import provision
from .results import result_of

if TYPE_CHECKING:
    from .host_storage import HostStorage
Ask = Callable[[dict[str, Any]], Any]


class RemoteStorage:
    def __init__(self, ask: Ask) -> None:
        self._ask = ask

    def read(self, names: Sequence[str]) -> HostCredentials:
        return HostCredentials.from_json(self._ask({"step": "read", "names": list(names)}))

    def write(self, updates: Mapping[str, Update]) -> list[str]:
        return list(self._ask({"step": "write", "updates": {name: asdict(update) for name, update in updates.items()}}))

    def deploy(self, names: Sequence[str], *, emergency: bool) -> Deployed:
        return Deployed(**self._ask({"step": "deploy", "names": list(names), "emergency": emergency}))


def answer(keeper: HostStorage, question: Mapping[str, Any]) -> Any:
    if question["step"] == "read":
        return asdict(keeper.read(question["names"]))
    if question["step"] == "write":
        return keeper.write({name: Update.from_json(update) for name, update in question["updates"].items()})
    if question["step"] == "deploy":
        return asdict(keeper.deploy(question["names"], emergency=question["emergency"]))
    return keeper.copies(question["keys"])


def provision_host(request: Mapping[str, Any], ask: Ask) -> dict[str, Any]:
    job, holdings = Job.from_json(request["job"]), HostCredentials.from_json(request["holdings"])
    return result_of(provision(job, RemoteStorage(ask), holdings=holdings))


def write_secrets(request: Mapping[str, Any], ask: Ask) -> list[dict[str, Any]]:
    """Each of `batches` has a location, secrets, and whether they may overwrite someone else's value."""

    def write(batch: Mapping[str, Any], check: bool) -> list[SecretResult]:
        store = open_store(Location(**batch["location"]), request["authority"][batch["location"]["store"]])
        secrets = [Secret(**secret) for secret in batch["secrets"]]
        return store.write_secrets(secrets, check=check, grace=request["grace"], overwrite=batch["overwrite"])

    # One batch's refusal must come before another's first change.
    if not request["check"]:
        for batch in request["batches"][1:]:
            write(batch, check=True)
    return [asdict(result) for batch in request["batches"] for result in write(batch, request["check"])]
