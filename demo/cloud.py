"""Keep the Google emulator running for the demo. It stops by itself once the demo's directory is removed."""

from __future__ import annotations

import fcntl
import json
import subprocess
import sys
import time
from contextlib import ExitStack
from pathlib import Path
from typing import Any

from scripts.machine import ROOT
from tests.support.relay import relay
from tests.support.waiting import wait_for


def start_cloud(home: Path) -> dict[str, Any]:
    """Start the emulator unless it is running, and return the inventory variables that lead to it."""
    home.mkdir(exist_ok=True)
    variables = home / "cloud.json"
    with (home / "cloud.log").open("a") as log:
        try:
            # The emulator inherits this lock, and so holds it for as long as it lives.
            fcntl.flock(log, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            pass
        else:
            variables.unlink(missing_ok=True)
            command = [sys.executable, "-m", __name__, str(variables)]
            subprocess.Popen(
                command, cwd=ROOT, stdin=subprocess.DEVNULL, stdout=log, stderr=log, start_new_session=True
            )
    found: dict[str, Any] = json.loads(wait_for(lambda: variables.exists() and variables.read_text(), "the emulator"))
    return found


def _serve(variables: Path) -> None:
    from tests.equipment.emulators.google.server import google_emulator

    # The brain with an identity is this customer's, and mounts its recoveries.
    folder = variables.parent / "shared/customers/acme"
    with google_emulator() as cloud, ExitStack() as relays:
        relays.enter_context(relay(folder, cloud.rest_url))
        variables.write_text(json.dumps({"demo_google": cloud.url, "brain_operator_token": cloud.token}))
        while variables.exists():
            # A restore replaces the directory in which the brains look for the relay's socket.
            if (folder / "recoveries").is_dir() and not any(folder.glob("recoveries/*.sock")):
                relays.close()
                relays.enter_context(relay(folder, cloud.rest_url))
            time.sleep(0.1)


if __name__ == "__main__":
    _serve(Path(sys.argv[1]))
