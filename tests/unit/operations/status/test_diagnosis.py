"""From evidence to findings, for the cases that need no engine."""

import json
from dataclasses import replace
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from ansible_collections.binabik.brain.plugins.module_utils._base.errors import Refused
from ansible_collections.binabik.brain.plugins.module_utils._deploy.probe import Readiness
from ansible_collections.binabik.brain.plugins.module_utils._docker.spec import Container, Spec
from ansible_collections.binabik.brain.plugins.module_utils._operations.status.diagnose import diagnose
from ansible_collections.binabik.brain.plugins.module_utils._operations.status.evidence import (
    Evidence,
    Server,
    ServerLists,
)
from ansible_collections.binabik.brain.plugins.module_utils._operations.status.findings import CATALOGUE
from ansible_collections.binabik.brain.plugins.module_utils._operations.status.log_parser import summarize_log
from ansible_collections.binabik.brain.plugins.module_utils._operations.status.report import HostStatus
from ansible_collections.binabik.brain.plugins.module_utils._settings.contract import Contract
from ansible_collections.binabik.brain.plugins.module_utils._settings.fields import Invalid, read_options
from ansible_collections.binabik.brain.plugins.module_utils._settings.instance import Mount
from ansible_collections.binabik.brain.plugins.module_utils._settings.status import StatusOptions

# These addresses are reserved for documentation, and nothing here dials them.
ADDRESS, OTHER_ADDRESS = "192.0.2.1", "192.0.2.2"
ARM, MEMORY, EXTRA = Server("arm", "robot", ""), Server("memory", "memory", ""), Server("extra server 1", "other", "")
KEYS = "brain-alpha: 5/7 credentials (3 from store, 2 from environment) | absent (optional) OPENAI_API_KEY"
STORE = "brain_store_ready path=/app/data/brain.db schema=2->2 loaded={} invalidated=0 interrupted=0 wal_bytes=0"
NO_HEADER = "memory attached WITHOUT its Authorization header"
GOOGLE = {"BINABIK_SECRETS_BACKEND": "google", "OPERATOR_KEY": "k", "RVC_EVENT_SECRET": "s"}


def row(name="a", *, lines=(), env=None, hosts=None, live=None, now=(ADDRESS,), attached=None, **measured):
    """A healthy brain's row, but for what the arguments say."""
    hosts = {"rap-1": ADDRESS} if hosts is None else hosts
    spec = Spec("image", {"ROBOT_HOST": "rap-1", **(env or {})}, (), (), 30, hosts)
    container = Container("id", name, spec, "image", "running", "2026-01-01T00:00:00Z", 0, 0, "no", {})
    healthy = Evidence(
        replace(container, **live or {}),
        uptime=3600,
        readiness=Readiness(6, {"arm": True, "memory": True, **(attached or {})}),
        answers={ARM: 200, MEMORY: ""},
        memory=200,
        sends_token=True,
        log=summarize_log([KEYS, STORE, *lines]),
    )
    return diagnose(name, replace(healthy, **measured), {"rap-1": list(now)})


@pytest.mark.parametrize(
    ("facts", "verdict", "codes"),
    [
        ({}, "alive", ""),
        ({"live": {"status": "paused"}}, "broken", "paused"),
        ({"readiness": "timed out"}, "broken", "not_ready"),
        ({"restarted_during_probe": True}, "broken", "crash_loop"),
        ({"live": {"restart_count": 9}, "uptime": 20}, "broken", "crash_loop"),
        ({"live": {"restart_count": 9}}, "degraded", "crashed"),
        ({"attached": {"arm": False}}, "degraded", "not_attached"),
        ({"attached": {"memory": False}}, "degraded", "not_attached"),
        ({"attached": {"arm": False}, "hosts": {}}, "degraded", "robot_unresolved not_attached"),
        ({"answers": {ARM: "timed out"}, "now": ()}, "degraded", "robot_unresolved"),
        ({"answers": {ARM: "timed out"}, "now": [OTHER_ADDRESS]}, "degraded", "robot_address_changed"),
        ({"now": [OTHER_ADDRESS, ADDRESS]}, "alive", ""),
        ({"now": ()}, "alive", ""),
        ({"now": ["127.0.1.1"], "hosts": {"rap-1": "host-gateway"}}, "alive", ""),
        ({"answers": {ARM: 401}}, "alive", ""),
        ({"answers": {ARM: 404}}, "degraded", "server_silent"),
        ({"answers": {ARM: 200, EXTRA: "timed out"}, "attached": {"x": False}}, "degraded", "server_silent"),
        ({"answers": {ARM: 200, EXTRA: 401}, "attached": {"x": False}}, "degraded", "not_attached"),
        ({"memory": "memory is not running"}, "degraded", "memory_unreachable"),
        ({"lines": [NO_HEADER], "sends_token": False}, "alive", ""),
        ({"lines": [NO_HEADER], "sends_token": False, "memory": 401}, "degraded", "memory_token_rejected"),
        ({"lines": [NO_HEADER]}, "degraded", "header_missing"),
        ({"lines": ["no MCP servers resolved"]}, "degraded", "no_servers"),
        ({"lines": [f"{KEYS} | STORE MISCONFIGURED"], "env": GOOGLE}, "degraded", "store_misconfigured"),
        ({"lines": [f"{KEYS} | store unavailable"], "env": GOOGLE}, "degraded", "store_unavailable"),
        ({"env": {**GOOGLE, "GROQ_API_KEY": "a fallback"}}, "alive", "own_keys_from_environment"),
        ({"env": {**GOOGLE, "RVC_EVENT_SECRET": "", "GROQ_API_KEY": "k"}}, "degraded", "keys_from_environment"),
        ({"log": "the driver does not support reading"}, "degraded", "log_unreadable"),
        ({"name": "memory"}, "alive", "memory_open"),
    ],
)
def test_findings(facts, verdict, codes):
    found = row(**facts)
    assert (found.verdict, [finding.code for finding in found.findings]) == (verdict, codes.split())


def test_what_could_not_be_measured_says_so():
    found = row(log=summarize_log([]), answers={}, manifest_error="it is gone", memory="timed out")
    assert found.credentials == found.last_stop == "unreadable: no boot line in its log"
    assert (found.robot, found.memory) == ("unreadable: it is gone", "unreadable: timed out")


@given(st.text(), st.text())
def test_nothing_but_counts_and_key_names_is_taken_from_a_log(before, after):
    log = summarize_log([f"{before} canary {KEYS} | IDENTITY REFUSED: canary {after}".replace("\n", " ")])
    assert log.credentials == f"{KEYS.partition(': ')[2]} | IDENTITY REFUSED"


def test_brains_with_one_finding_share_its_lines():
    lines = HostStatus(brains=[row(name, now=[OTHER_ADDRESS]) for name in "ab"]).lines()
    assert lines.count("  Fix: run site with -e brain_only=a,b.") == 1


def test_a_brain_cannot_write_to_the_terminal():
    assert "\x1b" not in "".join(HostStatus(brains=[row(attached={"\x1b[2J": False})]).lines())


def test_servers_come_from_what_the_container_was_given(tmp_path):
    servers = [
        {"name": "arm", "url": "http://${ROBOT_HOST}:9300/sse"},
        {"name": "neighbour", "url": "http://rap-10:9300/sse"},
        {"name": "lessons", "url": "${MEMORY_URL}", "header": "Authorization: Bearer ${MEMORY_AUTH_TOKEN}"},
        {"name": "unset", "url": "${NOTHING}"},
    ]
    (tmp_path / "m.yaml").write_text(json.dumps({"servers": servers}))
    env = {
        "ROBOT_HOST": "rap-1",
        "MEMORY_URL": "http://m/sse",
        "MEMORY_AUTH_TOKEN": "t",
        "EXTRA_MCP_SERVERS": "http://x",
    }
    spec = Spec("image", env, (Mount(str(tmp_path / "m.yaml"), "/app/config/robot.yaml"),), (), 30)
    assert ServerLists(Contract()).of(spec) == [
        Server("arm", "robot", "http://rap-1:9300/sse"),
        Server("neighbour", "other", "http://rap-10:9300/sse"),
        Server("lessons", "memory", "http://m/sse", "Authorization: Bearer t"),
        Server("extra server 1", "other", "http://x"),
    ]
    (tmp_path / "m.yaml").unlink()
    with pytest.raises(Invalid, match="is gone"):
        ServerLists(Contract()).of(spec)


@pytest.mark.parametrize(("level", "count"), [(None, 0), ("broken", 1), ("degraded", 2)])
def test_the_failing_verdict_includes_worse_ones(level, count):
    status = HostStatus(brains=[row("a"), row("b", memory=401), row("c", restarted_during_probe=True)])
    verdicts = {each.name: each.verdict for each in status.containers}
    assert len(read_options(StatusOptions, {"status_fail_on": level}).failures(verdicts)) == count


def test_bad_options_are_refused_together():
    with pytest.raises(Refused, match=r"(?s)2 faults.*brain_status_timeout.*brain_status_format"):
        read_options(StatusOptions, {"status_timeout": "soon", "status_format": "xml"})


def test_the_manual_lists_every_finding():
    manual = (Path(__file__).parents[4] / "docs/status.md").read_text()
    assert [code for code in CATALOGUE if f"`{code}`" not in manual] == []
