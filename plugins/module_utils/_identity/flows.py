"""The work that action plugins hand to a fresh process, with JSON in and out."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import asdict
from typing import Any

from .connect import Location, open_store
from .holdings import Holdings
from .job import Job
from .provision import provision
from .remote import Ask, RemoteKeeper
from .results import result_of
from .store import Secret, SecretResult


def provision_host(request: Mapping[str, Any], ask: Ask) -> dict[str, Any]:
    job, holdings = Job.from_json(request["job"]), Holdings.from_json(request["holdings"])
    return result_of(provision(job, RemoteKeeper(ask), holdings=holdings))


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
