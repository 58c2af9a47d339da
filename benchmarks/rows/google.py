"""Fifty Google identities against the emulator, with 100 ms added to each call."""

import tempfile
from pathlib import Path
from unittest.mock import patch

from ansible_collections.binabik.brain.plugins.module_utils._base import parallel
from ansible_collections.binabik.brain.plugins.module_utils._operations.identity.directory_storage import (
    DirectoryStorage,
)
from ansible_collections.binabik.brain.plugins.module_utils._operations.identity.job import Job
from ansible_collections.binabik.brain.plugins.module_utils._operations.identity.provision import provision

from ..harness import JUDGED_SIZE, Bench, seconds

_LATENCY = 0.1
_STEPS = ("create", "nothing to do")


def run(bench: Bench) -> None:
    ours = _measure()
    with patch.object(parallel, "_AT_ONCE", 1):
        one_by_one = _measure()
    for step, (own, _), (serial, _) in zip(_STEPS, ours, one_by_one, strict=True):
        bench.figure(f"Google, {step}", JUDGED_SIZE, "provisioning", own)
        bench.figure(f"Google, {step}", JUDGED_SIZE, "one by one", serial)
        bench.target(f"Google, {step}: times as fast as one call at a time", serial / own, must=10, at_least=True)
    (_, creating), (_, idle) = ours
    reads = [call for call in idle if call.startswith(("Get", "List", "Access"))]
    bench.target("Google, create: policy writes", creating.count("SetIamPolicy"), must=1)
    bench.target("Google, nothing to do: writes", len(idle) - len(reads), must=0)
    bench.target("Google, nothing to do: reads for each identity", len(reads) / JUDGED_SIZE, must=2)


def _measure() -> list[tuple[float, list[str]]]:
    """The time and the calls of each step: accounts, grants, and keys that are proven and written."""
    # gRPC's threads would be a cost to the other rows.
    from tests.equipment.emulators.google.fixtures import identity
    from tests.equipment.emulators.google.server import google_emulator

    with google_emulator() as cloud, tempfile.TemporaryDirectory() as directory:
        cloud.latency = _LATENCY
        job = Job([identity(cloud, f"n{number}") for number in range(JUDGED_SIZE)], {"google": {"token": cloud.token}})

        def converge() -> None:
            if failures := provision(job, DirectoryStorage(Path(directory))).errors:
                raise RuntimeError("\n".join(failures))

        measured = []
        for _ in _STEPS:
            cloud.calls = []
            measured.append((seconds(converge), cloud.calls))
        return measured
