"""What every row is given: sandboxes, timers, the ping floor, and a place for its results."""

import contextlib
import statistics
import subprocess
import tempfile
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import docker

from tests.equipment.standins.images import Images, build
from tests.support.playbooks import ansible_environment, playbook_command, write_inventory
from tests.support.sandbox import Sandbox

from .results import Figure, Results, Target

# The number of brains at which a target is set, unless it says otherwise.
JUDGED_SIZE = 50
# A step is not repeated once it has used this many seconds.
_REPEAT_BUDGET = 15
PING = '[{"hosts": "brain_hosts", "gather_facts": false, "tasks": [{"ansible.builtin.ping": {}}]}]'

Action = Callable[[], object]


@dataclass(frozen=True)
class Options:
    sizes: Sequence[int]
    peers: Sequence[str]
    steps: Sequence[str] | None
    repeats: int


def seconds(action: Action) -> float:
    started = time.perf_counter()
    action()
    return time.perf_counter() - started


def run(command: Sequence[object], directory: Path, environ: Mapping[str, str] | None = None) -> str:
    """A command's output. A command that fails has no time worth reporting, so that ends the run."""
    words = [str(word) for word in command]
    environment = {**ansible_environment(directory), **(environ or {})}
    done = subprocess.run(
        words, cwd=directory, env=environment, stdin=subprocess.DEVNULL, capture_output=True, text=True, check=False
    )
    if done.returncode:
        raise RuntimeError(f"{' '.join(words)} exited {done.returncode}:\n{done.stdout[-3000:]}{done.stderr[-3000:]}")
    return done.stdout


class Bench:
    def __init__(self, options: Options) -> None:
        self.options, self.results = options, Results()

    @cached_property
    def client(self) -> docker.DockerClient:
        client = docker.from_env(timeout=600)
        self.note(f"Docker Engine {client.version()['Version']} with {client.info()['Driver']}")
        return client

    @cached_property
    def images(self) -> Images:
        images: Images = build(self.client)
        return images

    @contextlib.contextmanager
    def sandbox(self, size: int = 1) -> Iterator[Sandbox]:
        with (
            tempfile.TemporaryDirectory(prefix="binabik-bench-") as directory,
            Sandbox(self.client, self.images, Path(directory), port_count=size + 8) as sandbox,
        ):
            yield sandbox

    def medians(self, *actions: Action) -> list[float]:
        """Each action's median time. They take turns, so that a noisy spell costs them all alike."""
        rounds: list[list[float]] = []
        while len(rounds) < self.options.repeats and sum(map(sum, rounds)) < _REPEAT_BUDGET:
            rounds.append([seconds(action) for action in actions])
        return [statistics.median(times) for times in zip(*rounds, strict=True)]

    def beside_ping(self, action: Action, inventory: Path | None = None) -> tuple[float, float]:
        """The median times of an action and of the ping floor, a playbook with one `ping` task, by default local."""
        with tempfile.TemporaryDirectory() as name:
            directory = Path(name)
            (directory / "ping.yml").write_text(PING)
            command = playbook_command(directory / "ping.yml", inventory or write_inventory(directory, {}))
            run(command, directory)
            own, floor = self.medians(action, lambda: run(command, directory))
        return own, floor

    def figure(self, what: str, size: int, who: str, value: float, unit: str = "s") -> float:
        print(f"  {what}, {size}, {who}: {value:.2f} {unit}", flush=True)
        self.results.figures.append(Figure(what, size, who, value, unit))
        return value

    def target(
        self,
        what: str,
        value: float | None,
        must: float | None = None,
        aim: float | None = None,
        *,
        at_least: bool = False,
        size: int | None = None,
        judged_at: int = JUDGED_SIZE,
    ) -> None:
        """Record a comparison. One made at a `size` gets a verdict only if that is `judged_at`."""
        label = what if size is None else f"{what} ({size})"
        if size in (None, judged_at):
            self.results.targets.append(Target(label, value, must, aim, at_least))
        elif value is not None:
            self.results.targets.append(Target(label, value))

    def note(self, text: str) -> None:
        self.results.notes.append(text)
