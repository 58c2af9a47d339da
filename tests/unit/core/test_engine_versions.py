"""The Docker SDK against a stand-in that answers like engines of other ages, and hosts where it is missing."""

import json
import sys
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest

from ansible_collections.binabik.brain.plugins.module_utils._docker.engine import Engine, EngineError
from ansible_collections.binabik.brain.plugins.module_utils._docker.spec import Image
from ansible_collections.binabik.brain.plugins.module_utils._host.converge import converge, preview_empty_host
from ansible_collections.binabik.brain.plugins.module_utils._host.readiness import Unprepared
from ansible_collections.binabik.brain.plugins.module_utils._plan.request import Request
from ansible_collections.binabik.brain.plugins.module_utils._redact import Redactor
from ansible_collections.binabik.brain.plugins.module_utils._settings.host import parse_host


@pytest.mark.parametrize(("oldest", "newest"), [("1.12", "1.41"), ("1.44", "1.52")])
def test_the_api_version_is_negotiated_and_errors_are_scrubbed(monkeypatch, oldest, newest):
    class StandInEngine(BaseHTTPRequestHandler):
        def do_GET(self):
            if self.path == "/version":
                self.reply(200, {"ApiVersion": newest, "MinAPIVersion": oldest})
            elif not oldest <= self.path[2:6] <= newest:
                self.reply(400, {"message": "client version is too old"})
            else:
                self.reply(200, [{"Id": "1", "Names": ["/a"], "State": "running", "Labels": None, "Ports": None}])

        def do_POST(self):
            self.rfile.read(int(self.headers["Content-Length"]))
            self.reply(400, {"message": "invalid environment variable: KEY=hunter2"})

        def reply(self, status, body):
            self.send_response(status)
            self.end_headers()
            self.wfile.write(json.dumps(body).encode())

    with HTTPServer(("127.0.0.1", 0), StandInEngine) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        monkeypatch.setenv("DOCKER_HOST", f"tcp://127.0.0.1:{server.server_port}")
        try:
            engine = Engine(Redactor(["hunter2"]))
            assert [(each.name, each.active) for each in engine.listing()] == [("a", True)]
            with pytest.raises(EngineError, match=r"KEY=\[redacted\]$"):
                engine.create("a", {})
        finally:
            server.shutdown()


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
