"""One of each fault, and proof that each of the campaign's checks can fail."""

import os
import shutil

import pytest

from tests.soak.faults.inside import SHARED
from tests.soak.faults.operations import OPERATIONS
from tests.soak.faults.rig import Rig
from tests.soak.faults.trials import FAULTS, Trial, draw, play, problems_in
from tests.support.parts import missing

# Each step is well before its run's end, so that the fault lands on a busy machine too.
SLICE = [
    Trial(1, "deploy bad image", "kill", "alone", 16),
    Trial(2, "deploy settings", "drop", "with a terminal", 4),
    Trial(3, "deploy image", "engine", "crash", 11, then="site"),
    Trial(4, "restore", "disk", "the brains'", 40),
]
SABOTAGE = f"""
    docker run --detach --env STANDIN_BOOT_DELAY=600 --volume {SHARED}/brain/main:/app/data standin-brain:1
    docker stop brain-solo
    python3 -c 'import sqlite3; sqlite3.connect("{SHARED}/brain/solo/brain.db").executescript("DELETE FROM rows")'
    touch {SHARED}/.brain.env.tmp {SHARED}/state/brain-/deploys/main.json
    mkdir {SHARED}/brain/main.partial-1 {SHARED}/brain/main.snapshot-1
"""


def test_a_seed_fixes_each_run_and_reaches_every_pair():
    trials = [draw(1, number) for number in range(1000)]
    assert trials[17] == draw(1, 17) != draw(2, 17)
    assert len({(each.operation, each.fault) for each in trials}) == len(OPERATIONS) * len(FAULTS)
    assert {each.fault for each in SLICE} == FAULTS.keys()


# One test, so that parallel workers do not each stand up a host. The first run also builds the host's image.
@pytest.mark.timeout(900)
def test_each_fault_heals_and_each_check_can_fail(docker_client):
    if not shutil.which("mmdebstrap"):
        missing("mmdebstrap")
    with Rig(docker_client, f"slice-{os.getpid()}") as rig:
        for trial in SLICE:
            result = play(rig, trial)
            assert (result.landed, result.problems) == (True, []), "\n".join([str(trial), *rig.transcript])
        rig.as_root(SABOTAGE)
        found = "\n".join(problems_in(rig.agent("audit", False)))
    for expected in (
        "serving: solo has a container that is exited",
        f"rows: {SHARED}/brain/solo lacks",
        f"started on {SHARED}/brain/main while brain-main ran",
        "leftovers: container",
        ".brain.env.tmp",
        "deploys/main.json",
        "main.partial-1",
        "main.snapshot-1",
    ):
        assert expected in found
