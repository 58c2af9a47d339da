"""Six varied brains and memory, started as the old script would, are adopted by the real playbook."""

import copy
import subprocess

import pytest
import yaml

from tests.support.commands import output_of
from tests.support.old_brainctl import MANIFEST, MANIFEST_MOUNT, OPERATOR_KEY, OldBrainctl
from tests.support.playbooks import ansible_environment, playbook_command, write_inventory

ADMIN, SCOPED = "admin-memory-token-1", "rap2-memory-token-2"
HASH = "$argon2id$v=19$m=65536,t=3,p=4$c2FsdA$aGFzaA"
SECRETS = (OPERATOR_KEY, ADMIN, SCOPED, HASH, "acme-operator-key-0123456789", "sk-ant-quoted", "hook-7f3a9c")
TEMPLATE = "{{ lookup('pipe', 'touch ran') }}"


def start_old_host(host, tailscale, robot):
    tokens = {"MEMORY_TOKEN": ADMIN, "MEMORY_ROBOT_TOKENS": f"rap-2:{SCOPED}"}
    lines = [f"{key}={value}" for key, value in tokens.items()]
    lines += ["# by hand", f"ADMIN_PASSWORD_HASH={HASH}", 'ANTHROPIC_API_KEY="sk-ant-quoted"', "ROBOT_CUSTOMER=ours"]
    old = OldBrainctl(host, "\r\n".join(lines), tailscale)
    tailscale.node.peers = {"rap-1": robot, "rap-2": robot}
    old.memory(**tokens)
    old.up("main", robot="rap-1.example.ts.net", address=robot, token=ADMIN, https=443)
    overrides = "planner.model=some-model +agent.max_llm_steps=30 planner=groq"
    old.up(
        "lab",
        *("-v", f"{old.write('maps/hall.txt', 'hall').parent}:/maps:ro", "--memory", "512m"),
        *("--add-host", f"camera:{robot}"),
        robot="rap-1",
        address=robot,
        token=ADMIN,
        https=8443,
        env={"RVC_OVERRIDES": overrides, "ROBOT_PROFILE": TEMPLATE, "LOG_LEVEL": "debug", "WEBHOOK": "hook-7f3a9c"},
    )
    # A customer's brain reaches no other container directly, so its robot is published on the host, like a remote one.
    gateway, arm_port = host.inspect("memory")["NetworkSettings"]["Gateway"], host.spare_port()
    host.start(host.images.robot, ports={"9220/tcp": (gateway, arm_port)})
    arm_manifest = MANIFEST.replace("${ROBOT_HOST}:9220", f"host.docker.internal:{arm_port}")
    old.write("robots/arm.yaml", arm_manifest.replace("r1-abstraction", "arm"))
    profiles = old.write("prompts/acme.yaml", "acme: {unlocked: [demo]}\n")
    old.up(
        "acme",
        *("-v", f"{profiles}:/etc/chat/acme.yaml:ro"),
        robot="rap-2",
        address=robot,
        token=SCOPED,
        manifest="arm",
        secrets=old.write("private/acme.env", "OPERATOR_KEY=acme-operator-key-0123456789\n"),
        env={"RVC_OVERRIDES": "reasoners.planner=false scenarios_file=/etc/chat/acme.yaml", "ROBOT_CUSTOMER": "acme"},
    )
    old.write("robots/tools.yaml", 'servers: [{name: memory, url: "${MEMORY_URL}"}]\n')
    old.up("tools", manifest="tools", env={"EXTRA_MCP_SERVERS": f"http://{robot}:9210/sse,http://{robot}:9220/sse"})
    (metrics := host.shared / "metrics/older").mkdir(parents=True)
    (metrics / "day.jsonl").write_text("{}")
    old.up("older", "-v", f"{metrics}:/app/metrics", robot=robot, token=ADMIN, env={"ROBOT_ID": "rap-3"})
    old.up("wired", "--device", "/dev/null:/dev/arm", robot=robot, env={"ROBOT_ID": "rap-4"})
    for name in old.names[1:]:
        host.wait_ready(name)
    return old


@pytest.mark.every_core
def test_adopt_then_site_restarts_nothing_and_a_change_recreates_one(host, tailscale, robot):
    old = start_old_host(host, tailscale, robot)
    host.write_rows("lab", 5)
    before, served = old.starts(), copy.deepcopy(tailscale.node.config)
    lab_env, lab_port = host.env("lab"), host.port("lab")
    # The paths, the images and memory's port are left for adopt to learn.
    given = {"brain_prefix": host.prefix, "brain_tailscale_socket": str(tailscale.path), "brain_settle_time": 0.2}
    given.update(brain_bake_time=0, brain_firewall=False)
    inventory = write_inventory(host.directory, given)

    def play(name, *args):
        environ = ansible_environment(host.directory)
        command = playbook_command(name, inventory, *args)
        done = subprocess.run(command, cwd=host.directory, env=environ, input="", capture_output=True, text=True)
        assert done.returncode == 0, done.stdout + done.stderr
        return done.stdout + done.stderr

    output = play("adopt", "-vvv", "--diff")
    path = host.directory / "host_vars/sandbox/brain.yml"
    text = path.read_text()
    state = (host.shared / "state" / host.prefix / "state.json").read_text()
    assert [secret for secret in SECRETS if secret in output + text + state] == []
    written = yaml.safe_load(text.replace("!unsafe ", ""))
    assert written["brain_contract"] == {"manifest_mount": MANIFEST_MOUNT, "profiles_directory": "/etc/chat"}
    assert (written["brain_root"], written["brain_shared"]) == (str(host.root), str(host.shared))
    instances = {each["name"]: each for each in written["brain_instances"]}
    assert instances["acme"] == {
        "name": "acme",
        "robot": "rap-2",
        "port": host.port("acme"),
        "bind": "0.0.0.0",
        "manifest": "arm",
        "secrets_file": str(host.root / "private/acme.env"),
        "profiles_file": "prompts/acme.yaml",
        "reasoners": {"planner": False},
        "memory": "scoped",
        "customer": "acme",
        "https": False,
    }
    assert instances["main"]["primary"] is True
    assert [name for name, each in instances.items() if each.get("hold")] == ["wired"]
    for said in (
        "open on every interface",
        "ANTHROPIC_API_KEY in",
        "a recreate drops --device",
        "it is scoped, yet",
        "kept apart",
    ):
        assert said in output

    assert "set permissions" in play("site")
    assert "changed=0" in play("site")
    assert old.starts() == before

    path.write_text(text.replace("planner_model: some-model", "planner_model: next-model"))
    play("site")
    assert [name for name, start in old.starts().items() if start != before[name]] == ["lab"]
    assert (host.port("lab"), host.rows("lab"), tailscale.node.config) == (lab_port, 5, served)
    assert host.streams("lab") == {"r1-abstraction": True, "memory": True}
    assert {key for key in lab_env if host.env("lab").get(key, "") != lab_env[key]} == {
        "RVC_OVERRIDES",
        "ANTHROPIC_API_KEY",
        "MEMORY_TOKEN",
        "MEMORY_ROBOT_TOKENS",
    }
    assert output_of(host.container("lab"), "cat", "/maps/hall.txt") == "hall"
    host_config = host.inspect("lab")["HostConfig"]
    assert (host_config["Memory"], f"camera:{robot}" in host_config["ExtraHosts"]) == (512 * 2**20, True)
    assert not (host.directory / "ran").exists()

    # The settings of the other brains have to start them too.
    truths = {name: host.api(name, "/api/standin") for name in ("acme", "tools", "older")}
    settings = {key.removeprefix("brain_"): value for key, value in {**given, **written}.items()}
    assert not host.converge(**settings, only=list(truths)).failed
    for name, truth in truths.items():
        now = host.api(name, "/api/standin")
        assert name in host.ids()
        assert {**now, "keys": 0} == {**truth, "keys": 0}
    assert host.env("acme")["OPERATOR_KEY"] == "acme-operator-key-0123456789"
    assert (host.shared / "brain/older/metrics/day.jsonl").exists()
