"""What cannot start stops no brain."""

import pytest

from tests.support.missions import Progress, client_of
from tests.support.reports import everything_in, results


@pytest.fixture
def deploy(host):
    def run(instances, **settings):
        progress = Progress()
        report = host.converge(instances=instances, rehearse=True, request={"progress": progress}, **settings)
        return report, progress.about("rehearsing")

    return run


def test_a_bad_image_override_or_schema_fails_no_request(host, brains, deploy):
    two = brains("a", "b")
    assert deploy(two)[1] == []
    host.write_rows("a", 5)
    ids, started = host.ids(), host.inspect("a")["State"]["StartedAt"]
    cases = {
        "ModuleNotFoundError": {"image": host.variant(crash_at_start=True)},
        "written by a newer build": {"image": host.variant(schema=1)},
        "crashed after opening": {"image": host.variant(schema=3, crash_after_store=True)},
        "brain_contract.manifest_mount": {"image": host.variant(list_key="mcp")},
        "brain_contract.planner_model_key": {"contract": {"planner_model_key": "llm.name"}},
    }
    with client_of(host, "a") as answers:
        for sign, settings in cases.items():
            report, rehearsed = deploy(
                brains("a", "b", planner_model="m") if "contract" in settings else two, **settings
            )
            assert results(report) == {"a": "failed", "b": "not begun"} and rehearsed == ["a"]
            assert sign in everything_in(report) and "No brain was stopped" in report.errors[0]
    assert answers and all(answers)
    assert (host.ids(), host.inspect("a")["State"]["StartedAt"], host.rows("a")) == (ids, started, 5)
    assert sorted(path.name for path in (host.shared / "brain").iterdir()) == ["a", "b"]


def test_each_combination_is_rehearsed_once_and_offline(host, brains, deploy, monkeypatch):
    from ansible_collections.binabik.brain.plugins.module_utils._docker.engine import Engine

    three = [*brains("a", "b"), *brains("c", planner="groq")]
    deploy(three)
    assert deploy(three, env={"V": "1"})[1] == []

    requests, create = [], Engine.create
    monkeypatch.setattr(Engine, "create", lambda *args: (requests.append(args[2]), create(*args))[1])
    report, rehearsed = deploy(three, env={"V": "1"}, image=host.variant())
    assert sorted(rehearsed) == ["a", "c"] and set(results(report).values()) == {"done"} and not report.warnings
    offline = [each["HostConfig"] for each in requests if "binabik.helper" in each["Labels"] and each.get("Env")]
    assert [(each["NetworkMode"], each["PortBindings"]) for each in offline] == [("none", {})] * 2
    writable = [mount["Source"] for each in offline for mount in each["Mounts"] if not mount["ReadOnly"]]
    assert len(writable) == 2 and all(".partial-" in source for source in writable)


def test_a_profiles_file_that_was_broken_in_place_is_found_before_the_stop(host, brains, deploy):
    profiles = host.root / "prompts" / "system_prompts.default.yaml"
    profiles.parent.mkdir(parents=True)
    profiles.write_text("{a: {}}")
    deploy(brains("a"))
    profiles.write_text("{a: {extends: nothing}}")
    report, _ = deploy(brains("a"), env={"V": "1"})
    assert report.row("a").failed_rehearsal and "unknown extends" in everything_in(report)


def test_a_timeout_counts_only_if_the_running_image_boots_offline(host, brains, deploy):
    deploy(brains("a"))
    report, _ = deploy(brains("a"), image=host.variant(never_ready=True), ready_timeout=3)
    assert "failed the rehearsal: not ready after 3 s" in report.errors[0]

    deploy(brains("b"), image=host.variant(needs_network=True))
    report, _ = deploy(brains("b"), image=host.variant(needs_network=True), ready_timeout=5)
    assert results(report) == {"b": "done"} and "its rehearsal proved nothing" in everything_in(report)
