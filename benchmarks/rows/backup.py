"""`backup` and `restore` of a running brain with a database of 10 MB and of 1 GB: time, and peak memory.

Also what a second backup adds to a restic repository when 1% of 1 GB has changed.
"""

import contextlib
import re
import sys
from concurrent.futures import ThreadPoolExecutor, wait
from pathlib import Path

from ansible_collections.binabik.brain.plugins.module_utils._operations.backup.repository import repository_of
from ansible_collections.binabik.brain.plugins.module_utils._plan.request import Request
from ansible_collections.binabik.brain.plugins.module_utils._settings.backup import RepositoryOptions
from ansible_collections.binabik.brain.plugins.module_utils._settings.validate import parse_host
from tests.support.playbooks import playbook_command, write_inventory
from tests.support.sandbox import Sandbox

from ..harness import Bench, seconds
from ..harness import run as run_command

_MEGABYTES = (10, 1000)
_ROW_BYTES = 10_000
# Runs a command, then prints the peak memory of the largest process under it: Ansible's, or the module's.
_METER = """
import resource, subprocess, sys
subprocess.run(sys.argv[1:], check=True)
print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)
"""
# Random content, which neither compresses nor repeats.
_FILL = """
import os, sqlite3, sys
os.chdir(sys.argv[1])
with sqlite3.connect("more.db") as database:
    database.execute("CREATE TABLE IF NOT EXISTS rows (body)")
    database.executemany("INSERT INTO rows VALUES (randomblob(10000))", [()] * int(sys.argv[2]))
for number in range(0, 5000, int(sys.argv[3])):
    open(f"file-{number}", "wb").write(os.urandom(100_000))
"""


def run(bench: Bench) -> None:
    small, large = (_measure(bench, megabytes) for megabytes in _MEGABYTES)
    for what, peak in large.items():
        bench.target(f"{what}: peak memory with 1 GB / with 10 MB", peak / small[what], 1.25)
    bench.target("a second backup with 1% of 1 GB changed: bytes added / the first's", _second_backup(bench), 0.1)


def _second_backup(bench: Bench) -> float:
    """Half is a database that gains 1% more rows, and half is 5,000 files of which every hundredth is rewritten."""
    with bench.sandbox() as host:
        host.converge(
            instances=[{"name": "main", "robot": host.start_robot()[1], "robot_id": "rap-1", "memory": "none"}]
        )
        options = RepositoryOptions(
            str(host.directory / "repository"), "benchmark", {"RESTIC_CACHE_DIR": str(host.directory / "cache")}
        )
        repository = repository_of(parse_host(host.settings()), Request(), options, "benchmark")
        assert repository
        added = []
        for rows, step in ((50_000, 1), (500, 100)):
            host.as_root("python3", "-c", _FILL, str(host.shared / "brain/main"), str(rows), str(step))
            added.append(repository.save_brains().size)
    return added[1] / added[0]


def _measure(bench: Bench, megabytes: int) -> dict[str, float]:
    with bench.sandbox() as host:
        instances = [{"name": "main", "robot": host.start_robot()[1], "robot_id": "rap-1", "memory": "none"}]
        host.converge(instances=instances)
        for _ in range(megabytes // 10):
            host.write_rows("main", 10**7 // _ROW_BYTES, size=_ROW_BYTES)
        rows, store = host.rows("main"), host.shared / "brain/main"
        host.as_root("sync")
        copy = 'cp -a "$0" "$0.copy" && sync "$0.copy"/* && sha256sum "$0.copy"/* && rm -r "$0.copy"'
        floor = seconds(lambda: host.as_root("sh", "-c", copy, str(store)))
        bench.figure("backup: time", megabytes, "cp, sync, sha256sum", floor)

        inventory, peaks = write_inventory(host.directory, host.variables(instances=instances)), {}
        for name in ("backup", "restore"):
            options = [f"-ebrain_restore_archive={path.name}" for path in host.shared.glob("backups/*.tar")]
            took, ansible, helper = _metered(host, playbook_command(name, inventory, *options))
            bench.figure("backup: time", megabytes, name, took)
            peaks[f"{name}, Ansible"] = bench.figure(
                "backup: peak memory", megabytes, f"{name}, Ansible", ansible, "MB"
            )
            peaks[f"{name}, helper"] = bench.figure("backup: peak memory", megabytes, f"{name}, helper", helper, "MB")
            bench.target(f"{name} of {megabytes} MB / cp, sync and sha256sum", took / floor)
        if host.rows("main") != rows:
            raise RuntimeError("the restored store lacks rows")
    return peaks


def _metered(host: Sandbox, command: list[str]) -> tuple[float, float, float]:
    """Seconds, and the peak megabytes of Ansible's processes and of the helper's, which is the engine's child."""
    output: list[str] = []
    helper = 0
    with ThreadPoolExecutor(1) as pool:
        job = pool.submit(
            seconds, lambda: output.append(run_command([sys.executable, "-c", _METER, *command], host.directory))
        )
        while wait([job], timeout=0.02).not_done:
            helper = max(helper, _helper_kilobytes(host))
    return job.result(), int(output[0].split()[-1]) / 1024, helper / 1024


def _helper_kilobytes(host: Sandbox) -> int:
    for process in Path("/proc").glob("[0-9]*"):
        with contextlib.suppress(OSError):
            words = (process / "cmdline").read_bytes()
            if words.endswith(b"job.json\0") and bytes(host.directory) in words:
                peak = re.search(r"VmHWM:\s*(\d+)", (process / "status").read_text())
                return int(peak[1]) if peak else 0
    return 0
