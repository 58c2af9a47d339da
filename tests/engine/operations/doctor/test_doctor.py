"""`doctor` passes the plain stand-ins, and names the fix for each that breaks an assumption."""

import pytest

from ansible_collections.binabik.brain.plugins.module_utils._operations.doctor import images
from tests.equipment.emulators.google.fixtures import cloud, identity_settings  # noqa: F401
from tests.support.brainctl import brainctl
from tests.support.reports import files_of

BROKEN = {
    "reads our manifest": ({"list_key": "mcp_servers"}, "manifest_list_key: mcp_servers"),
    "splits EXTRA_MCP_SERVERS as we join it": ({"servers_separator": " "}, 'servers_separator: " "'),
    "splits RVC_OVERRIDES as we join it": ({"overrides_separator": ","}, 'overrides_separator: ","'),
    "accepts the override planner.model": ({"model_key": "llm.name"}, "brain_contract.planner_model_key"),
    "has the tables missions and mission_events": ({"mission_layout": "renamed"}, "brain_contract.mission_query"),
}


def by_verdict(done, verdict):
    return {
        (check["subject"], check["assumption"]): check["detail"]
        for check in done.json["checks"]
        if check["verdict"] == verdict
    }


@pytest.mark.parametrize("assumption", BROKEN)
def test_an_image_that_breaks_one_assumption_on_a_host_with_nothing_else(host, monkeypatch, assumption):
    monkeypatch.setattr(images, "_ATTACH_SECONDS", 1)
    switches, fix = BROKEN[assumption]
    image = host.variant(**switches)
    done = brainctl(host, "doctor", "--json", BRAIN_IMAGE=image, BRAIN_MEMORY_IMAGE=f"{host.prefix}none")
    wrong = by_verdict(done, "wrong")
    assert done.rc == 1 and list(wrong) == [(image, assumption)] and fix in wrong[image, assumption]
    assert not host.ids() and not host.shared.exists()


def test_a_running_host_and_then_its_playbook(host, tailscale, cloud):  # noqa: F811
    whole, partial = (host.start_robot(ports=ports)[1] for ports in ("9220,9210,9240", "9220,9210"))
    a = {"name": "a", "robot": whole, "robot_id": "a"}
    socket = {"tailscale_socket": str(tailscale.path)}
    host.converge(instances=[a], **socket)
    host.start_mission("a")
    ids, files = host.ids(), files_of(host)
    done = brainctl(host, "doctor", "--json", BRAIN_TAILSCALE_SOCKET=tailscale.path).ok()
    assert [subject for subject, _ in by_verdict(done, "not tried")] == ["secret store"]
    assert by_verdict(done, "confirmed")["a", "its missions can be seen"].startswith("it is busy")
    assert (host.ids(), files_of(host)) == (ids, files) and "halted" not in host.missions("a").values()

    new = {"name": "b", "robot": partial, "robot_id": "b", "memory": "admin", "identity": identity_settings(cloud)}
    run = host.playbook("doctor", instances=[a, new], only="b", operator_token=cloud.token)
    assert run.rc == 2 and "Found to be wrong: b: reaches its robot's port 9240" in run.output, run.output
    assert "0 of 1 exist" in run.output and "1 wrong" in run.output and host.ids() == ids
