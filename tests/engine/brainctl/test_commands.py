"""The commands on a real engine, with stand-in brains."""

import os
import shlex

import pytest
import yaml

from tests.support.brainctl import brainctl
from tests.support.forge import HOST, KIT, MEMORY, VOICE, Forge, git
from tests.support.old_brainctl import OldBrainctl

TOKENS = "MEMORY_TOKEN=admin-token-0123456789\nMEMORY_ROBOT_TOKENS=rap-1:robot-token-0123456789\n"
KEYS = {"override_keys": "agent.max_llm_steps"}


def write(path, text):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text)
    return path


def changed(host, before):
    return sorted(name for name, found in host.ids().items() if before.get(name) != found)


@pytest.mark.long
def test_the_old_command_lines_run_as_they_did(host, tailnet):
    write(host.root / "brain.env", TOKENS)
    main, acme, tag = host.spare_port(), host.spare_port(), host.variant(**KEYS)
    host.environ["BRAIN_IMAGE"] = tag
    for line in (
        f"up main --robot rap-1.example.ts.net --robot-id rap-1 --port {main} --primary",
        "up lab --robot lab-pc --planner anthropic --planner-model some-model --profile r1pro "
        "--set agent.max_llm_steps=30 --https-port 8443",
        f"up acme --robot rap-1 --port {acme} --no-models --memory-scoped",
    ):
        done = brainctl(host, *shlex.split(line)).ok()
        assert f"{line.split()[1]}: ready" in done.err
    assert "robot id rap-1" in done.out
    assert host.env("lab")["RVC_OVERRIDES"] == "agent.max_llm_steps=30 planner=anthropic planner.model=some-model"
    assert host.env("acme")["MEMORY_AUTH_TOKEN"] == "robot-token-0123456789"
    assert not any(host.api("acme", "/api/standin")["reasoners"].values())
    url = f"https://{tailnet.node.dns_name}"
    rows = brainctl(host, "ls", "--json").ok().json["instances"]
    assert {name: (row["port"], row["robot"], row["url"], row["primary"]) for name, row in rows.items()} == {
        "acme": (acme, "rap-1", f"{url}:{acme}/", False),
        "lab": (host.port_base, "lab-pc", f"{url}:8443/", False),
        "main": (main, "rap-1.example.ts.net", f"{url}/", True),
        "memory": (host.memory_port, "", f"http://{tailnet.node.dns_name}:{host.memory_port}/sse", False),
    }
    assert f"{url}/  (primary)" in brainctl(host, "ps").ok().out
    assert brainctl(host, "ls", "-q").out.split() == ["acme", "lab", "main"]
    names = [line.split()[0] for line in brainctl(host, "ls").out.splitlines()[1:]]
    assert names == [host.prefix + name for name in ("acme", "lab", "main", "memory")]

    before, image = host.ids(), host.inspect("main")["Image"]
    host.variant(tag=tag, labels={"release": "2"}, **KEYS)
    assert "Affected: acme, lab, main, memory" in brainctl(host, "update", "--dry-run").ok().out
    assert brainctl(host, "update", "lab", "--plan", "--json").ok().json["instances"]["lab"]["action"] == "recreate"
    assert host.ids() == before
    done = brainctl(host, "update", "main", "lab", BRAIN_STOP_TIMEOUT=90).ok()
    assert done.err.startswith("Affected: lab, main\nUnaffected: acme (not named)")
    assert changed(host, before) == ["lab", "main"]
    assert host.inspect("main")["Config"]["StopTimeout"] == 90
    assert host.inspect("main")["Image"] != image == host.inspect("acme")["Image"]

    brainctl(host, "rollback", "main").ok()
    brainctl(host, "restart", "acme").ok()
    assert changed(host, before) == ["acme", "lab", "main"]
    assert host.inspect("main")["Image"] == image == host.inspect("acme")["Image"]
    last = brainctl(host, "history", "acme", "--json").ok().json["entries"][-1]
    assert (last["command"], last["what"]) == ("brainctl restart", "recreated")


def received(host, name):
    found = host.inspect(name)
    config, limits = found["Config"], found["HostConfig"]
    kept = ("PortBindings", "ExtraHosts", "Memory", "NanoCpus", "RestartPolicy", "LogConfig", "Init")
    mounts = sorted((each["Destination"], each["Source"], each["RW"]) for each in found["Mounts"])
    return host.env(name), config["Labels"], config["StopTimeout"], mounts, {key: limits[key] for key in kept}


def test_flags_and_inventory_give_one_container_and_it_survives_update(host, tailnet, robot, monkeypatch):
    write(host.root / "brain.env", TOKENS)
    manifest = write(host.directory / "arm.yaml", 'servers: [{name: arm, url: "http://${ROBOT_HOST}:9220/sse"}]')
    secrets, profiles = write(host.directory / "own.env", "GROQ_API_KEY=k\n"), write(host.directory / "p.yaml", "a: {}")
    port, tag, server = host.spare_port(), host.variant(**KEYS), f"http://{robot}:9210/sse"
    instance = {
        "name": "a",
        "robot": "lab-pc",
        "robot_id": "rap-1",
        "port": port,
        "bind": "127.0.0.2",
        "image": tag,
        "manifest": str(manifest),
        "secrets_file": str(secrets),
        "profiles_file": str(profiles),
        "profile": "r1pro",
        "planner": "groq",
        "planner_model": "m",
        "overrides": {"agent.max_llm_steps": 30},
        "servers": [server],
        "reasoners": {"chat_llm": False},
        "memory": "scoped",
        "customer": "acme",
        "factory": "hamburg",
        "https_port": 8443,
        "env": {"NOTE": "a $b 'c'"},
        "stop_timeout": 45,
        "hold": True,
        "limits": {"memory": "512m", "cpus": 0.5},
        "mounts": [{"source": str(manifest), "target": "/extra", "read_only": True}],
    }
    site = {"instances": [instance], "tailscale_socket": str(tailnet.path)}
    assert not host.converge(**site).failed
    expected, served = received(host, "a"), dict(tailnet.node.config)
    assert "site run starts it again" in brainctl(host, "down", "a").ok().err
    assert host.ids() == {}

    monkeypatch.chdir(host.directory)
    line = f"""up a --robot lab-pc --robot-id rap-1 --port {port} --bind 127.0.0.2 --image {tag} --robots-file arm.yaml
        --secrets-file own.env --profiles-file ./p.yaml --profile r1pro --planner groq --planner-model m
        --set agent.max_llm_steps=30 --server {server} --no-chat-llm --memory-scoped --customer acme --https-port 8443
        --env "NOTE=a $b 'c'" --stop-timeout 45 --hold --limits memory=512m,cpus=0.5
        --mounts source={manifest},target=/extra,read_only=true"""
    forget = [f"--unset={key}" for key in instance if key != "name"]
    assert "revert" not in brainctl(host, *shlex.split(line), *forget, ROBOT_FACTORY="hamburg").ok().err
    assert (received(host, "a"), tailnet.node.config) == (expected, served)

    monkeypatch.chdir("/")
    before = host.ids()
    host.variant(tag=tag, **KEYS)
    assert "Unaffected: a (held)" in brainctl(host, "update").ok().err
    assert host.ids() == before
    brainctl(host, "update", "a").ok()
    environment, labels, *rest = received(host, "a")
    assert environment.pop("STANDIN_BUILD") != expected[0].pop("STANDIN_BUILD")
    assert (environment, rest, tailnet.node.config) == (expected[0], list(expected[2:]), served)
    assert labels["brain.memory_scope"] == "scoped"
    assert not host.converge(check=True, only=["a"], **site).row("a").causes


def test_up_says_what_site_will_revert_and_a_longer_timeout_is_not_among_it(host, robot):
    instance = {"name": "a", "robot": robot, "robot_id": "r", "memory": "none", "profile": "r1pro"}
    manifest = {"servers": [{"name": "arm", "url": "http://${ROBOT_HOST}:9220/sse", "blocking": ["move"]}]}
    site = {"instances": [instance], "manifests": {"a": manifest}, "env": {"A": "1"}, "secret_env": {"B": "2"}}
    site["instance_secrets"] = {"a": {"C": "3"}}
    host.converge(**site)
    assert "Warning: an inventory wrote" in brainctl(host, "export").ok().err
    brainctl(host, "restart", "a", BRAIN_STOP_TIMEOUT=90).ok()
    assert host.inspect("a")["Config"]["StopTimeout"] == 90
    plan = host.converge(check=True, **site)
    assert (plan.changed, plan.row("a").causes) == (False, ["stop_timeout 90 -> 30", "(not named)"])

    before, words = host.ids(), ("up", "a", "--robot", robot, "--robot-id", "r", "--no-memory", "--planner", "groq")
    warning = "the next site run reverts: profile unset -> r1pro; planner groq -> unset"
    assert warning in brainctl(host, *words, "--dry-run").ok().err
    assert host.ids() == before
    assert warning in brainctl(host, *words).ok().err
    assert host.converge(check=True, **site).row("a").causes == ["profile changed", "overrides removed"]


def test_refusals_name_the_flags_and_leave_nothing(host, robot):
    flags = ("--port", "http", "--primary", "--no-https", "--no-planner", "--set", "reasoners.planner=true")
    done = brainctl(host, "up", "a", "--robot", robot, *flags)
    assert done.rc == 2
    assert [line.split(": ")[1] for line in done.err.splitlines()[1:]] == [
        "--port",
        "--primary",
        "--set reasoners.planner",
    ]
    for words in (("up", "memory"), ("up", "../a"), ("up", "a"), ("down", "a"), ("restart", "a"), ("logs", "a")):
        assert brainctl(host, *words).rc == 2
    for words in (("update", "a"), ("rollback", "a"), ("status", "a"), ("provision", "a")):
        assert brainctl(host, *words).rc == 2
    assert (
        brainctl(host, "up", "a", "--robot", robot, "--dry-run", "--json").ok().json["instances"]["a"]["action"]
        == "create"
    )
    assert (host.ids(), list(host.directory.iterdir())) == ({}, [])


def test_a_failed_up_keeps_the_old_brain_and_its_settings(host, robot):
    done = brainctl(host, "up", "a", "--robot", robot, "--no-memory").ok()
    assert f"robot id {robot.split('.')[0]} is a guess" in done.err
    before = host.ids()
    done = brainctl(host, "up", "a", "--robot", robot, "--no-memory", "--set", "no.such=1")
    assert (done.rc, host.ids()) == (1, before)
    assert "no.such" in done.out
    assert "no.such" not in brainctl(host, "export").ok().out


def test_what_one_command_was_given_stays_with_its_brain_and_down_always_works(host, robot):
    other = host.variant()
    brainctl(host, "up", "a", "--robot", robot, "--robot-id", "a").ok()
    brainctl(host, "up", "b", "--robot", robot, "--robot-id", "b", "--no-memory", BRAIN_IMAGE=other).ok()
    exported = brainctl(host, "export").ok().out
    assert other in exported and host.images.brain in exported and host.images.memory in exported

    before = host.ids()
    brainctl(host, "update", "a", "memory", BRAIN_STOP_TIMEOUT=90).ok()
    assert changed(host, before) == ["a"]

    (host.root / "brain.env").write_text("not a setting\n")
    assert "line 1" in brainctl(host, "down", "b").ok().err
    assert (host.ids().keys(), (host.root / "brain.env").read_text()) == ({"a", "memory"}, "not a setting\n")


def test_the_primary_moves_without_restarting_the_former_one(host, tailnet):
    brainctl(host, "up", "a", "--robot", "rap-1", "--no-memory", "--primary").ok()
    before = host.ids()
    assert (
        "a: no longer the primary" in brainctl(host, "up", "b", "--robot", "rap-1", "--no-memory", "--primary").ok().err
    )
    rows = brainctl(host, "ls", "--json").json["instances"]
    assert (rows["a"]["primary"], rows["b"]["primary"], changed(host, before)) == (False, True, ["b"])
    assert rows["a"]["url"] == f"https://{tailnet.node.dns_name}:{host.port_base}/"
    assert brainctl(host, "update", "--dry-run").rc == 0


def test_memory_logs_status_backup_and_down(host, robot):
    write(host.root / "brain.env", "LOG_LEVEL=info\nUNNAMED=a-long-private-value\n")
    brainctl(host, "memory", "up").ok()
    memory = host.ids()
    brainctl(host, "up", "a", "--robot", robot, "--robot-id", "r", "--env", "STANDIN_PRINT_ENV=1", "--no-models").ok()
    brainctl(host, "memory", "up").ok()
    assert changed(host, memory) == ["a"]
    assert "memory_ready" in brainctl(host, "memory", "logs", "--no-follow").ok().out
    log = brainctl(host, "logs", "a", "--no-follow").ok().out
    assert all(shown in log for shown in ("brain_store_ready", "info", "[redacted]"))
    assert not [key for key in ("OPERATOR_KEY", "MEMORY_AUTH_TOKEN", "UNNAMED") if host.env("a")[key] in log]
    assert brainctl(host, "status", "--json").ok().json["verdict"] == "alive"

    host.write_rows("a", 3)
    archive = brainctl(host, "backup", "a", "--json").ok().json["path"]
    host.write_rows("a", 2)
    assert brainctl(host, "restore", archive, "--dry-run").rc == 0
    assert host.rows("a") == 5
    brainctl(host, "restore", archive, "a").ok()
    assert host.rows("a") == 3
    (manifest := host.root / "robots/other.yaml").write_text("servers: []\n")
    archive = brainctl(host, "backup", "--json").ok().json["path"]
    manifest.write_text("servers: []  # edited\n")
    assert "; --replace-settings replaces it" in brainctl(host, "restore", archive, "--dry-run").ok().out

    assert "a: no recall" in brainctl(host, "memory", "down").ok().err
    assert "memory" not in brainctl(host, "ls").out
    assert brainctl(host, "status").rc in (3, 4)
    host.write_rows("a", 4, queued=True)
    port = host.port("a")
    brainctl(host, "down", "a").ok()
    assert brainctl(host, "down", "a", "--json").ok().json["changed"] is False
    brainctl(host, "restart", "a").ok()
    assert (host.rows("a"), host.port("a"), sorted(host.ids())) == (7, port, ["a", "memory"])


def test_containers_of_the_old_script_keep_their_settings(host, robot):
    old, extra = OldBrainctl(host), write(host.directory / "extra.txt", "")
    for name in ("a", "b"):
        options = ("-v", f"{extra}:/extra:ro", "-e", "TUNING=fast")
        port = old.up(name, *options, robot=robot, env={"ROBOT_ID": name, "ROBOT_PROFILE": "r1pro"})
        host.wait_ready(name)
    before = old.starts()
    assert brainctl(host, "ls", "-q").ok().out.split() == ["a", "b"]
    assert "Affected: a, b" in brainctl(host, "update", "--dry-run").ok().out
    assert not (host.shared / "state").exists()

    brainctl(host, "update", "b", BRAIN_STOP_TIMEOUT=90).ok()
    assert (old.starts()["a"], host.port("b")) == (before["a"], port)
    assert old.starts()["b"] != before["b"]
    assert (host.env("b")["TUNING"], host.env("b")["ROBOT_PROFILE"]) == ("fast", "r1pro")
    assert "/extra" in [mount["Destination"] for mount in host.inspect("b")["Mounts"]]

    variables = yaml.safe_load(brainctl(host, "export", "--host", "lab1").ok().out)["brain_hosts"]["hosts"]["lab1"]
    plan = host.converge(check=True, **{name.removeprefix("brain_"): value for name, value in variables.items()})
    assert not {row.action for row in plan.rows} - {"stale", "unchanged"}


def test_each_build_takes_its_own_checkouts(host, monkeypatch):
    monkeypatch.setenv("GIT_CONFIG_GLOBAL", os.devnull)
    forge = Forge(host.directory / "forge", host.images.brain, host.images.memory)
    git(host.directory, "clone", "-q", forge.directory / HOST, host.root)
    for name in (VOICE, KIT, MEMORY):
        git(host.directory, "clone", "-q", forge.directory / name, host.src / name)
    forge.commit(KIT, {"kit.py": "kit 2"})
    host.environ.update(BRAIN_IMAGE=f"{host.prefix}brain:latest", BRAIN_MEMORY_IMAGE=f"{host.prefix}memory:latest")
    planned = brainctl(host, "build", "--dry-run", "--json").ok().json
    behind = {name: source["behind"] for name, source in planned["sources"].items()}
    assert behind == {VOICE: 0, KIT: 1, HOST: 0, MEMORY: 0}
    assert planned["images"] == {host.environ["BRAIN_IMAGE"]: None, host.environ["BRAIN_MEMORY_IMAGE"]: None}

    done = brainctl(host, "memory", "build", "--json").ok()
    ((tag, image),) = done.json["images"].items()
    found = host.client.images.get(tag).id
    host.client.api.remove_image(image, force=True)
    assert (tag, found) == (host.environ["BRAIN_MEMORY_IMAGE"], image)
    assert "COPY server.py" in done.err
