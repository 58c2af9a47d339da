"""How clones are reported and moved, with real repositories."""

import shutil
import socket
import subprocess

import pytest

from ansible_collections.binabik.brain.plugins.module_utils._base.errors import BrainError, Refused
from tests.support.forge import HOST, KIT, VOICE, commit, fingerprint, git, write

CHECK = {"check": True}
BRAINCTL = {"from_inventory": False}


def head(path):
    return git(path, "rev-parse", "HEAD")


def kit_of(report):
    return report.as_dict()["sources"][KIT]


@pytest.fixture
def cloned(shop):
    shop.prepare(ref="main")
    return shop


def test_a_missing_clone_is_made_once(shop):
    assert shop.prepare(request=CHECK).actions() == [f"clone {KIT}: from {shop.forge.directory / KIT}"]
    assert not shop.src.exists()
    first, second = shop.prepare(), shop.prepare()
    assert first.changed and not second.changed
    assert kit_of(second) == {
        "path": str(shop.kit),
        "commit": shop.forge.git(KIT, "rev-parse", "HEAD"),
        "branch": "main",
        "dirty": False,
        "behind": 0,
        "remote": "up to date",
    }


@pytest.mark.parametrize("request_", [{}, CHECK])
def test_behind_is_a_warning_and_moves_nothing(cloned, request_):
    before = head(cloned.kit)
    for number in "23":
        cloned.forge.commit(KIT, {"kit.py": number})
    report = cloned.prepare(ref="main", request=request_)
    assert (kit_of(report)["behind"], head(cloned.kit), report.changed) == (2, before, False)
    assert "2 behind" in report.warnings[0] and "2 behind" in report.lines()[1]


@pytest.mark.parametrize("name", ["kit.py", "a new file.py"])
def test_a_dirty_clone_names_its_files(cloned, name):
    write(cloned.kit, {name: "mine"})
    report = cloned.prepare()
    assert kit_of(report)["dirty"] and name in report.lines()[1]


def unreachable(shop):
    shutil.rmtree(shop.forge.directory / KIT)


def deleted(shop):
    shop.forge.git(KIT, "branch", "--move", "main", "trunk")


@pytest.mark.parametrize(("mishap", "words"), [(unreachable, "fetch failed: "), (deleted, "main was deleted upstream")])
def test_trouble_with_the_remote_is_never_up_to_date(cloned, mishap, words):
    mishap(cloned)
    report = cloned.prepare()
    assert words in kit_of(report)["remote"] and words in report.warnings[0] and kit_of(report)["behind"] is None
    with pytest.raises(Refused, match=f"(?s){words}.*brain_pull=false"):
        cloned.prepare(pull=True)


def test_a_check_predicts_a_pull_and_writes_nothing(cloned):
    newest = cloned.forge.commit(KIT, {"kit.py": "2"})
    before = fingerprint(cloned.directory)
    predicted = cloned.prepare(pull=True, request=CHECK).actions()
    assert fingerprint(cloned.directory) == before
    assert cloned.prepare(pull=True).actions() == predicted != []
    assert head(cloned.kit) == git(cloned.kit, "rev-parse", "@{upstream}") == newest


def test_a_changed_ref_moves_the_checkout_to_a_branch_a_tag_a_commit_and_back(cloned):
    forge, first = cloned.forge, head(cloned.kit)
    forge.git(KIT, "switch", "--create", "feature/next")
    tagged, loose, tip = (forge.commit(KIT, {"kit.py": number}) for number in "234")
    forge.git(KIT, "tag", "--annotate", "--message=v2", "v2", tagged)
    for ref, expected in ((loose[:10], loose), ("v2", tagged), ("feature/next", tip), ("main", first)):
        assert cloned.prepare(ref=ref).changed and head(cloned.kit) == expected
        again = cloned.prepare(ref=ref)
        assert (again.changed, again.warnings) == (False, [])


@pytest.mark.parametrize("kind", ["tag", "commit"])
def test_a_clone_starts_at_its_ref(shop, kind):
    first = shop.forge.git(KIT, "rev-parse", "HEAD")
    shop.forge.git(KIT, "tag", "v1")
    shop.forge.commit(KIT, {"kit.py": "2"})
    ref = "v1" if kind == "tag" else first
    shop.prepare(ref=ref)
    assert head(shop.kit) == first and not shop.prepare(ref=ref, pull=True).changed


def test_a_wrong_ref_is_refused_before_any_clone(shop):
    with pytest.raises(Refused, match="no branch or tag mian"):
        shop.prepare([VOICE, KIT], ref="mian")
    assert not shop.src.exists()


def test_only_the_update_playbook_takes_a_checkout_off_a_colleagues_branch(cloned):
    git(cloned.kit, "switch", "--create", "experiment")
    theirs = commit(cloned.kit, {"kit.py": "theirs"})
    assert "not on its declared ref main" in cloned.prepare(ref="main").warnings[0]
    cloned.prepare(ref="main", pull=True, request=BRAINCTL)
    assert head(cloned.kit) == theirs
    cloned.prepare(ref="main", pull=True)
    assert head(cloned.kit) != theirs == git(cloned.kit, "rev-parse", "experiment")


def edited(path):
    write(path, {"kit.py": "mine"})


def untracked(path):
    write(path, {"new.py": "mine"})


def ignored(path):
    write(path, {"new.py": "mine", ".git/info/exclude": "new.py"})


def diverged(path):
    commit(path, {"other.py": "mine"})


def detached(path):
    git(path, "switch", "--detach")
    diverged(path)


@pytest.mark.parametrize(
    ("work", "words"),
    [
        (edited, "kit.py would be overwritten"),
        (untracked, "new.py would be overwritten"),
        (ignored, "new.py would be overwritten"),
        (diverged, "has diverged"),
        (detached, "on no branch"),
    ],
)
def test_local_work_stops_a_pull_of_every_clone(shop, work, words):
    shop.prepare([VOICE, KIT])
    shop.forge.commit(VOICE, {"app.py": "2"})
    shop.forge.commit(KIT, {"kit.py": "2", "new.py": "2"})
    work(shop.kit)
    before = head(shop.kit), head(shop.src / VOICE)
    with pytest.raises(Refused, match=words):
        shop.prepare([VOICE, KIT], pull=True, ref="main")
    assert (head(shop.kit), head(shop.src / VOICE)) == before
    assert "mine" in [path.read_text() for path in shop.kit.glob("*.py")]


def test_local_work_that_is_not_in_the_way_stays_through_a_pull(cloned):
    edited(cloned.kit)
    newest = cloned.forge.commit(KIT, {"new.py": "2"})
    assert kit_of(cloned.prepare(pull=True))["dirty"]
    assert (head(cloned.kit), (cloned.kit / "kit.py").read_text()) == (newest, "mine")


def test_local_commits_are_shipped_and_reported(cloned):
    diverged(cloned.kit)
    report = cloned.prepare(pull=True)
    assert (kit_of(report)["remote"], report.changed) == ("1 ahead", False)


@pytest.mark.parametrize("fetched_before", [False, True])
def test_a_branch_that_was_rewritten_upstream_is_followed(cloned, fetched_before):
    cloned.forge.git(KIT, "commit", "--amend", "--message=reworded")
    if fetched_before:
        assert "rewritten upstream" in cloned.prepare().warnings[0]
    cloned.prepare(pull=True)
    assert head(cloned.kit) == cloned.forge.git(KIT, "rev-parse", "HEAD")


def test_a_changed_url_becomes_the_origin(cloned):
    fork = cloned.directory / "fork"
    git(cloned.directory, "clone", str(cloned.forge.directory / KIT), str(fork))
    newest = commit(fork, {"kit.py": "forked"})
    cloned.prepare(url=str(fork), ref="main")
    assert (head(cloned.kit), git(cloned.kit, "remote", "get-url", "origin")) == (newest, str(fork))


def test_the_root_of_an_older_host_is_the_host_repository(shop):
    git(shop.directory, "clone", str(shop.forge.directory / HOST), str(shop.root))
    write(shop.root, {"brain.env": "KEY=1"})
    newest = shop.forge.commit(HOST, {"README.md": "2"})
    shop.prepare([HOST], pull=True)
    assert head(shop.root) == newest and (shop.root / "brain.env").exists() and not shop.src.exists()


def test_a_directory_that_is_no_clone_is_left_alone(shop):
    write(shop.kit, {"kit.py": "mine"})
    with pytest.raises(Refused, match="is no git clone"):
        shop.prepare()


def test_a_password_is_in_no_argument_message_or_open_file(shop, monkeypatch):
    commands, popen = [], subprocess.Popen
    monkeypatch.setattr(subprocess, "Popen", lambda command, **kw: commands.append(command) or popen(command, **kw))
    with shop.forge.behind_login("ci", "canary/$x 'y") as address:
        url = f"http://ci:canary%2F$x%20'y@{address}/{KIT}/.git"
        said = shop.prepare(url=url).lines()
        newest = shop.forge.commit(KIT, {"kit.py": "2"})
        # brainctl knows the URL alone.
        said += shop.prepare(url=f"http://{address}/{KIT}/.git", pull=True, request=BRAINCTL).lines()
        assert head(shop.kit) == newest
        holders = [path for path, (content, _) in fingerprint(shop.directory).items() if b"canary" in content]
        assert [path.stat().st_mode & 0o777 for path in holders] == [0o600]
        refused = shop.prepare(url=url.replace("%2F", "-wrong"))
        assert "Authentication failed" in refused.warnings[0]
        assert "put a user and token in its url" in shop.prepare(url=f"http://{address}/{KIT}/.git").warnings[0]
    assert "canary" not in str([commands, said, refused.lines(), refused.warnings])


def test_a_server_that_never_answers_is_given_up_on(shop):
    with socket.create_server(("127.0.0.1", 0)) as server, pytest.raises(Refused, match="no answer in 1 s"):
        shop.prepare(url=f"ssh://127.0.0.1:{server.getsockname()[1]}/kit", sources={"fetch_timeout": 1})


def test_a_checkout_that_was_cut_short_is_finished_by_the_next_pull(cloned):
    newest = cloned.forge.commit(KIT, {"kit.py": "the whole of it", "new.py": "2"})
    cloned.prepare()
    write(cloned.kit, {".git/binabik-moving": newest, ".git/index.lock": "", "kit.py": "the wh", "new.py": "mine"})
    with pytest.raises(Refused, match=r"changes to new\.py would be overwritten"):
        cloned.prepare(pull=True)
    (cloned.kit / "new.py").unlink()
    assert not kit_of(cloned.prepare(pull=True))["dirty"] and head(cloned.kit) == newest


def test_a_checkout_that_is_killed_half_way_is_repaired_by_the_next_build(cloned):
    files = dict.fromkeys(("a.py", "kit.py", "stop.py", "z.py"), "2")
    before, newest = head(cloned.kit), cloned.forge.commit(KIT, files)
    # git starts this filter when it reaches stop.py.
    write(cloned.kit, {".git/info/attributes": "stop.py filter=die"})
    git(cloned.kit, "config", "filter.die.smudge", "kill -9 $PPID; :")
    with pytest.raises(BrainError, match="cannot update the clone"):
        cloned.prepare(pull=True)
    assert (cloned.kit / ".git/index.lock").exists() and (cloned.kit / "a.py").exists()
    git(cloned.kit, "config", "--unset", "filter.die.smudge")
    assert not kit_of(cloned.prepare())["dirty"] and head(cloned.kit) == before
    assert not kit_of(cloned.prepare(pull=True))["dirty"] and head(cloned.kit) == newest
