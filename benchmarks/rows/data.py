"""The outage of an image change with an empty data directory, with 50,000 files, and with a 1 GB database in use."""

import json
import os
import statistics
import subprocess
import sys
import tempfile
from collections.abc import Callable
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
from released.module_utils._settings.host import parse_host
sys.exit(converge(parse_host(json.load(sys.stdin)), Request()).failed)
"""

Deploy = Callable[[Sandbox, dict[str, object]], None]


def run(bench: Bench) -> None:
    fillings = {"empty": lambda host: None, "50,000 files": _add_files, "1 GB database": _add_rows}
    ours = {what: _measure(bench, what, "site", _deploy, fill) for what, fill in fillings.items()}
    bench.target("outage with 1 GB in 50,000 files / empty", ours["50,000 files"] / ours["empty"], 1.6, 1.2)
    bench.target("outage with a 1 GB database / empty", ours["1 GB database"] / ours["empty"], aim=1.5)
    with tempfile.TemporaryDirectory() as directory:
        if not _export_release(Path(directory)):
            bench.note(f"the outage was not compared with commit {_RELEASE}, which this checkout lacks")
            return

        def deploy(host: Sandbox, settings: dict[str, object]) -> None:
            command, given = [sys.executable, "-c", _DEPLOY_WITH_RELEASE], json.dumps(host.settings(**settings))
            subprocess.run(command, input=given, text=True, cwd=directory, check=True)

        theirs = {what: _measure(bench, what, _RELEASE, deploy, fill) for what, fill in fillings.items()}
    for what, must in zip(fillings, (None, None, 0.5), strict=True):
        bench.target(f"outage, {what} / commit {_RELEASE}", ours[what] / theirs[what], must)


def _export_release(directory: Path) -> bool:
    command = ["git", "archive", "--prefix=released/", f"{_RELEASE}:plugins"]
    archive = subprocess.run(command, cwd=Path(__file__).parents[2], capture_output=True, check=False)
    if archive.returncode == 0:
        subprocess.run(["tar", "-x"], input=archive.stdout, cwd=directory, check=True)
    return archive.returncode == 0


def _deploy(host: Sandbox, settings: dict[str, object]) -> None:
    if errors := host.converge(**settings).errors:
        raise RuntimeError(errors[0])


def _add_files(host: Sandbox) -> None:
    for number in range(_FILES):
        folder = host.shared / "brain/b0/missions" / str(number // 100)
        folder.mkdir(parents=True, exist_ok=True)
        (folder / str(number)).write_bytes(os.urandom(_FILE_BYTES))


def _add_rows(host: Sandbox) -> None:
    for _ in range(100):
        host.write_rows("b0", 10**7 // _ROW_BYTES, size=_ROW_BYTES)


def _measure(bench: Bench, what: str, who: str, deploy: Deploy, fill: Callable[[Sandbox], None]) -> float:
    """The median outage. The brain writes 50 rows a second throughout, and takes no time to drain."""
    with bench.sandbox() as host:
        workload, lengths = Workload(host, 1), []
        settings = {**workload.settings(workload.brains), "keep": 1}
        deploy(host, {**settings, "image": host.variant(write_every=0.02)})
        fill(host)
        os.sync()
        for _ in range(bench.options.repeats):
            image, rows = host.variant(write_every=0.02), host.rows("b0")
            with outages(workload) as found:
                deploy(host, {**settings, "image": image})
            lengths += found
            if host.rows("b0") < rows:
                raise RuntimeError("the deploy lost rows")
    return bench.figure(f"outage of an image change: {what}", 1, who, statistics.median(lengths))
