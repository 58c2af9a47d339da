"""Run one target under atheris. It goes on after a finding, and keeps the shortest input for each place that fails."""

from __future__ import annotations

import faulthandler
import hashlib
import json
import sys
import time
import traceback
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from random import Random
from typing import Any

import atheris  # type: ignore[import-untyped]

from .cost import check_growth
from .mutation import Mutator
from .target import Target

_HANG_SECONDS = 60
_OPTIONS = (f"-timeout={_HANG_SECONDS}", "-rss_limit_mb=1024", "-max_len=4096", "-print_final_stats=1")
_SHARE_FOR_GROWTH = 0.3


class Campaign:
    def __init__(self, target: Target, directory: Path) -> None:
        self._target, self._directory = target, directory
        self._shortest: dict[str, int] = {}
        self._began, self._on_growth = time.process_time(), 0.0

    def run(self, data: bytes) -> None:
        with self._watching(value := self._load(data)):
            self._target.run(value)

    def mutate(self, data: bytes, most: int, seed: int) -> bytes:
        mutator = Mutator(self._target, Random(seed), _havoc)
        # Here, where coverage does not count: long inputs would always look new, and crowd out the rest.
        if self._on_growth < _SHARE_FOR_GROWTH * ((began := time.process_time()) - self._began):
            faulthandler.dump_traceback_later(_HANG_SECONDS, exit=True)
            with self._watching(value := mutator.stretched(self._load(data))):
                check_growth(partial(self._seconds_for, value))
            faulthandler.cancel_dump_traceback_later()
            self._on_growth += time.process_time() - began
        mutated = json.dumps(mutator.mutated(self._load(data))).encode()
        return mutated if len(mutated) <= most else data

    def _load(self, data: bytes) -> Any:
        return json.loads(data) if data.strip() else self._target.seeds[0]

    def _seconds_for(self, value: Any, size: int) -> float:
        began = time.process_time()
        self._target.run(value, size)
        return time.process_time() - began

    @contextmanager
    def _watching(self, value: Any) -> Iterator[None]:
        try:
            yield
        except Exception as error:
            frames = [each for each in traceback.extract_tb(error.__traceback__) if "/lib/" not in each.filename]
            place, text = f"{type(error)} {[(each.name, each.lineno) for each in frames[-2:]]}", json.dumps(value)
            if len(text) < self._shortest.get(place, sys.maxsize):
                self._shortest[place] = len(text)
                path = self._directory / f"finding-{hashlib.sha256(place.encode()).hexdigest()[:8]}"
                path.write_text(f"{text}\n\n{traceback.format_exc(-6)}", errors="backslashreplace")


def _havoc(text: str) -> str:
    data = text.encode(errors="surrogatepass")
    return bytes(atheris.Mutate(data, len(data) + 32)).decode(errors="surrogateescape")


def main(name: str, directory: Path, options: list[str]) -> None:
    with atheris.instrument_imports(include=["ansible_collections", "dotenv", "tarfile"], enable_loader_override=False):
        from .targets import TARGETS
    target = TARGETS[name]
    (corpus := directory / "corpus").mkdir(exist_ok=True)
    for number, value in enumerate([*target.seeds, *target.findings]):
        (corpus / f"seed-{number}").write_text(json.dumps(value))
    campaign = Campaign(target, directory)
    atheris.Setup([name, str(corpus), *_OPTIONS, *options], campaign.run, custom_mutator=campaign.mutate)
    atheris.Fuzz()


if __name__ == "__main__":
    main(sys.argv[1], Path(sys.argv[2]), sys.argv[3:])
