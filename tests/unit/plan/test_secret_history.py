"""A secret that was replaced does not come back unasked, however it was replaced and wherever it turns up."""

import pytest

from tests.support.simulated import changes, faults

A, B = {"name": "a", "robot": "rap-1"}, {"name": "b", "robot": "rap-2"}
OLD, NEW = "leaked-0123456789", "replacement-0123456789"


def in_host(value, key="GROQ_API_KEY"):
    return {"instances": [A, B], "secret_env": {key: value} if value else {}}


def in_brains(**values):
    return {"instances": [A, B], "instance_secrets": {name: {"GROQ_API_KEY": value} for name, value in values.items()}}


def edit_by_hand(sim, old, new):
    sim.write("brain.env", (sim.root / "brain.env").read_text().replace(old, new))


@pytest.mark.parametrize(
    "inventories",
    [
        [in_host(OLD), in_host(NEW), in_host(OLD)],
        [in_host(OLD), in_host(None), in_host(NEW), in_host(OLD)],
        [in_host(OLD), in_host(NEW), in_host(None), in_host(OLD)],
        [in_host(OLD), in_host(NEW), in_brains(a=OLD)],
        [in_host(OLD), in_brains(a=NEW, b=NEW), in_host(OLD)],
        [in_brains(a=OLD, b=OLD), in_brains(a=NEW, b=OLD), in_brains(a=OLD, b=OLD)],
        [in_host(value, "DATABASE_URL") for value in (OLD, NEW, OLD)],
        [in_host(f"rap-1:{token},rap-2:same", "MEMORY_ROBOT_TOKENS") for token in (OLD, NEW, OLD)],
    ],
    ids=["same place", "removed first", "removed later", "other file", "moved", "still shared", "any name", "robot"],
)
def test_a_value_that_the_inventory_replaced_is_refused_until_it_is_named(sim, inventories):
    *earlier, last = inventories
    for inventory in earlier:
        sim.apply(**inventory)
    (fault,) = faults(sim.plan(**last))
    assert "was replaced on 20" in fault and OLD not in fault and OLD not in repr(sim.state)
    sim.apply(**last, overwrite=fault.rpartition("brain_overwrite=")[2])
    assert not faults(sim.plan(**last))


@pytest.mark.parametrize(
    "inventories",
    [
        [in_host(OLD), in_host(None), in_host(OLD)],
        [in_host(OLD), in_brains(a=OLD), in_brains(a=OLD, b=OLD), in_host(OLD)],
        [in_host(OLD), {**in_host(NEW), **in_brains(a=OLD)}, {**in_host(NEW), **in_brains(a=OLD, b=OLD)}],
        [in_host(value, "LEVEL") for value in ("debug", "info", "debug")],
        [{"instances": [A], "env": {"ENDPOINT": value}} for value in (OLD, NEW, OLD)],
    ],
    ids=["only removed", "moved", "kept for one", "a switch", "plain"],
)
def test_what_was_not_replaced_or_is_no_secret_comes_and_goes_freely(sim, inventories):
    for inventory in inventories:
        assert not sim.apply(**inventory).faults


@pytest.mark.parametrize("value", [NEW, None])
def test_a_value_that_a_rotation_replaced_or_revoked_is_refused(sim, value):
    sim.apply(**in_host(OLD))
    sim.apply({"from_inventory": False, "edits": {"": {"GROQ_API_KEY": value}}}, instances=[A, B])
    assert "was replaced" in faults(sim.plan(**in_host(OLD)))[0]


def test_a_hand_edit_can_be_undone_until_a_container_has_taken_it(sim):
    sim.write("brain.env", f"GROQ_API_KEY={OLD}\n")
    sim.apply(instances=[A])
    for old, new in ((OLD, "mistyped"), ("mistyped", OLD), (OLD, NEW)):
        edit_by_hand(sim, old, new)
        assert not changes(sim.apply(instances=[A]))
    sim.apply(instances=[A], only="a")
    edit_by_hand(sim, NEW, OLD)
    assert "brain.env has a value that was replaced" in faults(sim.plan(instances=[A]))[0]


def test_what_was_written_before_the_host_kept_a_history_counts(sim):
    sim.apply(**in_host(OLD))
    sim.state.secret_history.current.clear()
    edit_by_hand(sim, OLD, NEW)
    sim.apply(**in_host(NEW))
    assert "was replaced" in faults(sim.plan(**in_host(OLD)))[0]
