"""What a machine lacks before the engine can work on it. The `host` role supplies each."""

from __future__ import annotations

import importlib
import os
from pathlib import Path

from .._base.errors import BrainError, Unprepared
from .._files.layout import Layout, connecting_user, find_account
from .._settings.host import Host

LIBRARIES = {"docker": "python3-docker", "yaml": "python3-yaml", "dotenv": "python3-dotenv"}


def layout_of(host: Host) -> Layout:
    if os.geteuid() != 0 and host.user not in (None, own := connecting_user()):
        raise BrainError(
            f"brain_user is {host.user} and this runs as {own}; connect as {host.user}, or set ansible_become: true"
        )
    try:
        return Layout(host, find_account(host.user))
    except KeyError:
        raise Unprepared([f"there is no account {host.user}"]) from None


def missing_libraries(*, docker: bool = True) -> list[str]:
    """The Docker SDK is slow to import, so work that needs no engine passes `docker=False`."""
    missing = []
    for module, package in LIBRARIES.items():
        if module == "docker" and not docker:
            continue
        try:
            importlib.import_module(module)
        except ImportError as error:
            missing.append(f"{package} is missing" if error.name == module else f"{package} is broken ({error})")
    return missing


def unwritable_directories(layout: Layout) -> list[str]:
    needed = {_nearest_existing(path) for path in layout.directories}
    # Brains write into these two as root, and the collection never does.
    needed -= {layout.pricing, layout.recoveries}
    return [f"{path} is not writable" for path in sorted(needed) if not os.access(path, os.W_OK | os.X_OK)]


def _nearest_existing(path: Path) -> Path:
    return next(each for each in (path, *path.parents) if os.access(each, os.F_OK))
