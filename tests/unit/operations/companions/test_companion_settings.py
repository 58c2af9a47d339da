"""The companions' settings and small parsers, with no engine."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from ansible_collections.binabik.brain.plugins.action.companion import declared
from ansible_collections.binabik.brain.plugins.module_utils._base.errors import BrainError, Refused
from ansible_collections.binabik.brain.plugins.module_utils._operations.companions.service import published
from ansible_collections.binabik.brain.plugins.module_utils._operations.companions.systems import SETTINGS
from ansible_collections.binabik.brain.plugins.module_utils._operations.companions.v42.jobs import modes
from ansible_collections.binabik.brain.plugins.module_utils._operations.companions.v42.upgrade import ImageMigrations
from ansible_collections.binabik.brain.plugins.module_utils._settings.fields import settings_of

LEAST = {"brain_v42": {"image": "v42:prod-0035dca8"}, "agentibrain": {"api_image": "api:1", "ops_image": "ops:1"}}
ANYTHING = st.recursive(
    st.none() | st.booleans() | st.integers() | st.text(),
    lambda inner: (
        st.lists(inner) | st.dictionaries(st.sampled_from(["name", "url", "key", "image", "families"]), inner)
    ),
    max_leaves=5,
)


def names(system):
    return [setting.name for setting in settings_of(SETTINGS[system].Settings)]


@pytest.mark.parametrize(
    ("system", "settings", "fault"),
    [
        ("brain_v42", {"image": None}, "brain_v42_image: is required"),
        ("brain_v42", {"image": "ghcr.io/hawkixs/brain-v42:prod-latest"}, "must be pinned"),
        ("brain_v42", {"image": "registry:5000/brain-v42"}, "must be pinned"),
        ("brain_v42", {"clients": ["a", {"name": "a"}]}, "names a more than once"),
        ("brain_v42", {"clients": ["--help"]}, "clients.1.name: must be"),
        ("brain_v42", {"clients": [{"name": "a", "families": ["admin"]}]}, "must be one of read"),
        ("brain_v42", {"clients": [{"name": "a", "families": "read,elevate"}]}, "elevate only on its own"),
        ("brain_v42", {"rotate_clients": "b"}, "b is not in brain_v42_clients"),
        ("brain_v42", {"secret_env": {"brain_mcp_http_token": "canary"}}, "follows from the role's own settings"),
        ("brain_v42", {"reranker": {"url": "http://a", "backend": "shim", "key": "canary"}}, "reranker.key: the shim"),
        ("brain_v42", {"reranker": {"url": "http://a", "backend": "voyage", "model": "a/b"}}, "Found 3 faults"),
        ("brain_v42", {"reranker": {"url": "https://openrouter.ai/api", "model": "b"}}, "<author>/<name>"),
        ("brain_v42", {"jobs": {"embedding_backfill": True}}, "needs brain_v42_embeddings"),
        ("brain_v42", {"jobs": {"session_sweep": "wet"}}, "must be one of off, dry, on"),
        ("brain_v42", {"clients": [{"name": "a", "projects": ["a,b"]}]}, "must be a project key"),
        ("brain_v42", {"prot": 1}, "brain_v42_prot"),
        ("agentibrain", {"api_image": "api:dev"}, "must be pinned"),
        ("agentibrain", {"mcp": {"image": "mcp:1"}}, "agentibrain_mcp.key: is required"),
        ("agentibrain", {"mcp": {"image": "mcp:1", "key": ""}}, "agentibrain_mcp.key: must be 16"),
        ("agentibrain", {"token": "canary,canary-canary"}, "agentibrain_token: must be 16"),
        ("agentibrain", {"env": {"BRAIN_VERIFIER_ENABLED": True}}, "follows from the role's own settings"),
        ("agentibrain", {"clickhouse": {"url": "http://a:canary@b", "table": "t; DROP"}}, "Found 2 faults"),
        ("agentibrain", {"amygdla": True}, "did you mean amygdala"),
    ],
)
def test_a_fault_is_named_without_its_value(system, settings, fault):
    with pytest.raises(Refused) as refusal:
        SETTINGS[system].parse({**LEAST[system], **settings})
    assert fault in str(refusal.value) and "canary" not in str(refusal.value)


@given(st.sampled_from([(system, name) for system in SETTINGS for name in names(system)]), ANYTHING)
def test_any_value_is_taken_or_refused_by_name(setting, value):
    system, name = setting
    try:
        SETTINGS[system].parse({**LEAST[system], name: value})
    except Refused as refusal:
        assert all(fault.key.startswith(f"{system}_{name}") for fault in refusal.faults)


def test_a_misspelt_variable_is_refused_and_other_ones_are_not():
    variables = {"agentibrain_api_image": "api:dev@sha256:" + "0" * 64, "agentibrain_ops_image": "ops:1"}
    others = ("result", "feed", "server", "client_directory", "hosts", "mcp_key", "api_digest", "vault_token")
    assert declared("agentibrain", variables | {f"agentibrain_{name}": "x" for name in others}, str).keys() == {
        "api_image",
        "ops_image",
    }
    with pytest.raises(Refused, match="did you mean verifier"):
        declared("agentibrain", {**variables, "agentibrain_verifer": "true"}, str)


def test_only_the_job_that_upstream_runs_is_on_by_default():
    def running(**settings):
        found = modes(SETTINGS["brain_v42"].parse({**LEAST["brain_v42"], **settings}))
        return {name: mode for name, mode in found.items() if mode != "off"}

    assert (running(), running(graph=True)) == ({}, {"graph_inventory": "on"})
    assert running(jobs={"session_sweep": "dry", "claim_verify": True}) == {
        "session_sweep": "dry",
        "claim_verify": "on",
    }
    assert running(jobs={"session_sweep": True}, state="absent") == {}


def test_alembics_history_gives_the_head_and_its_ancestors():
    history = "b, c -> d (head) (mergepoint), Join a -> z, twice\na -> b, \na -> c, C\n<base> -> a (branchpoint), A\n"
    assert ImageMigrations.from_history(history) == ImageMigrations("d", frozenset("abcd"))
    with pytest.raises(BrainError, match="2 heads"):
        ImageMigrations.from_history("a -> b (head), B\na -> c (head), C\n")


@pytest.mark.parametrize(
    ("addresses", "bound"),
    [
        (["127.0.0.1"], ["127.0.0.1"]),
        (["127.0.0.2"], ["127.0.0.1", "127.0.0.2"]),
        (["0.0.0.0", "127.0.0.2"], ["0.0.0.0"]),
    ],
)
def test_loopback_is_always_published_and_no_port_twice(addresses, bound):
    assert [binding.address for binding in published(1, 2, *addresses)] == bound
