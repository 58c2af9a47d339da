"""Watch a deploy from the side: its progress, its journal, and a client of a brain."""

import http.client
import json
import threading
from contextlib import contextmanager

from tests.support.web import call


def journal(host):
    """Each entry's subject and what happened to it."""
    lines = (host.shared / "state" / host.prefix / "journal.jsonl").read_text().splitlines()
    return [(entry["subject"], entry["what"]) for entry in map(json.loads, lines)]


class Progress:
    """A request's `progress`. `on` maps the start of a message to a function that runs when it first comes."""

    def __init__(self, **on):
        self.heard, self._on = [], on

    def __call__(self, name, message):
        self.heard.append((name, message))
        if action := self._on.pop(message.split()[0].rstrip(":"), None):
            action(name)

    def about(self, start):
        return [name for name, message in self.heard if message.startswith(start)]


@contextmanager
def client_of(host, name):
    """Polls a brain. Yields a list with True for each answer, and False for each failure."""
    port, answers, done = host.port(name), [], threading.Event()

    def ask():
        while not done.wait(0.02):
            try:
                answers.append(call(port, "/api/readyz").status == 200)
            except (OSError, http.client.HTTPException):
                answers.append(False)

    thread = threading.Thread(target=ask)
    thread.start()
    try:
        yield answers
    finally:
        done.set()
        thread.join()
