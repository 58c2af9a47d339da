"""What a customer's brain is given, and what is refused. tests/engine/deploy/test_customers.py tries the result."""

import subprocess
from dataclasses import replace

import pytest

from ansible_collections.binabik.brain.plugins.module_utils._base.errors import Refused
from ansible_collections.binabik.brain.plugins.module_utils._files.disk import Disk
from ansible_collections.binabik.brain.plugins.module_utils._plan import firewall
from ansible_collections.binabik.brain.plugins.module_utils._settings.environment import all_robot_tokens
from ansible_collections.binabik.brain.plugins.module_utils._settings.validate import parse_host
from tests.support.simulated import changes, faults, remarks

ACME, BOLT = (
    {"name": name, "robot": robot, "customer": name} for name, robot in (("acme", "rap-1"), ("bolt", "rap-2"))
)
GONE = {"name": "bolt", "state": "absent"}
PROVIDERS = {"ANTHROPIC_API_KEY": "anthropic", "GROQ_API_KEY": "groq", "OPENAI_API_KEY": "openai"}


@pytest.mark.parametrize(
    ("settings", "own", "borrowed"),
    [
        ({}, {}, ["ANTHROPIC_API_KEY", "GROQ_API_KEY"]),
        ({"models": False}, {}, []),
        ({"planner": "groq"}, {}, ["GROQ_API_KEY"]),
        ({"reasoners": {"chat_llm": False}}, {}, ["ANTHROPIC_API_KEY"]),
        ({}, {"ANTHROPIC_API_KEY": "theirs"}, ["GROQ_API_KEY"]),
        ({}, {"BINABIK_SECRETS_BACKEND": "google"}, []),
        ({"models": False, "share": ["OPENAI_API_KEY"]}, {}, ["OPENAI_API_KEY"]),
    ],
)
def test_a_provider_key_is_lent_only_where_it_is_needed_and_has_no_other_source(sim, settings, own, borrowed):
    plan = sim.apply(instances=[{**ACME, **settings}], secret_env=PROVIDERS, instance_secrets={"acme": own})
    assert [key for key, value in PROVIDERS.items() if sim.env("acme").get(key) == value] == borrowed
    assert plan.steps[-1].desired.host_secrets == borrowed


def test_plain_values_pass_also_without_an_inventory_and_share_takes_effect_both_ways(sim):
    sim.write("brain.env", "TYPED_BY_HAND=x\nREASONER_CHAT_LLM=false\nRVC_EVENT_SECRET=the-hosts\n")
    plain = {"env": {"LANGUAGE": "de"}}
    sim.apply(instances=[ACME], **plain)
    assert sim.env("acme")["LANGUAGE"] == "de" and sim.env("acme")["REASONER_CHAT_LLM"] == "false"
    assert "TYPED_BY_HAND" not in sim.env("acme") and sim.env("acme")["RVC_EVENT_SECRET"] != "the-hosts"
    assert not changes(sim.plan({"from_inventory": False}, instances=[ACME], only="acme"))
    sharing = {**ACME, "share": ["TYPED_BY_HAND", "RVC_EVENT_SECRET"]}
    assert changes(sim.apply(instances=[sharing], **plain)) == {"acme": "recreate"}
    assert (sim.env("acme")["TYPED_BY_HAND"], sim.env("acme")["RVC_EVENT_SECRET"]) == ("x", "the-hosts")
    assert changes(sim.apply(instances=[ACME], **plain)) == {"acme": "recreate"}
    assert "TYPED_BY_HAND" not in sim.env("acme") and sim.env("acme")["RVC_EVENT_SECRET"] != "the-hosts"


def test_the_hosts_store_credential_reaches_one_customer_at_most(sim):
    sim.write("key.json", "{}")
    env = {"BINABIK_SECRETS_BACKEND": "google", "GOOGLE_APPLICATION_CREDENTIALS": str(sim.root / "key.json")}
    sim.apply(instances=[ACME, BOLT], env=env)
    assert env.keys().isdisjoint(sim.env("acme"))
    both = [{**each, "share": ["GOOGLE_APPLICATION_CREDENTIALS"]} for each in (ACME, BOLT)]
    assert "give each its own identity" in faults(sim.plan(instances=both, env=env))[0]


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"instances": [ACME, {**BOLT, "robot": "rap-1.example.ts.net"}]}, "would share one memory"),
        ({"instance_secrets": {name: {"OPERATOR_KEY": "k" * 16} for name in ("acme", "bolt")}}, "same as that of"),
        (
            {"secret_env": {"OPERATOR_KEY": "k" * 16}, "instance_secrets": {"acme": {"OPERATOR_KEY": "k" * 16}}},
            "host's",
        ),
        ({"memory": {"auth": "none"}}, "could read everyone's"),
    ],
)
def test_what_would_join_two_customers_is_refused(sim, settings, message):
    assert message in faults(sim.plan(**{"instances": [ACME, BOLT], **settings}))[0]


@pytest.mark.parametrize("settings", [{"share": ["OPERATOR_KEY"]}, {"share": ["MEMORY_TOKEN"]}, {"customer": "acme "}])
def test_settings_that_would_undo_the_boundary_are_refused(settings):
    with pytest.raises(Refused):
        parse_host({"instances": [{**ACME, **settings}]})


def test_a_robots_token_is_shared_by_its_brains_kept_beside_the_inventorys_and_goes_with_the_last(sim):
    second, given = {**BOLT, "name": "bolt-2"}, {"secret_env": {"MEMORY_ROBOT_TOKENS": "rap-1:given"}}
    sim.apply(instances=[ACME, BOLT, second], **given)
    token = sim.env("bolt")["MEMORY_AUTH_TOKEN"]
    assert all_robot_tokens(sim.env("memory")) == {"rap-1": "given", "rap-2": token}
    assert sim.env("bolt-2")["MEMORY_AUTH_TOKEN"] == token and token not in str(sim.env("acme"))
    assert changes(sim.apply(instances=[ACME, GONE, second], **given)) == {"bolt": "remove"}
    assert not changes(sim.apply(instances=[ACME], **given))
    assert changes(sim.apply(instances=[ACME, {**GONE, "name": "bolt-2"}], **given)).keys() == {"memory", "bolt-2"}
    assert all_robot_tokens(sim.env("memory")) == {"rap-1": "given"}


@pytest.mark.parametrize("removed", [True, False])
@pytest.mark.parametrize("heir", ["acme", None])
def test_a_customers_data_and_key_go_to_nobody_else_unless_claimed(sim, removed, heir):
    sim.apply(instances=[BOLT])
    key = sim.env("bolt")["OPERATOR_KEY"]
    (sim.shared / "brain/bolt/brain.db").write_text("rows")
    if removed:
        sim.apply(instances=[GONE])
    again = [{**BOLT, "customer": heir}]
    assert "came from bolt's brain; offboard bolt first" in faults(sim.plan(instances=again))[0]
    sim.apply(instances=again, claim="bolt")
    assert sim.env("bolt")["OPERATOR_KEY"] != key
    after = sim.plan(instances=again)
    assert not (after.faults or changes(after) or after.files)


def test_a_robots_lessons_go_to_no_other_customer_unless_claimed(sim):
    sim.apply(instances=[BOLT])
    token, heirs = sim.env("bolt")["MEMORY_AUTH_TOKEN"], [GONE, {**ACME, "robot": "rap-2"}]
    assert "memory still has its lessons" in faults(sim.plan(instances=heirs))[0]
    sim.apply(instances=heirs, claim="acme")
    assert token not in all_robot_tokens(sim.env("memory")).values()
    assert not faults(sim.plan(instances=heirs, only="acme"))


@pytest.mark.parametrize("heir", ["acme", None])
def test_a_robots_token_is_replaced_for_its_next_owner_although_the_container_was_removed_by_hand(sim, heir):
    sim.apply(instances=[BOLT])
    token = sim.env("bolt")["MEMORY_AUTH_TOKEN"]
    del sim.fleet.containers["bolt"]
    heirs = [GONE, {**ACME, "robot": "rap-2", "customer": heir, "memory": "scoped"}]
    sim.apply(instances=heirs, claim="acme")
    assert token not in all_robot_tokens(sim.env("memory")).values()
    after = sim.plan(instances=heirs)
    assert not (after.faults or changes(after) or after.files)


def test_the_lessons_of_a_robot_that_a_customers_brain_has_left_stay_that_customers(sim):
    sim.apply(instances=[BOLT])
    moved_on = {**BOLT, "robot_id": "rap-9"}
    sim.apply(instances=[moved_on])
    assert "memory still has its lessons" in faults(sim.plan(instances=[moved_on, {**ACME, "robot": "rap-2"}]))[0]


def test_a_mistyped_line_in_a_customers_secrets_file_is_a_fault(sim):
    sim.apply(instances=[ACME])
    sim.write("secrets/acme.env", "OPERATOR_KEY is 'unfinished\n")
    assert "acme.env" in faults(sim.plan(instances=[ACME]))[0]


def test_naming_the_customer_of_a_running_brain_recreates_it(sim):
    sim.apply(instances=[{**ACME, "customer": None, "memory": "none"}])
    (sim.shared / "brain/acme/brain.db").write_text("rows")
    assert changes(sim.apply(instances=[{**ACME, "memory": "none"}])) == {"acme": "recreate"}


def test_a_secret_that_a_server_needs_is_not_withheld_in_silence(sim):
    plan = sim.plan(instances=[{**ACME, "servers": ["http://a/sse"]}], secret_env={"EXTRA_MCP_HEADER": "X-Key: k"})
    assert "needs EXTRA_MCP_HEADER" in remarks(plan) and "name it in `share`" in remarks(plan)


def test_confinement_is_relaxed_and_restored_by_the_contract(sim):
    sim.apply(instances=[ACME])
    relaxed = {"raw_sockets": True, "new_privileges": True, "process_limit": 0}
    assert changes(sim.apply(instances=[ACME], contract=relaxed)).keys() == {"memory", "acme"}
    given = sim.fleet.containers["acme"].inspected["HostConfig"]
    assert (given["CapDrop"], given["SecurityOpt"], given["PidsLimit"]) == (["MKNOD"], [], None)
    assert not changes(sim.apply(instances=[ACME], contract=relaxed))
    assert changes(sim.apply(instances=[ACME])).keys() == {"memory", "acme"}


def test_a_stopped_brain_whose_network_was_pruned_is_recreated(sim):
    sim.apply(instances=[ACME])
    sim.fleet.containers["acme"] = replace(sim.fleet.containers["acme"], status="exited")
    assert changes(sim.plan(instances=[ACME])) == {"acme": "start"}
    sim.fleet.without_network = {"acme"}
    assert changes(sim.plan(instances=[ACME])) == {"acme": "recreate"}


def test_200_customers_get_200_of_everything_and_one_network(sim):
    instances = [{"name": f"c{n}", "robot": "rap-1", "robot_id": f"r{n}", "customer": f"C {n}"} for n in range(200)]
    sim.apply(instances=instances)
    specs = [sim.fleet.containers[each["name"]].spec for each in instances]
    own = [
        (spec.env["OPERATOR_KEY"], spec.env["MEMORY_AUTH_TOKEN"], spec.source_of("/shared/recoveries"))
        for spec in specs
    ]
    assert len({each for three in own for each in three}) == 600 and len({spec.networks for spec in specs}) == 1
    assert not changes(sim.plan(instances=instances))


def test_firewall_rules_are_asked_for_where_ufw_or_a_published_port_needs_them(sim, tmp_path, monkeypatch):
    monkeypatch.setattr(firewall, "_UFW_SETTINGS", ufw := tmp_path / "ufw.conf")
    monkeypatch.setattr(firewall, "_SYSTEMD", systemd := tmp_path / "systemd")
    on, published = {"firewall": True, "tailscale_socket": "", "prefix": "test-"}, [ACME, {**BOLT, "bind": "0.0.0.0"}]
    assert not sim.plan(instances=[ACME, BOLT], **on).firewall_missing
    assert not sim.plan(instances=published[1:], **on).firewall_missing
    assert "no systemd" in remarks(sim.plan(instances=published, **on))
    systemd.mkdir()
    assert "can reach other brains" in sim.plan(instances=published, **on).missing_prerequisites["host"][0]
    assert not sim.plan({"command": "rotate"}, instances=published, **on).missing_prerequisites
    declined = sim.plan(instances=published, **{**on, "firewall": False})
    assert declined.firewall_missing and not declined.missing_prerequisites
    assert firewall.needs_firewall(parse_host({"instances": [ACME, BOLT], "tailscale_socket": str(systemd)}), Disk())
    ufw.write_text("# comment\nENABLED=yes\n")
    assert "ufw" in sim.plan(instances=[ACME], **on).missing_prerequisites["host"][0]

    script, _ = firewall.firewall_files(parse_host({"instances": [{**ACME, "port": 20000}]})).values()
    assert all(f"--dport {port} -j DROP" in script for port in ("8001:9000", 443, 20000))
    subprocess.run(["sh", "-n"], input=script, text=True, check=True)


def test_a_customers_brains_on_one_robot_have_the_secrets_that_the_robot_holds_in_common(sim):
    brains = [ACME, {**ACME, "name": "twin"}, {**ACME, "name": "apart", "robot": "rap-2"}, {**ACME, "name": "later"}]
    for count in (3, 4):
        sim.apply(instances=brains[:count], secret_env={"RVC_USAGE_SECRET": "the-hosts"})
    first, twin, apart, later = (sim.env(each["name"])["RVC_USAGE_SECRET"] for each in brains)
    assert first == twin == later != apart


def test_a_token_that_a_customer_gives_up_is_replaced_once_for_the_operators_brain_on_that_robot(sim):
    mine = {"name": "main", "robot": "rap-1", "memory": "scoped"}
    sim.apply(instances=[ACME, mine])
    token, after = sim.env("acme")["MEMORY_AUTH_TOKEN"], [{**ACME, "memory": "none"}, mine]
    sim.apply(instances=after)
    assert token != sim.env("main")["MEMORY_AUTH_TOKEN"] == all_robot_tokens(sim.env("memory"))["rap-1"]
    assert not sim.plan(instances=after).files


def test_a_hand_edit_of_a_generated_token_restarts_nobody(sim):
    settings = {"instances": [ACME], "secret_env": {"MEMORY_ROBOT_TOKENS": "other:given", "OPENAI_API_KEY": "k"}}
    assert "does not get the host's OPENAI_API_KEY" in remarks(sim.apply(**settings))
    sim.write("brain.env", (sim.root / "brain.env").read_text().replace(sim.env("acme")["MEMORY_AUTH_TOKEN"], "typed"))
    for _ in range(2):
        assert not changes(sim.apply(**settings))
    assert changes(sim.apply(**settings, only="acme")).keys() == {"memory", "acme"}


def test_a_key_that_the_inventory_gives_up_is_replaced_in_the_running_brain(sim):
    sim.apply(instances=[ACME], instance_secrets={"acme": {"OPERATOR_KEY": "k" * 16}})
    assert changes(sim.apply(instances=[ACME])) == {"acme": "recreate"}


def test_a_held_brain_keeps_its_keys_until_it_really_changes_hands(sim):
    sim.apply(instances=[BOLT])
    assert not sim.plan(instances=[{**BOLT, "customer": "acme", "hold": True}]).files
