import json
import socket

import pytest

from ansible_collections.binabik.brain.plugins.module_utils._base.errors import BrainError
from ansible_collections.binabik.brain.plugins.module_utils._secret_backends.infisical import client
from ansible_collections.binabik.brain.plugins.module_utils._settings.identity import parse_identity
from tests.equipment.emulators.infisical.server import InfisicalEmulator
from tests.support.infisical import ensure, identity, provision, store


def operator_login(server):
    return {"client_id": server.operator.auth.client_id, "client_secret": server.operator.auth.secrets[0].value}


def test_an_operator_logs_in_once_for_a_whole_list(server):
    wanted = [identity(server, f"b{n}", f"rap-{n}") for n in range(3)]
    store(server, operator_auth=operator_login(server)).ensure(wanted, owner="lab1", check=False)
    assert server.operator.auth.secrets[0].uses == 1


@pytest.mark.parametrize("mistake", ["identity id", "region"])
def test_a_refused_login_is_tried_once_and_explained(server, mistake):
    with InfisicalEmulator() as other_region:
        login = (
            operator_login(other_region)
            if mistake == "region"
            else {**operator_login(server), "client_id": server.operator.id}
        )
    refused = store(server, operator_auth=login)
    for _ in range(3):
        with pytest.raises(BrainError, match=r"not the identity's own id.*region"):
            refused.inspect([identity(server)])
    assert server.failed_logins == 1


def test_an_expired_token_is_named(server):
    with pytest.raises(BrainError, match="Get a new operator token"):
        store(server, operator_auth={"token": "expired"}).inspect([identity(server)])


def test_a_token_pasted_with_a_newline_works_and_a_broken_one_is_not_shown(server):
    store(server, operator_auth={"token": f"{server.token}\n"}).inspect([identity(server)])
    with pytest.raises(BrainError) as raised:
        store(server, operator_auth={"token": "first-half\nsecond-half"})
    assert "half" not in str(raised.value)


def test_replies_may_gain_fields_and_lose_optional_ones(server):
    optional = {
        "activeLockoutAuthMethods",
        "clientSecretTTL",
        "clientSecretNumUsesLimit",
        "inverted",
        "totalCount",
        "description",
    }

    def reshape(value):
        if isinstance(value, dict):
            extra = {"novelty": {"x": 1}} if "id" in value else {}
            return {key: reshape(item) for key, item in value.items() if key not in optional or item is True} | extra
        return [reshape(item) for item in value] if isinstance(value, list) else value

    server.reshape = reshape
    account, credential = provision(server)
    store(server).prove(account, credential, fresh=True)
    assert (account.changes, account.problems) == ([], [])


@pytest.mark.parametrize("header", [True, False])
def test_a_rate_limit_is_waited_out_for_as_long_as_it_asks(server, monkeypatch, header, caplog):
    waits = []
    monkeypatch.setattr(client.time, "sleep", waits.append)
    server.rate_limit("POST /api/v1/identities$", times=2, seconds=41, header=header)
    ensure(server, identity(server))
    assert waits == [41, 41] and server.identity("brain-acme")
    assert "Waiting for Infisical's per-minute rate limit." in caplog.messages


def test_a_rate_limit_that_lasts_fails(server, monkeypatch):
    monkeypatch.setattr(client.time, "sleep", lambda _: None)
    server.rate_limit(times=100, seconds=60)
    with pytest.raises(BrainError, match="RateLimitExceeded"):
        ensure(server, identity(server))


@pytest.mark.parametrize(
    ("answer", "message"),
    [
        ((200, {}, "<!doctype html>"), "not as Infisical's API does"),
        ((404, {}, json.dumps({"message": "Route GET:/api/v1/projects not found"})), "upgrade the server"),
        ((422, {}, json.dumps({"message": [{"path": ["slug"], "message": "Too short"}]})), "slug: Too short"),
        ((502, {}, "<h1>Bad gateway</h1>"), "answered 502"),
        ((200, {"Content-Length": "99"}, '{"id'), "no answer"),
    ],
)
def test_a_bad_answer_is_explained(server, answer, message):
    server.inject(answer, times=10)
    with pytest.raises(BrainError, match=message):
        ensure(server, identity(server))


def test_an_error_that_echoes_the_token_is_scrubbed(server):
    server.inject((400, {}, json.dumps({"message": f"bad {server.token}\x1b[2J"})))
    with pytest.raises(BrainError, match=r"bad \[redacted\]\\x1b"):
        ensure(server, identity(server))


def test_the_token_follows_no_redirect(server):
    with InfisicalEmulator() as elsewhere:
        server.inject((302, {"Location": f"{elsewhere.url}/api/v1/projects/slug/fleet"}, ""))
        with pytest.raises(BrainError, match="answered 302"):
            ensure(server, identity(server))
        assert elsewhere.requests == []


def test_a_silent_server_times_out(monkeypatch):
    monkeypatch.setattr(client, "TIMEOUT", 0.05)
    with socket.create_server(("127.0.0.1", 0)) as silent, pytest.raises(BrainError, match="timed out"):
        client.Client(f"http://127.0.0.1:{silent.getsockname()[1]}", {"token": "t"}).call("wait", "GET", "/")


@pytest.mark.parametrize("url", [None, "http://secrets.example", "http://127.0.0.1.example", "https://me:pw@example"])
def test_settings_name_no_default_server_and_no_clear_text_one(url):
    parsed, faults = parse_identity({"store": "infisical", "project": "fleet", "url": url}, name="a", robot_id="r")
    assert parsed is None and [fault.key for fault in faults] == ["identity.url"]
