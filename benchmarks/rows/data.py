"""The outage of an image change with an empty data directory, with 50,000 files, and with a 1 GB database in use."""

import json
import os
import statistics
import subprocess
import sys
import tempfile
from collections.abc import Callable
from contextlib import ExitStack
from pathlib import Path

from tests.support.sandbox import Sandbox

from ..harness import Bench
from ..outage import outages
from ..workload import Workload

_RELEASE = "81165f7"
_FILES, _FILE_BYTES, _ROW_BYTES = 50_000, 20_000, 10_000
_DEPLOY_WITH_RELEASE = """
import json, sys
from released.module_utils._host.converge import converge
from released.module_utils._plan.request import Request
from released.module_utils._settings.host import Host, parse_host
known = {key: value for key, value in json.load(sys.stdin).items() if key in Host.__dataclass_fields__}
sys.exit(converge(parse_host(known), Request()).failed)
"""

Deploy = Callable[[Sandbox, dict[str, object]], None]


def run(bench: Bench) -> None:
    fillings = {"empty": lambda host: None, "50,000 files": add_files, "1 GB database": _add_rows}
    with tempfile.TemporaryDirectory() as directory, ExitStack() as sandboxes:

        def deploy_with_release(host: Sandbox, settings: dict[str, object]) -> None:
            command = [sys.executable, "-c", _DEPLOY_WITH_RELEASE]
            subprocess.run(command, input=json.dumps(host.settings(**settings)), text=True, cwd=directory, check=True)

        tools: dict[str, Deploy] = {"site": _deploy}
        if _export_release(Path(directory)):
            tools[_RELEASE] = deploy_with_release
        else:
            bench.note(f"the outage was not compared with commit {_RELEASE}, which this checkout lacks")
        cases = {
            (what, who): _prepare(sandboxes.enter_context(bench.sandbox()), deploy, fill)
            for what, fill in fillings.items()
            for who, deploy in tools.items()
        }
        # They take turns, so that a noisy spell costs them all alike.
        rounds = [[measure() for measure in cases.values()] for _ in range(bench.options.repeats)]
    outage = {
        (what, who): bench.figure(f"outage of an image change: {what}", 1, who, statistics.median(lengths))
        for (what, who), lengths in zip(cases, zip(*rounds, strict=True), strict=True)
    }
    empty = outage["empty", "site"]
    bench.target("outage with 1 GB in 50,000 files / empty", outage["50,000 files", "site"] / empty, 1.6, 1.2)
    bench.target("outage with a 1 GB database / empty", outage["1 GB database", "site"] / empty, aim=1.5)
    for what, must in zip(fillings, (None, None, 0.5), strict=True):
        if _RELEASE in tools:
            bench.target(f"outage, {what} / commit {_RELEASE}", outage[what, "site"] / outage[what, _RELEASE], must)


def _export_release(directory: Path) -> bool:
    command = ["git", "archive", "--prefix=released/", f"{_RELEASE}:plugins"]
    archive = subprocess.run(command, cwd=Path(__file__).parents[2], capture_output=True, check=False)
    if archive.returncode == 0:
        subprocess.run(["tar", "-x"], input=archive.stdout, cwd=directory, check=True)
    return archive.returncode == 0


def _deploy(host: Sandbox, settings: dict[str, object]) -> None:
    if errors := host.converge(**settings).errors:
        raise RuntimeError(errors[0])


def add_files(host: Sandbox) -> None:
    for number in range(_FILES):
        folder = host.shared / "brain/b0/missions" / str(number // 100)
        folder.mkdir(parents=True, exist_ok=True)
        (folder / str(number)).write_bytes(os.urandom(_FILE_BYTES))


def _add_rows(host: Sandbox) -> None:
    for _ in range(100):
        host.write_rows("b0", 10**7 // _ROW_BYTES, size=_ROW_BYTES)


def _prepare(host: Sandbox, deploy: Deploy, fill: Callable[[Sandbox], None]) -> Callable[[], float]:
    """A function that changes the image and returns the outage. The brain writes 50 rows a second throughout."""
    workload = Workload(host, 1)
    settings = {**workload.settings(workload.brains), "keep": 1}
    deploy(host, {**settings, "image": host.variant(write_every=0.02)})
    fill(host)

    def measure() -> float:
        image, rows = host.variant(write_every=0.02), host.rows("b0")
        os.sync()
        with outages(workload) as found:
            deploy(host, {**settings, "image": image})
        if host.rows("b0") < rows:
            raise RuntimeError("the deploy lost rows")
        return found[0]

    return measure
