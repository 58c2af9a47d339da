"""Parsing, help, variables and completion, none of which needs an engine."""

import json
import os
import subprocess
import sys

import pytest

from ansible_collections.binabik.brain.plugins.module_utils._state.documents import dump
from ansible_collections.binabik.brain.plugins.module_utils._state.records import InstanceRecord, State
from ansible_collections.binabik.brain.plugins.plugin_utils.brainctl.parsers import BRAINCTL, options_of, parser_of
from ansible_collections.binabik.brain.plugins.plugin_utils.brainctl.variables import host_from
from tests.support.brainctl import COMMAND, in_process, plain_environment


@pytest.fixture
def environ(tmp_path):
    state = State(settings={"image": "from-inventory:1"}, instances={"main": InstanceRecord(), "lab": InstanceRecord()})
    (directory := tmp_path / "shared/state/unit-").mkdir(parents=True)
    (directory / "state.json").write_text(dump(state))
    return {"BRAIN_SHARED": str(tmp_path / "shared"), "BRAIN_ROOT": str(tmp_path / "root"), "BRAIN_PREFIX": "unit-"}


@pytest.mark.parametrize("command", BRAINCTL.commands)
def test_every_command_has_help_and_those_that_change_have_a_dry_run(command):
    assert f"usage: brainctl {command}" in in_process(["help", command], {}).ok().out
    assert f"\n  {command} " in in_process(["--help"], {}).ok().out
    options = options_of(parser_of(BRAINCTL, command))
    readers = ("ls", "ps", "status", "doctor", "logs", "history", "export", "settings", "completion")
    assert ("--dry-run" in options) == (command not in readers)
    assert ("--json" in options) == (command not in ("logs", "completion"))


@pytest.mark.parametrize(
    ("line", "complaint"),
    [
        ("", "commands:"),
        ("updat", "did you mean update?"),
        ("stop main", "did you mean down?"),
        ("memory", "required: up|down|logs|build"),
        ("up", "required: NAME"),
        ("up a --robots rap-1", "unknown option --robots; did you mean --robot?"),
        ("up a --set steps", "--set: must be KEY=VALUE"),
        ("up a b", "too many arguments"),
        ("memory start", "invalid choice"),
        ("logs a --tail=-1", "--tail"),
        ("down memory", "brainctl memory down"),
        ("provision a --tokn hunter2-hunter2", "did you mean --token?"),
        ("history mian", "did you mean main?"),
    ],
)
def test_a_mistake_is_named_and_exits_2(environ, line, complaint):
    done = in_process(line.split(), environ)
    assert (done.rc, done.out) == (2, "")
    assert complaint in done.err
    assert "hunter2" not in done.err


def test_the_defaults_are_the_old_tools():
    host = host_from({"BRAIN_IMAGE": ""}, {})
    assert (host.root, host.src, host.shared) == tuple(
        f"~/sage/orchestrator/{n}" for n in ("brain-host", "src", "shared")
    )
    assert (host.image, host.prefix, host.port_base, host.memory.port) == ("binabik-brain:latest", "brain-", 8001, 9103)
    assert (host.stop_timeout, host.ready_timeout) == (30, 60)


def test_every_variable_overrides_the_inventory(environ, tmp_path, monkeypatch):
    assert in_process(["settings", "--json"], environ).json["settings"]["image"] == "from-inventory:1"
    monkeypatch.chdir(tmp_path)
    given = {
        "BRAIN_ENV": ("env_file", "other.env", str(tmp_path / "other.env")),
        "BRAIN_SRC": ("src", "/s/", "/s"),
        "BRAIN_IMAGE": ("image", "b:2", "b:2"),
        "BRAIN_MEMORY_IMAGE": ("memory.image", "m:2", "m:2"),
        "BRAIN_READY_TIMEOUT": ("ready_timeout", "5", 5),
        "BRAIN_PORT_BASE": ("port_base", "9000", 9000),
        "BRAIN_STOP_TIMEOUT": ("stop_timeout", "90", 90),
        "BRAIN_MEMORY_PORT": ("memory.port", "9200", 9200),
        "BRAIN_MEMORY_DATA": ("memory.data", "/m", "/m"),
    }
    shell = {**environ, **{variable: typed for variable, (_, typed, _) in given.items()}}
    found = in_process(["settings", "--json"], shell).json["settings"]
    assert {key: meant for key, _, meant in given.values()}.items() <= found.items()
    assert found["root"] == str(tmp_path / "root")


def test_a_bad_variable_is_refused_by_its_name_in_json_too(environ):
    done = in_process(["settings", "--json"], {**environ, "BRAIN_STOP_TIMEOUT": "90s"})
    assert (done.rc, done.json["faults"][0]["key"]) == (2, "BRAIN_STOP_TIMEOUT")


def test_a_timeout_or_image_from_the_shell_is_not_remembered():
    host = host_from({"BRAIN_STOP_TIMEOUT": "90", "BRAIN_IMAGE": "trial:1", "BRAIN_ROOT": "/r"}, {"keep": 5})
    assert host.declared == {"keep": 5, "root": "/r"}


@pytest.mark.parametrize(
    ("typed", "offered"),
    [
        ("res", "restart restore"),
        ("logs ", "lab main"),
        ("update lab ", "main"),
        ("up main --no-me", "--no-memory"),
        ("up main --secrets-file ", ""),
        ("memory ", "build down logs up"),
        ("provision main --kind ", "brain robot"),
    ],
)
def test_completion(environ, typed, offered):
    assert in_process(["--complete", *typed.split(" ")], environ).out.split() == offered.split()


def test_the_bash_script_asks_the_command(environ):
    script = 'eval "$("$0" completion bash)"; COMP_WORDS=("$0" down m); COMP_CWORD=2; _brainctl "$0"; echo $COMPREPLY'
    assert subprocess.check_output(["bash", "-c", script, COMMAND], env={**plain_environment(), **environ}) == b"main\n"


def test_no_command_imports_ansible_and_help_imports_no_sdk():
    script = f"""
import json, sys
from {parser_of.__module__} import BRAINCTL, parser_of
for command in BRAINCTL.commands: parser_of(BRAINCTL, command)
print(json.dumps([name for name in ("ansible", "docker", "google.cloud", "grpc") if name in sys.modules]))"""
    assert json.loads(subprocess.check_output([sys.executable, "-c", script])) == []


def test_a_reader_that_has_gone_is_no_error(environ):
    reader, writer = os.pipe()
    os.close(reader)
    environ = {**plain_environment(), **environ}
    done = subprocess.run([COMMAND, "settings"], stdout=writer, stderr=subprocess.PIPE, env=environ, check=False)
    os.close(writer)
    assert (done.returncode, done.stderr) == (0, b"")
