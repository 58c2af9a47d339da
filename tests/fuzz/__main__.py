"""Fuzz the collection's parsers with atheris, one after another on one core."""

from __future__ import annotations

import argparse
import subprocess
import sys
from pathlib import Path

from .targets import TARGETS

OUTPUT = Path(__file__).parents[2] / ".cache/fuzz"


def main() -> int:
    parser = argparse.ArgumentParser("make fuzz ARGS=...", description=__doc__)
    parser.add_argument("targets", nargs="*", metavar="TARGET", help=f"default: all of {', '.join(TARGETS)}")
    parser.add_argument("--seconds", type=int, default=30, help="for each target (default 30)")
    parser.add_argument("--seed", type=int, default=1, help="(default 1)")
    args = parser.parse_args()
    if unknown := [name for name in args.targets if name not in TARGETS]:
        parser.error(f"no target {unknown[0]}; there are {', '.join(TARGETS)}")
    if min(args.seconds, args.seed) < 1:
        parser.error("--seconds and --seed start at 1")
    passed = [fuzz(name, args.seconds, args.seed) for name in args.targets or TARGETS]
    return 0 if all(passed) else 1


def fuzz(name: str, seconds: int, seed: int) -> bool:
    (directory := OUTPUT / name).mkdir(parents=True, exist_ok=True)
    for earlier in directory.glob("finding-*"):
        earlier.unlink()
    log = directory / "log"
    options = [f"-max_total_time={seconds}", f"-seed={seed}", f"-artifact_prefix={directory}/finding-"]
    with log.open("w") as output:
        command = [sys.executable, "-m", f"{__package__}.engine", name, str(directory), *options]
        status = subprocess.run(command, stdout=output, stderr=output, check=False).returncode
    lines = log.read_text(errors="replace").splitlines()
    runs = next((line.split()[-1] for line in lines if line.startswith("stat::number_of_executed_units")), "0")
    findings = sorted(directory.glob("finding-*"))
    print(f"{name:<18} {runs:>8} runs  {len(findings)} findings" + f"; it broke off, see {log}" * bool(status))
    print("".join(f"  {path}\n" for path in findings), end="", flush=True)
    return not (status or findings)


if __name__ == "__main__":
    sys.exit(main())
