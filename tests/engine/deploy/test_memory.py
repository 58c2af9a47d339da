"""Memory's tokens change together with the brains that hold them."""

import json

import pytest

from ansible_collections.binabik.brain.plugins.module_utils._base.errors import Refused
from ansible_collections.binabik.brain.plugins.module_utils._deploy.recovery import recover
from ansible_collections.binabik.brain.plugins.module_utils._plan.request import Request
from ansible_collections.binabik.brain.plugins.module_utils._session.session import Session
from ansible_collections.binabik.brain.plugins.module_utils._settings.validate import parse_host
from tests.support.commands import output_of
from tests.support.killing import converge_until
from tests.support.reports import actions, results
from tests.support.waiting import wait_for
from tests.support.web import call

ADMIN, OWN = "admin-token-0123456789", "own-token-0123456789"


def lessons_status(host, token=None):
    return call(host.memory_port, "/lessons", None, {"Authorization": f"Bearer {token}"} if token else {}).status


def assert_attached(host, *names):
    wait_for(lambda: all(host.streams(name)["memory"] for name in names), "the brains' memory streams")


def test_from_open_to_a_token_to_scoped_tokens(host, brains):
    a, b = brains("a", "b", memory="admin", env={"STANDIN_RETRY": "0.2"})
    host.converge(instances=[a, b], memory={"auth": "none"})
    report = host.converge(instances=[a, b])
    assert not report.changed and "is open to anyone" in report.warnings[0]
    assert lessons_status(host) == 200

    everyone = dict.fromkeys(["memory", "a", "b"], "recreate")
    assert actions(host.converge(instances=[a, b], memory={"auth": "token"})) == everyone
    assert lessons_status(host) == 401
    assert actions(host.converge(instances=[a, b], secret_env={"MEMORY_TOKEN": ADMIN})) == everyone
    assert_attached(host, "a", "b")

    tokens = {"MEMORY_TOKEN": ADMIN, "MEMORY_ROBOT_TOKENS": f"b:{OWN}"}
    report = host.converge(instances=[a, {**b, "memory": "scoped"}], secret_env=tokens)
    assert actions(report) == {"memory": "recreate", "b": "recreate"}
    assert_attached(host, "a", "b")
    assert ADMIN not in json.dumps(host.inspect("b")) and OWN not in json.dumps(host.inspect("a"))
    assert host.env("b")["MEMORY_AUTH_TOKEN"] == OWN
    mounted = [mount["Destination"] for mount in host.inspect("b")["Mounts"]]
    found = output_of(host.container("b"), "find", *mounted, "-type", "f", "-exec", "cat", "{}", "+")
    assert "MEMORY_AUTH_TOKEN" in found and ADMIN not in found

    report = host.converge(instances=[{**a, "memory": "none"}, {"name": "b", "state": "absent"}], secret_env=tokens)
    assert actions(report) == {"memory": "remove", "a": "recreate", "b": "remove"}
    assert (host.shared / "memory").is_dir()


def test_a_new_token_that_would_cut_off_a_held_brain_is_refused(host, brains):
    held = brains("held", memory="admin", hold=True)
    host.converge(instances=held)
    ids, before = host.ids(), (host.root / "brain.env").read_text()
    with pytest.raises(Refused, match=r"cut off held, .*brain_allow_cutoff"):
        host.converge(instances=held, secret_env={"MEMORY_TOKEN": ADMIN})
    assert (host.ids(), (host.root / "brain.env").read_text()) == (ids, before)

    report = host.converge(instances=held, secret_env={"MEMORY_TOKEN": ADMIN}, allow_cutoff=True)
    assert actions(report) == {"memory": "recreate", "held": "stale"}
    assert "held: memory refuses its token" in report.warnings[0]


def test_a_token_change_is_undone_as_one_and_heals_after_a_kill(host, brains):
    a, b = brains("a", "b", memory="admin", env={"STANDIN_RETRY": "0.2"})
    host.converge(instances=[a, b])
    ids, old = host.ids(), host.env("memory")["MEMORY_TOKEN"]
    broken = {**b, "overrides": {"no_such_key": 1}}
    report = host.converge(instances=[a, broken], secret_env={"MEMORY_TOKEN": ADMIN})
    assert results(report) == dict.fromkeys(["memory", "a", "b"], "undone")
    assert host.ids() == ids and lessons_status(host, old) == 200
    assert_attached(host, "a", "b")

    settings = {"instances": [a, b], "secret_env": {"MEMORY_TOKEN": ADMIN}}
    converge_until(host.settings(**settings), "start", 2)
    assert actions(host.converge(**settings)) == {"b": "recreate"}
    assert lessons_status(host, old) == 401
    assert_attached(host, "a", "b")


def test_a_kill_during_the_undo_leaves_no_brain_with_the_token_that_was_given_up(host, brains):
    a, b = brains("a", "b", memory="admin", env={"STANDIN_RETRY": "0.2"})
    host.converge(instances=[a, b])
    ids = host.ids()
    settings = host.settings(instances=[a, {**b, "overrides": {"no_such_key": 1}}], secret_env={"MEMORY_TOKEN": ADMIN})
    # The new containers of b and of memory have gone, and that of a still serves.
    converge_until(settings, "remove", 2)
    with Session(parse_host(settings), Request()) as session:
        recover(session)
        assert session.recovered == dict.fromkeys(["memory", "a"], "an interrupted deploy was undone")
    assert host.ids() == ids
    assert_attached(host, "a", "b")


def test_brains_reach_memory_published_on_every_address_or_one_more(host, brains):
    one = brains("a", memory="admin", env={"STANDIN_RETRY": "0.2"})
    for bind in ("127.0.0.2", "0.0.0.0"):
        assert actions(host.converge(instances=one, memory={"bind": bind}))["memory"] in ("create", "recreate")
        assert_attached(host, "a")
        assert call(host.memory_port, "/lessons", address="127.0.0.2").status == 401
