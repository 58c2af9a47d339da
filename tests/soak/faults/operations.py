"""The work that faults interrupt. Each function sets the scene for one run, and says what the run is to achieve."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import NamedTuple

from tests.soak.faults.inside import PORTS
from tests.soak.faults.rig import BAD_SWITCHES, ENV_FILE, ROBOT

MARK = "SOAK_MARK"


@dataclass
class Work:
    playbook: list[str]
    brainctl: list[str] = field(default_factory=list)
    # By container, the value that `variable` has to have once the same command has run again.
    goal: dict[str, str] = field(default_factory=dict)
    variable: str = MARK
    # The containers in which `variable` has to have changed by then.
    renews: tuple[str, ...] = ()
    # Takes the bad image out of the inventory.
    retract: Callable[[], None] = lambda: None


def _up(instance, *flags):
    return ["up", instance, "--robot", ROBOT, "--no-models", "--port", str(PORTS[instance]), *flags]


def _image(rig, mark, switches):
    solo, tag = rig.instances["solo"], f"solo:{mark}"
    rig.make_image(tag, {MARK: mark, **switches})
    before, solo["image"] = solo["image"], tag
    work = Work(["site"], _up("solo", "--no-memory", "--image", tag))
    if switches:
        work.retract = lambda: solo.update(image=before)
    else:
        work.goal = {"solo": mark}
    return work


def _settings(rig, mark, _):
    rig.instances["second"]["env"] = {"SOAK_SETTING": mark}
    return Work(["site"], _up("second", "--env", f"SOAK_SETTING={mark}"), {"second": mark}, "SOAK_SETTING")


def _token(rig, mark, _):
    token, names = f"token-{mark}".ljust(40, "x"), ["memory", "main", "second"]
    rig.must(f"sed -i 's/^MEMORY_TOKEN=.*/MEMORY_TOKEN={token}/' {ENV_FILE}")
    return Work(["site", f"-ebrain_only={','.join(names)}"], ["restart", *names], {"memory": token}, "MEMORY_TOKEN")


def _bad_token(rig, mark, _):
    """The last brain of the change fails, so that memory and the canary have to go back."""
    work, second = _token(rig, mark, _), rig.instances["second"]
    second["overrides"] = {"no_such_key": 1}
    work.retract = lambda: second.pop("overrides")
    return work


def _update(rig, mark, switches):
    rig.release({MARK: mark, **switches})
    return Work(["update"], ["update", "--yes"], {} if switches else dict.fromkeys(("main", "second"), mark))


def _rotate(kind, *containers):
    return lambda *_: Work(["rotate", f"-ebrain_rotate={kind}"], variable=kind.upper(), renews=containers)


def _restore(rig, *_):
    return Work(["restore", f"-ebrain_restore_archive={rig.archive}"], ["restore", rig.archive, "--yes"])


class Operation(NamedTuple):
    prepare: Callable[..., Work]
    weight: int
    # About how many steps an undisturbed run shows.
    steps: int
    bad: bool = False
    has_command: bool = True
    # Whether the same command, run again, has to leave every brain whole.
    repeatable: bool = True

    def work(self, rig, mark, flaw):
        return self.prepare(rig, mark, BAD_SWITCHES[flaw] if self.bad else {})


OPERATIONS = {
    "deploy image": Operation(_image, 3, 27),
    "deploy bad image": Operation(_image, 3, 30, bad=True),
    "deploy settings": Operation(_settings, 2, 13),
    "deploy token": Operation(_token, 3, 36),
    "deploy bad token": Operation(_bad_token, 2, 60, has_command=False, repeatable=False),
    "update": Operation(_update, 3, 72),
    "update bad image": Operation(_update, 2, 55, bad=True),
    "rotate key": Operation(_rotate("operator_key", "main", "second", "solo"), 1, 41, has_command=False),
    "rotate token": Operation(_rotate("memory_token", "memory"), 2, 41, has_command=False),
    "restore": Operation(_restore, 4, 69),
}
