"""The Docker SDK against a stub that answers like engines of other ages, and hosts where it is missing.

No Engine 29 runs here: its replies are written from the API's version history and types.
"""

import base64
import json
import sys
import threading
import warnings
from http.server import BaseHTTPRequestHandler, HTTPServer
from urllib.parse import unquote, urlsplit

import pytest

from ansible_collections.binabik.brain.plugins.module_utils._base.errors import Unprepared
from ansible_collections.binabik.brain.plugins.module_utils._base.redact import Redactor
from ansible_collections.binabik.brain.plugins.module_utils._deploy.converge import converge, preview_empty_host
from ansible_collections.binabik.brain.plugins.module_utils._docker import engine as engine_module
from ansible_collections.binabik.brain.plugins.module_utils._docker import images
from ansible_collections.binabik.brain.plugins.module_utils._docker.engine import Engine, EngineError
from ansible_collections.binabik.brain.plugins.module_utils._docker.run_options import extras_of
from ansible_collections.binabik.brain.plugins.module_utils._docker.spec import Binding, Image, Spec
from ansible_collections.binabik.brain.plugins.module_utils._plan.request import Request
from ansible_collections.binabik.brain.plugins.module_utils._settings.instance import Mount
from ansible_collections.binabik.brain.plugins.module_utils._settings.validate import parse_host
from tests.support.simulated import inspect_reply

DIGEST, CONFIG_DIGEST = "sha256:" + "d" * 64, "sha256:" + "c" * 64


class Stub(BaseHTTPRequestHandler):
    """Answers from the server's `replies`, by method and path. A tuple is a status and a body."""

    def answer(self):
        self.rfile.read(int(self.headers.get("Content-Length", 0)))
        path, (oldest, newest) = unquote(urlsplit(self.path).path), self.server.versions
        if path == "/version":
            reply = {"ApiVersion": newest, "MinAPIVersion": oldest}
        elif not oldest <= path[2:6] <= newest:
            reply = 400, {"message": "client version is too old"}
        else:
            route = f"{self.command} {path[6:]}"
            self.server.asked[route] = self.headers
            reply = self.server.replies.get(route, (404, {"message": "not found"}))
        status, body = reply if isinstance(reply, tuple) else (200, reply)
        self.send_response(status)
        self.end_headers()
        self.wfile.write(json.dumps(body).encode())

    do_GET = do_POST = do_DELETE = answer


@pytest.fixture
def stub(monkeypatch, tmp_path):
    with HTTPServer(("127.0.0.1", 0), Stub) as server:
        server.versions, server.replies, server.asked = ("1.44", "1.52"), {}, {}
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        monkeypatch.setenv("DOCKER_HOST", f"tcp://127.0.0.1:{server.server_port}")
        monkeypatch.setenv("DOCKER_CONFIG", str(tmp_path))
        (tmp_path / "config.json").write_text("{}")
        yield server
        server.shutdown()


@pytest.fixture
def engine(stub):
    return Engine(Redactor(["hunter2"]))


def image_reply(image_id=DIGEST, **more):
    """Engine 29 leaves out every field of Config that is not set."""
    return {"Id": image_id, "RepoTags": [], "RepoDigests": [], "Config": {}, "RootFS": {"Type": "layers"}, **more}


@pytest.mark.parametrize("versions", [("1.12", "1.41"), ("1.44", "1.52"), ("1.40", "1.54")])
def test_the_api_version_is_negotiated_and_errors_are_scrubbed(stub, engine, versions):
    stub.versions = versions
    row = {"Id": "1", "Names": ["/a"], "State": "running", "Labels": None, "Ports": None, "Mounts": None}
    stub.replies["GET /containers/json"] = [row]
    stub.replies["POST /containers/create"] = 400, {"message": "invalid environment variable: KEY=hunter2"}
    assert [(each.name, each.active) for each in engine.listing()] == [("a", True)]
    with pytest.raises(EngineError, match=r"KEY=\[redacted\]$"):
        engine.create("a", {})


def test_a_container_as_engine_29_describes_it_has_not_drifted(stub, engine):
    wanted = Spec("brain", {"A": "1"}, (Mount("/store", "/app/data"),), (Binding("0.0.0.0", 8001, 8000),), 60)
    reply = inspect_reply(wanted.create_request("brain-", "a"), "brain-a", "1234", DIGEST)
    reply["Config"].update(Env=["A=1"], Hostname="12", Cmd=None, Volumes=None, User="")
    reply["HostConfig"].update(Binds=None, ExtraHosts=None, Dns=None, Ulimits=None, PidsLimit=None, IpcMode="private")
    reply["NetworkSettings"] = {"SandboxID": "", "Ports": {}, "Networks": {"bridge": {"IPAddress": ""}}}
    stub.replies.update({"GET /containers/a/json": reply, "GET /images/brain/json": image_reply()})
    live, image = engine.inspect("a"), engine.image("brain")
    assert live.spec.aspects == wanted.aspects and live.given_env(image) == {"A": "1"}
    assert (image.labels, image.volumes, extras_of(live, image)) == ({}, (), [])


@pytest.mark.parametrize("gateway", [{}, {"Gateway": ""}, {"Gateway": "10.9.0.1"}, {"Gateway": "10.9.0.1/24"}])
def test_the_gateway_is_found_however_the_engine_writes_it(stub, engine, gateway):
    pools = [{}, {"Subnet": ""}, {"Subnet": "fd00::/64"}, {"Subnet": "10.9.0.0/24", **gateway}]
    stub.replies["GET /networks/bridge"] = {"IPAM": {"Config": pools}}
    assert engine.bridge_gateway() == "10.9.0.1"


@pytest.mark.parametrize("event", [{"error": "no hunter2"}, {"errorDetail": {"message": "no hunter2"}}])
def test_a_transfer_that_fails_part_way_is_an_error(stub, engine, event):
    stub.replies.update({"POST /images/create": event, "POST /images/acme/brain/push": event})
    with pytest.raises(EngineError, match=r"cannot pull acme/brain:1: no \[redacted\]"):
        engine.pull("acme/brain:1")
    with pytest.raises(EngineError, match=r"cannot push acme/brain:1: no \[redacted\]"):
        engine.push("acme/brain", "1")


@pytest.mark.parametrize("user", [None, "ci"])
def test_a_push_always_carries_a_login_and_the_accounts_own_if_it_has_one(stub, engine, tmp_path, user):
    if user:
        logins = {"registry.example.com": {"auth": base64.b64encode(b"ci:word").decode()}}
        (tmp_path / "config.json").write_text(json.dumps({"auths": logins}))
    route = "POST /images/registry.example.com/brain/push"
    stub.replies[route] = {"status": "pushed"}
    engine.push("registry.example.com/brain", "1")
    assert json.loads(base64.urlsafe_b64decode(stub.asked[route]["X-Registry-Auth"])).get("username") == user


@pytest.mark.parametrize(
    ("image_id", "digests", "in_registry", "follows"),
    [
        pytest.param(CONFIG_DIGEST, [], False, False, id="classic store, loaded"),
        pytest.param(CONFIG_DIGEST, [f"acme/brain@{DIGEST}"], False, True, id="classic store, pulled"),
        pytest.param(DIGEST, [f"acme/brain@{DIGEST}"], False, False, id="containerd store, loaded"),
        pytest.param(DIGEST, [f"acme/brain@{DIGEST}"], True, True, id="containerd store, pulled"),
    ],
)
def test_an_image_loaded_by_hand_never_follows_its_namesake(stub, engine, image_id, digests, in_registry, follows):
    stub.replies["GET /images/acme/brain:1/json"] = image_reply(image_id, RepoDigests=digests)
    stub.replies["GET /distribution/acme/brain:1/json"] = {"Descriptor": {"digest": "sha256:a-strangers"}}
    if in_registry:
        stub.replies[f"GET /distribution/acme/brain@{DIGEST}/json"] = {"Descriptor": {"digest": DIGEST}}
    notes = []
    assert images.is_from_registry(engine, "acme/brain:1", notes) == follows
    assert bool(notes) == (image_id == DIGEST and not follows)


@pytest.mark.parametrize(
    ("names", "goes"), [([], True), ([f"acme/brain@{DIGEST}"], True), ([f"acme/brain@{DIGEST}", "mine:1"], False)]
)
def test_a_released_image_goes_unless_it_has_a_real_tag(stub, engine, names, goes):
    stub.replies.update({"DELETE /images/kept:1": [], f"GET /images/{DIGEST}/json": image_reply(RepoTags=names)})
    images.release(engine, "kept:1", DIGEST)
    assert (f"DELETE /images/{DIGEST}" in stub.asked) == goes


def test_an_image_is_the_same_whatever_its_id_and_however_its_engine_spells_empty_fields():
    layers = {"Layers": ["sha256:a"]}
    old = {
        "Id": "1",
        "RootFS": layers,
        "Config": {"Env": ["A=1"], "Image": "sha256:parent", "Labels": None, "User": ""},
    }
    new = {"Id": "2", "RootFS": layers, "Config": {"Env": ["A=1"]}}
    other = {**new, "Config": {"Env": ["A=2"]}}
    assert Image.from_inspect(old).content == Image.from_inspect(new).content != Image.from_inspect(other).content


def test_a_missing_sdk_or_engine_is_named_and_nothing_is_written(tmp_path, monkeypatch):
    host = parse_host({"root": str(tmp_path / "root"), "shared": str(tmp_path / "shared"), "tailscale_socket": ""})
    monkeypatch.setenv("DOCKER_HOST", f"unix://{tmp_path}/none.sock")
    with pytest.raises(Unprepared, match="no Docker engine answers"):
        converge(host, Request())
    monkeypatch.setitem(sys.modules, "docker", None)
    with pytest.raises(Unprepared, match="python3-docker is missing"):
        converge(host, Request())
    assert not list(tmp_path.iterdir())


def test_a_host_that_cannot_be_inspected_still_gets_a_plan():
    host = parse_host({"instances": [{"name": "a", "robot": "rap-1"}]})
    assert preview_empty_host(host, Request(check=True)).actions()[-2:] == [
        "create memory: new",
        "create a: new, robot id rap-1",
    ]


@pytest.mark.parametrize("config", [{"credsStore": "no-such"}, {"credHelpers": {"registry.example.com": "no-such"}}])
def test_a_missing_credential_helper_does_not_keep_an_open_registry_from_being_pulled(stub, engine, tmp_path, config):
    (tmp_path / "config.json").write_text(json.dumps(config))
    stub.replies["POST /images/create"] = {"status": "pulled"}
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        engine.pull("registry.example.com/brain:1")
    assert "POST /images/create" in stub.asked


@pytest.mark.parametrize(
    ("settings", "arguments"),
    [
        ({"host-gateway-ip": "10.9.0.7"}, []),
        ({"host-gateway-ips": ["fd00::7", "10.9.0.7"]}, []),
        ({}, ["--host-gateway-ip=10.9.0.7"]),
    ],
)
def test_the_daemons_own_host_gateway_wins_over_the_bridges(tmp_path, monkeypatch, settings, arguments):
    (tmp_path / "7").mkdir()
    (tmp_path / "7/cmdline").write_text("\0".join(["dockerd", "--config-file", str(tmp_path / "own.json"), *arguments]))
    (tmp_path / "own.json").write_text(json.dumps(settings))
    (tmp_path / "docker.pid").write_text("7\n")
    monkeypatch.delenv("DOCKER_HOST", raising=False)
    monkeypatch.setattr(engine_module, "_PROCESSES", tmp_path)
    monkeypatch.setattr(engine_module, "_PID_FILE", tmp_path / "docker.pid")
    assert Engine(Redactor()).bridge_gateway() == "10.9.0.7"
