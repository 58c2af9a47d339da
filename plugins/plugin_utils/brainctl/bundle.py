"""The files that the commands are made of, for installing them on a host."""

from __future__ import annotations

import re
from pathlib import Path

_COLLECTION = Path(__file__).parents[3]


def manifest() -> Path:
    """The file that has the version. ansible-galaxy installs another than the wheel does."""
    source = _COLLECTION / "galaxy.yml"
    return source if source.exists() else _COLLECTION / "MANIFEST.json"


def version() -> str:
    found = re.search(r'(?m)^\s*"?version"?: "?([\w.+-]+)', manifest().read_text())
    return found[1] if found else "unknown"


def sources() -> dict[str, str]:
    """Each file's text, by its path in the collection."""
    # Playbooks run the modules from the installed copy too, which spares them packing and compiling the engine.
    packages = (_COLLECTION / "plugins" / "module_utils", _COLLECTION / "plugins" / "modules", Path(__file__).parent)
    paths = [manifest(), *(path for package in packages for path in package.rglob("*.py"))]
    start = len(str(_COLLECTION)) + 1
    return {str(path)[start:]: path.read_text(encoding="utf-8") for path in paths}
