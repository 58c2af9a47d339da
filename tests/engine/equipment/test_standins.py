"""The stand-ins are as strict as the programs that they stand for."""

from tests.support.sandbox import address_of
from tests.support.waiting import wait_for
from tests.support.web import call

MANIFEST = """
servers:
  - {name: arm, url: "http://${ROBOT_HOST}:9220/sse"}
  - {name: memory, url: "${MEMORY_URL}", header: "Authorization: Bearer ${MEMORY_AUTH_TOKEN}"}
"""


def start_brain(host, name, **env):
    (host.shared / "brain" / name).mkdir(parents=True, exist_ok=True)
    (host.shared / "pricing").mkdir(exist_ok=True)
    (host.shared / "robot.yaml").write_text(MANIFEST)
    return host.start(
        host.images.brain,
        name=host.prefix + name,
        environment={"OPERATOR_KEY": "k" * 16, "ROBOT_ID": "rap-1", "BRAIN_NAME": f"brain-{name}", **env},
        ports={8000: ("127.0.0.1", host.spare_port())},
        volumes=[
            f"{host.shared}/brain/{name}:/app/data",
            f"{host.shared}/pricing:/app/config/pricing",
            f"{host.shared}/robot.yaml:/app/config/robot.yaml:ro",
        ],
    )


def test_the_brain_refuses_each_bad_start(host):
    profiles = {
        "circular extends": "{a: {extends: b}, b: {extends: a}}",
        "unknown extends": "{a: {extends: b}}",
        "bad accent": "{a: {brand: {accent: red}}}",
        "unknown feature": "{a: {unlocked: [flying]}}",
    }
    cases = {
        "OPERATOR_KEY must": "OPERATOR_KEY=fifteen-letters",
        "ROBOT_ID must": "ROBOT_ID=rap.1",
        "BINABIK_SECRETS_BACKEND must": "BINABIK_SECRETS_BACKEND=vault",
        "Could not override 'planer'": "RVC_OVERRIDES=planer=groq",
        "crashed after opening": "STANDIN_SCHEMA=3 STANDIN_CRASH_AFTER_STORE=1",
        "written by a newer build": "",
    }
    for number, (reason, text) in enumerate(profiles.items()):
        (host.directory / f"{number}.yaml").write_text(text)
        cases[reason] = f"RVC_OVERRIDES=scenarios_file=/given/{number}.yaml"
    script = "".join(f"{setting} python3 -m standins.brain 2>&1; echo exit=$?\n" for setting in cases.values())
    container = host.start(
        host.images.brain,
        entrypoint=["sh", "-c", script],
        environment={"OPERATOR_KEY": "k" * 16, "ROBOT_ID": "rap-1"},
        volumes=[f"{host.directory}:/given:ro"],
    )
    container.wait(timeout=120)
    for reason, output in zip(cases, container.logs().decode().split("exit=1\n")[:-1], strict=True):
        assert reason in output


def test_only_a_graceful_stop_keeps_queued_writes(host):
    brain = start_brain(host, "a")
    host.wait_ready("a")
    assert "brain-a: 1/7 credentials (0 from store, 1 from environment) | absent (optional)" in host.logs("a")
    assert (host.shared / "pricing/pricing.yaml").stat().st_uid == host.shared.stat().st_uid
    assert call(host.port("a"), "/healthz").body.startswith("<!doctype html>")
    assert call(host.port("a"), "/api/rows").status == 401
    host.write_rows("a", 2)
    host.write_rows("a", 5, queued=True)
    brain.kill()
    brain.wait()
    brain.start()
    host.wait_ready("a")
    assert host.rows("a") == 2
    assert "interrupted=1" in host.logs("a")
    host.write_rows("a", 5, queued=True)
    brain.stop(timeout=60)
    assert host.stored_rows("a") == 7
    assert (host.shared / "brain/a/brain.db").stat().st_mode & 0o077 == 0


def test_readiness_hides_a_vanished_robot_and_a_rejected_token(host):
    robot, address = host.start_robot()
    memory = host.start(host.images.memory, environment={"MEMORY_TOKEN": "admin", "MEMORY_ROBOT_TOKENS": "rap-1:own"})

    def lessons(token, body=None):
        return call(9103, "/lessons", body, {"Authorization": f"Bearer {token}"}, address_of(memory))

    wait_for(lambda: lessons("admin", {"text": "for admins"}))
    assert lessons("own").body == {"group": "rap-1", "lessons": []}
    url = f"http://{address_of(memory)}:9103/sse"
    start_brain(host, "a", ROBOT_HOST=address, MEMORY_URL=url, MEMORY_AUTH_TOKEN="wrong")
    wait_for(lambda: host.streams("a")["arm"] and "401" in host.logs("a"))
    robot.kill()
    wait_for(lambda: host.streams("a") == {"arm": False, "memory": False})
    assert host.api("a", "/api/readyz")["mcp_servers"] == {"arm": True, "memory": True}


def test_a_variant_is_a_new_image_that_goes_with_its_sandbox(new_host, docker_client):
    with new_host() as host:
        tag = host.variant(print_env=True, labels={"binabik.src.kit": "abc"})
        container = host.start(tag)
        assert container.wait()["StatusCode"] == 1
        assert "env STANDIN_PRINT_ENV=1" in container.logs().decode()
        assert docker_client.images.get(tag).labels == {"binabik.src.kit": "abc"}
    assert not docker_client.api.images(tag)
    assert not docker_client.api.containers(all=True, filters={"id": container.id})
