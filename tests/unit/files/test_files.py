import json
import os
import pwd
from pathlib import Path

import pytest
from hypothesis import assume, given, settings
from hypothesis import strategies as st

from ansible_collections.binabik.brain.plugins.module_utils._base.errors import BrainError
from ansible_collections.binabik.brain.plugins.module_utils._base.redact import Redactor
from ansible_collections.binabik.brain.plugins.module_utils._files import atomic
from ansible_collections.binabik.brain.plugins.module_utils._files.envfile import EnvFile
from ansible_collections.binabik.brain.plugins.module_utils._files.layout import Account, Layout, find_account
from ansible_collections.binabik.brain.plugins.module_utils._files.yamlfile import load_yaml
from ansible_collections.binabik.brain.plugins.module_utils._settings.environment import variables
from ansible_collections.binabik.brain.plugins.module_utils._settings.fields import Invalid
from ansible_collections.binabik.brain.plugins.module_utils._settings.host import Host
from ansible_collections.binabik.brain.plugins.module_utils._state.journal import Journal

tricky = st.text(st.sampled_from(list("ab '\"#=$\\{}n\t\u00e9\u2028\x0c")), max_size=10)
HAND_WRITTEN = "# head\n\nexport KEEP = 'it # stays'\nA=old # why\n\n  # indented\nA='older'  # twice\nLAST=\"x\""


@settings(max_examples=300)
@given(st.dictionaries(st.sampled_from("ABC"), tricky | st.none()))
def test_any_accepted_value_reads_back_and_other_lines_survive(changes):
    try:
        variables(for_one_brain=False)({key: value for key, value in changes.items() if value is not None})
    except Invalid:
        assume(False)
    before = EnvFile.parse(HAND_WRITTEN)
    text = before.edited(changes)
    expected = {key: value for key, value in {**before.values, **changes}.items() if value is not None}
    assert EnvFile.parse(text).values == expected
    for kept in ("# head\n\n", "export KEEP = 'it # stays'\n", "  # indented\n", "# why", "# twice", 'LAST="x"'):
        assert kept in text


@settings(max_examples=300)
@given(st.text(st.sampled_from(list("A1= '\"#\\\n\r\t")), max_size=24))
def test_any_text_is_refused_by_line_or_kept_whole(text):
    try:
        parsed = EnvFile.parse(text)
    except Invalid as invalid:
        assert all(key.startswith("line ") for key, _ in invalid.problems)
    else:
        assert parsed.edited({}) == text.replace("\r\n", "\n").replace("\r", "\n")


def test_what_needs_no_quotes_is_written_as_docker_reads_it():
    values = {"HASH": "$argon2id$v=19$m=1,t=3$a$b", "HEADER": "X-Key: a b", "INNER": 'it\'s "x"#y'}
    assert EnvFile().edited(values) == "".join(f"{key}={value}\n" for key, value in values.items())


def test_a_value_of_several_lines_is_written_as_one_assignment():
    assert EnvFile().edited({"A": 'x\nB="1"\r'}) == 'A="x\\nB=\\"1\\"\\r"\n'


@pytest.mark.parametrize(
    ("line", "cause"),
    [("B='x\\\\'", "a quoted value that ends in a backslash"), (f"B=x{' ' * 1001}y", "more than the limit of 1000")],
    ids=["backslash", "blanks"],
)
def test_what_a_hosts_older_dotenv_cannot_read_safely_is_refused_by_line(line, cause):
    assert EnvFile.parse(f"A=x{' ' * 1000}\\\n").values == {"A": f"x{' ' * 1000}\\"}
    with pytest.raises(Invalid, match=f"^line 2 has {cause}"):
        EnvFile.parse(f"A=1\r\n{line}\n")


def test_a_comment_outlives_a_value_that_is_full_of_its_mark():
    assert EnvFile.parse("A='# #' # why # so\n").edited({"A": "b"}) == "A=b\n# why # so\n"


@pytest.mark.parametrize("text", ["a: !!bool maybe", "a: !!int", "a: !!timestamp soon", f"a: 0x{'f' * 5000}"])
def test_a_yaml_value_that_cannot_be_built_is_refused(text):
    with pytest.raises(Invalid, match="impossible"):
        load_yaml(text)


def test_a_yaml_error_gives_the_line_and_none_of_its_text():
    with pytest.raises(Invalid, match="at line 2") as refusal:
        load_yaml("a: 1\n\theader: hunter2\n")
    assert "hunter2" not in str(refusal.value)


@given(st.text(min_size=6, max_size=20), st.sampled_from([str, repr, json.dumps]))
def test_a_secret_is_masked_however_it_is_printed(secret, spell):
    printed = spell(secret)
    inner = printed if spell is str else printed[1:-1]
    assert Redactor([secret]).scrub(f"\u2603{inner}\u2603") == "\u2603[redacted]\u2603"


def test_a_short_secret_spares_other_text_and_a_terminal_is_not_obeyed():
    assert Redactor(["1"]).scrub("KEY=1 port 8001 \x1b[2J") == "KEY=[redacted] port 8001 \\x1b[2J"


def test_a_run_under_sudo_gives_each_file_away_before_it_has_its_name(tmp_path, monkeypatch):
    given_away = []
    monkeypatch.setattr(os, "geteuid", lambda: 0)
    monkeypatch.setenv("SUDO_USER", "nobody")
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.setattr(os, "chown", lambda target, uid, gid: given_away.append((uid, (tmp_path / "new").exists())))
    account = find_account(None)
    atomic.write_file(tmp_path / "new", "secret", account)
    assert given_away == [(pwd.getpwnam("nobody").pw_uid, False)]
    assert Layout(Host(), account).shared == Path(pwd.getpwnam("nobody").pw_dir, "sage/orchestrator/shared")


def test_a_failed_write_keeps_the_old_file_and_a_link_stays_a_link(tmp_path, monkeypatch):
    account = Account("me", os.getuid(), os.getgid(), tmp_path)
    (link := tmp_path / "link").symlink_to(tmp_path / "real")
    atomic.write_file(link, "old", account)

    def full(_):
        raise OSError(28, "No space left on device")

    monkeypatch.setattr(os, "fsync", full)
    with pytest.raises(BrainError, match="No space left"):
        atomic.write_file(link, "new", account)
    assert link.is_symlink() and link.read_text() == "old" and len(list(tmp_path.iterdir())) == 2


def test_half_a_journal_line_does_not_swallow_the_next(tmp_path):
    layout = Layout(Host(shared=str(tmp_path)), Account("me", os.getuid(), os.getgid(), tmp_path))
    layout.state.mkdir(parents=True)
    journal = Journal(layout)
    journal.path.write_text('{"format": 1, "wh')
    journal.add("a", "created")
    assert [entry["what"] for entry in journal.entries()] == ["created"]
