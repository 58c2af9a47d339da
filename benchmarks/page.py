"""Put results on docs/performance.md: `python -m benchmarks.page RESULTS.json...`."""

import json
import re
import sys
from collections.abc import Iterable, Sequence
from pathlib import Path

from .race import LABELS
from .results import Figure, Target

DOCS = Path(__file__).parent.parent / "docs"
_CHARTED_SIZE = 6
_CHARTED = ("nothing to do", "change one", "change all", "median outage")
_CHARTED_TOOLS = ("site", "compose-playbook", "compose", "pyinfra")
_PLACES = ("local", "ssh")
# The page's table for each first word of a figure.
_TABLES = {**dict.fromkeys(LABELS.values(), "peers"), "over SSH": "fleet", "backup": "stores", "build": "builds"}


def _markdown(header: Sequence[object], rows: Iterable[Sequence[object]]) -> str:
    return "\n".join(f"| {' | '.join(map(str, row))} |" for row in (header, ["---"] * len(header), *rows))


def _by_size(figures: list[Figure], *, name_who: bool) -> str:
    sizes = sorted({figure.size for figure in figures})
    rows: dict[str, dict[int, str]] = {}
    for each in sorted(figures, key=lambda each: [other.what for other in figures].index(each.what)):
        label = f"{each.what}: {each.who}" if name_who else each.what
        rows.setdefault(label, {})[each.size] = f"{each.value:.2f}" + f" {each.unit}" * (each.unit != "s")
    return _markdown(["", *sizes], ([label, *(row.get(size, "") for size in sizes)] for label, row in rows.items()))


def _chart(figures: list[Figure]) -> str:
    """Horizontal bars, each step on a scale of its own."""
    parts, top = [], 10
    for step in _CHARTED:
        found = {each.who: each.value for each in figures if (each.what, each.size) == (step, _CHARTED_SIZE)}
        bars = {tool: found[tool] for tool in _CHARTED_TOOLS if tool in found}
        parts.append(f'<text x="10" y="{top + 14}" font-weight="bold">{step}, {_CHARTED_SIZE} brains</text>')
        for tool, value in bars.items():
            top, width = top + 22, 400 * value / max(bars.values())
            colour = "#1f6feb" if tool == "site" else "#aab2bd"
            parts.append(f'<text x="130" y="{top + 13}" text-anchor="end">{tool}</text>')
            parts.append(f'<rect x="140" y="{top}" width="{width:.0f}" height="17" fill="{colour}"/>')
            parts.append(f'<text x="{146 + width:.0f}" y="{top + 13}">{value:.1f} s</text>')
        top += 32
    opening = (
        f'<svg xmlns="http://www.w3.org/2000/svg" width="620" height="{top}" font-family="sans-serif" font-size="13">'
    )
    return "\n".join([opening, '<rect width="100%" height="100%" fill="white"/>', *parts, "</svg>\n"])


def main(paths: list[str]) -> None:
    runs = [json.loads(Path(path).read_text()) for path in paths]
    figures = [Figure(**each) for run in runs for each in run["figures"]]
    targets = [
        Target(**{key: value for key, value in each.items() if key != "verdict"})
        for run in runs
        for each in run["targets"]
    ]
    judged = (target.cells() for target in targets if (target.must, target.aim) != (None, None))
    tables: dict[str, list[Figure]] = {}
    for each in figures:
        topic = each.what.partition(":")[0]
        tables.setdefault(each.who if each.who in _PLACES else _TABLES.get(topic, "others"), []).append(each)
    blocks = {
        "targets": _markdown(["Comparison", "Measured", "Must", "Aim", "Verdict"], judged),
        **{name: _by_size(found, name_who=name not in _PLACES) for name, found in tables.items()},
    }
    page = DOCS / "performance.md"
    pattern = re.compile(r"(<!-- measured: (\w+) -->\n).*?(<!-- end -->)", re.DOTALL)

    def filled(found: re.Match[str]) -> str:
        return f"{found[1]}{blocks[found[2]]}\n{found[3]}" if found[2] in blocks else found[0]

    page.write_text(pattern.sub(filled, page.read_text()))
    (DOCS / "performance.svg").write_text(_chart(figures))


if __name__ == "__main__":
    main(sys.argv[1:])
