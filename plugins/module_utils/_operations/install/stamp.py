"""Tell cheaply whether a host's brainctl is the controller's. Every run loads this file."""

from __future__ import annotations

import hashlib
import re
import sys
from collections.abc import Mapping
from pathlib import Path

from ..._files.layout import Layout

# Beside the installed commands: where pip may put the libraries that only provisioning needs.
EXTRAS = "extras"
# The launcher passes the settings that it was installed with in this variable.
INSTALLED = "BRAINCTL_INSTALLED"
REDIRECTED = "Redirected by binabik.brain"


def home_of(layout: Layout) -> Path:
    return layout.shared / "brainctl" / layout.host.prefix


def digest_of(sources: Mapping[str, str]) -> str:
    return hashlib.sha256("\0".join(f"{path}\0{sources[path]}" for path in sorted(sources)).encode()).hexdigest()[:16]


def stamp_of(sources: Mapping[str, str], bin_dir: str | None) -> str:
    return digest_of({**sources, "": repr(bin_dir)})


def python_id() -> str:
    """The same for `python3` and `python3.11`, since Ansible finds one Python under either name."""
    return ascii(f"{Path(sys.executable).resolve()} in {sys.prefix}")


def installed_stamp(layout: Layout) -> str:
    """Empty if the commands are missing, were set up for another Python, or the old script is not redirected."""
    launcher, old_script = _start_of(home_of(layout) / "bin" / "brainctl"), _start_of(layout.root / "brainctl")
    found = re.search(rf"(?m)^# stamp (\w+) for {re.escape(python_id())}$", launcher)
    redirected = not old_script.startswith("#!") or REDIRECTED in old_script or old_script == launcher
    return found[1] if found and redirected else ""


def _start_of(path: Path) -> str:
    try:
        with path.open(errors="replace") as file:
            return file.read(1000)
    except OSError:
        return ""
