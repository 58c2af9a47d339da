"""The old script's everyday commands in their usual order, on a host that has its checkouts and no inventory."""

import os
import shlex

from tests.support.brainctl import brainctl
from tests.support.forge import HOST, KIT, MEMORY, VOICE, Forge, git
from tests.support.old_brainctl import OldBrainctl
from tests.support.relay import relay

ADMIN, SCOPED = "admin-token-0123456789", "robot-token-0123456789"


def test_from_build_to_down(host, tailnet, cloud, robot, monkeypatch):
    def typed(line):
        return brainctl(host, *shlex.split(line)).ok()

    monkeypatch.setenv("GIT_CONFIG_GLOBAL", os.devnull)
    forge = Forge(host.directory / "forge", host.images.brain, host.images.memory)
    forge.release(override_keys="agent.max_llm_steps")
    git(host.directory, "clone", "-q", forge.directory / HOST, host.root)
    for name in (VOICE, KIT, MEMORY):
        git(host.directory, "clone", "-q", forge.directory / name, host.src / name)
    host.environ.update(BRAIN_IMAGE=f"{host.prefix}brain:latest", BRAIN_MEMORY_IMAGE=f"{host.prefix}memory:latest")
    host.environ.update(BINABIK_GOOGLE_URL=cloud.url)
    old = OldBrainctl(host)
    old.memory()
    old.write("robots/arm.yaml", 'servers: [{name: arm, url: "http://${ROBOT_HOST}:9220/sse"}]\n')
    own = old.write("secrets/own.env", "GROQ_API_KEY=own\n")

    typed("build")
    typed(f"up main --robot rap-1.example.ts.net --robot-id rap-1 --port {host.spare_port()} --primary --memory-admin")
    typed(
        f"up lab --robot lab-pc --robots-file arm --secrets-file {own} --profile r1pro --planner groq"
        " --planner-model some-model --set agent.max_llm_steps=30 --no-chat-llm --no-watchdog-observer"
        f" --no-watchdog-body --server http://{robot}:9210/sse --no-memory --https-port 8443"
    )
    typed(f"up tools --servers-list http://{robot}:9210/sse --overrides agent.max_llm_steps=5 --no-planner --no-https")
    listed = [line.split()[0] for line in typed("ls").out.splitlines()[1:]]
    assert listed == [host.prefix + name for name in ("lab", "main", "tools", "memory")]
    assert host.env("lab")["GROQ_API_KEY"] == "own"
    assert not host.env("memory").get("MEMORY_TOKEN")

    typed("down tools")
    old.write("brain.env", f"{old.env_file.read_text()}MEMORY_TOKEN={ADMIN}\nMEMORY_ROBOT_TOKENS=rap-1:{SCOPED}\n")
    lab = host.ids()["lab"]
    typed("up main --robot rap-1.example.ts.net --primary --no-models --memory-scoped")
    assert (host.env("memory")["MEMORY_TOKEN"], host.env("main")["MEMORY_AUTH_TOKEN"]) == (ADMIN, SCOPED)

    host.write_rows("main", 3)
    forge.commit(KIT, {"kit.py": "kit 2"})
    before = host.inspect("main")["Image"]
    typed("update main")
    assert host.inspect("main")["Image"] != before == host.inspect("lab")["Image"]

    cloud.put("robot__rap-1__ANTHROPIC_API_KEY", "own")
    typed(f"provision main --project-id {cloud.project} --token {cloud.token}")
    with relay(host.shared, cloud.rest_url):
        typed("up main --robot rap-1.example.ts.net --primary --memory-scoped")
    assert "1 from store" in host.logs("main")
    assert host.ids()["lab"] == lab

    typed("down main")
    typed("down lab")
    assert host.ids() == {}
    assert host.stored_rows("main") == 3
