"""Play sequences side by side until enough steps have been checked."""

import collections
import itertools
import tempfile
import threading
import time
import traceback
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import docker

from tests.equipment.companions import images as companion_images
from tests.equipment.standins import images as standin_images
from tests.soak.sequences.play import LENGTH, Outcome, has_companions, open_host, play
from tests.support.releases import ROOT, export_commit, link_checkout
from tests.support.sandbox import Sandbox

_STEPS_SHOWN = 6


class Campaign:
    def __init__(self, options, logs):
        self.options, self.logs, self.outcomes = options, logs, []
        self._stopping, self._lock = threading.Event(), threading.Lock()
        self._numbers = iter(options.sequence or itertools.count(1))
        # The steps taken, and the least that the sequences in progress will take.
        self._steps = 0

    def run(self):
        """Prints each outcome and a summary. Returns whether every check held."""
        options, start, client = self.options, time.monotonic(), docker.from_env(timeout=300)
        self._images = standin_images.build(client)
        needs_companions = not options.sequence or any(map(has_companions, options.sequence))
        self._companion_tags = companion_images.build(client) if needs_companions else None
        with tempfile.TemporaryDirectory(prefix="soak") as temporary, ThreadPoolExecutor(options.hosts) as pool:
            if options.commit:
                self._collection = export_commit(options.commit, Path(temporary))
            else:
                self._collection = link_checkout(options.checkout or ROOT, Path(temporary))
            with Sandbox(client, self._images, Path(temporary, "robot")) as robots:
                self._robot = robots.start_robot()[1]
                try:
                    list(pool.map(self._lane, range(options.hosts)))
                finally:
                    self._stopping.set()
                    pool.shutdown()
        counts = sum((collections.Counter(each.counts) for each in self.outcomes), collections.Counter())
        failed = sorted(each.number for each in self.outcomes if each.finding)
        print(f"\n{self._steps} steps in {len(self.outcomes)} sequences:", end=" ")
        print(", ".join(f"{count} {what}" for what, count in counts.items()))
        verdict = f"FAILED: {' '.join(map(str, failed))}" if failed else "Every check held"
        print(f"{verdict} (seed {options.seed}, {time.monotonic() - start:.0f} s)", flush=True)
        return not failed

    def _next_number(self):
        with self._lock:
            enough = self._stopping.is_set() or (self._steps >= self.options.steps and not self.options.sequence)
            if number := None if enough else next(self._numbers, None):
                self._steps += LENGTH
            return number

    def _lane(self, _):
        client = docker.from_env(timeout=300)
        while number := self._next_number():
            tags = self._companion_tags if has_companions(number) else None
            with open_host(client, self._images, self._collection) as host:
                try:
                    outcome = play(host, self._robot, self.options.seed, number, tags)
                except Exception as error:
                    transcript = [*host.transcript, traceback.format_exc()]
                    outcome = Outcome(number, f"the campaign itself failed: {error!r}", host.steps, transcript)
            with self._lock:
                self._steps += len(outcome.steps) - LENGTH
                self.outcomes.append(outcome)
            self._show(outcome)

    def _show(self, outcome):
        seed = self.options.seed
        log = self.logs / f"{seed}-sequence-{outcome.number}.log"
        log.write_text("\n".join([*outcome.transcript, "", outcome.finding]))
        lines = [f"{'FAILED' if outcome.finding else 'ok':7}sequence {outcome.number}: {len(outcome.steps)} steps"]
        if outcome.finding:
            lines += [*outcome.steps[-_STEPS_SHOWN:], f"=> {outcome.finding}"]
            lines.append(f"see {log.relative_to(ROOT)}; replay with --seed {seed} --sequence {outcome.number}")
        print("\n       ".join(lines), flush=True)
