"""Run the linters, pytest and molecule side by side, and report each part with its time."""

from __future__ import annotations

import argparse
import os
import shutil
import subprocess
import sys
import time
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

from . import newest
from .machine import ROOT, install, prepare

DEFAULT_GROUPS = ("lint", "pytest", "molecule", "newest")
GROUPS = (*DEFAULT_GROUPS, "long")
LOGS = ROOT / ".cache" / "logs"
FAILURE_LINES = 120
TYPED_TOOLS = ("benchmarks", "demo", "scripts")
PROGRAMS = {
    "git": "git",
    "git-lfs": "git-lfs",
    "ssh": "openssh-client",
    "/usr/lib/openssh/sftp-server": "openssh-sftp-server",
    "mmdebstrap": "mmdebstrap",
    "restic": "restic",
}
LONG_SCENARIOS = ("companions",)
SCENARIO_PROGRAMS = {"companions": ["micromamba"]}
DEBIAN_KEYS = Path("/usr/share/keyrings/debian-archive-keyring.gpg")


@dataclass
class Part:
    name: str
    command: list[str]
    passed: bool = False

    @property
    def log(self) -> Path:
        return LOGS / f"{self.name.replace(' ', '-')}.log"

    def run(self) -> None:
        start = time.monotonic()
        with self.log.open("wb") as log:
            done = subprocess.run(self.command, cwd=ROOT, stdin=subprocess.DEVNULL, stdout=log, stderr=log, check=False)
        # Molecule skips a step whose default playbook does not exist, even one that names another, and still passes.
        self.passed = done.returncode == 0 and not any("Missing playbook" in line for line in self.output())
        print(f"{'ok' if self.passed else 'FAILED':7}{self.name:22}{time.monotonic() - start:5.0f} s", flush=True)

    def output(self) -> list[str]:
        return self.log.read_text(errors="replace").splitlines()


def lint_parts() -> list[Part]:
    return [
        Part("ruff check", ["ruff", "check"]),
        Part("ruff format", ["ruff", "format", "--check"]),
        Part("import layers", ["lint-imports", "--no-cache", "--no-logo"]),
        Part("mypy", ["mypy"]),
        Part("mypy tools", ["mypy", "--follow-imports=silent", *(f"--package={name}" for name in TYPED_TOOLS)]),
        Part("ansible-lint", ["ansible-lint", "--offline"]),
    ]


def pytest_part(groups: Sequence[str], *, engine: bool) -> Part:
    # Tests on the engine mostly wait for containers, so one worker more than cores still pays.
    workers = min((os.cpu_count() or 1) + 1, 8)
    lengths = " or ".join(marks for group, marks in (("pytest", "not long"), ("long", "long")) if group in groups)
    selection = ["-m", lengths] if engine else ["--ignore=tests/engine", "-m", f"({lengths}) and not engine"]
    return Part("pytest", ["pytest", "-q", "-ra", f"-n{workers}", "--dist=worksteal", "--durations=5", *selection])


def engine_parts(groups: Sequence[str]) -> Iterator[tuple[Part, str]]:
    """The parts that cannot run without an engine, each with the program that it also lacks, if any."""
    base = ["molecule", "--base-config", ".config/molecule/config.yml", "test", "--no-command-borders", "-s"]
    for name in sorted(path.parent.name for path in ROOT.glob("molecule/*/molecule.yml")):
        if ("long" if name in LONG_SCENARIOS else "molecule") in groups:
            needs = ["mmdebstrap", *SCENARIO_PROGRAMS.get(name, ())]
            yield Part(f"molecule {name}", [*base, name]), next((each for each in needs if not shutil.which(each)), "")
    if "newest" in groups:
        lacks = "" if newest.can_run() else "Python 3.13 or micromamba"
        yield Part("newest ansible-core", [sys.executable, "-m", "scripts.newest"]), lacks


def missing_packages() -> list[str]:
    present = {package: bool(shutil.which(program)) for program, package in PROGRAMS.items()}
    present["debian-archive-keyring"] = DEBIAN_KEYS.exists()
    present["uidmap"] = os.geteuid() == 0 or bool(shutil.which("newuidmap"))
    return [package for package, is_present in present.items() if not is_present]


def run_lanes(*lanes: list[Part]) -> None:
    with ThreadPoolExecutor() as pool:
        list(pool.map(lambda lane: [part.run() for part in lane], lanes))


def report(parts: list[Part], left_out: list[str], seconds: float) -> bool:
    failed = [part for part in parts if not part.passed]
    for part in failed:
        if part.name != "pytest":
            print(
                f"\n--- {part.name}: the end of {part.log.relative_to(ROOT)}", *part.output()[-FAILURE_LINES:], sep="\n"
            )
    pytest_lines = next((part.output() for part in parts if part.name == "pytest"), [])
    if pytest_lines:
        print("\n--- pytest", *pytest_lines[:-1], sep="\n")
    strict = os.environ.get("CI") == "true"
    print()
    for gap in left_out:
        print(f"Left out{', which fails a run with CI=true' if strict else ''}: {gap}")
    verdict = (
        f"FAILED: {', '.join(part.name for part in failed)}" if failed else f"All {len(parts)} parts that ran are ok"
    )
    print(f"{verdict} ({seconds:.0f} s)", *pytest_lines[-1:], sep="\n")
    return not failed and not (strict and left_out)


def main() -> int:
    parser = argparse.ArgumentParser(prog="make test ARGS=", description=__doc__)
    parser.add_argument("groups", nargs="*", metavar="|".join(GROUPS), help="by default all but long")
    groups = parser.parse_args().groups or DEFAULT_GROUPS
    if unknown := set(groups) - set(GROUPS):
        parser.error(f"unknown part {min(unknown)}; choose from {', '.join(GROUPS)}")
    start = time.monotonic()
    # gRPC would log each emulator's shutdown between pytest's dots.
    os.environ.update(NO_COLOR="1", GRPC_VERBOSITY="ERROR")
    LOGS.mkdir(parents=True, exist_ok=True)
    engine = set(groups) != {"lint"} and prepare()
    if engine:
        install(missing_packages())

    lint = lint_parts() if "lint" in groups else []
    tests = [pytest_part(groups, engine=engine)] if {"pytest", "long"} & set(groups) else []
    left_out = ["the tests in tests/engine, because no Docker engine answers"] if tests and not engine else []
    first, hosts = [], []
    for part, lacks in engine_parts(groups):
        if lacks or not engine:
            left_out.append(f"{part.name}, because {f'{lacks} is missing' if engine else 'no Docker engine answers'}")
        else:
            hosts.append(part)
    if engine:
        first = [Part("stand-in images", [sys.executable, "-m", "tests.equipment.standins.images"])]
        if shutil.which("micromamba") and {"pytest", "long", "molecule"} & set(groups):
            first.append(Part("companion images", [sys.executable, "-m", "tests.equipment.companions.images"]))

    parts = [*first, *lint, *hosts, *tests]
    print(f"Running {', '.join(part.name for part in parts)}. Output goes to {LOGS.relative_to(ROOT)}/.", flush=True)
    run_lanes(first)
    run_lanes(*([[*lint, *hosts], tests] if tests or hosts else [lint[:-1], lint[-1:]]))
    return 0 if report(parts, left_out, time.monotonic() - start) else 1


if __name__ == "__main__":
    sys.exit(main())
