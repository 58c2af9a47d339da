"""Read and edit env files that people also edit by hand."""

from __future__ import annotations

import io
import re
from bisect import bisect_left
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

from .._base.errors import BrainError
from .._settings.environment import check_blanks, is_variable_name, needs_quotes
from .._settings.fields import Invalid, Problems
from .disk import Disk

_MOST_PROBLEMS = 20


@dataclass(frozen=True)
class Line:
    """One assignment, comment or run of blank lines, with its text as written."""

    text: str
    key: str | None = None
    value: str = ""


@dataclass(frozen=True)
class EnvFile:
    lines: tuple[Line, ...] = ()

    @classmethod
    def parse(cls, text: str | None) -> EnvFile:
        """Raises `Invalid`, naming lines by number only, since any of them may hold a secret."""
        if not text:
            return cls()
        from dotenv.parser import parse_stream

        _check_lines(text)
        lines: list[Line] = []
        problems: Problems = []
        for binding in parse_stream(io.StringIO(text, newline=None)):
            # dotenv counts the blank lines before an assignment as part of it.
            written = binding.original.string
            gap = written[: len(written) - len(written.lstrip())].rpartition("\n")
            number = binding.original.line + gap[0].count("\n") + len(gap[1])
            blank = gap[0] + gap[1]
            # The distributions' dotenv takes the comment in `KEY= # comment` for the value.
            value = "" if re.match(r"[^=]*=[^\S\n]+#", written[len(blank) :]) else binding.value or ""
            assigns = binding.value is not None and is_variable_name(binding.key)
            if binding.error or (binding.key is not None and not assigns):
                problems.append((f"line {number}", "is not KEY=value; correct it, or start it with #"))
            elif value.endswith("\\") and re.match(r"[^=]*=\s*['\"]", written):
                # The distributions' dotenv would read on to the next quote, so an edit further down could change it.
                problems.append((f"line {number}", "has a quoted value that ends in a backslash; remove the quotes"))
            if len(problems) == _MOST_PROBLEMS:
                break
            lines += [Line(blank), Line(written[len(blank) :], binding.key, value)]
        if problems:
            raise Invalid(problems)
        return cls(tuple(lines))

    @property
    def values(self) -> dict[str, str]:
        return {line.key: line.value for line in self.lines if line.key is not None}

    def edited(self, changes: Mapping[str, str | None]) -> str:
        """The file's text with these keys set or, for None, removed. Every other line stays as written."""
        last = {line.key: position for position, line in enumerate(self.lines)}
        kept = []
        for position, line in enumerate(self.lines):
            if line.key is None or line.key not in changes:
                kept.append(line.text)
            elif last[line.key] == position:
                # A shell may source this file, and would lose the variable without its export.
                export = "export " if changes[line.key] is not None and line.text.split()[0] == "export" else ""
                kept.append(export + _assignment(line.key, changes[line.key]) + _comment(line))
            else:
                kept.append(_comment(line))
        text = "".join(kept)
        added = "".join(_assignment(key, value) for key, value in changes.items() if key not in last)
        return text + ("\n" if added and text and not text.endswith("\n") else "") + added


def _check_lines(text: str) -> None:
    for number, line in enumerate(io.StringIO(text, newline=None), 1):
        try:
            check_blanks(line)
        except Invalid as invalid:
            raise Invalid(invalid.under(f"line {number}")) from None


def _assignment(key: str, value: str | None) -> str:
    if value is None:
        return ""
    if "\n" in value or "\r" in value:
        # Only a file can hold such a value. Written bare, its second line would be an assignment of its own.
        value = '"' + value.translate(str.maketrans({"\\": "\\\\", '"': '\\"', "\n": "\\n", "\r": "\\r"})) + '"'
    # Quotes cannot hold a last backslash. The inventory refuses such a value, so it was read bare from a file.
    elif needs_quotes(value) and not value.endswith("\\"):
        value = "'" + value.replace("\\", "\\\\").replace("'", "\\'") + "'"
    return f"{key}={value}\n"


def _comment(line: Line) -> str:
    """An assignment's trailing comment, on a line of its own, where Docker does not read it as part of the value."""
    marks = [position for position, character in enumerate(line.text) if character == "#"]
    # Cut at any # within the value, the line assigns something else; at any later one, the same.
    first = bisect_left(marks, True, key=lambda position: _assigns(line.text[:position], line))
    return line.text[marks[first] :].rstrip() + "\n" if first < len(marks) else ""


def _assigns(text: str, line: Line) -> bool:
    try:
        return EnvFile.parse(text).values == {line.key: line.value}
    except Invalid:
        return False


def env_file_at(path: Path) -> EnvFile:
    try:
        return EnvFile.parse(Disk().text(path))
    except Invalid as invalid:
        raise BrainError(f"{path}: {invalid}") from None
