"""Read and write the JSON documents in a host's state directory."""

from __future__ import annotations

import json
from pathlib import Path
from typing import TypeVar

from .._base.errors import BrainError
from .._files.jsonfile import Damaged, check_format, load_stored, shaped

T = TypeVar("T")
# Format 2 only adds fields, each with a default, so format 1 is read as it is. An older release refuses format 2.
FORMAT = 2


def dump(document: object) -> str:
    return json.dumps({"format": FORMAT, **vars(document)}, default=vars)


def read_document(path: Path, kind: type[T]) -> T | None:
    """The file as an instance of the dataclass `kind`, or None if there is no such file."""
    try:
        written_as, stored = load_stored(path.read_bytes())
        check_format(path, written_as, FORMAT)
        document: T = shaped(stored, kind)
    except FileNotFoundError:
        return None
    except OSError as error:
        raise BrainError(f"cannot read {path}: {error.strerror}; run as brain_user") from error
    except Damaged as damage:
        raise damaged_document(path, damage) from None
    return document


def damaged_document(path: Path, damage: Damaged) -> BrainError:
    return BrainError(f"{path} is {damage}; restore it from a backup, or move it aside to start afresh")
