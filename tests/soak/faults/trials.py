"""One run of the campaign: draw it from the seed, interrupt it, run once more, and audit the host."""

import random
from dataclasses import dataclass, field

from tests.soak.faults.operations import OPERATIONS
from tests.soak.faults.rig import BAD_SWITCHES

# Each fault and its ways.
FAULTS = {
    "kill": ("alone", "with its children"),
    "drop": ("with a terminal", "with no terminal"),
    "engine": ("restart", "crash"),
    "disk": ("the brains'", "the engine's too"),
}
# site rightly leaves a change of these pending, where it would meet the next run on the host.
_SHARED_SECRETS = ("MEMORY_TOKEN", "OPERATOR_KEY")
_PLAYBOOK_SHARE, _SITE_SHARE, _REHEARSAL_SHARE = 0.2, 0.25, 0.4


@dataclass(frozen=True)
class Trial:
    number: int
    operation: str
    fault: str
    way: str
    step: int
    interface: str = "brainctl"
    # The one more run: the same command "again", or "site".
    then: str = "again"
    flaw: str = next(iter(BAD_SWITCHES))
    rehearses: bool = False

    def __str__(self):
        return (
            f"{self.number}: {self.operation} by {self.interface}, {self.fault} ({self.way}) at step {self.step}, "
            f"then {self.then}"
        )


@dataclass
class Result:
    trial: Trial
    landed: bool = False
    # Whether the interrupted run failed, or lost its connection.
    failed: bool = False
    steps: list[str] = field(default_factory=list)
    problems: list[str] = field(default_factory=list)
    counts: dict[str, int] = field(default_factory=dict)


def draw(seed, number):
    """It depends on no other run, so that it can be replayed alone."""
    dice = random.Random(f"{seed}/{number}")
    (name,) = dice.choices(list(OPERATIONS), [each.weight for each in OPERATIONS.values()])
    operation, fault = OPERATIONS[name], dice.choice(list(FAULTS))
    way = dice.choice(FAULTS[fault])
    return Trial(
        number,
        name,
        fault,
        way,
        step=1 + int(dice.random() * operation.steps),
        interface="brainctl" if dice.random() > _PLAYBOOK_SHARE and operation.has_command else "playbook",
        # Docker 20.10 itself leaves every container stopped after a crash, and only site is about all of them.
        then="site" if dice.random() < _SITE_SHARE or way == "crash" or not operation.repeatable else "again",
        flaw=dice.choice(list(BAD_SWITCHES)),
        # A rehearsal would keep a bad change from the swap that the fault is meant for.
        rehearses=dice.random() < _REHEARSAL_SHARE and "bad" not in name,
    )


def problems_in(audit):
    return [f"{check}: {problem}" for check, problems in audit["problems"].items() for problem in problems]


def play(rig, trial):
    rig.transcript.clear()
    rig.rehearses = trial.rehearses
    operation = OPERATIONS[trial.operation]
    work = operation.work(rig, f"run{trial.number}", trial.flaw)
    before = rig.agent("environments")

    def run():
        if trial.interface == "playbook":
            return rig.playbook(*work.playbook)
        return rig.brainctl(*work.brainctl, terminal=trial.way == "with a terminal")

    rig.agent("arm", trial.fault, trial.way, trial.step)
    first = run()
    result = Result(trial, failed=first.rc != 0, **rig.agent("disarm"))
    again = trial.then == "again"
    second = run() if again else None
    work.retract()
    second = second or rig.playbook("site")

    audit = rig.agent("audit", trial.operation == "restore")
    result.problems, result.counts = problems_in(audit), audit["counts"]
    # Only a command that looks at the clones repairs one.
    if again and work.playbook == ["update"]:
        result.problems += [f"leftovers: file {path}" for path in rig.agent("clone_leftovers")]
    if (second.rc != 0) != (again and operation.bad):
        result.problems.append(f"outcome: the run after the fault exited with {second.rc}")
    # One in a brain's log is indented.
    if any(line.startswith("Traceback") for line in (first.output + second.output).splitlines()):
        result.problems.append("outcome: a run ended in a traceback")
    result.problems += _unmet(work, before, rig.agent("environments"), again)
    if not again and work.variable in _SHARED_SECRETS and not result.problems and run().rc:
        result.problems.append("outcome: after site, the same command could not finish the work")
    return result


def _unmet(work, before, after, again):
    for name, env in after.items():
        value = env.get(work.variable)
        if "STANDIN_SCHEMA" in env:
            yield f"outcome: {name} is on a bad image"
        if again and work.goal.get(name, value) != value:
            yield f"outcome: {name} did not get its new {work.variable}"
        if again and name in work.renews and value == before[name].get(work.variable):
            yield f"outcome: {name} still has its old {work.variable}"
