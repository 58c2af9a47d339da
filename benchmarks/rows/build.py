"""Building from source, with checkouts of 100 and 10,000 files, beside `docker build` on a context that is ready."""

import contextlib
import random
from functools import partial

import docker

from tests.support.forge import HOST, KIT, VOICE, Forge, git, write
from tests.support.sandbox import Sandbox

from .. import harness
from ..harness import Action, Bench, seconds

# By the number of files, the must and the aim for a build after one has changed.
_FILES = {100: (2.5, 1.5), 10_000: (1.3, 1.0)}
_FILE_BYTES = 4000


def run(bench: Bench) -> None:
    for files in _FILES:
        with bench.sandbox() as host:
            tags = [f"{host.prefix}{name}:latest" for name in ("brain", "floor")]
            try:
                _measure(bench, host, files, *tags)
            finally:
                host.clear()
                for tag in tags:
                    with contextlib.suppress(docker.errors.NotFound):
                        bench.client.api.remove_image(tag)


def _measure(bench: Bench, host: Sandbox, files: int, image: str, floor_image: str) -> None:
    # New content each time, or an earlier run's layers would be in the cache.
    forge, dice = Forge(host.directory / "forge", host.images.brain), random.Random(host.prefix)
    tree = forge.directory / VOICE
    write(tree, {f"package{n % 100}/file{n}.py": dice.randbytes(_FILE_BYTES // 2).hex() for n in range(files)})
    git(tree, "add", "--all")
    forge.commit(VOICE, {"Dockerfile": forge.dockerfile(), ".dockerignore": ".git"})
    instances = [{"name": "b0", "robot": host.start_robot()[1], "robot_id": "b0", "memory": "none"}]
    settings = {"image": image, "sources": forge.sources(names=(VOICE, KIT, HOST)), "instances": instances}

    def playbook(name: str, expected: str) -> None:
        done = host.playbook(name, **settings, settle_time=None)
        if done.rc or expected not in done.output:
            raise RuntimeError(f"{name} did not report {expected!r}:\n{done.output}")

    def record(step: str, who: str, value: float) -> float:
        return bench.figure(f"build: {step}", files, who, value)

    brainctl = partial(harness.run, [host.shared / "brainctl" / host.prefix / "bin/brainctl", "build"], host.directory)
    floor = partial(harness.run, ["docker", "build", "--tag", floor_image, tree], host.directory)
    record("first", "site, with cloning and one brain", seconds(partial(playbook, "site", "created")))
    record("first", "docker build", seconds(floor))

    unchanged: dict[str, Action] = {
        "site": partial(playbook, "site", "changed=0"),
        "update": partial(playbook, "update", "changed=0"),
        "brainctl build": brainctl,
        "docker build": floor,
    }
    for who, median in zip(unchanged, bench.medians(*unchanged.values()), strict=True):
        record("nothing changed", who, median)

    forge.commit(VOICE, {"app.py": "voice 2"})
    record("one file changed", "update, with one brain", seconds(partial(playbook, "update", "recreated")))
    forge.commit(VOICE, {"app.py": "voice 3"})
    git(host.src / VOICE, "pull", "--quiet")
    before = bench.client.api.inspect_image(image)["Id"]
    own = record("one file changed", "brainctl build", seconds(brainctl))
    if bench.client.api.inspect_image(image)["Id"] == before:
        raise RuntimeError("brainctl build made no new image")
    plain = record("one file changed", "docker build", seconds(floor))
    bench.target(f"one of {files:,} files changed: brainctl build / docker build", own / plain, *_FILES[files])
