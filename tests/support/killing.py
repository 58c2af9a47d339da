"""Run the engine in a process that dies, or is signalled, at a chosen step."""

import json
import os
import signal
import subprocess
import sys

from ansible_collections.binabik.brain.plugins.module_utils._deploy.converge import converge
from ansible_collections.binabik.brain.plugins.module_utils._deploy.snapshots import DataDirectory
from ansible_collections.binabik.brain.plugins.module_utils._docker.engine import Engine
from ansible_collections.binabik.brain.plugins.module_utils._plan.request import Request
from ansible_collections.binabik.brain.plugins.module_utils._session.session import Session
from ansible_collections.binabik.brain.plugins.module_utils._settings.validate import parse_host

STEPS = {
    **dict.fromkeys(("create", "set_restart_policy", "stop", "start", "remove", "rename"), Engine),
    **dict.fromkeys(("take_snapshot", "rewind"), DataDirectory),
    **dict.fromkeys(("save_swap", "save_record"), Session),
}


def converge_until(settings, step, count=1, signal_number=signal.SIGKILL):
    """Send the signal just after the engine's `count`-th call of `step`. Returns the process's exit status."""
    arguments = json.dumps([settings, step, count, signal_number])
    return subprocess.run([sys.executable, "-m", __name__], input=arguments, text=True, check=False).returncode


def _main(settings, step, count, signal_number):
    original, calls = getattr(STEPS[step], step), []

    def counted(*args, **kwargs):
        result = original(*args, **kwargs)
        calls.append(step)
        if len(calls) == count:
            os.kill(os.getpid(), signal_number)
        return result

    setattr(STEPS[step], step, counted)
    return int(converge(parse_host(settings), Request(who="the killed run")).failed)


if __name__ == "__main__":
    sys.exit(_main(*json.load(sys.stdin)))
