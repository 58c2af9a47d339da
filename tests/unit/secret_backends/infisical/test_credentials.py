import copy
from contextlib import suppress
from dataclasses import replace

import pytest

from ansible_collections.binabik.brain.plugins.module_utils._base.errors import BrainError
from ansible_collections.binabik.brain.plugins.module_utils._secret_backends.infisical.client import Client
from ansible_collections.binabik.brain.plugins.module_utils._secret_backends.interface import (
    CredentialRefused,
    ReplyLost,
)
from tests.support.infisical import ensure, grant_role, identity, provision, store


def fail_to_log_in(server, credential, times=3):
    """What a brain that still has a revoked secret does."""
    for _ in range(times):
        with suppress(BrainError):
            Client(
                server.url, {"client_id": credential.entries["INFISICAL_CLIENT_ID"], "client_secret": "old"}
            ).log_in()


def outcomes(server, account, credential):
    probes = store(server, account.identity.project).probe(account, credential, [])
    return {
        action: {one.allowed for one in probes if one.action == action} for action in {one.action for one in probes}
    }


def test_a_secret_on_disk_is_recognised_without_a_login(server):
    account, credential = provision(server)
    adopted = {key: value for key, value in credential.entries.items() if not key.endswith("SECRET_ID")}
    requests = len(server.requests)
    assert store(server).recognise(account, adopted, "") == credential
    assert store(server).recognise(account, {**adopted, "INFISICAL_CLIENT_ID": account.id}, "") is None
    cut = {**credential.entries, "INFISICAL_CLIENT_SECRET": credential.entries["INFISICAL_CLIENT_SECRET"][:40]}
    assert store(server).recognise(account, cut, "").id == ""
    assert len(server.requests) == requests


def test_two_secrets_with_one_prefix_are_told_apart(server):
    _, credential = provision(server)
    provision(server)
    first, second = server.identity("brain-acme").auth.secrets
    second.value = first.value[:4] + second.value[4:]
    assert store(server).recognise(ensure(server, identity(server))[0], credential.entries, "").id == first.id


@pytest.mark.parametrize("fate", [{"revoked": True}, {"ttl": 1, "created": 0}, {"uses_limit": 2, "uses": 2}])
def test_a_dead_secret_is_refused_without_a_failed_login(server, fate):
    account, credential = provision(server)
    vars(server.identity("brain-acme").auth.secrets[0]).update(fate)
    with pytest.raises(CredentialRefused):
        store(server).prove(account, credential, fresh=False)
    assert server.failed_logins == 0


def test_a_proof_does_not_spend_a_limited_secret(server):
    account, credential = provision(server)
    (secret,) = server.identity("brain-acme").auth.secrets
    secret.uses_limit = 1
    store(server).prove(account, credential, fresh=False)
    assert outcomes(server, account, credential) == {"read own": {None}}
    assert secret.uses == 0


def test_a_mistyped_secret_is_tried_once(server):
    account, credential = provision(server)
    wrong = {
        **credential.entries,
        "INFISICAL_CLIENT_SECRET": credential.entries["INFISICAL_CLIENT_SECRET"][:4] + "0" * 60,
    }
    with pytest.raises(CredentialRefused):
        store(server).prove(account, replace(credential, entries=wrong), fresh=True)
    assert server.failed_logins == 1


def test_the_holder_of_an_old_secret_cannot_lock_a_brain_out(server):
    account, credential = provision(server)
    fail_to_log_in(server, credential)
    store(server).prove(account, credential, fresh=False)


def test_a_lockout_is_no_verdict_on_a_secret_and_only_a_fresh_one_clears_it(server):
    account, credential = provision(server)
    server.identity("brain-acme").auth.lockout = True
    fail_to_log_in(server, credential)
    writes = server.writes
    with pytest.raises(BrainError, match="locked out") as raised:
        store(server).prove(account, credential, fresh=False)
    assert not isinstance(raised.value, CredentialRefused) and server.writes == writes
    assert "locked out" in store(server).inspect([account.identity])[0].problems[0]
    store(server).prove(account, credential, fresh=True)


def test_a_mint_whose_reply_is_lost_is_not_repeated(server):
    (account,) = ensure(server, identity(server))
    server.inject("lose reply", "POST .*client-secrets$")
    with pytest.raises(ReplyLost):
        store(server).mint(account)
    assert len(store(server).inspect([account.identity])[0].credentials) == 1


def test_revoking_twice_or_an_unknown_secret_is_no_error(server):
    account, credential = provision(server)
    store(server).disable(account, credential.id)
    store(server).delete(account, credential.id)
    store(server).delete(account, account.id)
    assert store(server).inspect([account.identity])[0].credentials == []


@pytest.mark.parametrize("keys", [{}, {"isolation": "project", "project": "rap-1-keys"}])
def test_probes_show_a_confined_identity(server, keys):
    account, credential = provision(server, identity(server, **keys))
    server.put("fleet", "robot__rap-2__KEY", "foreign")
    confined = {"read own": {True}, "read other": {False}, "list": {False}, "write": {False}}
    assert outcomes(server, account, credential) == {**confined, "write": {None}}
    server.put(account.identity.project, "robot__rap-1__KEY", "own")
    assert outcomes(server, account, credential) == confined


def test_probes_find_wide_access_and_still_write_nothing(server):
    account, credential = provision(server)
    server.put("fleet", "robot__rap-1__KEY", "own")
    server.put("fleet", "robot__rap-2__KEY", "foreign")
    grant_role(server, "brain-acme", "member")
    writes, stored = server.writes, copy.deepcopy(server.project("fleet").secrets)
    assert outcomes(server, account, credential) == {
        action: {True} for action in ("read own", "read other", "list", "write")
    }
    assert (server.writes, server.project("fleet").secrets) == (writes, stored)


def test_probes_find_a_way_into_another_project(server):
    account, credential = provision(server, identity(server, isolation="project", project="rap-1-keys"))
    grant_role(server, "brain-acme", "viewer")
    assert outcomes(server, account, credential)["read other"] == {True}


def test_probes_find_a_lost_grant(server):
    account, credential = provision(server)
    del server.project("fleet").members[account.id]
    assert outcomes(server, account, credential)["read own"] == {False}


def test_probes_find_defaults_that_only_the_go_backend_denies(server):
    account, credential = provision(server)
    (role,) = server.project("fleet").roles.values()
    role["permissions"] = [one for one in role["permissions"] if "[" not in one["conditions"]["secretName"]["$glob"]]
    assert False in outcomes(server, account, credential)["read own"]
