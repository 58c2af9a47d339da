"""Have a brain image write the first pricing.yaml, for customers' brains, which may only read it."""

from __future__ import annotations

import secrets
import time
from pathlib import Path

from .._settings.contract import PRICING_FILE, PRICING_MOUNT
from .._settings.instance import Mount
from .engine import Engine
from .spec import HELPER_LABEL, PREFIX_LABEL, Spec, mount_requests

# The image seeds the file in its entry point, long before it is ready.
_TIMEOUT = 20


def seed_pricing(engine: Engine, prefix: str, brain: Spec, directory: Path) -> bool:
    """Boot the brain's image with no network, secret or data until the file is there. False if it never is."""
    request = {
        "Image": brain.image,
        "Env": [f"OPERATOR_KEY={secrets.token_hex(16)}", "ROBOT_ID=pricing"],
        "Labels": {PREFIX_LABEL: prefix, HELPER_LABEL: "true"},
        "HostConfig": {
            "NetworkMode": "none",
            "Mounts": mount_requests([Mount(str(directory), PRICING_MOUNT)]),
            "GroupAdd": [str(group) for group in brain.groups],
            **brain.confinement.host_config(),
        },
    }
    file, deadline, size = directory / PRICING_FILE, time.monotonic() + _TIMEOUT, 0
    container = engine.create(None, request)
    try:
        engine.start(container)
        while time.monotonic() < deadline and (live := engine.inspect(container)) and live.is_up:
            before, size = size, file.stat().st_size if file.exists() else 0
            if size and size == before:
                break
            time.sleep(0.1)
    finally:
        engine.remove(container, force=True)
    return file.exists()
