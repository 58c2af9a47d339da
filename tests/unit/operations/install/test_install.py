"""Installing the commands, and the old script's path in a real git checkout."""

import getpass
import json
import os
import subprocess
import sys
from pathlib import Path

import pytest

from ansible_collections.binabik.brain.plugins.module_utils._files.layout import Account
from ansible_collections.binabik.brain.plugins.module_utils._operations.install import install as installing
from ansible_collections.binabik.brain.plugins.module_utils._operations.install.stamp import installed_stamp, stamp_of
from ansible_collections.binabik.brain.plugins.module_utils._plan.request import Request
from ansible_collections.binabik.brain.plugins.module_utils._session import prerequisites
from ansible_collections.binabik.brain.plugins.module_utils._settings.validate import parse_host
from ansible_collections.binabik.brain.plugins.plugin_utils.brainctl.bundle import sources
from tests.support.brainctl import plain_environment

# Enough to tell which command ran, and far quicker to compile than the real files.
TINY = {"plugins/plugin_utils/brainctl/main.py": "def main(words):\n    print('new', *words)\n"}
OLD = "#!/usr/bin/env bash\nset -e\necho old {}\n"


@pytest.fixture(autouse=True)
def home(tmp_path, monkeypatch):
    account = Account(getpass.getuser(), os.getuid(), os.getgid(), tmp_path / "it's home")
    account.home.mkdir()
    (tmp_path / "system").mkdir()
    monkeypatch.setattr(prerequisites, "find_account", lambda name: account)
    monkeypatch.setattr(installing, "SYSTEM_BIN", tmp_path / "system")
    return account.home


def install(files=TINY, bin_dir=None, check=False, **settings):
    return installing.install(parse_host({"root": "~/root", **settings}), Request(check=check), files, bin_dir)


def output(*command, cwd=None):
    environ = {**plain_environment(), "GIT_CONFIG_GLOBAL": os.devnull, "GIT_CONFIG_NOSYSTEM": "1"}
    return subprocess.check_output(command, cwd=cwd, env=environ, text=True).strip()


def git(directory, *words):
    return output("git", "-c", "user.name=test", "-c", "user.email=test@example.invalid", *words, cwd=directory)


def is_current(files=TINY):
    return installed_stamp(prerequisites.layout_of(parse_host({"root": "~/root"}))) == stamp_of(files, None)


def test_the_installed_commands_run_on_the_inventorys_paths_without_the_collection(home):
    done = install(sources(), prefix="t-", shared="~/data", image="chosen:1")
    found = json.loads(output(done.path, "settings", "--json"))["settings"]
    assert (found["shared"], found["prefix"], found["image"]) == (str(home / "data"), "t-", "chosen:1")
    assert output(done.path.with_name("provision-identity"), "--version").startswith(
        "provision-identity (binabik.brain) 0."
    )
    (library,) = done.path.parents[1].glob("lib-*")
    assert list(library.rglob("brainctl/__pycache__/main.*.pyc"))
    assert not (home / ".local").exists()


def test_a_dry_run_is_true_and_a_second_run_changes_nothing(home):
    predicted = install(check=True).actions()
    assert not list(home.iterdir())
    assert not is_current()
    assert install().actions() == predicted
    assert output(home / ".local/bin/brainctl", "ls", "a b") == "new ls a b"
    assert is_current()
    assert install().actions() == []


def test_one_python_under_two_names_needs_no_second_installation(tmp_path_factory, monkeypatch):
    install()
    (other_name := tmp_path_factory.mktemp("bin") / "python3.99").symlink_to(sys.executable)
    monkeypatch.setattr(sys, "executable", str(other_name))
    assert is_current()
    monkeypatch.setattr(sys, "prefix", "/another/environment")
    assert not is_current()


def test_a_new_version_keeps_the_one_before_for_commands_that_are_running():
    for version in "123":
        done = install(files := {**TINY, "galaxy.yml": version})
        assert is_current(files)
    assert not is_current()
    assert sorted(path.read_text() for path in done.path.parents[1].glob("lib-*/*/galaxy.yml")) == ["2", "3"]


def test_someone_elses_brainctl_is_left_on_the_path(home):
    (home / "bin").mkdir()
    (home / "bin/brainctl").write_text("mine")
    assert "is not ours" in install(bin_dir="~/bin").warnings[0]
    assert (home / "bin/brainctl").read_text() == "mine"


def publish(upstream, text):
    (upstream / "brainctl").write_text(text)
    (upstream / "brainctl").chmod(0o755)
    git(upstream, "add", ".")
    git(upstream, "commit", "-m", "Change")


@pytest.fixture
def checkout(tmp_path, home):
    git(tmp_path, "init", "-q", "upstream")
    publish(tmp_path / "upstream", OLD.format(1))
    git(home, "clone", "-q", tmp_path / "upstream", "root")
    return Path(home, "root")


@pytest.mark.parametrize("how", ["--ff-only", "--rebase"])
def test_the_old_path_runs_the_new_command_through_any_pull(tmp_path, checkout, how):
    install()
    for text in (OLD.format(2), "#!/usr/bin/env python3\nprint('rewritten')"):
        assert output("./brainctl", "ls", cwd=checkout) == "new ls"
        assert git(checkout, "status", "--porcelain") == ""
        publish(tmp_path / "upstream", text)
        git(checkout, "pull", "-q", how)
        assert (checkout / "brainctl").read_text().endswith(text)
    git(checkout, "reset", "--hard", "HEAD~2")
    assert output("./brainctl", cwd=checkout) == "new"
    assert is_current()
    assert install().actions() == []


def test_a_local_edit_of_the_old_script_is_kept_and_shows_as_before(checkout):
    (checkout / "brainctl").write_text(OLD.format("edited"))
    before = git(checkout, "diff")
    install()
    assert output(checkout / "brainctl") == "new"
    assert git(checkout, "diff") == before != ""


def test_removing_gives_the_old_script_back(home, checkout):
    path = install().path
    installing.uninstall(parse_host({"root": "~/root"}), Request())
    assert (checkout / "brainctl").read_text() == OLD.format(1)
    assert git(checkout, "status", "--porcelain") == ""
    assert "binabik" not in git(checkout, "config", "--local", "--list")
    assert not path.exists()
    assert not list((home / ".local/bin").iterdir())


def test_an_old_script_copied_in_without_git_is_noticed_and_redirected(home):
    install()
    (script := home / "root/brainctl").parent.mkdir(exist_ok=True)
    script.write_text(OLD.format(1))
    script.chmod(0o755)
    assert not is_current()
    install()
    assert output(script) == "new"
