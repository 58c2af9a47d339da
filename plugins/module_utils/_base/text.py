"""Tables, lists of names and sizes, as reports print them."""

from __future__ import annotations

from collections.abc import Iterable, Sequence

from .redact import one_line


def table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> list[str]:
    """Lines of aligned columns. Put the longest text in the last column, which is not padded."""
    cells = [list(header), *([one_line(str(cell)).rstrip() or "-" for cell in row] for row in rows)]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    return ["  ".join(map(str.ljust, row, widths)).rstrip() for row in cells]


def name_some(names: list[str], most: int = 12) -> str:
    names = list(dict.fromkeys(filter(None, names)))
    return ", ".join(names[:most]) + (f" and {len(names) - most} more" if len(names) > most else "")


def readable_size(count: int) -> str:
    return f"{count / 1e9:.1f} GB" if count >= 1e9 else f"{count / 1e6:.1f} MB"
