import os

import pytest

from ansible_collections.binabik.brain.plugins.module_utils._operations.images.clones import Clones, ImageReport
from ansible_collections.binabik.brain.plugins.module_utils._operations.images.context import gather
from ansible_collections.binabik.brain.plugins.module_utils._plan.request import Request
from ansible_collections.binabik.brain.plugins.module_utils._session.session import Session
from ansible_collections.binabik.brain.plugins.module_utils._settings.validate import parse_host
from tests.support.forge import KIT, Forge


class CloneHost:
    """A host's clones, with no engine."""

    def __init__(self, directory):
        self.directory, self.forge = directory, Forge(directory / "forge")
        self.root, self.src = directory / "root", directory / "src"
        self.kit = self.src / KIT

    def prepare(self, names=(KIT,), *, pull=False, sources=None, request=None, **kit):
        """`kit` holds keys for the kit's declaration."""
        paths = {name: str(self.directory / name) for name in ("root", "src", "shared")}
        host = parse_host({**paths, "sources": {**self.forge.sources({KIT: kit}), **(sources or {})}})
        report = ImageReport()
        with Session(host, Request(**request or {}), needs_engine=False) as self.session:
            self.checkouts = Clones(self.session, host.sources, report, pull=pull).prepare(names)
        return report

    def context(self, target="brain", **options):
        sources = parse_host({"sources": {**self.forge.sources(), **options.get("sources", {})}}).sources
        self.prepare(sources.recipes[target].repositories, **options)
        return gather(sources.recipes[target], self.checkouts, self.session.layout)


@pytest.fixture
def shop(tmp_path, monkeypatch):
    monkeypatch.setenv("GIT_CONFIG_GLOBAL", os.devnull)
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    return CloneHost(tmp_path)
