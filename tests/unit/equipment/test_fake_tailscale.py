"""The fake tailscaled refuses what the real one refuses."""

import contextlib
import http.client
import json
import socket

import pytest

HTTPS = {"TCP": {"443": {"HTTPS": True}}, "Web": {"host.example.ts.net:443": {"Handlers": {"/": {"Proxy": "x"}}}}}


def ask(fake, method, route, body=None, **headers):
    with contextlib.closing(http.client.HTTPConnection("local-tailscaled.sock")) as connection:
        connection.sock = socket.socket(socket.AF_UNIX)
        connection.sock.connect(fake.path)
        connection.request(method, f"/localapi/v0/{route}", body and json.dumps(body), headers)
        response = connection.getresponse()
        return response.status, response.read().decode(), response.headers["Etag"]


def test_a_write_drops_unknown_keys_and_loses_a_race(tailscale):
    _, body, etag = ask(tailscale, "GET", "serve-config")
    assert body == "null"
    tailscale.node.races = [{"TCP": {"22": {"TCPForward": "127.0.0.1:22"}}}]
    assert ask(tailscale, "POST", "serve-config", HTTPS, **{"If-Match": etag})[0] == 412
    etag = ask(tailscale, "GET", "serve-config")[2]
    assert ask(tailscale, "POST", "serve-config", {**HTTPS, "Owner": "me"}, **{"If-Match": etag})[0] == 200
    assert tailscale.node.config == HTTPS


@pytest.mark.parametrize(
    ("node", "config", "status", "fragment"),
    [
        ({"caller": "guest"}, HTTPS, 403, "serve config denied"),
        (
            {"caller": "no such account", "operator": "no such account"},
            {"Web": {"h:1": {"Handlers": {"/": {"Path": "/"}}}}},
            401,
            "root",
        ),
        ({"netmap": False}, HTTPS, 500, "netMap is nil"),
        ({"locked": True}, HTTPS, 500, "config file is locked"),
        ({"config": {"TCP": {"443": {"TCPForward": "x"}}}}, HTTPS, 500, "already serving TCP"),
        ({"config": {"Foreground": {"1": HTTPS}}}, HTTPS, 500, "foreground listener"),
        ({}, {"TCP": {"70000": {"HTTPS": True}}}, 500, "uint16"),
        ({}, {"TCP": {"443": {"HTTPS": "yes"}}}, 500, "HTTPS"),
    ],
)
def test_refused_writes_change_nothing(tailscale, node, config, status, fragment):
    vars(tailscale.node).update(node)
    found, text, _ = ask(tailscale, "POST", "serve-config", config)
    assert (found, tailscale.node.config) == (status, node.get("config"))
    assert fragment in text


@pytest.mark.parametrize("header", ["Host", "Origin", "Referer"])
def test_requests_that_look_like_a_browsers_are_refused(tailscale, header):
    assert ask(tailscale, "GET", "status", **{header: "localhost"})[0] == 403


def test_the_operator_changes_only_with_its_mask(tailscale):
    assert "no such account" not in ask(tailscale, "PATCH", "prefs", {"OperatorUser": "no such account"})[1]
    ask(tailscale, "PATCH", "prefs", {"OperatorUser": "no such account", "OperatorUserSet": True})
    assert json.loads(ask(tailscale, "GET", "prefs")[1])["OperatorUser"] == "no such account"
