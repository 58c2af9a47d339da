"""The site playbook and the modules, run by real Ansible."""

import json
import re

import pytest

from tests.support.sandbox import switched


@pytest.mark.every_core
def test_five_mistakes_get_five_messages_and_no_change(host, brains):
    instances = [
        *brains("a", planer="groq"),
        *brains("b", port=99999),
        {"name": "c", "robot": "127.0.0.1"},
        *brains("d", primary=True, https=False),
    ]
    run = host.playbook("site", instances=instances, env={"VERSION": 1.10})
    assert run.rc == 2 and "Found 5 faults" in run.output
    for message in (
        "sandbox/a: planer: unknown key; did you mean planner?",
        "sandbox/b: port: must be a whole number from 1 to 65535",
        "sandbox/c: robot_id: is required when robot is an address",
        "sandbox/d: primary: needs HTTPS",
        "sandbox: brain_env.VERSION: must be text",
    ):
        assert f"\n- {message}" in run.output
    assert run.output.count("did you mean planner?") == 1
    assert not host.root.exists() and not host.shared.exists() and not host.ids()


def test_misspelt_names_are_refused(host, brains):
    run = host.playbook("site", "-e", "brain_only=a,mian", instances=brains("a", "main"))
    assert run.rc == 2 and "no host in this run has mian; did you mean main?" in run.output


@pytest.mark.every_core
def test_no_secret_shows_when_added_changed_removed_or_logged_by_a_failing_brain(host, brains):
    def secrets(age):
        return {
            "secret_env": {
                "ANTHROPIC_API_KEY": f"canary-{age}-anthropic",
                "EXTRA_MCP_HEADER": f"X-Key: canary-{age}-header",
                "MEMORY_TOKEN": "canary-admin-token",
                "MEMORY_ROBOT_TOKENS": f"a:canary-{age}-robot,b:canary-other",
                "SHORT": "1",
            },
            "instance_secrets": {"a": {"OPERATOR_KEY": f"canary-{age}-operator-key"}},
            "env": {"GROQ_API_KEY": f"canary-{age}-filed-as-plain"},
        }

    def site(*args, **settings):
        run = host.playbook("site", "--diff", "-vvv", *args, **settings)
        assert "canary" not in run.output
        return run

    one = brains("a", memory="scoped")
    added = site(instances=one, **secrets("old"))
    assert re.search(rf"\n  a +created +http://127.0.0.1:{host.port_base}/ +-\n", added.output)
    assert f"operator key is OPERATOR_KEY in {host.root}/brain.env" in added.output
    assert "recreate a: ANTHROPIC_API_KEY changed" in site(instances=one, **secrets("new")).output

    failed = site(instances=one, image=host.variant(print_env=True, crash_after_store=True), **secrets("bad"))
    assert failed.rc == 2 and "ANTHROPIC_API_KEY=[redacted]" in failed.output
    shown = failed.output.rpartition("\nsandbox:\n")[2]
    assert shown.count("ANTHROPIC_API_KEY=[redacted]") == shown.count("a: it exited") == 1
    assert '"instances"' not in shown
    assert "ANTHROPIC_API_KEY removed" in site(instances=brains("a", env=switched(drain=0))).output

    stored = [path.read_text() for path in (host.shared / "state").rglob("*") if path.is_file()]
    assert "canary" not in "".join(stored) + json.dumps(host.inspect("a")["Config"]["Labels"])


def test_the_task_count_does_not_grow_with_the_brains(host, brains):
    many = [{**each, "port": 20000 + number} for number, each in enumerate(brains(*(f"b{n}" for n in range(50))))]
    small, large = (host.playbook("site", "--check", instances=instances) for instances in (many[:1], many))
    assert large.output.count(" create ") > 50
    assert small.output.count("TASK [") == large.output.count("TASK [")
    assert not host.shared.exists()


@pytest.mark.every_core
def test_the_secrets_file_module_and_the_role_work_alone(host, brains):
    def write(**secrets):
        return {"binabik.brain.brain_secrets_file": {"name": "a", "secrets": secrets}}

    role = {"ansible.builtin.include_role": {"name": "binabik.brain.brains"}}
    play = {
        "hosts": "brain_hosts",
        "gather_facts": False,
        "tasks": [write(A="canary", B="b"), write(B="b"), write(B="b"), role],
    }
    (path := host.directory / "play.json").write_text(json.dumps([play]))
    run = host.playbook(path, "--diff", "-vvv", instances=brains("a"))
    assert "changed=3" in run.output and "A removed" in run.output and "canary" not in run.output
    assert (host.root / "secrets" / "a.env").read_text() == "B=b\n"
    assert host.env("a")["B"] == "b"
