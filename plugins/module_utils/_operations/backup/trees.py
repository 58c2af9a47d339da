"""Turn an archive into plain directories for restic, one for each brain, and such directories back into an archive.

restic deduplicates files far better than one large tar. It runs as the operator, who cannot give files to root, so
owners, modes and links are kept in ENTRIES: each entry's tar header, and where its content is.
"""

from __future__ import annotations

import base64
import hashlib
import json
import os
import tarfile
import zlib
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

from ..._base.errors import BrainError
from ..._files.atomic import give, make_directory, write_file
from ..._files.layout import Account
from .archive import SETTINGS, Archive, Gap, Metadata, parse_metadata
from .parts import BRAIN, COMMON, owner_of_secret
from .worker import (
    CHECKSUM,
    CHUNK,
    GAPS,
    METADATA,
    checksum_entry,
    extents_of,
    members,
    part_of,
    read_chunks,
    small_entry,
)

ENTRIES = "backup.entries"
# The tree with all that belongs to no single brain or customer. For a companion system it is the only one.
HOST = "host"


def trees_of(archive: Archive) -> list[str]:
    """HOST comes last, so that its snapshot shows that the whole backup arrived."""
    trees = {_tree_of(archive, part) for part in archive.sizes}
    return sorted(trees, key=lambda tree: (tree == HOST, tree))


def _tree_of(archive: Archive, name: str) -> str:
    if archive.metadata.system:
        return HOST
    # A brain's own secrets go with its data, so that forgetting the brain forgets them too.
    if (owner := owner_of_secret(name)) in archive.sizes:
        return owner
    part = part_of(name)[0]
    return HOST if part in (SETTINGS, *COMMON) else part


def split(archive: Archive, directory: Path, account: Account) -> dict[str, Path]:
    """Write each tree into a directory of its own."""
    places = {tree: directory / str(number) for number, tree in enumerate(trees_of(archive))}
    for tree, place in places.items():
        make_directory(place, account, 0o700)
        write_file(place / METADATA, _metadata_for(archive, tree).to_json(), account)
        write_file(
            place / GAPS, json.dumps([gap for gap in archive.gaps if _tree_of(archive, gap.name) == tree]), account
        )
        write_file(place / ENTRIES, "", account)
    with archive.path.open("rb") as file, tarfile.open(fileobj=file, mode="r:", encoding="utf-8") as tar:
        for entry in members(tar):
            if entry.name not in (METADATA, GAPS, CHECKSUM):
                _write_entry(file.fileno(), entry, places[_tree_of(archive, entry.name)], account)
    return places


def _metadata_for(archive: Archive, tree: str) -> Metadata:
    metadata = archive.metadata
    if metadata.system:
        return metadata
    name = tree.removeprefix(BRAIN)
    instances = {key: saved for key, saved in metadata.instances.items() if key == name and tree != HOST}
    images = {key: image for key, image in metadata.images.items() if key == name and tree != HOST}
    customers = {part: customer for part, customer in metadata.customers.items() if part == tree}
    missing = metadata.missing if tree == HOST else {}
    return replace(metadata, instances=instances, images=images, customers=customers, missing=missing)


def _write_entry(archive: int, entry: tarfile.TarInfo, place: Path, account: Account) -> None:
    content = ""
    if entry.isreg():
        # Without its holes a sparse file is not the real one, so it does not go under the real name.
        content = f"sparse/{entry.name}" if entry.issparse() else entry.name
        make_directory((path := place / content).parent, account, 0o700)
        with path.open("xb") as file:
            file.writelines(read_chunks(archive, entry.offset_data, sum(length for _, length in extents_of(entry))))
        give(path, account)
        os.utime(path, (entry.mtime, entry.mtime))
    header = os.pread(archive, entry.offset_data - entry.offset, entry.offset)
    with (place / ENTRIES).open("a") as entries:
        entries.write(json.dumps([entry.name, content, base64.b64encode(zlib.compress(header)).decode()]) + "\n")


def join(places: dict[str, Path], path: Path) -> None:
    """Write the archive that holds these trees. Without HOST it has no settings. `verify` checks the result."""
    ordered = [places[tree] for tree in sorted(places, key=lambda tree: (tree != HOST, tree))]
    digest = hashlib.sha256()
    try:
        with path.open("xb") as out:
            for chunk in _archive_bytes(ordered, with_settings=HOST in places):
                digest.update(chunk)
                out.write(chunk)
            out.write(checksum_entry(digest.hexdigest()))
    except (ValueError, TypeError, zlib.error, FileNotFoundError) as error:
        raise BrainError(f"a snapshot is not as a backup wrote it ({error}); choose another time") from None


def _archive_bytes(places: list[Path], *, with_settings: bool) -> Iterator[bytes]:
    metadata, *others = (parse_metadata((place / METADATA).read_bytes()) for place in places)
    for other in others:
        metadata.instances.update(other.instances)
        metadata.images.update(other.images)
        metadata.customers.update(other.customers)
    yield small_entry(METADATA, metadata.to_json().encode())
    for place in places:
        with (place / ENTRIES).open() as entries:
            for name, content, header in map(json.loads, entries):
                if with_settings or part_of(name)[0] != SETTINGS:
                    yield zlib.decompress(base64.b64decode(header))
                    yield from _content(place, content) if content else ()
    if gaps := [Gap(*row) for place in places for row in json.loads((place / GAPS).read_bytes())]:
        yield small_entry(GAPS, json.dumps(gaps).encode())


def _content(place: Path, name: str) -> Iterator[bytes]:
    if not (path := (place / name).resolve()).is_relative_to(place.resolve()):
        raise ValueError("an entry lies outside it")
    with path.open("rb") as file:
        yield from iter(lambda: file.read(CHUNK), b"")
        yield bytes(-file.tell() % tarfile.BLOCKSIZE)
