"""The audit of a live host passes where customers are apart, and finds each breach that is planted there."""

import time
from types import SimpleNamespace

import pytest

from ansible_collections.binabik.brain.plugins.module_utils._operations.audit import isolation
from ansible_collections.binabik.brain.plugins.module_utils._operations.audit.host import audit_host
from ansible_collections.binabik.brain.plugins.module_utils._operations.rotation import survey
from ansible_collections.binabik.brain.plugins.module_utils._plan.request import Request
from ansible_collections.binabik.brain.plugins.module_utils._settings.validate import parse_host
from tests.engine.operations.rotation.test_customers import MEMORY_ONLY, brain
from tests.support.playbooks import run_playbook
from tests.support.releases import FIRST_RELEASE, environment_for, export_commit

ACME, BOLT, MAIN = brain("acme", customer="acme"), brain("bolt", customer="bolt"), brain("main")
SETTINGS = {"instances": [ACME, BOLT, MAIN], "manifests": {"r1": MEMORY_ONLY}, "settle_time": 0}


def audit(host, **settings):
    return audit_host(parse_host(host.settings(**{**SETTINGS, **settings})), Request())


def found(host, **settings):
    return {(finding.subject, finding.check) for finding in audit(host, **settings).findings}


@pytest.fixture(scope="module")
def apart(new_host):
    with new_host() as host:
        assert not host.converge(**SETTINGS).failed
        yield host


def test_a_host_with_the_defaults_passes_every_check(apart, monkeypatch):
    report = audit(apart)
    assert (report.findings, report.customers) == ([], {"acme": ["acme"], "bolt": ["bolt"]})
    assert {check.result for check in report.checks} == {"passed"}
    made = {check.check for check in report.checks if check.subject == "bolt"}
    assert made >= {"confinement", "data mode", "key", "memory", "mount", "network", "shared secret"}
    monkeypatch.setattr(survey, "time", SimpleNamespace(time=lambda: time.time() + 91 * 86400))
    assert found(apart) == {(subject, "secret age") for subject in ("", "acme", "bolt")}


def test_a_route_to_another_brain_is_found(apart):
    bridge, bolt = apart.client.networks.get("bridge"), apart.container("bolt")
    bridge.connect(bolt)
    try:
        [finding] = [one for one in audit(apart).findings if one.check == "network"]
    finally:
        bridge.disconnect(bolt)
    assert finding.subject == "bolt" and finding.text.startswith("reaches main at ")


def test_mounts_borrowed_keys_and_a_token_that_outlived_its_brain_are_found(host, monkeypatch):
    # A plain directory stands in for the one with the Docker socket.
    monkeypatch.setattr(isolation, "_DOCKER_SOCKETS", [str(host.directory / "run/docker.sock")])
    sources = [host.root / "secrets", host.shared / "brain/acme", host.shared, host.directory / "run"]
    for directory in sources:
        directory.mkdir(parents=True, exist_ok=True)
    (key := host.directory / "key.json").write_text("{}")
    mounts = [{"source": str(source), "target": f"/mnt/{number}"} for number, source in enumerate(sources)]
    shares = {"share": ["GOOGLE_APPLICATION_CREDENTIALS"]}
    settings = {
        "instances": [{**ACME, **shares}, {**BOLT, "mounts": mounts}, {**MAIN, "memory": "scoped"}],
        "env": {"GOOGLE_APPLICATION_CREDENTIALS": str(key)},
        "secret_env": {"GROQ_API_KEY": "the-hosts-key", "MEMORY_ROBOT_TOKENS": "rap-main:token-of-main"},
    }
    assert not host.converge(**{**SETTINGS, **settings}).failed
    texts = [f"{one.subject} {one.text}" for one in audit(host, **settings).findings]
    assert len([text for text in texts if text.startswith("bolt mounts ")]) == 4
    assert "acme has the same GOOGLE_APPLICATION_CREDENTIALS as main" in texts
    assert "bolt has the same GROQ_API_KEY as acme, main" in texts
    settings["instances"][2] = {"name": "main", "state": "absent"}
    assert not host.converge(**{**SETTINGS, **settings}).failed
    assert ("", "left behind") in found(host, **settings)


@pytest.mark.long
def test_a_host_that_the_first_release_left_fails(host, tmp_path):
    settings = {**SETTINGS, "instances": [ACME, BOLT]}
    new = ("bake_time", "rehearse")
    variables = {key: one for key, one in host.variables(**settings).items() if key.removeprefix("brain_") not in new}
    environ = {**host.environ, **environment_for(export_commit(FIRST_RELEASE, tmp_path))}
    run = run_playbook(host.directory, "site", variables, environ=environ)
    assert run.rc == 0, run.output
    breaches = ("confinement", "key", "memory", "mount", "network", "shared secret")
    assert found(host, **settings) >= {(name, check) for name in ("acme", "bolt") for check in breaches}
