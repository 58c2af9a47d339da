import copy
import tempfile
from dataclasses import replace

import pytest
from hypothesis import given
from hypothesis import strategies as st

from ansible_collections.binabik.brain.plugins.module_utils._base.errors import Refused
from ansible_collections.binabik.brain.plugins.module_utils._docker.spec import Container
from ansible_collections.binabik.brain.plugins.module_utils._plan.planner import resulting_specs
from ansible_collections.binabik.brain.plugins.module_utils._session.plan_report import build_report
from ansible_collections.binabik.brain.plugins.module_utils._tailscale.localapi import Tailnet
from tests.support.reports import everything_in
from tests.support.simulated import SimulatedHost, changes, faults, remarks

A, B = {"name": "a", "robot": "rap-1"}, {"name": "b", "robot": "rap-2"}


instance_settings = st.fixed_dictionaries(
    {"robot": st.sampled_from(["rap-1", "rap-2"])},
    optional={
        "memory": st.sampled_from(["admin", "scoped", "none"]),
        "profile": st.sampled_from(["", "r1pro"]),
        "models": st.booleans(),
        "hold": st.booleans(),
        "env": st.dictionaries(st.sampled_from(["X", "FROM_IMAGE"]), st.sampled_from(["1", "default"])),
        "stop_timeout": st.sampled_from([30, 90]),
    },
)
inventories = st.builds(
    lambda instances, env, admin: {
        "instances": [{"name": name, **settings} for name, settings in instances.items()],
        "secret_env": {**env, "MEMORY_TOKEN": admin, "MEMORY_ROBOT_TOKENS": "rap-1:canary-one,rap-2:canary-two"},
        "allow_cutoff": True,
        "overwrite": ["MEMORY_TOKEN", "GROQ_API_KEY"],
    },
    st.dictionaries(st.sampled_from("abcd"), instance_settings, min_size=1),
    st.dictionaries(st.sampled_from(["X", "GROQ_API_KEY"]), st.sampled_from(["canary-x", "canary-y"])),
    st.sampled_from(["canary-admin-1", "canary-admin-2"]),
)


@given(st.lists(inventories, min_size=1, max_size=4))
def test_any_history_of_inventories_converges_to_what_a_new_host_would_get(history):
    with tempfile.TemporaryDirectory() as directory:
        sim, ports = SimulatedHost(directory), {}
        for inventory in history:
            before = dict(sim.fleet.containers)
            plan = sim.apply(**inventory)
            assert "canary" not in everything_in(build_report(plan, resulting_specs(plan), {}))
            again = sim.plan(**inventory)
            assert not changes(again) and not again.files
            for instance in inventory["instances"]:
                name, live = instance["name"], sim.fleet.containers[instance["name"]]
                assert ports.setdefault(name, live.spec.ports[0].port) == live.spec.ports[0].port
                if name in before and live is not before[name]:
                    assert not instance.get("hold") and live.spec.aspects != before[name].spec.aspects
        assert len(set(ports.values())) == len(ports)

        fresh = SimulatedHost(f"{directory}/fresh")
        fresh.apply(**history[-1])
        for instance in history[-1]["instances"]:
            if not instance.get("hold"):
                found, expected = ({**host.env(instance["name"]), "OPERATOR_KEY": ""} for host in (sim, fresh))
                assert found == expected


def test_the_derived_environment(sim):
    sim.write("brain.env", "ROBOT_CUSTOMER=shared\nROBOT_FACTORY=shared\nLAYER=host\n")
    sim.write("secrets/a.env", "LAYER=own\n")
    sim.write("prompts/acme.yaml", "anything")
    a = {
        "name": "a",
        "robot": "rap-1.example.ts.net",
        "customer": "acme",
        "memory": "admin",
        "profile": "r1pro",
        "planner": "groq",
        "planner_model": "m",
        "overrides": {"agent.max_llm_steps": 30},
        "reasoners": {"chat_llm": False, "planner": True},
        "profiles_file": "prompts/acme.yaml",
        "servers": ["http://localhost:1/sse", "http://localhost:2/sse"],
    }
    sim.apply(instances=[a, {**B, "memory": "none"}], secret_env={"MEMORY_TOKEN": "admin"}, prefix="other-")
    assert {key: value for key, value in sim.env("a").items() if key not in ("OPERATOR_KEY", "PATH", "FROM_IMAGE")} == {
        "BRAIN_NAME": "brain-a",
        "LAYER": "own",
        "ROBOT_HOST": "rap-1.example.ts.net",
        "ROBOT_ID": "rap-1",
        "ROBOT_PROFILE": "r1pro",
        "ROBOT_CUSTOMER": "acme",
        "ROBOT_FACTORY": "shared",
        "ROBOTS_FILE": "/app/config/robot.yaml",
        "MEMORY_URL": "http://host.docker.internal:9103/sse",
        "MEMORY_AUTH_TOKEN": "admin",
        "EXTRA_MCP_SERVERS": "http://localhost:1/sse,http://localhost:2/sse",
        "RVC_OVERRIDES": "agent.max_llm_steps=30 planner=groq planner.model=m scenarios_file=/opt/prompts/acme.yaml",
        "REASONER_CHAT_LLM": "false",
    }
    assert sim.env("b")["LAYER"] == "host"
    assert not {"MEMORY_URL", "MEMORY_AUTH_TOKEN", "MEMORY_TOKEN", "ROBOT_CUSTOMER"} & sim.env("b").keys()


def test_a_hand_changed_value_is_never_reverted_silently(sim):
    inventory = {"instances": [A], "secret_env": {"GROQ_API_KEY": "leaked"}}
    sim.apply(**inventory)
    sim.write("brain.env", (sim.root / "brain.env").read_text().replace("leaked", "replacement"))
    (fault,) = faults(sim.plan(**inventory))
    assert fault.startswith("GROQ_API_KEY: was changed by hand") and "replacement" not in fault
    assert not faults(sim.plan(**inventory, overwrite="GROQ_API_KEY"))
    assert not sim.plan(instances=[A]).files
    assert changes(sim.apply(instances=[A], secret_env={"GROQ_API_KEY": "replacement"})) == {"a": "recreate"}


@pytest.mark.parametrize("edit", ["NEW=1\n", "MEMORY_TOKEN=by-hand\n", "OPERATOR_KEY=by-hand-0123456789\n", None])
def test_no_hand_edit_of_brain_env_restarts_anyone(sim, edit):
    sim.apply(instances=[A, B])
    sim.write("brain.env", (sim.root / "brain.env").read_text() + edit if edit else "")
    for _ in range(2):
        assert changes(sim.apply(instances=[A, B])) == {}


def test_a_hand_edited_memory_token_goes_out_only_to_all_its_holders(sim):
    sim.apply(instances=[A, B])
    sim.write("brain.env", (sim.root / "brain.env").read_text() + "MEMORY_TOKEN=by-hand\n")
    assert "would cut off b," in faults(sim.plan(instances=[A, B], only="a"))[0]
    assert changes(sim.apply(instances=[A, B], only="a,b")).keys() == {"memory", "a", "b"}


def test_a_declared_change_to_memory_does_not_push_out_a_hand_edited_token(sim):
    sim.apply(instances=[A])
    sim.write("brain.env", (sim.root / "brain.env").read_text() + "MEMORY_TOKEN=by-hand\n")
    assert "would cut off a," in faults(sim.plan(instances=[A], secret_env={"MEMORY_ROBOT_TOKENS": "rap-9:x"}))[0]


def test_a_key_that_the_inventory_took_over_is_removed_when_it_lets_go(sim):
    sim.write("brain.env", "X=1\n")
    sim.apply(instances=[A])
    assert changes(sim.apply(instances=[A], env={"X": "1"})) == {}
    assert changes(sim.apply(instances=[A])) == {"a": "recreate"}


def test_a_change_outside_brain_only_waits_for_the_next_full_run(sim):
    sim.apply(instances=[A, B])
    assert changes(sim.apply(instances=[A, B], env={"X": "1"}, only="a")) == {"a": "recreate"}
    assert changes(sim.apply(instances=[A, B], env={"X": "1"})) == {"b": "recreate"}


def test_images_are_compared_by_content_and_a_pending_build_is_predicted(sim):
    sim.apply(instances=[A])
    sim.tag("binabik-brain:latest", "binabik-brain:latest")
    assert [step.action for step in sim.plan(instances=[A], only="a").steps] == ["unchanged", "unchanged"]
    assert changes(sim.plan({"pending_images": frozenset({"binabik-brain:latest"})}, instances=[A])) == {
        "a": "recreate"
    }
    pulling = sim.plan(instances=[A], image="localhost:5000/brain:2")
    assert pulling.pulls == ["localhost:5000/brain:2"] and changes(pulling) == {"a": "recreate"}
    assert "is not on this host" in faults(sim.plan(instances=[A], image="unknown:1"))[0]


def test_another_engine_versions_spelling_is_no_drift(sim):
    sim.apply(instances=[A])
    reply = copy.deepcopy(sim.fleet.containers["a"].inspected)
    reply["HostConfig"].update(
        NetworkMode="default", ConsoleSize=[0, 0], RestartPolicy={"Name": "unless-stopped", "MaximumRetryCount": 0}
    )
    reply["Mounts"].append(
        {"Type": "volume", "Name": "f" * 64, "Source": "/var/lib/x", "Destination": "/cache", "RW": True}
    )
    reply["Config"]["Env"].reverse()
    sim.fleet.containers["a"] = Container.from_inspect(reply)
    assert changes(sim.plan(instances=[A])) == {}


def test_a_container_from_another_tool_is_not_replaced_unadopted(sim):
    sim.apply(instances=[A])
    live = sim.fleet.containers["a"]
    sim.fleet.containers["a"] = replace(live, spec=replace(live.spec, labels={"brain.robot": "rap-1"}))
    assert "run adopt first" in faults(sim.plan(instances=[A]))[0]


def test_manifests_are_chosen_in_order_and_trimmed_to_what_the_brain_has(sim):
    def servers(**settings):
        plan = sim.plan(instances=[{"name": "a", **settings}])
        return list(plan.steps[-1].desired.servers) if not plan.faults else faults(plan)

    assert servers(robot="rap-1") == ["r1-abstraction", "grasp", "memory"]
    assert servers(servers=["http://localhost:1/sse"]) == ["memory"]
    assert servers(robot="localhost", robot_id="x", memory="none") == ["r1-abstraction", "grasp"]
    assert "robot: is needed" in servers()[0]
    sim.write("robots/r1.yaml", "robot: rap-2\nservers:\n- {name: default, url: 'http://${ROBOT_HOST}:1/sse'}")
    assert servers() == ["default"]
    sim.write("robots/a.yaml", "servers:\n- {name: own, url: 'http://${ELSEWHERE}:1/sse'}")
    assert "uses ${ELSEWHERE}, which has no value" in servers()[0]
    assert servers(manifest="robots/../robots/r1.yaml") == ["default"]
    assert "did you mean r1?" in servers(manifest="r11")[0]
    sim.write("robots/a.yaml", "servers:\n- {name: world, url: 'http://${ROBOT_HOST}:9240/sse'}")
    assert "is the world service" in servers(robot="rap-1")[0]


def test_a_manifests_layout_and_comments_restart_nobody(sim):
    sim.write("robots/r1.yaml", "servers:\n- {name: s, url: 'http://${ROBOT_HOST}:1/sse'}")
    sim.apply(instances=[A])
    sim.write("robots/r1.yaml", "\ufeff# note\r\nservers:\r\n  - url: http://${ROBOT_HOST}:1/sse\r\n    name: s\r\n")
    assert changes(sim.plan(instances=[A], only="a")) == {}
    sim.write("robots/other.yaml", "servers: []")
    assert changes(sim.plan(instances=[{**A, "manifest": "other"}])) == {"a": "recreate"}
    assert "set by hand" in faults(sim.plan(instances=[A], manifests={"r1": {"servers": []}}))[0]


@pytest.mark.parametrize(
    ("file", "instance", "message"),
    [
        ("OPERATOR_KEY=tiny\n", {}, "needs 16 characters"),
        ("ADMIN_PASSWORD_HASH=hunter2\n", {}, "never the password itself"),
        ("A=1\n\n\nhunter2 pasted\n", {}, "line 4: is not KEY=value"),
        ("A=hunter2\0\n", {}, "holds a NUL"),
        (f"A={'hunter2' * 20_000}\n", {}, "over the limit of 60000 bytes"),
        ("A=hunter2".encode("utf-16"), {}, "is not UTF-8"),
        ("MEMORY_ROBOT_TOKENS=hunter2\n", {}, "entry 1 is not <robot id>:<token>"),
        ("MEMORY_TOKEN=hunter2\nMEMORY_ROBOT_TOKENS=rap-1:hunter2\n", {}, "gives a robot the admin token"),
        ("MEMORY_ROBOT_TOKENS=rap-2:hunter2\n", {"memory": "scoped"}, "no token for robot id rap-1"),
        (
            "MEMORY_TOKEN=hunter2hunter2\nMEMORY_ROBOT_TOKENS=rap-1:x\nEXTRA_MCP_HEADER=X-Key: hunter2hunter2",
            {"memory": "scoped"},
            "would hand a scoped brain the admin",
        ),
        ("GOOGLE_APPLICATION_CREDENTIALS=/no/such/file\n", {}, "a file on the host"),
        ("", {"secrets_file": "missing.env"}, "missing.env does not exist"),
        ("", {"profiles_file": "missing.yaml"}, "missing.yaml does not exist"),
    ],
    ids=lambda value: value if isinstance(value, str) and " " in value and "=" not in value else "",
)
def test_faults_on_the_host_are_named_without_their_values(sim, file, instance, message):
    sim.write("brain.env", file)
    (fault,) = faults(sim.plan(instances=[{**A, **instance}]))
    assert message in fault and "hunter2" not in fault


@pytest.mark.parametrize("lost", ["root/brain.env", "root/secrets/a.env", "shared/brain/a"])
def test_what_a_running_brain_was_made_from_is_not_replaced_by_nothing(sim, tmp_path, lost):
    sim.write("secrets/a.env", "OWN=1")
    sim.apply(instances=[A])
    (tmp_path / lost).rename(tmp_path / "moved")
    (fault,) = faults(sim.plan(instances=[{**A, "profile": "x"}]))
    assert lost in fault and "put it back" in fault


@pytest.mark.parametrize(("file", "owner"), [("secrets/b.env", "b"), ("robots/../brain.env", "the host")])
def test_a_secrets_file_has_one_owner(sim, file, owner):
    sim.write("secrets/b.env", "")
    assert f"belongs to {owner}" in faults(sim.plan(instances=[{**A, "secrets_file": file}, B]))[0]


def test_a_removed_brains_declared_secrets_go_and_hand_written_ones_stay(sim):
    sim.write("secrets/a.env", "MINE=1\n")
    sim.apply(instances=[A], instance_secrets={"a": {"DECLARED": "2"}})
    sim.apply(instances=[{"name": "a", "state": "absent"}])
    assert (sim.root / "secrets/a.env").read_text() == "MINE=1\n"


def test_a_templates_blanks_mean_unset_and_pasted_quotes_are_pointed_out(sim):
    sim.write("brain.env", "OPERATOR_KEY= # sixteen characters or more\nBINABIK_SECRETS_BACKEND=\nA_KEY=\u201cx\u201d")
    assert "A_KEY in" in remarks(sim.apply(instances=[A]))
    assert len(sim.env("a")["OPERATOR_KEY"]) == 32 and "BINABIK_SECRETS_BACKEND" not in sim.env("a")


def test_mount_targets_are_spelt_as_docker_reports_them(sim, tmp_path):
    mounts = [{"source": str(tmp_path), "target": "/maps//hall/"}]
    plan = sim.plan(instances=[{**A, "mounts": mounts}], contract={"memory_data_mount": "/data/"})
    assert [step.desired.spec.mounts[-1].target for step in plan.steps] == ["/data", "/maps/hall"]


def test_memory_is_not_run_with_its_data_in_a_throwaway_volume(sim):
    sim.tag("binabik-brain-memory:latest", "other", Volumes={"/var/memory": {}})
    assert "keeps data in /var/memory" in faults(sim.plan(instances=[A]))[0]
    assert not faults(sim.plan(instances=[A], contract={"memory_data_mount": "/var/memory"}))


def test_a_manifest_may_have_any_key_but_none_twice(sim):
    sim.write("robots/r1.yaml", "servers: []\nchanges: {2026-01-02: new arm}")
    assert not faults(sim.plan(instances=[A]))
    sim.write("robots/r1.yaml", "servers:\n- name: a\n  url: http://a/\n  name: b\n  url: http://b/")
    assert "repeats a key at line 4" in faults(sim.plan(instances=[A]))[0]


def test_the_plan_says_what_people_would_not_expect(sim):
    sim.apply(instances=[{**A, "profile": "old"}])
    assert "retires the lessons stored under 'old'" in remarks(sim.plan(instances=[A]))
    assert "no ANTHROPIC_API_KEY" in remarks(sim.plan(instances=[A]))
    assert "built-in r1 manifest" in remarks(sim.plan(instances=[A]))
    no_models = remarks(sim.plan(instances=[{**A, "models": False}]))
    assert "body checks are off" in no_models and "API_KEY" not in no_models
    assert "body checks are off" in remarks(sim.plan(instances=[A], env={"REASONER_PLANNER": False}))
    tokens = {"MEMORY_ROBOT_TOKENS": "rap-1:x"}
    assert "a: can read every robot's memory" in remarks(sim.plan(instances=[A], secret_env=tokens))
    assert "No brain here has admin" in remarks(sim.plan(instances=[{**A, "memory": "scoped"}], secret_env=tokens))


def test_secrets_are_kept_out_of_a_root_that_is_a_checkout(sim):
    sim.write(".git/HEAD", "ref: refs/heads/main")
    sim.write(".git/info/exclude", "mine")
    sim.apply(instances=[A])
    assert (sim.root / ".git/info/exclude").read_text().split() == ["mine", ".*.tmp", "/brain.env", "/secrets"]


def test_notes_on_getting_in_come_once_and_only_where_they_are_true(sim):
    def notes(plan):
        return "\n".join(build_report(plan, resulting_specs(plan), {}).notes)

    assert "host alone" not in notes(sim.plan(instances=[{**A, "bind": "0.0.0.0"}]))
    first = notes(sim.apply(instances=[A]))
    assert "generated operator key" in first and "host alone" in first
    second = notes(sim.apply(instances=[A]))
    assert "generated operator key" not in second and "host alone" not in second


def test_only_known_override_names_are_sent(sim):
    sim.apply(instances=[{**A, "reasoners": {"planner": False}}])
    assert sim.env("a")["RVC_OVERRIDES"] == "reasoners.planner=false"
    assert [value for key, value in sim.env("a").items() if key.startswith("REASONER_")] == ["false"] * 4
    for reasoners in ({"chat_llm": False}, {"watchdog_body": False}, {}):
        assert changes(sim.apply(instances=[{**A, "reasoners": reasoners}])) == {"a": "recreate"}
        assert "RVC_OVERRIDES" not in sim.env("a")


@pytest.mark.parametrize(
    ("value", "sent"),
    [
        ("two words", '"two words"'),
        ("'two words'", "'two words'"),
        ('say "hi" now', r'"say \"hi\" now"'),
        ("a \\", r'"a \\"'),
        (["x y", 1], '["x y",1]'),
        ("[1, 2]", "[1,2]"),
    ],
)
def test_an_override_with_spaces_is_quoted_as_hydra_reads_it(sim, value, sent):
    sim.apply(instances=[{**A, "overrides": {"key": value}}])
    assert sim.env("a")["RVC_OVERRIDES"] == f"key={sent}"


def test_an_env_files_overrides_go_beneath_the_instances_own(sim):
    sim.write("brain.env", 'RVC_OVERRIDES=+a=1 b="two words" planner=groq\n')
    sim.write("secrets/b.env", "RVC_OVERRIDES=c=3\n")
    plan = sim.apply(instances=[{**A, "overrides": {"a": 2}}, B])
    assert (sim.env("a")["RVC_OVERRIDES"], sim.env("b")["RVC_OVERRIDES"]) == ('b="two words" planner=groq a=2', "c=3")
    assert "b: no ANTHROPIC_API_KEY" in remarks(plan) and "a, b: no ANTHROPIC" not in remarks(plan)


def test_a_contracts_new_override_key_is_asked_for(sim):
    groq = [{**A, "planner": "groq"}]
    sim.apply(instances=groq)
    assert changes(sim.plan(instances=groq, contract={"planner_key": "llm"})) == {"a": "recreate"}


def test_retired_variables_reach_no_brain(sim):
    sim.write("brain.env", "PERCEPTION_URL=http://old\n")
    plan = sim.apply(instances=[{**A, "env": {"EPISODIC_URL": "http://old"}}])
    assert "http://old" not in sim.env("a").values() and "PERCEPTION_URL in" in remarks(plan)
    with pytest.raises(Refused, match="is retired"):
        sim.plan(env={"EPISODIC_URL": "http://old"})


def test_a_brain_with_servers_alone_has_no_robot_id(sim):
    sim.apply(instances=[{"name": "a", "servers": ["http://localhost:1/sse"]}])
    assert "ROBOT_ID" not in sim.env("a")


def test_a_blank_admin_token_beside_robots_tokens_is_not_replaced(sim):
    sim.write("brain.env", "MEMORY_TOKEN=\nMEMORY_ROBOT_TOKENS=rap-1:x\n")
    assert "needs MEMORY_TOKEN beside it" in faults(sim.plan(instances=[A]))[0]


def test_a_token_typed_beside_open_memory_closes_it_or_names_the_brains_in_the_way(sim):
    sim.apply(instances=[A, B], memory={"auth": "none"})
    sim.write("brain.env", (sim.root / "brain.env").read_text() + "MEMORY_TOKEN=by-hand\n")
    assert "until it is recreated with its token" in remarks(sim.apply(instances=[A, B]))
    assert "would cut off b," in faults(sim.plan(instances=[A, B], only="a"))[0]
    assert changes(sim.plan(instances=[A, B], only="a,b")).keys() == {"memory", "a", "b"}


def test_each_robot_is_told_where_to_report_or_that_it_cannot(sim):
    def advice(**settings):
        return remarks(sim.plan(instances=[{**A, "robot": "192.0.2.1", "robot_id": "r", **settings}]))

    assert "no address at which its robot can report" in advice()
    assert "http://<this host>:8001/api/agent/usage" in advice(bind="0.0.0.0")
    assert "http://192.0.2.9:8001/api/agent/usage" in advice(bind="192.0.2.9")
    assert "http://127.0.0.1:8001/api/agent/usage" in advice(robot="localhost")
    sim.tailnet = Tailnet("host.example.ts.net", https=True)
    assert "https://host.example.ts.net/api/agent/usage" in advice()


def test_a_brain_bound_to_the_tailnet_address_gets_no_serve_entry_on_its_own_port(sim):
    sim.tailnet = Tailnet("host.example.ts.net", https=True, own_addresses=("192.0.2.9",))
    bound = {**B, "bind": "192.0.2.9", "port": 8002}
    assert 8002 not in sim.plan(instances=[A, bound]).serve.wanted
    assert "pick another" in faults(sim.plan(instances=[A, {**bound, "https_port": 8002}]))[0]
