"""No run ends a mission unasked."""

import time
from concurrent.futures import ThreadPoolExecutor

from ansible_collections.binabik.brain.plugins.module_utils._deploy import guard
from ansible_collections.binabik.brain.plugins.module_utils._deploy.swap import Swap
from ansible_collections.binabik.brain.plugins.module_utils._session import missions
from tests.support.missions import Progress, journal
from tests.support.reports import everything_in, results
from tests.support.waiting import wait_for


def test_a_busy_brain_is_shown_deferred_waited_for_and_interrupted_only_on_request(host, brains, monkeypatch):
    two = brains("busy", "idle")
    host.converge(instances=two)
    mission, ids = host.start_mission("busy"), host.ids()
    with monkeypatch.context() as patch:
        patch.delattr(guard, "activity_of")
        assert not host.converge(instances=two).changed, "a run with nothing to do looks for no mission"

    planned = host.converge(check=True, instances=two, env={"V": "1"})
    assert planned.row("busy").mission.startswith("busy since 20") and not planned.row("idle").mission
    assert mission in "\n".join(planned.lines())

    report = host.converge(instances=two, env={"V": "1"}, wait_idle=0)
    assert results(report) == {"busy": "deferred", "idle": "done"} and not report.failed
    assert mission in report.row("busy").waiting_for and ("busy", "deferred") in journal(host)
    named = host.converge(instances=two, env={"V": "1"}, wait_idle=0, only="busy")
    assert "brain_interrupt=true" in named.errors[0] and not named.changed
    assert host.ids().keys() == ids.keys() and host.ids()["busy"] == ids["busy"]

    progress = Progress(waiting=host.finish_mission)
    assert results(host.converge(instances=two, env={"V": "1"}, request={"progress": progress})) == {"busy": "done"}
    assert progress.about("waiting up to 120 s") == ["busy"] and host.missions("busy")[mission] == "completed"

    mission = host.start_mission("busy")
    report = host.converge(instances=two, env={"V": "2"}, only="busy", interrupt=True)
    assert results(report) == {"busy": "done"} and "its mission was ended" in everything_in(report)
    assert host.missions("busy")[mission] == "halted" and ("busy", "mission ended") in journal(host)


def test_others_work_on_the_host_during_the_wait_and_their_work_stays(host, brains):
    a, b = brains("a", "b")
    host.converge(instances=[a, b])
    host.start_mission("a")
    progress = Progress()
    with ThreadPoolExecutor() as pool:
        changed = [{**a, "env": {"BY": "first"}}, b]
        first = pool.submit(host.converge, instances=changed, request={"progress": progress})
        wait_for(lambda: progress.about("waiting") or first.done())
        second = host.converge(instances=[a, {**b, "env": {"BY": "second"}}], only="b", lock_timeout=20)
        assert results(second) == {"b": "done"}
        host.finish_mission("a")
        assert results(first.result()) == {"a": "done"}
    assert (host.env("a")["BY"], host.env("b")["BY"]) == ("first", "second")
    assert not host.converge(instances=[changed[0], {**b, "env": {"BY": "second"}}]).changed


def test_a_mission_that_begins_while_the_swap_is_prepared_is_seen(host, brains, monkeypatch):
    two = brains("a", "b")
    host.converge(instances=two)
    prepare = Swap.prepare

    def prepare_slowly(session, plan, step, *more):
        swap = prepare(session, plan, step, *more)
        if step.name == "a":
            host.start_mission("a")
        return swap

    monkeypatch.setattr(Swap, "prepare", prepare_slowly)
    progress = Progress()
    report = host.converge(
        instances=two, image=host.variant(), wait_idle=0, bake_time=0.1, request={"progress": progress}
    )
    assert results(report) == {"a": "deferred", "b": "done"}
    assert progress.about("baking") == ["b"], "the next brain is the canary"
    assert host.ids().keys() == {"a", "b"} and "halted" not in host.missions("a").values()
    assert not list((host.shared / "brain").glob("a.*"))


def test_what_depends_on_a_busy_brain_waits_with_it(host, brains):
    a, b = brains("a", "b", memory="admin")
    host.converge(instances=[a, b], secret_env={"MEMORY_TOKEN": "the-first-token-of-memory"})
    host.start_mission("a")
    ids, token = host.ids(), {"MEMORY_TOKEN": "the-second-token-of-memory"}
    successor = [{"name": "a", "state": "absent"}, b, *brains("c", port=host.port("a"))]
    report = host.converge(instances=successor, secret_env={"MEMORY_TOKEN": "the-first-token-of-memory"}, wait_idle=0)
    assert results(report) == {"a": "deferred", "c": "deferred"}
    report = host.converge(instances=[a, b], secret_env=token, wait_idle=0)
    assert results(report) == dict.fromkeys(["memory", "a", "b"], "deferred") and host.ids() == ids

    report = host.converge(
        instances=[a, b], secret_env=token, request={"progress": Progress(waiting=host.finish_mission)}
    )
    assert results(report) == dict.fromkeys(["memory", "a", "b"], "done")
    assert "halted" not in host.missions("a").values() and host.streams("a")["memory"]


def test_the_log_and_the_contract_tell_where_the_database_does_not(host, brains, monkeypatch):
    one = brains("a", env={"STANDIN_MISSION_LAYOUT": "coded"})
    host.converge(instances=one)

    def mission(**contract):
        return host.converge(check=True, instances=one, env={"V": "1"}, contract=contract).row("a").mission

    host.start_mission("a")
    assert mission().startswith("unknown (its database shows no finished mission")
    query = "SELECT id FROM missions EXCEPT SELECT mission FROM mission_events WHERE code = 8"
    assert mission(mission_query=query).startswith("busy (m-")
    assert [mission(mission_command=f"exit {code}")[:7] for code in (0, 75, 1)] == ["", "busy", "unknown"]
    host.start_mission("a", planner=True)
    assert mission().startswith("busy since")

    monkeypatch.setattr(missions, "_LOG_WINDOW", 0)
    report = host.converge(instances=one, env={"V": "1"})
    assert results(report) == {"a": "done"} and "a: taken to be idle" in everything_in(report)


def test_the_log_of_a_finished_mission_keeps_nobody_waiting(host, brains, monkeypatch):
    host.converge(instances=brains("a"))
    host.start_mission("a", seconds=0, planner=True)
    monkeypatch.setattr(missions, "_WRITE_LAG", 0)
    time.sleep(0.01)
    assert results(host.converge(instances=brains("a"), env={"V": "1"}, wait_idle=0)) == {"a": "done"}
