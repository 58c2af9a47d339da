"""Plain-text tables for reports."""

from __future__ import annotations

from collections.abc import Iterable, Sequence

from ._redact import one_line


def table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> list[str]:
    """Lines of aligned columns. Put the longest text in the last column, which is not padded."""
    cells = [list(header), *([one_line(str(cell)).rstrip() or "-" for cell in row] for row in rows)]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    return ["  ".join(map(str.ljust, row, widths)).rstrip() for row in cells]
