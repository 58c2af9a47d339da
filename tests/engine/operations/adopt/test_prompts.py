"""The old script mounts the whole prompts folder, and gives a customer's brain admin memory."""

from tests.support.old_brainctl import OldBrainctl


def test_a_customers_brain_keeps_its_own_prompts_and_its_memory(host, adopt_host):
    old = OldBrainctl(host, "MEMORY_TOKEN=admin-memory-token-1\nPERCEPTION_URL=http://retired\n")
    old.memory(MEMORY_TOKEN="admin-memory-token-1")
    old.write("robots/r1.yaml", 'servers: [{name: memory, url: "${MEMORY_URL}"}]\n')
    for customer in ("acme", "bolt"):
        prompts = old.write(f"prompts/{customer}.yaml", f"{customer}: {{unlocked: [demo]}}\n").parent
    env = {"RVC_OVERRIDES": "scenarios_file=/opt/prompts/acme.yaml", "ROBOT_CUSTOMER": "acme"}
    old.up("acme", "-v", f"{prompts}:/opt/prompts", token="admin-memory-token-1", env=env)
    adoption = adopt_host()
    (instance,) = adoption.settings["instances"]
    assert (instance["customer"], instance["memory"]) == ("acme", "admin")
    assert not instance.keys() & {"mounts", "env"}
    assert "is not kept apart" in "\n".join(adoption.lines())

    before = old.starts()
    assert not host.converge(**adoption.settings).failed and old.starts() == before
    assert not host.converge(**adoption.settings, only=["acme"]).failed
    assert host.container("acme").exec_run("ls /opt/prompts").output.split() == [b"acme.yaml"]
