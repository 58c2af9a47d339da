"""One short sequence, and proof that the model's checks can fail."""

import signal
from types import SimpleNamespace

import pytest

from tests.soak.sequences.host import Fault, Finding
from tests.soak.sequences.model import Dataset, Place, row_numbers
from tests.soak.sequences.play import open_host, play
from tests.soak.sequences.team import OPERATORS, Team
from tests.support.releases import FIRST_RELEASE, ROOT, export_commit, link_checkout
from tests.support.waiting import wait_for


@pytest.mark.timeout(900)
def test_a_short_sequence_keeps_every_rule(docker_client, images, robot, tmp_path):
    with open_host(docker_client, images, link_checkout(ROOT, tmp_path)) as host:
        outcome = play(host, robot, seed=1, number=2, length=12)
    assert outcome.finding == "", "\n".join(outcome.transcript)
    assert outcome.counts["faults landed"] and outcome.counts["rows written"]


@pytest.mark.timeout(900)
def test_the_first_release_is_caught_rewinding_in_a_backup(docker_client, images, robot, tmp_path):
    with open_host(docker_client, images, export_commit(FIRST_RELEASE, tmp_path)) as host:
        team = Team(host, robot, {"settle_time": 0})
        assert team.site(OPERATORS[0]).rc == 0
        brain = team.brains[0]
        host.sandbox.variant(tag=team.tags[brain][-1], never_ready=1)
        host.brainctl("update", "--yes", "a", fault=Fault(signal.SIGKILL, "serve", 1, 0))
        wait_for(brain.write, "the new container")
        host.by_hand("docker rm -f a.next", lambda: host.sandbox.container("a.next").remove(force=True))
        with pytest.raises(Finding, match=r"a: .* rows are out of use, and no command said"):
            host.brainctl("backup")


class Remembered(Dataset):
    """Rows 1 and 2 were acknowledged. New rows land in the place `live`."""

    def __init__(self, places):
        super().__init__("a", SimpleNamespace(row_numbers=row_numbers()))
        self.acknowledged, self.schema, self._places = {1, 2}, 2, places

    def send(self, row):
        self._places["live"].rows.add(row)
        return True

    def places(self, rows):
        return self._places


@pytest.mark.parametrize(
    ("aside", "facts", "problem"),
    [
        (Place(set(), 2), {}, "are nowhere"),
        (Place({1, 2}, 3), {}, "no command said"),
        (Place({1, 2}, 2), {"output": "see a.failed"}, "nobody asked"),
        (Place({1, 2}, 2), {"output": "see a.failed", "may_be_rewound": True, "must_survive": {2}}, "the backup"),
        (Place({1, 2}, 3), {"output": "see a.failed"}, None),
        (Place({1, 2}, 2), {"output": "see a.failed", "may_be_rewound": True}, None),
    ],
)
def test_a_row_may_leave_only_for_a_reason_and_with_a_word(aside, facts, problem):
    dataset = Remembered({"live": Place({1}, 2), "a.failed": aside})
    vars(dataset).update(facts)
    found = dataset.problem(unfinished=False)
    assert problem in found if problem else found is None
