"""Holds, from brainctl and from a playbook."""

import json

from ansible_collections.binabik.brain.plugins.module_utils._plan.request import Request
from ansible_collections.binabik.brain.plugins.module_utils._session.session import Session
from ansible_collections.binabik.brain.plugins.module_utils._settings.validate import parse_host
from tests.support.brainctl import brainctl
from tests.support.missions import journal
from tests.support.reports import everything_in, results


def test_a_hold_defers_changes_until_it_is_released_or_ends(host, brains):
    two = brains("a", "b")
    host.converge(instances=two)
    ids = host.ids()
    for mistake in (["aa"], ["a", "--for", "2"], ["a", "--for", "0h"], ["../a"]):
        assert brainctl(host, "hold", *mistake).rc == 2
    with Session(parse_host(host.settings()), Request()):
        brainctl(host, "hold", "a", "--for", "1h30m", "--reason", "a customer's demo").ok()
    assert "a customer's demo" in everything_in(host.converge(instances=two)) and host.ids() == ids

    assert results(host.converge(check=True, instances=two, env={"V": "1"})) == {"a": "deferred"}
    report = host.converge(instances=two, env={"V": "1"}, interrupt=True)
    assert results(report) == {"a": "deferred", "b": "done"} and not report.failed
    for command in ("restart", "down"):
        refused = brainctl(host, command, "a")
        assert refused.rc == 1 and "a customer's demo" in refused.err
    assert host.ids()["a"] == ids["a"]

    brainctl(host, "release", "a").ok()
    assert results(host.converge(instances=two, env={"V": "1"})) == {"a": "done"}
    assert {("a", "held"), ("a", "released")} <= set(journal(host))

    brainctl(host, "hold", "a").ok()
    path = host.shared / "state" / host.prefix / "holds" / "a.json"
    stored = json.loads(path.read_text())
    path.write_text("{")
    assert "a.json" in host.converge(check=True, instances=two).row("a").waiting_for
    path.write_text(json.dumps({**stored, "until": stored["since"]}))
    assert not results(host.converge(check=True, instances=two))


def test_a_playbook_holds_the_whole_host(host, brains):
    one = brains("a")
    host.converge(instances=one)
    held = host.playbook("hold", "-e", "brain_hold_for=3d", "-e", "brain_hold_reason=audit", instances=one)
    assert held.rc == 0 and "hold this host" in held.output, held.output
    report = host.converge(instances=[*one, *brains("new")], env={"V": "1"})
    assert results(report) == {"a": "deferred", "new": "done"} and "This host is held by" in everything_in(report)
    assert results(host.converge(instances=one, env={"V": "1"}, only="a", interrupt=True)) == {"a": "done"}
    assert host.playbook("release", instances=one).rc == 0
    assert "held" not in everything_in(host.converge(instances=one, env={"V": "1"}))
