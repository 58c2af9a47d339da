"""Which git checkouts may deploy after which. The repositories are real."""

import itertools
import os
import shutil
from pathlib import Path

import pytest

from ansible_collections.binabik.brain.plugins.module_utils._base.errors import BrainError, Refused
from ansible_collections.binabik.brain.plugins.module_utils._files.layout import Account, Layout
from ansible_collections.binabik.brain.plugins.module_utils._settings.validate import parse_host
from ansible_collections.binabik.brain.plugins.module_utils._state.checkout import Checkout, CheckoutGuard
from ansible_collections.binabik.brain.plugins.plugin_utils import _checkout
from ansible_collections.binabik.brain.plugins.plugin_utils._checkout import describe_checkout
from tests.support.forge import commit, git

INVENTORY = "inventory/hosts.yml"


class Team:
    def __init__(self, directory, monkeypatch):
        self.directory, self._monkeypatch, self._clock = directory, monkeypatch, itertools.count(1_700_000_000, 60)
        account = Account("ops", os.getuid(), os.getgid(), directory)
        self.layout = Layout(parse_host({"shared": str(directory / "shared")}), account)
        git(directory, "init", "--quiet", "--initial-branch=main", "first")
        self.first = directory / "first"
        for version in "12":
            self.commit(self.first, {INVENTORY: version})

    def commit(self, checkout, files):
        for name in ("GIT_AUTHOR_DATE", "GIT_COMMITTER_DATE"):
            self._monkeypatch.setenv(name, f"{next(self._clock)} +0000")
        commit(checkout, files)
        self._monkeypatch.delenv("GIT_AUTHOR_DATE")

    def clone(self, name, *options, source=None):
        git(self.directory, "clone", "--quiet", *options, f"file://{source or self.first}", name)
        return self.directory / name

    def deploy(self, checkout, allow_older=False):
        """Whether it was let in."""
        guard = CheckoutGuard(lambda: self.layout, Checkout(**describe_checkout(checkout / INVENTORY)), allow_older)
        try:
            guard.admit(checkout.name, "site")
        except Refused as refusal:
            self.refusal = str(refusal)
            return False
        return True


@pytest.fixture
def team(tmp_path, monkeypatch):
    return Team(tmp_path, monkeypatch)


@pytest.mark.parametrize("options", [(), ("--depth=1",)])
def test_an_older_checkout_is_refused_until_it_pulls(team, options):
    second = team.clone("second", *options)
    team.commit(team.first, {INVENTORY: "3"})
    assert team.deploy(team.first) and not team.deploy(second)
    assert f"lacks commit {git(team.first, 'rev-parse', '--short=12', 'HEAD')}, which first deployed" in team.refusal
    git(second, "pull", "--quiet")
    assert team.deploy(second)


def test_a_newer_commit_on_an_old_base_is_refused_until_it_is_rebased(team):
    second = team.clone("second")
    team.commit(team.first, {INVENTORY: "3"})
    team.commit(second, {"inventory/more.yml": "1"})
    assert team.deploy(team.first) and not team.deploy(second)
    git(second, "fetch", "--quiet")
    assert not team.deploy(second)
    git(second, "rebase", "--quiet", "origin/main")
    assert team.deploy(second) and not team.deploy(team.first)


def test_the_override_makes_the_older_checkout_the_current_one(team):
    second = team.clone("second")
    team.commit(team.first, {INVENTORY: "3"})
    assert team.deploy(team.first) and team.deploy(second, allow_older=True)
    assert team.deploy(second) and team.deploy(team.first)


def test_a_revert_deploys_and_what_it_reverted_does_not_come_back(team):
    team.commit(team.first, {INVENTORY: "bad"})
    second = team.clone("second")
    assert team.deploy(team.first)
    git(team.first, "revert", "--no-edit", "HEAD")
    assert team.deploy(team.first) and not team.deploy(second)
    team.commit(second, {"inventory/more.yml": "1"})
    assert not team.deploy(second)


@pytest.mark.parametrize("rewrite", ["rebase", "squash"])
def test_a_deployed_commit_that_was_rewritten_counts_in_any_clone(team, rewrite):
    git(team.first, "switch", "--quiet", "--create", "topic")
    team.commit(team.first, {INVENTORY: "3"})
    team.commit(team.first, {INVENTORY: "4"})
    assert team.deploy(team.first)
    git(team.first, "switch", "--quiet", "main")
    if rewrite == "squash":
        git(team.first, "merge", "--squash", "topic")
    team.commit(team.first, {INVENTORY: "4"} if rewrite == "squash" else {"inventory/more.yml": "1"})
    if rewrite == "rebase":
        git(team.first, "rebase", "--quiet", "main", "topic")
    team.commit(team.first, {"inventory/later.yml": "1"})
    assert team.deploy(team.clone("second"))


def test_an_amended_commit_deploys_and_a_reset_or_an_old_branch_does_not(team):
    git(team.first, "branch", "old", "HEAD~")
    assert team.deploy(team.first)
    (team.first / INVENTORY).write_text("amended")
    git(team.first, "commit", "--quiet", "--all", "--amend", "--message=reworded")
    assert team.deploy(team.first)
    git(team.first, "reset", "--quiet", "--hard", "HEAD~")
    assert not team.deploy(team.first)
    git(team.first, "switch", "--quiet", "old")
    team.commit(team.first, {"inventory/more.yml": "1"})
    assert not team.deploy(team.first)


def test_shallow_clones_go_by_date(team):
    stale = team.clone("stale", "--depth=1")
    for version in "34":
        team.commit(team.first, {INVENTORY: version})
        assert team.deploy(team.clone(f"ci-{version}", "--depth=1"))
    assert not team.deploy(stale) and team.deploy(team.first)


def test_a_long_history_still_shows_an_old_base(team, monkeypatch):
    monkeypatch.setattr(_checkout, "_MAX_COMMITS", 2)
    second = team.clone("second")
    team.commit(team.first, {INVENTORY: "3"})
    team.commit(second, {"inventory/more.yml": "1"})
    assert team.deploy(team.first) and not team.deploy(second)
    for version in "456":
        team.commit(team.first, {INVENTORY: version})
    assert team.deploy(team.clone("third"))


def test_only_a_tracked_inventory_has_a_commit(team):
    assert Checkout(**describe_checkout(team.first / INVENTORY)).name == git(team.first, "rev-parse", "HEAD")[:12]
    (team.first / INVENTORY).write_text("edited")
    assert Checkout(**describe_checkout(team.first / INVENTORY)).name.endswith("+edits")
    for elsewhere in (team.directory / "hosts.yml", team.first / "untracked.yml"):
        assert describe_checkout(Path(shutil.copy(team.first / INVENTORY, elsewhere))) is None
    assert describe_checkout(Path("lab1,lab2,")) is None


def test_a_damaged_record_is_named(team):
    assert team.deploy(team.first)
    (team.layout.state / "checkout.json").write_text('{"format": 2, "commit": 1}')
    with pytest.raises(BrainError, match=r"checkout\.json is damaged"):
        team.deploy(team.first)
