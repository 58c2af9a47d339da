"""Serve fronts the brains, and everyone else's entries stay. Tailscale is a fake."""

import copy

import pytest

from ansible_collections.binabik.brain.plugins.module_utils._base.errors import BrainError, Refused
from tests.support.reports import actions
from tests.support.waiting import wait_for

NODE = "host.example.ts.net"
FOREIGN = {
    "TCP": {"8443": {"HTTPS": True}, "2222": {"TCPForward": "127.0.0.1:22"}},
    "Web": {f"{NODE}:8443": {"Handlers": {"/": {"Proxy": "http://127.0.0.1:3000"}}}},
    "AllowFunnel": {f"{NODE}:8443": True},
}


def proxies(tailscale):
    return {site: entry["Handlers"]["/"]["Proxy"] for site, entry in tailscale.node.config["Web"].items()}


def test_serve_follows_the_brains_and_a_foreign_entry_survives(host, robot, tailscale):
    tailscale.node.config, tailscale.node.peers = copy.deepcopy(FOREIGN), {"rap-1": robot}
    tailscale.node.races = [{"TCP": {"2223": {"TCPForward": "127.0.0.1:23"}}}]
    foreign = {**FOREIGN, "TCP": {**FOREIGN["TCP"], **tailscale.node.races[0]["TCP"]}}
    on = {"tailscale_socket": str(tailscale.path)}
    a, b = {"name": "a", "robot": "rap-1.example.ts.net"}, {"name": "b", "robot": "RAP-1", "memory": "none"}

    report = host.converge(instances=[a, b], **on)
    ids, port = host.ids(), host.port("b")
    assert [report.row(name).url for name in "ab"] == [f"https://{NODE}/", f"https://{NODE}:{port}/"]
    assert tailscale.node.config["TCP"][str(host.memory_port)] == {"TCPForward": f"127.0.0.1:{host.memory_port}"}
    wait_for(lambda: all(host.streams("a").values()), "the robot, by its name")
    assert not host.converge(instances=[b, a], **on).changed

    b["primary"] = True
    assert actions(host.converge(instances=[a, b], **on)) == {}
    assert proxies(tailscale)[f"{NODE}:443"] == f"http://127.0.0.1:{port}"
    with pytest.raises(Refused, match="8443 holds an entry that is not ours"):
        host.converge(instances=[{**a, "https_port": 8443}, b], **on)

    tailscale.node.name = "renamed"
    assert host.converge(instances=[a, b], **on).row("b").url == "https://renamed.example.ts.net/"
    assert [site for site in proxies(tailscale) if site.startswith(NODE)] == [f"{NODE}:8443"]
    assert host.ids() == ids

    host.converge(instances=[{"name": name, "state": "absent"} for name in "ab"], **on)
    assert tailscale.node.config == foreign


@pytest.mark.parametrize(
    ("fault", "message"),
    [
        ({"https": False}, "turn on HTTPS Certificates"),
        ({"state": "Stopped"}, "its state is Stopped"),
        ({"netmap": False}, "netMap is nil|is not up"),
        ({"locked": True}, "config file is locked"),
    ],
)
def test_a_tailscale_that_cannot_serve_stops_the_run_before_any_container(host, brains, tailscale, fault, message):
    vars(tailscale.node).update(fault)
    with pytest.raises(BrainError, match=message):
        host.converge(instances=brains("a", primary=True), tailscale_socket=str(tailscale.path))
    assert not host.ids() and not host.root.exists()


def test_a_robots_address_is_kept_while_unknown_and_followed_when_it_moves(host, robot, tailscale, monkeypatch):
    monkeypatch.setattr("socket.getaddrinfo", without_dns_for("rap-1"))
    settings = {
        "tailscale_socket": str(tailscale.path),
        "instances": [{"name": "a", "robot": "rap-1", "memory": "none"}],
    }
    with pytest.raises(Refused, match="a: robot: rap-1 is known to neither"):
        host.converge(**settings)
    tailscale.node.peers = {"rap-1": robot}
    host.converge(**settings)
    tailscale.node.peers = {}
    report = host.converge(**settings)
    assert not report.changed and "keeps the last address" in report.warnings[0]
    tailscale.node.peers = {"rap-1": host.start_robot()[1]}
    assert host.converge(**settings).actions() == ["recreate a: the address of rap-1 changed"]


def without_dns_for(name):
    """A resolver that asks no name server about `name`."""
    import socket

    real = socket.getaddrinfo

    def look_up(asked, *args, **kwargs):
        if asked == name:
            raise socket.gaierror("unknown name")
        return real(asked, *args, **kwargs)

    return look_up
