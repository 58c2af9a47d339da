"""Profiles files reach running brains, and images that are not the usual one run. The brains are stand-ins."""

import pytest

from ansible_collections.binabik.brain.plugins.module_utils._base.errors import Refused
from tests.support.commands import output_of
from tests.support.reports import actions

LIST = """
import os
os.chdir("/opt/prompts")
print(*(name + "=" + open(name).read().strip() for name in sorted(os.listdir())))
"""


def prompts_of(host, name):
    return output_of(host.container(name), "python3", "-Sc", LIST).strip()


def test_edits_reach_a_running_brain_and_a_customer_sees_only_its_own_file(host):
    (prompts := host.root / "prompts").mkdir(parents=True)
    (prompts / "acme.yaml").write_text("acme: {}")
    common = {"memory": "none", "overrides": {"scenarios_file": "/opt/prompts/acme.yaml"}}
    settings = {
        "manifests": {"r1": {"servers": []}},
        "profiles": {"bolt": {"bolt": {}}},
        "instances": [
            {"name": "main", **common},
            {"name": "acme", "customer": "acme", **common},
            {"name": "bolt", "customer": "bolt", "memory": "none", "profiles_file": "prompts/bolt.yaml"},
        ],
    }
    assert not host.converge(**settings).failed
    assert [host.api(name, "/api/standin")["profile"] for name in ("main", "acme", "bolt")] == ["acme", "acme", "bolt"]
    assert not host.converge(**settings).changed

    (prompts / "acme.yaml").write_text("edited: {}")
    assert prompts_of(host, "acme") == "acme.yaml=edited: {}"
    (prompts / "saved").write_text("replaced: {}")
    (prompts / "saved").rename(prompts / "acme.yaml")
    assert prompts_of(host, "main") == "acme.yaml=replaced: {} bolt.yaml=bolt: {}"

    settings["profiles"] = {"bolt": "shipped: {}"}
    assert actions(host.converge(**settings)) == {}
    assert (prompts_of(host, "acme"), prompts_of(host, "bolt")) == ("acme.yaml=replaced: {}", "bolt.yaml=shipped: {}")
    (prompts / "bolt.yaml").write_text("by hand: {}")
    with pytest.raises(Refused, match=r"bolt\.yaml .*by hand"):
        host.converge(**settings)


def test_an_image_that_does_not_run_as_root_runs_and_can_be_published_on_ipv6(host, brains, docker_client):
    made = host.start(host.images.brain, user="10001", entrypoint=["sleep", "9"])
    entrypoint = docker_client.api.inspect_image(host.images.brain)["Config"]["Entrypoint"]
    # The sandbox removes images with such a tag.
    image = made.commit("binabik-kept", f"{host.prefix}.user", conf={"Entrypoint": entrypoint, "Cmd": []}).tags[0]
    settings = {"instances": brains("a", bind="::", overrides={"+greeting": "two words"}), "image": image}
    assert actions(host.converge(**settings)) == {"a": "create"}
    assert host.inspect("a")["Config"]["User"] == "10001" and (host.shared / "brain/a/brain.db").exists()
    assert not host.converge(**settings).changed
