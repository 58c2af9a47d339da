"""The shared provisioning flow, against the ways in which Infisical differs."""

from contextlib import suppress

import pytest

from ansible_collections.binabik.brain.plugins.module_utils._base.errors import BrainError
from ansible_collections.binabik.brain.plugins.module_utils._operations.identity.job import Job
from ansible_collections.binabik.brain.plugins.module_utils._operations.identity.provision import provision
from ansible_collections.binabik.brain.plugins.module_utils._secret_backends.infisical.client import Client
from tests.equipment.emulators.infisical.readers import read_with_infisicalsdk
from tests.support.infisical import OneBrain, identity


@pytest.fixture
def brain(server, tmp_path):
    server.put("fleet", "KEY", "default")
    storage = OneBrain(tmp_path)
    assert run(server, storage).errors == []
    return storage


def run(server, storage, **options):
    return provision(Job([identity(server)], {"infisical": {"token": server.token}}, deploy=True, **options), storage)


def live(server):
    return [secret.value for secret in server.identity("brain-acme").auth.live]


def test_twelve_runs_leave_one_secret_and_write_nothing(server, brain):
    run(server, brain, rotate=True)
    writes = server.writes
    assert not any(run(server, brain).actions() for _ in range(12))
    assert server.writes == writes and live(server) == [brain.secret]
    assert read_with_infisicalsdk(brain.entries, ["KEY"]) == {"KEY": "default"}


@pytest.mark.parametrize("fate", [{"revoked": True}, {"ttl": 1, "created": 0}, {"uses_limit": 1, "uses": 1}])
def test_a_secret_that_died_on_the_server_is_replaced_once_with_no_failed_login(server, brain, fate):
    secrets = server.identity("brain-acme").auth.secrets
    vars(secrets[0]).update(fate)
    for _ in range(3):
        assert run(server, brain).errors == []
    assert (len(secrets), server.failed_logins, live(server)) == (2, 0, [brain.secret])


def test_the_old_secret_is_revoked_only_once_the_container_has_the_new(server, brain):
    old, seen = brain.secret, []
    server.inject(lambda: seen.append(brain.secret), "revoke$")
    assert run(server, brain, rotate=True).errors == []
    assert seen == live(server) != [old]


def test_a_failed_deploy_keeps_the_old_secret_alive(server, brain):
    brain.failure = "acme did not become ready"
    assert run(server, brain, rotate=True).errors
    assert brain.secret in live(server)


def test_an_emergency_revokes_first_and_gets_past_the_lockout_that_the_old_brain_causes(server, brain):
    auth, old = server.identity("brain-acme").auth, brain.secret

    def old_brain_retries():
        assert live(server) == []
        auth.locked_until = float("inf")

    server.inject(old_brain_retries, "POST .*client-secrets$")
    assert run(server, brain, rotate=True, emergency=True).errors == []
    assert live(server) == [brain.secret] != [old]
    assert read_with_infisicalsdk(brain.entries, ["KEY"]) == {"KEY": "default"}


class Killed(BaseException):
    pass


@pytest.mark.parametrize("fault", ["lose reply", "lose request"])
def test_a_rotation_with_any_one_message_lost_ends_with_one_secret(server, brain, fault):
    for position in range(100):
        before = len(server.requests)
        server.inject(fault, skip=position)
        with suppress(BrainError):
            run(server, brain, rotate=True)
        assert brain.secret in live(server)
        if len(server.requests) - before <= position:
            break
        assert run(server, brain, rotate=True).errors == []
        assert live(server) == [brain.secret]
    assert 8 < position < 99 and server.failed_logins == 0


def test_a_rotation_killed_at_any_step_ends_with_one_secret(server, brain):
    for position in range(100):
        steps = iter(range(100))

        def die(steps=steps, position=position):
            if next(steps) == position:
                raise Killed

        brain.before_step = die
        try:
            run(server, brain, rotate=True)
        except Killed:
            assert brain.secret in live(server)
        else:
            break
        assert run(server, brain, rotate=True).errors == []
        assert live(server) == [brain.secret]
    assert 4 < position < 99


def test_a_brain_can_be_renamed_in_one_go(server, brain):
    job = Job([identity(server, "renamed")], {"infisical": {"token": server.token}}, {"acme": identity(server)})
    assert provision(job, brain).delivered == ["renamed"]


@pytest.mark.parametrize("lag", [1, 2])
def test_a_replica_that_is_behind_fails_nothing(server, tmp_path, lag):
    server.replica_lag, brain = lag, OneBrain(tmp_path)
    for options in ({}, {"rotate": True}, {"rotate": True, "emergency": True, "end_tokens": True}):
        assert run(server, brain, **options).errors == []
        assert live(server) == [brain.secret]
    assert server.failed_logins == 0


def test_tokens_last_an_hour_also_for_an_identity_made_before(server, brain):
    auth = server.identity("brain-acme").auth
    assert (auth.token_ttl, auth.token_max_ttl) == (3600, 3600)
    auth.token_ttl = auth.token_max_ttl = 2592000
    assert [len(run(server, brain, check=check).actions()) for check in (True, False, False)] == [1, 1, 0]
    assert (auth.token_ttl, auth.token_max_ttl) == (3600, 3600)


def test_an_emergency_ends_the_tokens_that_an_old_server_would_honour(server, brain):
    server.generation, old = "old", server.identity("brain-acme")
    token = server.issue_token(old, old.auth.live[0])
    assert run(server, brain, rotate=True, emergency=True, end_tokens=True).errors == []
    with pytest.raises(BrainError, match="TokenError"):
        Client(server.url, {"token": token}).call("list projects", "GET", "/api/v1/projects")
    assert read_with_infisicalsdk(brain.entries, ["KEY"]) == {"KEY": "default"}
    assert not run(server, brain).actions()
