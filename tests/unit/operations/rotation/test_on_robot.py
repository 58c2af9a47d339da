import os

import pytest

from ansible_collections.binabik.brain.plugins.module_utils._base.errors import BrainError
from ansible_collections.binabik.brain.plugins.module_utils._files.claims import fingerprint
from ansible_collections.binabik.brain.plugins.module_utils._operations.rotation.on_robot import update_robot

SECRETS = {
    "MEMORY_TOKEN": [{"value": "new-token", "old": [fingerprint("salt", "old-token")], "receipt": "for the token"}],
    "RVC_EVENT_SECRET": [{"value": "new-event", "old": [fingerprint("salt", "old-event")], "receipt": "for events"}],
}


@pytest.fixture
def env_file(tmp_path):
    path = tmp_path / "r1.env"
    path.write_text("# Robot one\nROBOT_ID=rap-1\nMEMORY_TOKEN=old-token\n")
    return path


def visit(env_file, command=None, timeout=60, check=False):
    """By default the relaunch keeps a copy of the file as the stack would have read it."""
    command = f"cp {env_file} {env_file}.launched" if command is None else command
    return update_robot(env_file, {"salt": "salt", "secrets": SECRETS}, command, timeout, check=check)


def launched(env_file):
    copy = env_file.with_suffix(".env.launched")
    return copy.read_text() if copy.exists() else None


@pytest.mark.parametrize("line", ["MEMORY_TOKEN=old-token\n", 'export MEMORY_TOKEN = "old-token"\r\n'])
def test_the_stack_is_relaunched_on_the_new_value_with_other_lines_kept(env_file, line):
    env_file.write_text(f"# Robot one\nROBOT_ID=rap-1\n{line}")
    predicted = visit(env_file, check=True)
    assert "old-token" in env_file.read_text() and launched(env_file) is None
    assert visit(env_file) == predicted and not predicted.errors
    exported = "export " * line.startswith("export")
    assert launched(env_file) == f"# Robot one\nROBOT_ID=rap-1\n{exported}MEMORY_TOKEN=new-token\n"


@pytest.mark.parametrize("mode", [0o600, 0o640, 0o644], ids=oct)
def test_the_file_keeps_its_mode_and_an_open_one_is_pointed_out(env_file, mode):
    env_file.chmod(mode)
    notes = visit(env_file).notes
    assert "new-token" in env_file.read_text() and env_file.stat().st_mode & 0o777 == mode
    assert any("every account can read" in note for note in notes) == (mode == 0o644)


def test_a_private_file_is_not_taken_from_its_owner(env_file, monkeypatch):
    os.chown(env_file, os.geteuid() or 4242, -1)
    env_file.chmod(0o660)
    monkeypatch.setattr(os, "geteuid", lambda: env_file.stat().st_uid + 1)
    with pytest.raises(BrainError, match="connect as its owner"):
        visit(env_file)
    assert "old-token" in env_file.read_text() and launched(env_file) is None


def test_a_failed_relaunch_shows_scrubbed_output_and_is_tried_again(env_file):
    failed = visit(env_file, f"cat {env_file}; echo was old-token; exit 3")
    problem = failed.errors[0]
    assert failed.receipts == []
    assert "exited with 3" in problem and "ROBOT_ID=rap-1" in problem and "-token" not in problem
    assert visit(env_file).actions() == ["relaunch its stack"]


def test_a_relaunch_that_hangs_is_ended(env_file):
    assert "did not end" in visit(env_file, "exec sleep 600", timeout=0.05).errors[0]


def test_a_robot_with_no_relaunch_command_is_updated_but_not_done(env_file):
    assert "no robot_relaunch" in visit(env_file, "").errors[0]
    assert "new-token" in env_file.read_text()


@pytest.mark.parametrize(("text", "done"), [("MEMORY_TOKEN=of-another-host\n", False), ("ROBOT_ID=rap-1\n", True)])
def test_an_unknown_value_is_not_replaced_and_a_missing_one_not_added(env_file, text, done):
    env_file.write_text(text)
    assert (not visit(env_file).errors) == done
    assert (env_file.read_text(), launched(env_file)) == (text, None)


def test_one_unknown_value_does_not_hold_back_the_receipt_for_another(env_file):
    env_file.write_text("MEMORY_TOKEN=old-token\nRVC_EVENT_SECRET=of-another-host\n")
    partly = visit(env_file)
    assert partly.receipts == ["for the token"] and "RVC_EVENT_SECRET" in partly.errors[0]


def test_a_missing_or_unreadable_file_is_named(env_file):
    with pytest.raises(BrainError, match="does not exist"):
        visit(env_file.with_name("other.env"))
    env_file.write_text("ROBOT_ID=rap-1\nold-token oops\n")
    with pytest.raises(BrainError, match="line 2") as raised:
        visit(env_file)
    assert "old-token" not in str(raised.value)


def test_the_file_keeps_the_group_that_the_stack_reads_it_through(env_file, monkeypatch):
    groups = {4242} if os.geteuid() == 0 else set(os.getgroups()) - {os.getegid()}
    if not groups:
        pytest.skip("this account has only one group")
    os.chown(env_file, -1, min(groups))
    env_file.chmod(0o640)
    # Under root the whole owner is put back, which would hide a lost group.
    monkeypatch.setattr(os, "geteuid", lambda: os.getuid() or 1000)
    assert not visit(env_file).errors
    assert "new-token" in env_file.read_text()
    assert (env_file.stat().st_gid, env_file.stat().st_mode & 0o777) == (min(groups), 0o640)


def set_up(env_file, replaces_any=False, command=None, **more):
    wanted = {"ROBOT_ID": "rap-1", "MEMORY_TOKEN": "new-token", "RVC_USAGE_SECRET": "usage"}
    secrets = {name: [{"value": value, "old": [], "replaces_any": replaces_any}] for name, value in wanted.items()}
    given = {"salt": "salt", "secrets": secrets, "adds": True, **more}
    return update_robot(env_file, given, command or f"cp {env_file} {env_file}.launched", 60, check=False)


def test_site_waits_for_an_idle_brain_and_relaunches_only_for_a_change(env_file):
    before = env_file.read_text()
    assert set_up(env_file, True, waiting="its brain is busy").waiting
    assert (env_file.read_text(), launched(env_file)) == (before, None)
    assert set_up(env_file, True, command="false").errors
    assert set_up(env_file).actions() == ["relaunch its stack"]
    assert launched(env_file).endswith("MEMORY_TOKEN=new-token\nRVC_USAGE_SECRET=usage\n")
    again = set_up(env_file, waiting="its brain is busy")
    assert (again.changed, again.waiting, len(again.has)) == (False, "", 3)


def test_site_leaves_a_value_that_someone_changed_since(env_file):
    assert "brain_overwrite=MEMORY_TOKEN" in set_up(env_file).errors[0]
    assert "MEMORY_TOKEN=old-token" in env_file.read_text()
