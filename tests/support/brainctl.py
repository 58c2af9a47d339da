"""Run brainctl against a sandbox, which its BRAIN_* variables point it at."""

import contextlib
import io
import json
import os
import subprocess
import sys
from pathlib import Path
from typing import NamedTuple

from ansible_collections.binabik.brain.plugins.plugin_utils.brainctl.main import main
from ansible_collections.binabik.brain.plugins.plugin_utils.brainctl.variables import VARIABLES

COMMAND = Path(sys.executable).with_name("brainctl")


class Done(NamedTuple):
    rc: int
    out: str
    err: str

    @property
    def json(self):
        return json.loads(self.out)

    def ok(self):
        """Itself, if the command succeeded."""
        assert self.rc == 0, self.out + self.err
        return self


def plain_environment():
    """The caller's, without what would point a command at a real host or a real store."""
    return {name: value for name, value in os.environ.items() if not name.startswith(("BRAIN", "ROBOT_", "BINABIK_"))}


def environment(host, **more):
    settings = host.settings()
    settings.update({f"memory.{key}": value for key, value in settings.pop("memory").items()})
    own = {VARIABLES[key][0]: value for key, value in settings.items()}
    return {name: str(value) for name, value in {**plain_environment(), **own, **host.environ, **more}.items()}


def in_process(words, environ, entry=main):
    out, err = io.StringIO(), io.StringIO()
    with contextlib.redirect_stdout(out), contextlib.redirect_stderr(err):
        try:
            status = entry([str(word) for word in words], environ)
        except SystemExit as stop:
            status = stop.code
    return Done(status, out.getvalue(), err.getvalue())


def brainctl(host, *words, **variables):
    return in_process(words, environment(host, **variables))


def spawn(host, *words, variables=None, **options):
    """As a process of its own, for tests of signals, terminals and the lock."""
    streams = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    environ = environment(host, **(variables or {}))
    return subprocess.Popen([COMMAND, *map(str, words)], env=environ, **{**streams, **options})
