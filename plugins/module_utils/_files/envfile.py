"""Read and edit env files that people also edit by hand."""

from __future__ import annotations

import io
import re
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

from .._errors import BrainError
from .._settings.environment import needs_quotes, variable_name
from .._settings.fields import Invalid, Problems
from .disk import Disk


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

        lines: list[Line] = []
        problems: Problems = []
        for binding in parse_stream(io.StringIO(text, newline=None)):
            # dotenv counts the blank lines before an assignment as part of it.
            written = binding.original.string
            gap = written[: len(written) - len(written.lstrip())].rpartition("\n")
            number = binding.original.line + gap[0].count("\n") + len(gap[1])
            if binding.error or (binding.key is not None and (binding.value is None or not _is_name(binding.key))):
                problems.append((f"line {number}", "is not KEY=value; correct it, or start it with #"))
            blank = gap[0] + gap[1]
            # The distributions' dotenv takes the comment in `KEY= # comment` for the value.
            value = "" if re.match(r"[^=]*=[^\S\n]+#", written[len(blank) :]) else binding.value or ""
            lines += [Line(blank), Line(written[len(blank) :], binding.key, value)]
        if problems:
            raise Invalid(problems[:20])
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


def _is_name(key: str) -> bool:
    try:
        variable_name(key)
    except Invalid:
        return False
    return True


def _assignment(key: str, value: str | None) -> str:
    if value is None:
        return ""
    if needs_quotes(value):
        value = "'" + value.replace("\\", "\\\\").replace("'", "\\'") + "'"
    return f"{key}={value}\n"


def _comment(line: Line) -> str:
    """An assignment's trailing comment, on a line of its own, where Docker does not read it as part of the value."""
    for position, character in enumerate(line.text):
        if character == "#" and _assigns(line.text[:position], line):
            return line.text[position:].rstrip() + "\n"
    return ""


def _assigns(text: str, line: Line) -> bool:
    try:
        return EnvFile.parse(text).values == {line.key: line.value}
    except Invalid:
        return False


def env_file_at(path: Path) -> EnvFile:
    try:
        return EnvFile.parse(Disk().text(path))
    except Invalid as invalid:
        problems = "; ".join(" ".join(filter(None, problem)) for problem in invalid.problems)
        raise BrainError(f"{path}: {problems}") from None
