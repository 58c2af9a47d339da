import pytest

from ansible_collections.binabik.brain.plugins.module_utils._base.errors import BrainError, Refused
from ansible_collections.binabik.brain.plugins.module_utils._secret_backends.interface import Secret
from tests.equipment.emulators.infisical.readers import read_with_infisicalsdk
from tests.support.infisical import ensure, identity, provision, store

NAME = "robot__rap-1__KEY"


def write(server, value, *, project="fleet", robot="rap-1", check=False, overwrite=False, declared=True):
    secret = Secret("KEY", "robot", robot, value, declared)
    return store(server, project).write_secrets([secret], check=check, grace=0, overwrite=overwrite)[0]


def test_a_brain_reads_each_new_value_with_the_same_credential(server):
    _, credential = provision(server)
    for value, verb in (("first", "create"), ("second", "replace")):
        writes = server.writes
        predicted = write(server, value, check=True)
        assert (predicted.changes, server.writes) == ([f"{verb} secret {NAME}"], writes)
        assert write(server, value) == predicted and predicted.replaced == (verb == "replace")
        assert read_with_infisicalsdk(credential.entries, [NAME]) == {NAME: value}
    assert write(server, None).changes == [f"delete secret {NAME}"]
    assert write(server, None).changes == [] and server.value("fleet", NAME) is None


@pytest.mark.parametrize("value", ["plain", " padded ", "line\n", "two\nlines\n\n", "$argon2id$v=19$ü"])
def test_writing_again_changes_nothing(server, value):
    write(server, value)
    writes = server.writes
    assert write(server, value).changes == [] and server.writes == writes


def test_a_value_that_infisical_would_expand_is_refused_unshown(server):
    with pytest.raises(Refused, match="would replace") as raised:
        write(server, "canary${OTHER}")
    assert "canary" not in str(raised.value) and server.writes == []


def test_a_value_changed_by_hand_is_kept_until_declared_or_overwritten(server):
    write(server, "leaked")
    server.put("fleet", NAME, "by hand")
    with pytest.raises(Refused, match="changed in the store"):
        write(server, "leaked")
    assert write(server, "by hand").changes == [f"adopt secret {NAME}"]
    assert write(server, "next").replaced
    server.put("fleet", NAME, "by hand")
    assert write(server, "forced", overwrite=True).replaced


def test_an_inventory_does_not_revert_a_rotated_value(server):
    write(server, "leaked")
    write(server, "rotated", overwrite=True, declared=False)
    with pytest.raises(Refused):
        write(server, "leaked")
    assert server.value("fleet", NAME) == "rotated"


def test_a_persons_comment_survives(server):
    server.put("fleet", NAME, "first")
    (stored,) = server.project("fleet").secrets.values()
    stored.comment = "Billed to Acme"
    write(server, "first")
    write(server, "second")
    assert stored.comment.splitlines()[::2] == ["Billed to Acme", "binabik.brain wrote version 3"]


@pytest.mark.parametrize("fault", ["lose reply", "lose request"])
def test_a_lost_message_writes_each_value_once(server, fault):
    for value in ("first", "second", None):
        server.inject(fault, "(POST|PATCH|DELETE) /api/v3")
        write(server, value)
        assert server.value("fleet", NAME) == value
    assert len(server.writes) == 3


def test_a_value_written_in_the_same_moment_is_not_overwritten(server):
    server.inject(lambda: server.put("fleet", NAME, "theirs"), "POST /api/v3")
    with pytest.raises(BrainError, match="changed in the store"):
        write(server, "ours")
    assert server.value("fleet", NAME) == "theirs"


def test_a_write_that_awaits_approval_is_not_called_done(server):
    server.project("fleet").needs_approval = True
    with pytest.raises(BrainError, match="waits for approval"):
        write(server, "first")


def test_a_robots_own_project_takes_no_other_robots_secret(server):
    ensure(server, identity(server, project="rap-1-keys", isolation="project"))
    assert write(server, "own", project="rap-1-keys").changes
    with pytest.raises(Refused, match="brain-acme, of robot rap-1, reads all of rap-1-keys"):
        write(server, "foreign", project="rap-1-keys", robot="rap-2")
