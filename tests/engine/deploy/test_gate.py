"""A container that runs is not yet a brain that works."""

from tests.support.reports import everything_in, results
from tests.support.waiting import wait_for


def test_a_brain_that_no_longer_lists_its_servers_fails(host, brains):
    host.converge(instances=brains("a"))
    wait_for(lambda: all(host.streams("a").values()))
    report = host.converge(instances=brains("a"), image=host.variant(no_manifest=True), ready_timeout=3)
    assert results(report) == {"a": "undone"} and "was attached, still answers" in report.errors[0]


def test_a_new_brain_has_to_reach_memory(host, brains, robot):
    host.converge(instances=brains("a", memory="admin"))
    cut_off = brains("b", memory="admin", env={"STANDIN_NEVER_ATTACH": "1"})
    report = host.converge(instances=cut_off, ready_timeout=3)
    assert results(report) == {"b": "failed"} and "it has not reached memory" in report.errors[0]

    no_header = {"bare": {"servers": [{"name": "memory", "url": "${MEMORY_URL}"}]}}
    report = host.converge(instances=brains("c", memory="admin", manifest="bare"), manifests=no_header)
    assert results(report) == {"c": "failed"} and "memory refuses it" in report.errors[0]


def test_site_does_not_call_a_looping_brain_unchanged(host, brains):
    host.converge(instances=brains("a"))
    for crashes, action in enumerate(["unstable", "looping"], 1):
        host.container("a").exec_run(["sh", "-c", "kill -KILL -1"])
        wait_for(
            lambda n=crashes: (now := host.inspect("a"))["RestartCount"] == n and now["State"]["Status"] == "running"
        )
        host.wait_ready("a")
        report = host.converge(instances=brains("a"))
        assert (report.row("a").action, report.failed) == (action, action == "looping")
        assert "a: it crashed" in everything_in(report) and not report.changed


def test_a_removed_brain_is_back_if_the_one_that_takes_its_port_fails(host, brains):
    host.converge(instances=brains("a"))
    host.write_rows("a", 3)
    ids, absent, port = host.ids(), {"name": "a", "state": "absent"}, host.port("a")
    report = host.converge(instances=[absent, *brains("b", port=port, image=host.variant(crash_at_start=True))])
    assert results(report) == {"a": "undone", "b": "failed"}
    assert (host.ids(), host.rows("a")) == (ids, 3)
    assert results(host.converge(instances=[absent, *brains("b", port=port)])) == {"a": "done", "b": "done"}
    assert host.ids().keys() == {"b"}
