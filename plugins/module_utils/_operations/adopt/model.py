"""What an adoption looks at and what it reports."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Hashable, Iterable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, TypeVar

from ..._base.text import name_some, table
from ..._docker.fleet import Fleet
from ..._docker.spec import Container
from ..._files.disk import Disk
from ..._files.layout import Layout
from ..._session.report import Report
from ..._tailscale.localapi import Tailnet

T = TypeVar("T", bound=Hashable)
Settings = dict[str, Any]


@dataclass(frozen=True)
class AdoptionNote:
    """Something that is unsafe now, or that a recreate will change. It never holds a secret."""

    subject: str
    problem: str
    fix: str
    # Whether a recreate would lose something, so that the brain is held until someone names it.
    holds: bool = False


@dataclass
class LegacyHost:
    """A host that the old script set up, and the notes made while reading it."""

    layout: Layout
    disk: Disk
    fleet: Fleet
    tailnet: Tailnet | None
    findings: list[AdoptionNote] = field(default_factory=list)
    # The (name, aspect) of each difference that a finding covers already.
    explained: set[tuple[str, str]] = field(default_factory=set)
    # Values that only a container has, by its name ("" for the host), with the env file that is to keep them.
    values_to_save: dict[str, tuple[Path, dict[str, str]]] = field(default_factory=dict, repr=False)

    def note(self, subject: str, problem: str, fix: str, *, holds: bool = False) -> None:
        self.findings.append(AdoptionNote(subject, problem, fix, holds))

    def given_env(self, live: Container) -> dict[str, str]:
        return dict(sorted(live.given_env(self.fleet.images.get(live.image_id)).items()))


@dataclass
class Adoption(Report):
    # For `parse_host`. They hold no secret.
    settings: Settings = field(default_factory=dict)
    adopted: list[str] = field(default_factory=list)
    findings: list[AdoptionNote] = field(default_factory=list)

    def body(self) -> list[str]:
        cells = [(row.name, row.action, row.url) for row in self.rows]
        lines = ["", *table(("BRAIN", "PLAN" if self.check else "RESULT", "URL"), cells), ""] if cells else []
        subjects = defaultdict(list)
        for finding in self.findings:
            subjects[finding.problem, finding.fix].append(finding.subject)
        for (problem, fix), names in subjects.items():
            lines += [f"- {name_some(names) or 'this host'}: {problem}.", f"  Fix: {fix}."]
        return lines

    def as_dict(self) -> dict[str, Any]:
        return {
            "settings": self.settings,
            "adopted": self.adopted,
            "findings": [vars(each) for each in self.findings],
            "containers": [row.name for row in self.rows],
        }


def most_common(values: Iterable[T | None]) -> T | None:
    """The most frequent value that is not empty; the first of them in a tie."""
    return next((value for value, _ in Counter(filter(None, values)).most_common(1)), None)


def merged(*layers: Mapping[str, Any]) -> Settings:
    """Later layers win, key by key within sections such as `memory`."""
    result: Settings = {}
    for layer in layers:
        for key, value in layer.items():
            result[key] = {**result.get(key, {}), **value} if isinstance(value, Mapping) else value
    return result
