"""`backup` and `restore` of a running brain with a store of 10 MB and of 1 GB: time, and peak memory."""

import contextlib
import re
import sys
from concurrent.futures import ThreadPoolExecutor, wait
from pathlib import Path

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


def run(bench: Bench) -> None:
    small, large = (_measure(bench, megabytes) for megabytes in _MEGABYTES)
    for what, peak in large.items():
        bench.target(f"{what}: peak memory with 1 GB / with 10 MB", peak / small[what], 1.25)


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
