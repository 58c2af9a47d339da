"""The host that one sequence plays on. Each command or hand edit is a step, and the model is checked after each."""

import collections
import contextlib
import json
import os
import shlex
import signal
import subprocess
import sys
import threading
import time
from pathlib import Path
from typing import NamedTuple

import docker

from tests.soak.sequences import model
from tests.soak.sequences.watcher import Watcher
from tests.support.brainctl import COMMAND, plain_environment
from tests.support.playbooks import Run, ansible_environment, playbook_command
from tests.support.releases import environment_for, known_variables

_TIMEOUT = 300


class Finding(Exception):
    """The product broke a rule."""


class Fault(NamedTuple):
    """A signal, sent `delay` seconds after the `count`-th engine event with this action."""

    signal: signal.Signals
    action: str
    count: int
    delay: float

    def __str__(self):
        return f"{self.signal.name} {self.delay:g} s after {self.action} {self.count}"


class Host:
    def __init__(self, sandbox, collection, scratch):
        """`collection` is the version to drive. `scratch` is a directory for the operators' files."""
        self.sandbox, self.api, self.collection, self.scratch = sandbox, sandbox.client.api, collection, scratch
        self.row_numbers = model.row_numbers()
        self.datasets = []
        # A move adds the second host's.
        self.prefixes = {sandbox.prefix}
        # A line for each step, and the same with each command's output.
        self.steps, self.transcript = [], []
        self.faults_landed = 0
        # Of operations that only some sequences get to complete.
        self.counts = collections.Counter()
        self._stop = threading.Event()
        self._environment = {
            **ansible_environment(scratch),
            **environment_for(collection),
            "GIT_CONFIG_GLOBAL": os.devnull,
        }
        for name in os.environ.keys() - plain_environment().keys():
            del self._environment[name]

    def __enter__(self):
        directory = self.sandbox.directory
        self.watcher = Watcher(self.api, self.prefixes)
        reader = self.sandbox.start(
            self.sandbox.images.base, "sleep", "infinity", volumes=[f"{directory}:{directory}:ro"], network_mode="none"
        )
        command = [
            "docker",
            "exec",
            "-i",
            reader.id,
            "python3",
            "-c",
            Path(__file__).with_name("reader.py").read_text(),
        ]
        self._reader = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True)
        return self

    def __exit__(self, *_):
        self._stop.set()
        self.watcher.close()
        self._reader.communicate()

    def variables(self, **settings):
        return known_variables(self.collection, self.sandbox.variables(**settings))

    def has_setting(self, name):
        return bool(known_variables(self.collection, {name: None}))

    def add(self, dataset):
        self.datasets.append(dataset)
        model.start_writing(dataset, self._stop)
        return dataset

    def read(self, path):
        """The places under a directory, or in an archive."""
        print(json.dumps(str(path)), file=self._reader.stdin, flush=True)
        found = json.loads(self._reader.stdout.readline())
        return {name: model.Place(set(place["rows"]), place["schema"]) for name, place in found.items()}

    def containers(self):
        """The engine's list of the host's containers, by name without the prefix. Helpers have no such name."""
        prefix = self.sandbox.prefix
        listed = self.api.containers(all=True, filters={"label": f"binabik.prefix={prefix}"})
        named = {each["Names"][0].removeprefix(f"/{prefix}"): each for each in listed if each["Names"]}
        return {name: named[name] for name in sorted(named) if not name.startswith("/")}

    def serving(self):
        running = dict(self.watcher.running)
        return [each for container, each in running.items() if each.port and container not in self.watcher.paused]

    @property
    def state_directory(self):
        return self.sandbox.shared / "state" / self.sandbox.prefix

    def has_unfinished_work(self):
        with contextlib.suppress(FileNotFoundError):
            sections = json.loads((self.state_directory / "state.json").read_text())["features"].values()
            if any(isinstance(each, dict) and each.get("swap", {}).get("phase") for each in sections):
                return True
        return any(self.state_directory.glob("deploys/*.json"))

    def brainctl(self, *words, note="", fault=None):
        variables = {"BRAIN_SHARED": str(self.sandbox.shared), "BRAIN_PREFIX": self.sandbox.prefix}
        variables["BRAIN_WAIT_IDLE"] = "0"
        shown = shlex.join(["brainctl", *words]) + (f" ({note})" if note else "")
        return self._run(shown, [sys.executable, COMMAND, *words], variables, fault)

    def playbook(self, name, inventory, *arguments, note, fault=None):
        words = f"{shlex.join([name, *arguments])} ({note})"
        return self._run(words, playbook_command(name, inventory, *arguments), {}, fault)

    def by_hand(self, words, action):
        """The engine may refuse, as it does to stop a container that has just gone."""
        try:
            action()
        except docker.errors.APIError as error:
            words += f" [refused: {error.status_code}]"
        self._finish_step(words, "")

    def _run(self, words, command, variables, fault):
        journal = self.state_directory / "journal.jsonl"
        journal_size = journal.stat().st_size if journal.exists() else 0
        with subprocess.Popen(
            command,
            cwd=self.scratch,
            env={**self._environment, **variables},
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
        ) as process:
            trap = _Trap(process, fault)
            self.watcher.listener = trap.on_event
            try:
                output = process.communicate(timeout=_TIMEOUT)[0]
            except subprocess.TimeoutExpired:
                _kill_with_children(process.pid)
                self.transcript.append(process.communicate()[0])
                raise Finding(f"{words} did not end in {_TIMEOUT} s") from None
        if trap.landed:
            self.faults_landed += 1
            words += f", {fault}"
        said = output
        if process.returncode == -signal.SIGKILL and journal.exists():
            said += journal.read_bytes()[journal_size:].decode()
        for dataset in self.datasets:
            dataset.output += said
        self._finish_step(f"{words} -> {process.returncode}", output)
        # One in a container's log is indented.
        if "module_stderr" in output or any(line.startswith("Traceback") for line in output.splitlines()):
            raise Finding("the command ended in a traceback")
        return Run(process.returncode, output)

    def _finish_step(self, words, output):
        self.steps.append(words)
        states = ", ".join(f"{name} {each['State']}" for name, each in self.containers().items())
        self.transcript.append(f"== {len(self.steps)}. {words}\n{output}[{states}]")
        self.check()

    def check(self):
        if self.watcher.second_writers:
            raise Finding(self.watcher.second_writers[0])
        unfinished = self.has_unfinished_work()
        for dataset in self.datasets:
            # A copy that was made during a checkpoint can lack rows. A loss is still there at the next look.
            if dataset.problem(unfinished):
                time.sleep(0.5)
                if problem := dataset.problem(unfinished):
                    raise Finding(problem)


class _Trap:
    def __init__(self, process, fault):
        self._process, self._fault, self._seen, self.landed = process, fault, 0, False

    def on_event(self, action):
        if self._fault and action == self._fault.action:
            self._seen += 1
            if self._seen == self._fault.count:
                threading.Timer(self._fault.delay, self._strike).start()

    def _strike(self):
        if self._process.poll() is None:
            self.landed = True
            if self._fault.signal is signal.SIGKILL:
                _kill_with_children(self._process.pid)
            else:
                self._process.send_signal(self._fault.signal)


def _kill_with_children(process):
    """Ansible's workers each have a session of their own, so no process group covers a run."""
    with contextlib.suppress(ProcessLookupError, FileNotFoundError):
        os.kill(process, signal.SIGSTOP)
        for listing in list(Path(f"/proc/{process}/task").glob("*/children")):
            with contextlib.suppress(OSError):
                for child in listing.read_text().split():
                    _kill_with_children(int(child))
    with contextlib.suppress(ProcessLookupError):
        os.kill(process, signal.SIGKILL)
