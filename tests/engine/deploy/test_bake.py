"""A new image reaches a second running brain only after it has stayed healthy on the first."""

import json
import signal
import subprocess
import sys

import pytest

from tests.support.missions import Progress
from tests.support.reports import results

KILLED_AT = """
import json, os, signal, sys
from ansible_collections.binabik.brain.plugins.module_utils._deploy import guard, rehearsal
from ansible_collections.binabik.brain.plugins.module_utils._deploy.converge import converge
from ansible_collections.binabik.brain.plugins.module_utils._deploy.gate import Gate
from ansible_collections.binabik.brain.plugins.module_utils._plan.request import Request
from ansible_collections.binabik.brain.plugins.module_utils._settings.validate import parse_host

settings, stage = json.load(sys.stdin)
die = lambda *_: os.kill(os.getpid(), signal.SIGKILL)
if stage == "wait":
    progress = lambda _, message: message.startswith("waiting") and setattr(guard.Guard, "obstacles", die)
else:
    progress = lambda *_: None
    setattr(*{"rehearsal": (rehearsal, "run_python"), "bake": (Gate, "watch")}[stage], die)
converge(parse_host(settings), Request(progress=progress))
"""


def test_a_late_crash_touches_one_brain_which_is_undone_with_its_rows(host, brains):
    three = brains("a", "b", "c")
    host.converge(instances=three)
    host.write_rows("a", 3)
    ids = host.ids()

    def write_and_crash(name):
        host.write_rows(f"{name}.next", 4)
        host.container(f"{name}.next").exec_run(["sh", "-c", "kill -KILL -1"])

    progress = Progress(baking=write_and_crash)
    report = host.converge(instances=three, image=host.variant(), bake_time=60, request={"progress": progress})
    assert results(report) == {"a": "undone", "b": "not begun", "c": "not begun"}
    assert "it failed the bake" in report.errors[0] and progress.about("stopping") == ["a"]
    assert (host.ids(), host.rows("a")) == (ids, 7)


def test_only_an_image_that_is_to_spread_is_baked(host, brains):
    two = brains("a", "b")

    def baked(request=None, **settings):
        progress = Progress()
        report = host.converge(request={"progress": progress, **(request or {})}, **{"bake_time": 0.3, **settings})
        assert not report.failed
        return progress.about("baking")

    assert baked(instances=two) == baked(instances=two, env={"V": "1"}) == []
    assert baked(instances=two, image=host.variant()) == ["a"]
    assert baked(instances=two, image=host.variant(), only="b", request={"more_hosts": True}) == ["b"]

    # One brain at a time gets round no bake: the brain that has the image is watched.
    image = host.variant()
    assert baked(instances=two, image=image, only="a", bake_time=60) == []
    progress = Progress(baking=lambda name: host.container(name).kill())
    report = host.converge(instances=two, image=image, bake_time=600, request={"progress": progress})
    assert "failed the bake on a" in report.row("b").error and not progress.about("stopping")


@pytest.mark.parametrize("stage", ["wait", "rehearsal", "bake"])
def test_a_kill_leaves_nothing_behind(host, brains, stage):
    two = brains("a", "b")
    host.converge(instances=two)
    host.write_rows("a", 3)
    if stage == "wait":
        host.start_mission("a")
    settings = {"instances": two, "image": host.variant(), "rehearse": stage == "rehearsal", "bake_time": 0.1}
    given = json.dumps([host.settings(**settings), stage])
    assert subprocess.run([sys.executable, "-c", KILLED_AT], input=given, text=True).returncode == -signal.SIGKILL

    if stage == "wait":
        assert host.ids().keys() == {"a", "b"} and "halted" not in host.missions("a").values()
        host.finish_mission("a")
    assert not host.converge(**settings).failed
    assert host.ids().keys() == {"a", "b"} and host.rows("a") == 3
    assert not [
        *host.shared.rglob("*.partial-*"),
        *host.shared.glob("state/*/deploys/*"),
        *host.shared.rglob("holder.txt"),
    ]
    assert not host.converge(**settings).changed
