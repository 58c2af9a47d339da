"""What a run measured, and how that compares with the targets."""

import json
from dataclasses import asdict, dataclass, field

from ansible_collections.binabik.brain.plugins.module_utils._base.text import table


@dataclass(frozen=True)
class Figure:
    what: str
    size: int
    who: str
    value: float
    unit: str


@dataclass(frozen=True)
class Target:
    """A ratio or a count, with its limits. Less is better, unless `at_least`."""

    what: str
    value: float | None
    must: float | None = None
    aim: float | None = None
    at_least: bool = False

    @property
    def verdict(self) -> str:
        if self.value is None:
            return "not measured"
        if self.must is not None and not self._meets(self.value, self.must):
            return "MISSED"
        if self.aim is not None:
            return "aim met" if self._meets(self.value, self.aim) else "must met" if self.must else "short of aim"
        return "" if self.must is None else "must met"

    def cells(self) -> list[str]:
        sign = ">=" if self.at_least else "<="
        limits = ["" if limit is None else f"{sign} {limit:.3g}" for limit in (self.must, self.aim)]
        return [self.what, "" if self.value is None else f"{self.value:.2f}", *limits, self.verdict]

    def _meets(self, value: float, limit: float) -> bool:
        return value >= limit if self.at_least else value <= limit


@dataclass
class Results:
    figures: list[Figure] = field(default_factory=list)
    targets: list[Target] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)

    @property
    def missed(self) -> bool:
        return any(target.verdict == "MISSED" for target in self.targets)

    def lines(self) -> list[str]:
        ordered = sorted(self.figures, key=lambda figure: (figure.what, figure.size))
        measured = [(each.what, each.size, each.who, f"{each.value:.2f} {each.unit}") for each in ordered]
        return [
            *table(("STEP", "SIZE", "WHO", "MEASURED"), measured),
            "",
            *table(("COMPARISON", "VALUE", "MUST", "AIM", "VERDICT"), [target.cells() for target in self.targets]),
            "",
            *dict.fromkeys(self.notes),
        ]

    def as_json(self) -> str:
        targets = [{**asdict(target), "verdict": target.verdict} for target in self.targets]
        return json.dumps({**asdict(self), "targets": targets}, indent=2)


def ratio(numerator: float | None, denominator: float | None) -> float | None:
    return None if numerator is None or denominator is None else numerator / denominator
