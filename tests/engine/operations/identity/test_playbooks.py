"""`site` and `rotate` as people run them, with everything that crosses to the host recorded."""

import base64
import re
import sys
from pathlib import Path

import pytest

from tests.equipment.emulators.google.fixtures import identity_settings, key_material
from tests.support.playbooks import run_playbook

# Stands in for the host's Python, and keeps what each module was given and what it printed.
RECORDER = """#!/bin/sh
{{ echo "$@"; env; }} >> "$0.given"
tee -a "$0.given" | {python} "$@" | tee -a "$0.printed"
"""


def readable(path):
    """A file's text, followed by whatever in it decodes as base64."""
    # ansible-core 2.22 sends no_log values back to be masked, and for that reason prints no module's raw output.
    text = re.sub(r'"_ansible_new_secrets": \[.*?\]', "", path.read_text(errors="replace"))
    blocks = re.findall(r"[A-Za-z0-9+/]{40,}", text)
    return text + "".join(base64.b64decode(block[: len(block) // 4 * 4]).decode(errors="replace") for block in blocks)


@pytest.mark.every_core
def test_from_an_empty_host_through_rotation_to_removal(host, cloud, robot):
    python = host.directory / "python"
    python.write_text(RECORDER.format(python=sys.executable))
    python.chmod(0o755)
    common = {"robot": robot, "memory": "none", "identity": identity_settings(cloud)}
    a, b = ({"name": name, "robot_id": f"rap-{name}", **common} for name in "ab")
    declared = [{"key": "GROQ_API_KEY", "robot": f"rap-{name}", "value": f"gsk-canary-{name}"} for name in "ab"]
    outputs = []

    def play(name, *arguments, token=cloud.token, rc=0, **more):
        settings = {"instances": [a, b], "store_secrets": declared, "secret_env": {"OPENAI_API_KEY": "sk-canary-old"}}
        variables = {
            **host.variables(**{**settings, **more}, operator_token=token),
            "ansible_python_interpreter": python,
        }
        run = run_playbook(host.directory, name, variables, "-vvv", "--diff", *arguments, environ=host.environ)
        (host.directory / "inventory.json").unlink()
        assert run.rc == rc, run.output[-6000:]
        outputs.append(run.output)
        return run.output

    def key_of(name):
        return Path(host.env(name)["GOOGLE_APPLICATION_CREDENTIALS"]).stem

    plan = play("site", "--check")
    assert "a: deliver a new credential" in plan
    assert "create robot__rap-a__GROQ_API_KEY" in plan
    assert (cloud.writes(), host.root.exists()) == ([], False)

    play("site")
    assert [host.api(name, "/api/standin")["keys"]["GROQ_API_KEY"] for name in "ab"] == ["gsk-canary-a", "gsk-canary-b"]
    ids, old, cloud.calls[:] = host.ids(), key_of("a"), []

    routine = play("site", token=None)
    assert "store was not checked" in routine
    assert (routine.count("\nok: ["), "changed=0" in routine, cloud.calls) == (2, True, [])

    new_key = [{"key": "OPENAI_API_KEY", "robot": "rap-b", "value": "sk-canary-new"}]
    cloud.put("robot__rap-b__OPENAI_API_KEY", "sk-canary-old")
    rotated = play("rotate", "-e", "brain_rotate=identities,provider_keys", only=["a"], rotate_provider_keys=new_key)
    assert "revoke the old key at its provider" in rotated
    assert f"still a OPENAI_API_KEY in {host.root}/brain.env" in " ".join(rotated.split())
    assert cloud.value("robot__rap-b__OPENAI_API_KEY") == "sk-canary-new"
    assert cloud.active_keys("brain-a") == [key_of("a")] != [old]
    assert host.ids()["b"] == ids["b"]

    owned = play("rotate", "-e", "brain_rotate=provider_keys", rotate_provider_keys=declared[:1], rc=2)
    assert "change its value in brain_store_secrets" in owned

    removal = {"instances": [a, {**b, "state": "absent"}]}
    assert "no identity in the inventory reads it" in play(
        "site", **removal, store_secrets=[{**new_key[0], "robot": "rap-x"}], rc=2
    )
    assert len(cloud.accounts) == 2
    play("site", **removal, store_secrets=[*declared, {"key": "OPENAI_API_KEY", "robot": "rap-b", "state": "absent"}])
    assert sorted(cloud.secrets) == ["robot__rap-a__GROQ_API_KEY", "robot__rap-b__GROQ_API_KEY"]
    assert "delete robot__rap-b__OPENAI_API_KEY" in (host.shared / "state" / host.prefix / "journal.jsonl").read_text()
    assert (list(cloud.accounts), list(host.ids())) == ([cloud.email("brain-a")], ["a"])

    token, *keys = key_material(cloud)
    assert not [secret for secret in (token, *keys, "-canary-") if secret in "".join(outputs)]
    assert keys[0] in readable(python.with_suffix(".given")), "the recorder missed the keys that were delivered"
    assert not [key for key in keys if key in readable(python.with_suffix(".printed"))]
    for path in filter(Path.is_file, host.directory.rglob("*")):
        if not path.is_relative_to(host.shared / "brain"):
            text = readable(path)
            assert token not in text, path
            delivered = path.is_relative_to(host.root / "secrets") or path.suffix == ".given"
            assert delivered or not any(key in text for key in keys), path
