from dataclasses import dataclass

import pytest
from hypothesis import given
from hypothesis import strategies as st

from ansible_collections.binabik.brain.plugins.module_utils._base.errors import Refused
from ansible_collections.binabik.brain.plugins.module_utils._settings import values
from ansible_collections.binabik.brain.plugins.module_utils._settings.contract import Contract
from ansible_collections.binabik.brain.plugins.module_utils._settings.fields import setting, settings_of
from ansible_collections.binabik.brain.plugins.module_utils._settings.instance import Instance
from ansible_collections.binabik.brain.plugins.plugin_utils.brainctl import flags
from ansible_collections.binabik.brain.plugins.plugin_utils.brainctl.parsers import BRAINCTL, parse, parser_of

USUAL = Contract()


def settings(*words, contract=USUAL):
    return flags.given_settings(parse(BRAINCTL, ["up", "main", *words]), contract)


@pytest.mark.parametrize(
    ("line", "expected"),
    [
        ("", {}),
        ("--robot rap-1 --robot-id r --port 8100", {"robot": "rap-1", "robot_id": "r", "port": 8100}),
        ("--robots-file arm --secrets-file /s.env", {"manifest": "arm", "secrets_file": "/s.env"}),
        ("--planner groq --planner-model m --profile p", {"planner": "groq", "planner_model": "m", "profile": "p"}),
        ("--set a=1 --set b.c=x=y --set a=1 --set ~d", {"overrides": {"a": "1", "b.c": "x=y", "~d": ""}}),
        ("--no-models --primary --no-https", {"models": False, "primary": True, "https": False}),
        ("--no-chat-llm --no-planner", {"reasoners": {"chat_llm": False, "planner": False}}),
        ("--no-watchdog-observer", {"reasoners": {"watchdog_observer": False}}),
        ("--no-watchdog-body", {"reasoners": {"watchdog_body": False}}),
        ("--server http://a/sse --server=http://b/sse", {"servers": ["http://a/sse", "http://b/sse"]}),
        ("--servers-list http://a,http://b, --server http://c", {"servers": ["http://a", "http://b", "http://c"]}),
        ("--memory-admin --https-port 8443", {"memory": "admin", "https_port": 8443}),
        ("--memory-scoped", {"memory": "scoped"}),
        ("--memory-scoped --memory scoped --port 1 --port 1", {"memory": "scoped", "port": 1}),
        ("--no-planner --reasoners planner=false", {"reasoners": {"planner": False}}),
        ("--no-memory", {"memory": "none"}),
        ("--limits memory=2g,cpus=1.5", {"limits": {"memory": "2g", "cpus": "1.5"}}),
        ("--env A=1,2 --env B=true", {"env": {"A": "1,2", "B": "true"}}),
        (
            "--mounts source=/a,target=/b,read_only=true",
            {"mounts": [{"source": "/a", "target": "/b", "read_only": True}]},
        ),
    ],
)
def test_flags_are_the_inventorys_keys(line, expected):
    assert settings(*line.split()) == expected


@pytest.mark.parametrize(
    "line",
    [
        "--memory-scoped --no-memory",
        "--memory admin --memory-scoped",
        "--robot rap-1 --robot rap-2",
        "--robots-file a --manifest b",
        "--https --no-https",
    ],
)
def test_flags_that_give_one_setting_two_values_are_refused(line, capsys):
    with pytest.raises(SystemExit) as stop:
        settings(*line.split())
    assert stop.value.code == 2 and "disagrees with an earlier flag" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("line", "key"),
    [
        ("--no-planner --reasoners planner=true", "reasoners.planner"),
        ("--set a=1 --overrides a=2", "overrides.a"),
        ("--env A=x --env A=X", "env.A"),
        ("--limits cpus=1 --limits memory=1g,cpus=2", "limits.cpus"),
        ("--limits cpus=1,cpus=2", "limits.cpus"),
    ],
)
def test_flags_that_give_one_key_two_values_are_refused(line, key):
    with pytest.raises(Refused, match=f"main: {key}: is given two different values"):
        settings(*line.split())


word = st.text("abcXYZ019_.,=$'\"[]{}", min_size=1, max_size=8)


@given(st.dictionaries(st.from_regex(r"[a-z][a-z._]{0,8}", fullmatch=True), word, max_size=4), st.sampled_from(" ;"))
def test_the_whole_override_string_equals_its_parts(overrides, separator):
    pairs, contract = [f"{key}={value}" for key, value in overrides.items()], Contract(overrides_separator=separator)
    at_once = settings("--overrides", f" {separator.join(pairs)} ", contract=contract)
    assert at_once == settings(*(f"--set={pair}" for pair in pairs)) == ({"overrides": overrides} if overrides else {})


def test_a_new_setting_gets_a_flag_and_help_and_carries_over(monkeypatch):
    @dataclass(frozen=True)
    class Later(Instance):
        gpu_count: int = setting(values.integer(0, 8), "How many GPUs, at 100% each.", 0)

    monkeypatch.setattr(flags, "Instance", Later)
    monkeypatch.setitem(flags.SETTINGS, "gpu_count", list(settings_of(Later))[-1])
    assert "How many GPUs, at 100% each." in parser_of(BRAINCTL, "up").format_help()
    assert flags.merged(settings("--gpu-count", "2"), {}, []) == {"gpu_count": 2}


def test_help_names_the_keys_of_a_group():
    text = " ".join(parser_of(BRAINCTL, "up").format_help().split())
    assert "Keys: source, target, read_only." in text and "Keys: memory, cpus." in text


def test_unset_leaves_no_empty_mapping_and_refuses_a_part_of_a_list():
    assert flags.merged({"env": {"A": "1"}}, {}, ["env.A"]) == {}
    with pytest.raises(Refused, match="unset it whole"):
        flags.merged({"mounts": [{"source": "/a", "target": "/b"}]}, {}, ["mounts./b"])


def test_up_replaces_the_old_flags_and_carries_the_rest():
    before = {"robot": "a", "models": False, "primary": True, "port": 8100, "bind": "0.0.0.0", "hold": True}
    before.update(env={"A": "1", "B": "2", "C": "3"}, limits={"memory": "1g"}, image="pinned:1", name="main")
    after = flags.merged(before, settings("--robot", "b", "--env", "A=9", "--limits", "cpus=2"), ["env.B", "image"])
    carried = {"port": 8100, "bind": "0.0.0.0", "hold": True, "limits": {"memory": "1g", "cpus": "2"}}
    assert after == {"robot": "b", "env": {"A": "9", "C": "3"}, **carried}
    with pytest.raises(Refused, match="did you mean limits"):
        flags.merged(before, {}, ["limit"])
