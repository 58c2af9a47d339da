"""Interrupt real runs with faults at seeded steps, and check that one more run heals the host."""

import collections
import itertools
import os
import subprocess
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import docker

from ansible_collections.binabik.brain.plugins.module_utils._base.text import table
from tests.equipment.lab.hosts import ROOT
from tests.equipment.lab.images import host_image
from tests.soak.faults.operations import OPERATIONS
from tests.soak.faults.rig import Rig
from tests.soak.faults.trials import FAULTS, Result, draw, play


class Campaign:
    def __init__(self, options, logs):
        self.options, self.logs, self.results, self.stopping = options, logs, [], threading.Event()

    def run(self):
        """Prints each result and a summary. Returns whether every check held."""
        start = time.monotonic()
        # Built once here, or each lane would build them at the same time.
        host_image(docker.from_env(timeout=600), "prepared")
        with ThreadPoolExecutor(self.options.hosts) as pool:
            try:
                list(pool.map(self._lane, range(self.options.hosts)))
            finally:
                self.stopping.set()
        failed = sorted(each.trial.number for each in self.results if each.problems)
        verdict = f"FAILED: {' '.join(map(str, failed))}" if failed else "Every check held"
        print("", *summary(self.results), sep="\n")
        print(f"{verdict} (seed {self.options.seed}, {time.monotonic() - start:.0f} s)", flush=True)
        return not failed

    def _lane(self, index):
        """One host's share of the runs. After a failure the host is replaced, so that one fault fails one run."""
        trials = self._trials(index)
        trial = next(trials, None)
        while trial:
            with Rig(docker.from_env(timeout=600), f"soak-{os.getpid()}-{index}") as rig:
                while trial:
                    result, trial = self._play(rig, trial), next(trials, None)
                    if result.problems:
                        break

    def _trials(self, index):
        options = self.options
        numbers = options.only[index :: options.hosts] if options.only else itertools.count(index + 1, options.hosts)
        for number in numbers:
            # A run that its fault missed is checked too, but does not count.
            if (
                self.stopping.is_set()
                or sum(each.landed or bool(each.problems) for each in self.results) >= options.runs
            ):
                return
            yield draw(options.seed, number)

    def _play(self, rig, trial):
        try:
            result = play(rig, trial)
        except (AssertionError, subprocess.TimeoutExpired, ValueError) as error:
            result = Result(trial, problems=[f"unfinished: {error!r}"])
        self.results.append(result)
        where = f"after {result.steps[-1]}" if result.landed else f"MISSED, in {len(result.steps)} steps"
        lines = [f"{'FAILED' if result.problems else 'ok':7}{trial}: {where}", *result.problems]
        if result.problems or self.options.only:
            log = self.logs / f"{self.options.seed}-{trial.number}.log"
            log.write_text("\n".join([*lines, "", "Steps before the fault:", *result.steps, "", *rig.transcript, ""]))
            lines.append(f"see {log.relative_to(ROOT)}; replay with --seed {self.options.seed} --only {trial.number}")
        print("\n       ".join(lines), flush=True)
        return result


def summary(results):
    landed = [each for each in results if each.landed]
    cells = collections.Counter((each.trial.operation, each.trial.fault) for each in landed)
    rows = [(name, *(str(cells[name, fault]) for fault in FAULTS)) for name in OPERATIONS]
    counts = sum((collections.Counter(each.counts) for each in results), collections.Counter())
    return [
        *table(("OPERATION", *map(str.upper, FAULTS)), rows),
        f"{len(landed)} faults landed, {sum(each.trial.interface == 'playbook' for each in landed)} in playbooks. "
        f"{sum(each.failed for each in landed)} of those runs failed or were cut off. "
        f"{len(results) - len(landed)} more runs ended before their step.",
        ", ".join(f"{count} {what}" for what, count in counts.items()),
    ]
