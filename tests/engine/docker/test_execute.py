"""Commands in containers."""

import http.client
import time

from ansible_collections.binabik.brain.plugins.module_utils._base.redact import Redactor
from ansible_collections.binabik.brain.plugins.module_utils._docker.engine import Engine
from ansible_collections.binabik.brain.plugins.module_utils._docker.helper import execute


def test_output_that_arrives_with_the_headers_is_not_lost(host, images, monkeypatch):
    """So it does on a busy host. A lost schema head would pass for an empty database."""
    container, engine = host.start(images.base, "sleep", "600"), Engine(Redactor())
    engine.connect()
    begin = http.client.HTTPResponse.begin
    with monkeypatch.context() as patch:
        patch.setattr(http.client.HTTPResponse, "begin", lambda response: time.sleep(0.5) or begin(response))
        assert execute(engine, container.id, "echo", "sh", "-c", "echo out; echo err >&2; echo more") == "out\nmore\n"
