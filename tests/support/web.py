"""One HTTP request to a stand-in, through no proxy."""

import contextlib
import http.client
import json
from typing import Any, NamedTuple


class Reply(NamedTuple):
    status: int
    body: Any


def call(port, path, body=None, headers=None, address="127.0.0.1"):
    """POST when there is a body, else GET. JSON comes back parsed, and an event stream is left unread."""
    with contextlib.closing(http.client.HTTPConnection(address, port, timeout=60)) as connection:
        method, data = ("GET", None) if body is None else ("POST", json.dumps(body))
        connection.request(method, path, data, headers or {})
        with connection.getresponse() as response:
            kind = response.headers.get_content_type()
            text = "" if kind == "text/event-stream" else response.read().decode()
            return Reply(response.status, json.loads(text) if kind == "application/json" else text)
