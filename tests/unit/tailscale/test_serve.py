import pytest
from hypothesis import given
from hypothesis import strategies as st

from ansible_collections.binabik.brain.plugins.module_utils._tailscale import serve
from ansible_collections.binabik.brain.plugins.module_utils._tailscale.localapi import LocalApi, Tailnet
from tests.support.simulated import SimulatedHost, faults

NODE = "node.example.ts.net"
FOREIGN = {
    "TCP": {"1": {"HTTPS": True}, "2": {"HTTPS": True}, "3": {"TCPForward": "127.0.0.1:22"}, "4": {"HTTPS": True}},
    "Web": {
        f"{NODE}:1": {"Handlers": {"/": {"Text": "theirs"}}},
        f"{NODE}:2": {"Handlers": {"/docs": {"Path": "/srv"}}},
        f"{NODE}:4": {"Handlers": {"/public": {"Text": "theirs"}}},
    },
    "AllowFunnel": {f"{NODE}:4": True},
    "Foreground": {"session": {"TCP": {"5": {"HTTPS": True}}}},
    "Newer": {"kept": True},
}
entries = st.dictionaries(st.integers(1, 8), st.sampled_from(["http://127.0.0.1:8001", "tcp://127.0.0.1:9103"]))


@given(st.lists(entries, max_size=3))
def test_foreign_entries_survive_any_history_of_ours(history):
    config, owned = FOREIGN, {}
    for wanted in [*history, {}]:
        config, owned = serve.edited(config, NODE, owned, wanted), wanted
        assert all(serve.target_at(config, NODE, port) == wanted.get(port) for port in (6, 7, 8))
        assert "/" not in config["Web"][f"{NODE}:4"]["Handlers"]
    assert config == FOREIGN


@pytest.fixture
def sim(tmp_path):
    host = SimulatedHost(tmp_path)
    host.tailnet = Tailnet(NODE, https=True)
    return host


def served(sim, *instances, **settings):
    plan = sim.apply(instances=[{"robot": "rap-1", **each} for each in instances], **settings)
    sim.state.serve = {str(port): list(entry) for port, entry in plan.serve.wanted.items()}
    return {name: port for port, (name, _) in plan.serve.wanted.items()}


def test_who_gets_443(sim):
    a, b, c = {"name": "a", "https": False}, {"name": "b"}, {"name": "c"}
    assert served(sim, a, b, c) == {"b": 443, "c": 8003, "memory": 9103}
    assert served(sim, c, b, {"name": "a"}) == {"a": 8001, "b": 443, "c": 8003, "memory": 9103}
    assert served(sim, {**c, "primary": True}) == {"a": 8001, "b": 8002, "c": 443, "memory": 9103}
    assert served(sim, a, b, {**c, "https_port": 8443}) == {"b": 443, "c": 8443, "memory": 9103}


def test_open_memory_is_not_forwarded_nor_a_port_that_is_published_everywhere(sim):
    everywhere = {"name": "b", "bind": "0.0.0.0"}
    assert served(sim, {"name": "a"}, everywhere, memory={"auth": "none"}) == {"a": 443}


def test_brains_that_never_asked_for_https_deploy_without_it(sim):
    sim.tailnet = Tailnet(NODE, https=False)
    plan = sim.plan(instances=[{"name": "a", "robot": "rap-1"}])
    assert not faults(plan) and not plan.serve.causes and "HTTPS Certificates" in plan.warnings.lines()[0]


@pytest.mark.parametrize(
    "targets", [("tcp://127.0.0.1:1", "http://127.0.0.1:2"), ("http://127.0.0.1:2", "tcp://127.0.0.1:1")]
)
def test_a_port_changes_between_tcp_and_https(tailscale, targets):
    api, name, (before, after) = LocalApi(str(tailscale.path)), "host.example.ts.net", targets
    api.edit(lambda config: serve.edited(config, name, {}, {9103: before}))
    config = api.edit(lambda config: serve.edited(config, name, {9103: before}, {9103: after}))
    assert serve.target_at(config, name, 9103) == after
