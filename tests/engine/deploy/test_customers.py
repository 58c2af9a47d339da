"""Naming a customer is enough to keep its brains apart from everyone else's. Brains and memory are stand-ins."""

import json
import stat
import subprocess
from concurrent.futures import ThreadPoolExecutor

from ansible_collections.binabik.brain.plugins.module_utils._docker.spec import CUSTOMER_NETWORK
from ansible_collections.binabik.brain.plugins.module_utils._operations.backup.backup import back_up
from ansible_collections.binabik.brain.plugins.module_utils._operations.backup.restore import restore
from ansible_collections.binabik.brain.plugins.module_utils._operations.rotation.rotation import rotate
from ansible_collections.binabik.brain.plugins.module_utils._plan.request import Request
from ansible_collections.binabik.brain.plugins.module_utils._settings.validate import parse_host
from tests.support.commands import output_of
from tests.support.reports import actions
from tests.support.waiting import wait_for
from tests.support.web import call

OWNERS = {"acme": "acme", "bolt": "bolt", "core": "Core GmbH / ..", "lab": None, "main": None}
HOST_SECRETS = {
    "ADMIN_PASSWORD_HASH": "$argon2id$v=19$m=8,t=1,p=1$c2FsdHNhbHQ$aGFzaA",
    **{
        key: f"the-hosts-{key}"
        for key in ("OPENAI_API_KEY", "ADMIN_SECRET_KEY", "RVC_USAGE_SECRET", "EXTRA_MCP_HEADER", "DATABASE_URL")
    },
}
MEMORY_ONLY = {
    "servers": [{"name": "memory", "url": "${MEMORY_URL}", "header": "Authorization: Bearer ${MEMORY_AUTH_TOKEN}"}]
}
# Runs in a brain. It prints which of the addresses it reaches, and what it may do to its folders and the kernel.
PROBE = """
import json, os, socket, sys, threading
def works(action):
    try:
        action()
    except OSError:
        return False
    return True
reached = []
def dial(name, address):
    if works(lambda: socket.create_connection((address[0].encode(), address[1]), 1).close()):
        reached.append(name)
threads = [threading.Thread(target=dial, args=each) for each in json.loads(sys.argv[1]).items()]
[thread.start() for thread in threads]
[thread.join() for thread in threads]
print(json.dumps({
    "reached": sorted(reached),
    "writes_pricing": works(lambda: open("/app/config/pricing/pricing.yaml", "a").close()),
    "pricing": open("/app/config/pricing/pricing.yaml").read(),
    "recoveries": sorted(os.listdir("/shared/recoveries")),
    "raw_socket": works(lambda: socket.socket(socket.AF_INET, socket.SOCK_RAW, socket.IPPROTO_ICMP)),
    "device_node": works(lambda: os.mknod("/tmp/null", 0o20600, os.makedev(1, 3))),
    "no_new_privileges": "NoNewPrivs:\\t1" in open("/proc/self/status").read(),
}))
"""


def settings_for(owners, **more):
    instances = [
        {"name": name, "robot_id": f"robot-{name}", "customer": owner, "env": {"STANDIN_RETRY": "0.2"}}
        for name, owner in owners.items()
    ]
    return {"instances": instances, "manifests": {"r1": MEMORY_ONLY}, "secret_env": HOST_SECRETS, **more}


def address_of(host, name):
    (network,) = host.inspect(name)["NetworkSettings"]["Networks"].values()
    return network["IPAddress"]


def lessons(host, name, body=None):
    bearer = {"Authorization": f"Bearer {host.env(name)['MEMORY_AUTH_TOKEN']}"}
    return set(call(host.memory_port, "/lessons", body, bearer).body["lessons"])


def leave_marks(host, owners):
    for name in owners:
        lessons(host, name, {"text": name})
        output_of(host.container(name), "python3", "-Sc", f"open('/shared/recoveries/{name}', 'w')")


def assert_kept_apart(host, owners):
    """Try every key, token, port and folder from every brain. Only the operator's brains have any in common."""
    envs, ports = {name: host.env(name) for name in owners}, {name: host.port(name) for name in owners}
    targets = {
        "memory": ("host.docker.internal", host.memory_port),
        "memory, directly": (address_of(host, "memory"), 9103),
        **{name: (address_of(host, name), 8000) for name in owners},
        **{f"{name}, published": ("host.docker.internal", port) for name, port in ports.items()},
    }
    with ThreadPoolExecutor(len(owners)) as pool:
        outputs = pool.map(
            lambda name: output_of(host.container(name), "python3", "-Sc", PROBE, json.dumps(targets)), owners
        )
    for (name, owner), seen in zip(owners.items(), map(json.loads, outputs), strict=True):
        own = {name} if owner else {other for other in owners if not owners[other]}
        key = {"X-Operator-Key": envs[name]["OPERATOR_KEY"]}
        assert {other for other, port in ports.items() if call(port, "/api/rows", None, key).status == 200} == own
        assert lessons(host, name) == (own if owner else set(owners))
        assert set(seen["reached"]) == {*own, "memory", *([] if owner else ["memory, directly"])}, name
        assert (set(seen["recoveries"]), seen["writes_pricing"]) == (own, not owner)
        assert seen["pricing"] and seen["no_new_privileges"] and not (seen["raw_socket"] or seen["device_node"])
        held = set(HOST_SECRETS.values()) & set(envs[name].values())
        assert held == (set() if owner else set(HOST_SECRETS.values()))
        wait_for(lambda name=name: host.streams(name)["memory"], f"{name}'s memory stream")
    for key in ("ADMIN_SECRET_KEY", "RVC_USAGE_SECRET"):
        assert len({env[key] for env in envs.values()}) == len(set(owners.values()))


def test_only_the_intended_keys_tokens_ports_and_folders_are_open(host):
    customers = {name: owner for name, owner in OWNERS.items() if owner}
    # With none of the operator's brains there to seed it, the run has to see to pricing.yaml.
    report = host.converge(**settings_for(customers))
    assert not report.failed and "own generated OPERATOR_KEY" in "".join(report.notes)
    assert (host.shared / "pricing/pricing.yaml").read_text()

    assert actions(host.converge(**settings_for(OWNERS))) == {"lab": "create", "main": "create"}
    leave_marks(host, OWNERS)
    assert_kept_apart(host, OWNERS)
    assert not host.converge(**settings_for(OWNERS)).changed
    assert host.inspect("acme")["HostConfig"]["PidsLimit"] == 4096
    for directory in ("brain", "brain/acme", "brain/main", "memory", "customers"):
        assert stat.S_IMODE((host.shared / directory).stat().st_mode) == 0o700

    updated = settings_for(OWNERS, image=host.variant())
    assert set(actions(host.converge(**updated))) == set(OWNERS)
    assert_kept_apart(host, OWNERS)

    parsed, before = parse_host(host.settings(**updated)), host.env("acme")
    archive = back_up(parsed, Request(command="backup"), secrets=True).path
    assert not rotate(parsed, Request(command="rotate"), ["operator_key", "robot_memory_tokens"]).failed
    assert all(host.env("acme")[key] != before[key] for key in ("OPERATOR_KEY", "MEMORY_AUTH_TOKEN"))
    assert_kept_apart(host, OWNERS)

    assert not restore(parsed, Request(command="restore"), str(archive)).failed
    assert actions(host.converge(**updated)) == {}
    assert_kept_apart(host, OWNERS)

    token = host.env("bolt")["MEMORY_AUTH_TOKEN"]
    updated["instances"][1]["state"] = "absent"
    assert actions(host.converge(**updated)) == {"memory": "recreate", "bolt": "remove"}
    assert call(host.memory_port, "/lessons", None, {"Authorization": f"Bearer {token}"}).status == 401
    assert "OPERATOR_KEY" not in (host.root / "secrets/bolt.env").read_text()
    assert not host.converge(**updated).changed


def test_a_customers_brain_that_is_connected_to_another_network_is_stale_and_one_cut_off_is_repaired(host):
    settings = settings_for({"acme": "acme"})
    host.converge(**settings)
    subprocess.run(["docker", "network", "connect", "bridge", host.ids()["acme"]], check=True)
    assert actions(host.converge(**settings)) == {"acme": "stale"}
    subprocess.run(["docker", "network", "disconnect", CUSTOMER_NETWORK, host.ids()["acme"]], check=True)
    assert actions(host.converge(**settings)) == {"acme": "recreate"}
    assert list(host.inspect("acme")["NetworkSettings"]["Networks"]) == [CUSTOMER_NETWORK]
