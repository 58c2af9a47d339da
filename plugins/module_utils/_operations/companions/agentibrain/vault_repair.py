"""Put back what a failed upgrade destroyed in a vault, and keep all that was written to it meanwhile.

It runs as root in a helper container, so it imports only the standard library.
"""

from __future__ import annotations

import json
import os
import shutil
import sys
from collections import Counter
from pathlib import Path

_MARKER = ".brain-schema"
# Ticks write this folder anew, and a cleared alert or a handled request in it must not come back.
_GENERATED = "brain-feed"


def was_migrated(snapshot: Path, vault: Path) -> bool:
    """Whether the vault's schema version changed, which an older kernel refuses."""
    return _version(vault) not in (None, _version(snapshot))


def _version(vault: Path) -> object:
    try:
        return json.loads((vault / _MARKER).read_bytes())["version"]
    except (OSError, ValueError, KeyError, TypeError):
        return None


def repair(snapshot: Path, vault: Path) -> list[str]:
    """Copy back each file that was deleted or emptied, and return their paths. Safe to repeat."""
    before, after = _sizes(snapshot), _sizes(vault)
    # Ticks move notes between folders, and edit them on the way.
    arrived = Counter(path.name for path in after.keys() - before.keys())
    restored = []
    for path, size in sorted(before.items()):
        if path not in after and arrived[path.name]:
            arrived[path.name] -= 1
        elif path.parts[0] != _GENERATED and (path not in after or (size and not after[path])):
            _put_back(path, snapshot, vault)
            restored.append(str(path))
    return restored


def _sizes(root: Path) -> dict[Path, int]:
    """Everything but folders, by path. Links are not followed."""
    paths = (Path(folder, name) for folder, folders, files in os.walk(root) for name in (*folders, *files))
    return {path.relative_to(root): path.lstat().st_size for path in paths if path.is_symlink() or not path.is_dir()}


def _put_back(path: Path, snapshot: Path, vault: Path) -> None:
    for folder in reversed(path.parents):
        if not (vault / folder).exists():
            (vault / folder).mkdir()
            _copy_owner_and_mode(snapshot / folder, vault / folder)
    staging = vault / path.with_name(".restoring")
    staging.unlink(missing_ok=True)
    shutil.copyfile(snapshot / path, staging, follow_symlinks=False)
    _copy_owner_and_mode(snapshot / path, staging)
    staging.replace(vault / path)


def _copy_owner_and_mode(source: Path, copy: Path) -> None:
    found = source.lstat()
    os.lchown(copy, found.st_uid, found.st_gid)
    shutil.copystat(source, copy, follow_symlinks=False)


if __name__ == "__main__":
    action = {"was_migrated": was_migrated, "repair": repair}[sys.argv[1]]
    json.dump(action(*map(Path, sys.argv[2:])), sys.stdout)
