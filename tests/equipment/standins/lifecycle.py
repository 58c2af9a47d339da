"""How every stand-in starts and stops, and the switches that make it do either badly."""

import json
import os
import signal
import time

from .wire import background, die, log, switch

_STOP = {signal.SIGTERM, signal.SIGINT}
# Switches for a container that exists already, whose environment is fixed.
_SWITCHES = "/app/switches.json"


def boot():
    if os.access(_SWITCHES, os.F_OK):
        with open(_SWITCHES) as file:  # noqa: PTH123 (pathlib is slow to import)
            os.environ.update(json.load(file))
    if switch("PRINT_ENV"):
        log("\n".join(f"env {name}={value}" for name, value in os.environ.items()))
    # Like a real application, it has no signal handler while it loads.
    time.sleep(switch("BOOT_DELAY", 0))
    signal.pthread_sigmask(signal.SIG_BLOCK, _STOP)
    if switch("CRASH_AT_START"):
        die("ModuleNotFoundError: No module named 'robot_mcp_kit'")


def run_until_stopped(*servers, on_signal=lambda: None):
    if (delay := switch("CRASH_AFTER_READY")) is not None:
        background(_crash_after, delay)
    signal.sigwait(_STOP)
    while switch("IGNORE_SIGTERM"):
        log("ignoring SIGTERM")
        signal.sigwait(_STOP)
    on_signal()
    log("shutdown_started")
    for server in servers:
        server.close()
    time.sleep(switch("DRAIN", 0))


def _crash_after(delay):
    time.sleep(delay)
    die("crashed after becoming ready")
