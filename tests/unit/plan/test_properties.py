"""Random histories of inventories, with interference in between, against the planner's guarantees."""

import copy
import tempfile

from hypothesis import given, settings
from hypothesis import strategies as st

from ansible_collections.binabik.brain.plugins.module_utils._docker.spec import Container
from ansible_collections.binabik.brain.plugins.module_utils._settings.environment import all_robot_tokens
from tests.support.simulated import SimulatedHost, changes

CUSTOMERS = {"a": None, "b": None, "c": "acme", "d": "acme", "e": "bolt"}
instance_settings = st.fixed_dictionaries(
    {},
    optional={
        "state": st.sampled_from(["present", "present", "absent"]),
        "memory": st.just("none"),
        "hold": st.booleans(),
        "models": st.booleans(),
        "limits": st.sampled_from([{"cpus": 1}, {"memory": "1g"}]),
        "overrides": st.sampled_from([{"a": 1}, {"a": "two words"}]),
    },
)
inventories = st.builds(
    lambda instances, secrets: {
        "instances": [
            {"name": name, "robot": "rap-1", "robot_id": CUSTOMERS[name], "customer": CUSTOMERS[name], **each}
            for name, each in instances.items()
        ],
        "secret_env": {key: f"the-hosts-{key}" for key in secrets},
    },
    st.dictionaries(st.sampled_from(sorted(CUSTOMERS)), instance_settings, min_size=1),
    st.sets(st.sampled_from(["OPENAI_API_KEY", "RVC_USAGE_SECRET"])),
)


def change_containers(sim, change):
    for name, live in list(sim.fleet.containers.items()):
        reply = copy.deepcopy(live.inspected)
        change(reply["HostConfig"])
        sim.fleet.containers[name] = Container.from_inspect(reply)


def append(sim, file, line):
    path = sim.root / file
    sim.write(file, (path.read_text() if path.exists() else "") + line)


INTERFERENCE = {
    "docker update": lambda sim: change_containers(sim, lambda config: config.update(NanoCpus=2 * 10**9, PidsLimit=9)),
    "log-opts": lambda sim: change_containers(
        sim, lambda config: config["LogConfig"]["Config"].update(compress="true")
    ),
    "discarded limits": lambda sim: change_containers(sim, lambda config: config.update(Memory=0, PidsLimit=None)),
    "newer spelling": lambda sim: change_containers(
        sim, lambda config: config.update(CapDrop=["CAP_MKNOD", "CAP_NET_RAW"])
    ),
    "moved tag": lambda sim: sim.tag("binabik-brain:latest", f"build {len(sim.fleet.images)}"),
    "brain.env": lambda sim: append(sim, "brain.env", "RVC_OVERRIDES=b=2\nTYPED=1\nRVC_EVENT_SECRET=by-hand\n"),
    "own file": lambda sim: [append(sim, f"secrets/{name}.env", "OWN=1\n") for name in ("a", "c", "memory")],
    "prompts": lambda sim: sim.write("prompts/system_prompts.default.yaml", "default: {}"),
}


@settings(derandomize=True, max_examples=30, deadline=None)
@given(st.lists(st.tuples(inventories, st.sets(st.sampled_from(sorted(INTERFERENCE)))), min_size=1, max_size=3))
def test_only_the_inventory_restarts_a_brain_and_customers_never_share(history):
    with tempfile.TemporaryDirectory() as directory:
        sim = SimulatedHost(directory)
        for inventory, interference in history:
            sim.apply(**inventory)
            again = sim.plan(**inventory)
            assert not (changes(again) or again.changes_files or again.faults)
            for name in sorted(interference):
                INTERFERENCE[name](sim)
                assert not changes(sim.apply(**inventory)), name
            assert not sim.plan(**inventory).changes_files

            envs = {name: sim.env(name) for name in CUSTOMERS.keys() & sim.fleet.containers.keys()}
            for name, env in ((name, env) for name, env in envs.items() if CUSTOMERS[name]):
                secrets = {value for key, value in env.items() if key.endswith(("_KEY", "_TOKEN", "_SECRET"))}
                others = (each for other, each in envs.items() if CUSTOMERS[other] != CUSTOMERS[name])
                assert all(secrets.isdisjoint(each.values()) for each in others) and "the-hosts" not in str(env)
                if "MEMORY_URL" in env:
                    assert all_robot_tokens(sim.env("memory"))[env["ROBOT_ID"]] == env["MEMORY_AUTH_TOKEN"]
