import datetime
import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from ansible_collections.binabik.brain.plugins.module_utils._base.errors import Refused
from ansible_collections.binabik.brain.plugins.module_utils._settings.environment import robot_tokens
from ansible_collections.binabik.brain.plugins.module_utils._settings.fields import settings_of
from ansible_collections.binabik.brain.plugins.module_utils._settings.host import Host
from ansible_collections.binabik.brain.plugins.module_utils._settings.instance import Instance
from ansible_collections.binabik.brain.plugins.module_utils._settings.overrides import overrides_of
from ansible_collections.binabik.brain.plugins.module_utils._settings.validate import parse_host


def only_fault(raw):
    with pytest.raises(Refused) as refusal:
        parse_host(raw)
    (fault,) = refusal.value.faults
    return str(fault)


@pytest.mark.parametrize(
    ("instance", "message"),
    [
        ({"name": "memory"}, "memory: name: is reserved"),
        ({"name": None}, "instance 1: name: is required"),
        ({"OPERATOR_KEY=hunter2": None}, "a: OPERATOR_KEY...: unknown key"),
        ({"\x1b[2J": 1}, "a: \\x1b[2J: unknown key"),
        ({"profile": "a\u202eb"}, "a: profile: must be one line, with no control characters"),
        ({"port": 16**5000}, "a: port: must be a whole number"),
        ({"bind": "::1%a b"}, "a: bind: must be an IP address"),
        ({"image": "../containers/a"}, "a: image: must be an image reference"),
        ({"limits": {"memory": "999999999999g"}}, "a: limits.memory: is more than Docker can count"),
        ({"overrides": {"observability.shutdown_budget_s": "nan"}}, "a: overrides.observability.shutdown_budget_s: m"),
        ({"name": "../up"}, "instance 1: name: must be up to 63"),
        ({"robot": "http://rap-1"}, "a: robot: must be a host name"),
        ({"robot": "localhost"}, "a: robot_id: is required"),
        ({"robot": "localhost", "robot_id": "rap.1"}, "a: robot_id: must be letters"),
        ({"robot": "127.0.1"}, "a: robot: is not an IP address"),
        ({"port": True}, "a: port: must be a whole number"),
        ({"port": 9103}, "a: port: 9103 is memory's port"),
        ({"planner": "openai"}, "must be one of anthropic, groq"),
        ({"planner_model": 4.10}, "must be text"),
        ({"memory": False}, "must be one of admin, scoped, none"),
        ({"primary": True, "https_port": 8443}, "a: primary: is served on 443"),
        ({"reasoners": {"chat": False}}, "did you mean chat_llm?"),
        ({"reasoners": {"planner": False}, "overrides": {"reasoners.planner": True}}, "contradicts"),
        ({"models": False, "reasoners": {"chat_llm": True}}, "reasoners.chat_llm: contradicts models: false"),
        ({"overrides": {"agent": {"steps": 1}}}, "write nested keys with dots"),
        ({"overrides": {"observability.shutdown_budget_s": 28}}, "a stop may take 31 s"),
        ({"servers": ["http://rap-1:9240/sse"]}, "a: servers.1: is the world service"),
        ({"servers": "http://rap-1/sse"}, "must be a list"),
        ({"limits": {"memory": 512}}, "limits.memory: must be a size"),
        ({"env": {"ROBOT_ID": "x"}}, "use the instance's robot_id setting"),
        ({"env": {"GROQ_API_KEY": "x"}}, "move it to brain_instance_secrets"),
        ({"identity": {"store": "google", "project": "acme-dev"}}, "a: memory: must be stated beside an identity"),
    ],
)
def test_each_mistake_in_an_instance_gets_one_message(instance, message):
    assert message in only_fault({"instances": [{"name": "a", "robot": "rap-1", **instance}]})


@pytest.mark.parametrize(
    ("raw", "message"),
    [
        ({"env": {"MODE": 0o755}}, "brain_env.MODE: must be text"),
        ({"env": {"DAY": datetime.date(2026, 1, 1)}}, "brain_env.DAY: must be text"),
        ({"secret_env": {"PEM": "hunter2\nhunter2"}}, "brain_secret_env.PEM: must be one line"),
        ({"secret_env": {"KEY=hunter2": None}}, "brain_secret_env.KEY...: must be a variable name"),
        ({"secret_env": "KEY=hunter2"}, "must be a mapping"),
        ({"secret_env": {"OPERATOR_KEY": "hunter2"}}, "needs 16 characters"),
        ({"secret_env": {"A": "hunter2"}, "env": {"A": "1"}}, "is in brain_secret_env too"),
        ({"instance_secrets": {"mian": {}}, "instances": [{"name": "main"}]}, "did you mean main?"),
        ({"instances": [{"name": "a"}, {"name": "a"}]}, "a: name: a is taken"),
        ({"instances": [{"name": name, "primary": True} for name in "ab"]}, "b: primary: 443 is taken by a"),
        ({"instances": [{}] * 1001}, "limit of 1000 instances"),
        ({"instances": {"a": {}}}, "must be a list of instances"),
        (
            {"manifests": {"arm": {"servers": [{"name": "a", "url": "http://a/", "block": []}]}}},
            "did you mean blocking?",
        ),
        ({"memory": {"prot": 1}}, "brain_memory.prot: unknown key; did you mean port?"),
        ({"memory": {"env": {"API_KEY": "hunter2"}}}, "move it to secrets/memory.env"),
        ({"only": " "}, "brain_only: is empty"),
        ({"shared": "relative"}, "must start with / or ~/"),
    ],
)
def test_each_mistake_in_a_host_gets_one_message_without_its_value(raw, message):
    fault = only_fault(raw)
    assert message in fault and "hunter2" not in fault


def test_settings_that_agree_may_overlap_and_no_planner_means_no_reasoner():
    agreeing = {"name": "a", "reasoners": {"planner": "no"}, "overrides": {"reasoners.planner": "False"}}
    host = parse_host({"instances": [agreeing, {"name": "b", "models": False}]})
    first, second = (overrides_of(instance, host.contract) for instance in host.instances)
    assert first == second and list(first.values()) == ["false"] * 4


def test_a_switch_given_as_text_is_stored_as_a_boolean():
    (instance,) = parse_host({"instances": [{"name": "a", "hold": "false", "primary": "yes"}]}).instances
    assert instance.declared == {"name": "a", "hold": False, "primary": True}


anything = st.recursive(
    st.none()
    | st.booleans()
    | st.integers()
    | st.floats()
    | st.dates()
    | st.text(max_size=8)
    | st.sampled_from(["a", "rap-1", "8001"]),
    lambda inner: (
        st.lists(inner, max_size=3)
        | st.dictionaries(st.sampled_from(["name", "url", "servers", "port", "store", 1]), inner, max_size=3)
    ),
    max_leaves=6,
)


def with_keys_of(section):
    return st.dictionaries(st.sampled_from([each.name for each in settings_of(section)]), anything, max_size=2)


@settings(max_examples=400)
@given(with_keys_of(Host), with_keys_of(Instance))
def test_any_data_is_refused_or_can_travel_to_the_host(host, instance):
    raw = {"instances": [{"name": "a", **instance}], **host}
    try:
        parsed = parse_host(raw)
    except Refused as refusal:
        assert refusal.faults
    else:
        assert repr(parse_host(json.loads(json.dumps(raw)))) == repr(parsed)


@given(st.dictionaries(st.from_regex(r"[a-z0-9_-]{1,8}", fullmatch=True), st.just("")), st.sampled_from([",", " , "]))
def test_a_token_map_reads_back(robots, separator):
    tokens = {robot: f"to:ken={number}" for number, robot in enumerate(robots)}
    assert robot_tokens(separator.join(f"{robot}:{token}" for robot, token in tokens.items()) + separator) == tokens
