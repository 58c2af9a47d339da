"""Each limit in docs/inventory.md admits its own figure, and refuses more without working through the excess."""

import cProfile
import pstats
import tracemalloc
from contextlib import contextmanager

import pytest

from ansible_collections.binabik.brain.plugins.module_utils._base.errors import BrainError, Refused
from ansible_collections.binabik.brain.plugins.module_utils._files.disk import Disk
from ansible_collections.binabik.brain.plugins.module_utils._files.yamlfile import load_yaml
from ansible_collections.binabik.brain.plugins.module_utils._settings.fields import Invalid
from ansible_collections.binabik.brain.plugins.module_utils._settings.validate import parse_host
from ansible_collections.binabik.brain.plugins.plugin_utils._variables import plain
from tests.support.simulated import SimulatedHost, faults


@contextmanager
def refused(limit, *, calls=20_000, megabytes=2):
    """Function calls stand in for time, since their number is the same on any machine."""
    tracemalloc.start()
    try:
        with cProfile.Profile() as profile, pytest.raises((BrainError, Invalid), match=f"limit of {limit}"):
            yield
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert pstats.Stats(profile).total_calls < calls
    assert peak < megabytes * 2**20


def brain(**settings):
    return {"instances": [{"name": "a", **settings}]}


def keyed(count, value):
    return {f"k{number}": value for number in range(count)}


def nested(levels, inner=None):
    return [nested(levels - 1, inner)] if levels else inner


SIZED = {
    "instances": (1000, lambda n: {"instances": [{"name": name} for name in keyed(n, None)]}),
    "list": (1000, lambda n: brain(servers=["http://a/"] * n)),
    "mapping": (1000, lambda n: brain(overrides=keyed(n, 1))),
    "variables": (1000, lambda n: {"env": keyed(n, "a")}),
    "servers": (1000, lambda n: {"manifests": {"a": {"servers": [{"name": k, "url": "${A}"} for k in keyed(n, 0)]}}}),
    "value": (60_000, lambda n: {"env": {"A": "a" * n}}),
    "blanks": (1000, lambda n: {"env": {"A": " " * n}}),
    "text": (4096, lambda n: brain(profile="a" * n)),
}


@pytest.mark.parametrize("thing", SIZED)
def test_a_setting_is_accepted_up_to_its_limit(thing):
    limit, of_size = SIZED[thing]
    parse_host(of_size(limit))
    for raw in (of_size(limit + 1), of_size(limit * 30)):
        with refused(limit):
            parse_host(raw)


@pytest.mark.parametrize("place", [brain, lambda **keys: {"memory": keys}, lambda **keys: {"contract": keys}])
def test_a_flood_of_unknown_keys_is_one_fault(place):
    raw = place(**keyed(30_000, 1))
    with refused(1000):
        parse_host(raw)


def test_the_message_about_unknown_names_grows_only_with_their_number():
    raw = {**SIZED["instances"][1](1000), "instance_secrets": {"unlike": {}, "k999a": {}}}
    with pytest.raises(Refused, match=r"did you mean k999\?\n.*unlike.* and 960 more$"):
        parse_host(raw)


def test_a_file_is_refused_by_its_size_and_not_read(tmp_path):
    (path := tmp_path / "brain.env").write_bytes(b"#" * 2**20)
    assert len(Disk().text(path)) == 2**20
    for size in (2**20 + 1, 2**32):
        with path.open("r+b") as file:
            file.truncate(size)
        with refused("1 MiB", megabytes=0.5):
            Disk().text(path)


def test_a_whole_environment_has_a_limit(tmp_path):
    def planned(count):
        return faults(SimulatedHost(tmp_path).plan(**brain(robot="rap-1", env=keyed(count, "a" * 60_000))))

    assert planned(17) == []
    (fault,) = planned(18)
    assert "1 MiB" in fault


def test_yaml_is_accepted_up_to_its_limits():
    assert load_yaml("[" * 32 + "]" * 32) == nested(31, [])
    assert load_yaml(f"- &a {'[' * 16}{']' * 16}\n- {'[' * 15}*a{']' * 15}")[1] == nested(30, [])
    assert len(load_yaml("- a\n" * 49_999)) == 49_999
    with pytest.raises(Invalid, match="50000 nodes"):
        load_yaml("- a\n" * 50_000)


@pytest.mark.parametrize(
    ("text", "limit"),
    [
        ("[" * 33 + "]" * 33, "32 levels"),
        ("- " * 2**19, "32 levels"),
        (f"- &a {'[' * 16}{']' * 16}\n- {'[' * 16}*a{']' * 16}", "32 levels"),
        ("a: &a [*a]", "32 levels or 50000 nodes"),
        ("- &a0 [x]\n" + "".join(f"- &a{n + 1} [{f'*a{n},' * 9}]\n" for n in range(20)), "32 levels or 50000 nodes"),
        (f"- &a {'a' * 2**18}\n" + "- *a\n" * 40_000, "1 MiB"),
    ],
    ids=["one level more", "many levels more", "levels through an alias", "cycle", "nodes", "text through an alias"],
)
def test_yaml_past_a_limit_is_never_built(text, limit):
    load_yaml("a")
    with refused(limit):
        load_yaml(text)


def test_a_variable_is_refused_before_its_aliases_are_expanded():
    assert plain(nested(32)) == nested(32)
    with refused("32 levels"):
        plain(nested(33))
    billion = [[[1] * 1000] * 1000] * 1000
    with refused("32 levels or 500000 values", calls=5_000_000, megabytes=8):
        plain(billion)
