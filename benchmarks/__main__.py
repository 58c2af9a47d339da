"""Run the collection and its peers side by side on one engine, and print ratios."""

import argparse
import importlib
import os
import pkgutil
import platform
import sys
from importlib.metadata import version
from pathlib import Path
from types import ModuleType

from . import rows
from .harness import Bench, Options
from .peers.registry import PEERS
from .peers.tool import Missing
from .workload import STEPS


def _arguments(known: dict[str, ModuleType]) -> argparse.Namespace:
    listing = "\n".join(f"  {name:10}{(row.__doc__ or '').splitlines()[0]}" for name, row in known.items())
    parser = argparse.ArgumentParser(
        "python -m benchmarks",
        description=__doc__,
        epilog=f"rows:\n{listing}",
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    parser.add_argument("--rows", nargs="+", choices=known, default=list(known), help="default: all")
    parser.add_argument("--sizes", nargs="+", type=int, default=[1, 6, 50], help="numbers of brains; default: 1 6 50")
    parser.add_argument("--peers", nargs="*", choices=PEERS, default=list(PEERS), help="default: all")
    parser.add_argument("--steps", nargs="+", choices=STEPS, help="default: all but image, and fewer for slow peers")
    parser.add_argument("--repeats", type=int, default=5, help="most runs of a step that changes nothing; default: 5")
    parser.add_argument("--json", type=Path, metavar="FILE", help="also write the results there")
    return parser.parse_args()


def main() -> int:
    names = [module.name for module in pkgutil.iter_modules(rows.__path__)]
    known = {name: importlib.import_module(f"{rows.__name__}.{name}") for name in names}
    given = _arguments(known)
    bench = Bench(Options(given.sizes, given.peers, given.steps, given.repeats))
    print(
        f"{os.cpu_count()} cores, load {os.getloadavg()[0]:.1f}, Python {platform.python_version()},",
        f"ansible-core {version('ansible-core')}",
    )
    try:
        for name in given.rows:
            try:
                known[name].run(bench)
            except Missing as reason:
                bench.note(f"the row {name} is missing: {reason}")
    finally:
        print("", *bench.results.lines(), sep="\n")
        if given.json:
            given.json.write_text(bench.results.as_json())
    return int(bench.results.missed)


if __name__ == "__main__":
    sys.exit(main())
