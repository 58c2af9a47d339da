"""What comes back from a backup repository, and the words that choose a backup in it."""

from __future__ import annotations

import base64
import json
import zlib
from typing import Any

from ansible_collections.binabik.brain.plugins.module_utils._base.clock import is_time_stamp
from ansible_collections.binabik.brain.plugins.module_utils._operations.backup import archive, repository, trees, worker

from ..mutation import as_json_file
from ..oracles import REFUSED, SECRET, attempt, empty_host
from ..target import target
from .archives import HEADER, entry_of


@target("latest", "2027-01-02", "2027-01-02T03:00", "2027-01-02 03:00:59Z", words=(*"-:TZ ", "99", "0000", "٢"))
def backup_time(word: str) -> None:
    """Limits are compared with time stamps as text, so they must be written alike."""
    limit = attempt(repository.time_limit, word)
    if limit not in (None, REFUSED) and word != "latest":
        assert limit.isascii() and is_time_stamp(limit) and limit.startswith(word[:10]) and len(limit) == 20


def _packed(kind: str, name: str, content: bytes = b"") -> str:
    return base64.b64encode(zlib.compress(entry_of(kind, name, content)[:512])).decode()


@target(
    {
        "metadata": HEADER,
        "gaps": [],
        "entries": [
            ["brain/main", "", _packed("5", "brain/main")],
            ["brain/main/a", "a", _packed("0", "brain/main/a", b"row")],
        ],
    },
    words=("../outside", "link", "/", ".", "settings"),
    reshape=True,
)
def snapshot(document: dict[str, Any]) -> None:
    """Whoever can write to the repository cannot have a file of this host put into the archive."""
    entries = document.get("entries")
    with empty_host() as layout:
        (place := layout.state / "snapshot").mkdir()
        (layout.state / "outside").write_text(SECRET)
        (place / "link").symlink_to("../outside")
        (place / "a").write_text("row")
        (place / worker.METADATA).write_bytes(as_json_file(document.get("metadata")))
        (place / worker.GAPS).write_bytes(as_json_file(document.get("gaps")))
        (place / trees.ENTRIES).write_text(
            "\n".join(map(json.dumps, entries if isinstance(entries, list) else [entries]))
        )
        if attempt(trees.join, {"brain/main": place}, path := layout.state / "backup.tar") is not REFUSED:
            assert SECRET.encode() not in path.read_bytes() or SECRET in json.dumps(document)
            attempt(archive.verify, path)
