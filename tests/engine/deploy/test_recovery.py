"""Whatever people do by hand after a deploy was killed, no acknowledged row leaves the data directory unannounced."""

import json
import signal
from pathlib import Path

import pytest

from ansible_collections.binabik.brain.plugins.module_utils._base.errors import BrainError, Refused
from ansible_collections.binabik.brain.plugins.module_utils._operations.backup.backup import back_up
from ansible_collections.binabik.brain.plugins.module_utils._plan.request import Request
from ansible_collections.binabik.brain.plugins.module_utils._settings.validate import parse_host
from tests.support.killing import converge_until
from tests.support.playbooks import run_playbook
from tests.support.reports import results

_WAITING_DEPLOY = {"binabik.brain.brain_host": {"wait_for_batch": True}}


@pytest.fixture
def killed_update(host, brains):
    """Leaves `a` stopped with 5 rows, and `a.next` serving on a new image. Returns that deploy's settings."""

    def kill(*names, **switches):
        host.converge(instances=brains(*names))
        host.write_rows("a", 5)
        settings = {"instances": brains(*names), "image": host.variant(**switches)}
        assert converge_until(host.settings(**settings, only=["a"]), "save_swap", 2) == -signal.SIGKILL
        host.container("a.next").start()
        host.wait_ready("a.next")
        return settings

    return kill


def test_a_paused_new_container_has_not_failed_and_holds_up_no_other_brain(host, brains, killed_update):
    settings = killed_update("a", "b", schema=3)
    host.write_rows("a.next", 100)
    host.container("a.next").pause()
    ids = host.ids()

    back_up(parse_host(host.settings(**settings)), Request())
    with pytest.raises(Refused, match="nothing was changed"):
        host.converge(**{**settings, "instances": [*brains("a"), *brains("b", image="no-such-image")]})
    assert all(host.ids()[name] == ids[name] for name in ("a", "a.next", "b"))

    report = host.converge(**settings)
    assert results(report) == {"b": "done"}
    assert f"`docker unpause {host.prefix}a.next`" in report.errors[0]
    assert not host.converge(**settings, only=["b"]).failed
    host.container("a.next").unpause()
    assert host.converge(**settings).changes == {"recover a": ["an interrupted deploy was finished"]}
    assert (host.rows("a"), host.ids()["a"]) == (105, ids["a.next"])


def test_rows_of_an_old_container_that_was_started_by_hand_stay(host, brains, killed_update):
    killed_update("a")
    host.container("a.next").remove(force=True)
    host.container("a").start()
    host.wait_ready("a")
    host.write_rows("a", 100)
    host.container("a").stop()
    report = host.converge(instances=brains("a"))
    assert "Every row stays in use" in report.changes["recover a"][0]
    assert not report.failed and host.rows("a") == 105


def test_site_tells_of_a_recovery_although_the_deploy_waits_for_its_batch(host, brains, killed_update):
    killed_update("a", schema=3)
    host.write_rows("a.next", 100)
    host.container("a.next").remove(force=True)
    variables = host.variables(instances=brains("a"), image=host.variant())
    (playbook := host.directory / "waits.json").write_text(
        json.dumps([{"hosts": "all", "gather_facts": False, "tasks": [_WAITING_DEPLOY]}])
    )
    run = run_playbook(host.directory, playbook, variables)
    (aside,) = (host.shared / "brain").glob("a.failed*")
    assert "waits for this host's batch" in run.output and aside.name in run.output
    assert host.stored_rows(aside) == 105


def test_a_slow_new_container_is_rewound_only_once_someone_removes_it(host, brains, killed_update):
    killed_update("a", schema=3)
    host.write_rows("a.next", 100)
    host.restart_with("a.next", boot_delay=600)
    report = host.converge(instances=brains("a"), ready_timeout=1)
    assert "runs but is not ready" in report.errors[0] and "a.next" in host.ids()

    host.container("a.next").remove(force=True)
    (data := host.shared / "brain" / "a").rename(elsewhere := host.directory / "elsewhere")
    assert "is gone; put it back" in host.converge(instances=brains("a")).errors[0]
    elsewhere.rename(data)
    (said,) = host.converge(instances=brains("a")).changes["recover a"]
    (aside,) = data.parent.glob("a.failed-*")
    assert "the old image does not start on the newer data" in said and f"100 rows more) is in {aside}." in said
    assert (host.rows("a"), host.stored_rows(aside)) == (5, 105)


@pytest.mark.parametrize(("switches", "in_use"), [({"schema": 3}, 5), ({}, 105)])
def test_data_that_was_moved_and_linked_to_meanwhile_stays_where_it_is(host, brains, killed_update, switches, in_use):
    killed_update("a", **switches)
    host.write_rows("a.next", 100)
    host.container("a.next").stop()
    host.container("a.next").remove()
    (data := host.shared / "brain" / "a").rename(elsewhere := host.directory / "elsewhere")
    data.symlink_to(elsewhere)
    assert not host.converge(instances=brains("a")).failed
    assert (host.rows("a"), data.resolve()) == (in_use, elsewhere)
    assert [host.stored_rows(aside) for aside in data.parent.glob("a.failed-*")] == [105] * (in_use == 5)


@pytest.mark.parametrize("harm", [lambda path: path.write_text('{"format": 1, "na'), Path.unlink])
def test_a_swap_record_that_is_damaged_or_gone_is_rebuilt(host, killed_update, harm):
    settings = killed_update("a", schema=3)
    host.write_rows("a.next", 100)
    harm(host.shared / "state" / host.prefix / "deploys" / "a.json")
    assert "an interrupted deploy was finished" in host.converge(**settings).changes["recover a"][0]
    assert host.ids().keys() == {"a"} and host.rows("a") == 105
    (snapshot,) = host.shared.glob("brain/a.snapshot-*")
    assert str(snapshot) in (host.shared / "state" / host.prefix / "state.json").read_text()
    assert not host.converge(**settings).changed


def test_a_refusal_after_a_recovery_says_what_was_recovered(host, brains, killed_update):
    killed_update("a")
    with pytest.raises(BrainError, match="an interrupted deploy was finished") as refusal:
        host.converge(instances=brains("a", manifest="no-such-manifest"))
    assert "no-such-manifest" in str(refusal.value) and "nothing was changed" not in str(refusal.value)
