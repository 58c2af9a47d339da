"""One host builds and pushes to a real registry on loopback, and another pulls."""

import json
import shutil
import sys

import pytest

from tests.equipment.lab.images import host_image
from tests.support.forge import HOST, KIT, VOICE
from tests.support.parts import missing
from tests.support.waiting import wait_for
from tests.support.web import call


@pytest.fixture
def shared(site, docker_client):
    if not shutil.which("mmdebstrap"):
        missing("mmdebstrap")
    port, command = site.host.spare_port(), ("docker-registry", "serve", "/etc/docker/registry/config.yml")
    site.host.start(host_image(docker_client, "bare"), *command, ports={5000: ("127.0.0.1", port)})
    wait_for(lambda: call(port, "/v2/").status == 200, "the registry")
    site.image = site.settings["image"] = f"127.0.0.1:{port}/{site.image}"
    site.settings["sources"] = site.forge.sources(names=(VOICE, KIT, HOST), builder="sandbox")
    return site


def test_other_hosts_get_what_the_builder_pushed(shared):
    site, other = shared, {"shared": str(shared.host.directory / "other"), "src": str(shared.host.directory / "none")}

    def push_and_forget(**files):
        """The builder has no brains here, and the engine is left as if it had been another one."""
        before = site.id_of(site.image)
        site.forge.commit(HOST, files)
        assert f"push {site.image}" in site.update(settings={"instances": []}).changes
        assert not site.host.converge(check=True, **{**site.settings, "instances": []}).missing_prerequisites
        pushed = site.id_of(site.image)
        site.api.remove_image(pushed, force=True)
        if before:
            site.api.tag(before, *site.image.rsplit(":", 1))
        return pushed

    site.declare("a")
    first = push_and_forget(Dockerfile=site.forge.dockerfile(drain=0))
    site.build(builds=False, settings=other)
    site.site(**other)
    assert site.runs("a") == [first] and not site.update(builds=False, settings=other).changed

    second = push_and_forget(Dockerfile=site.forge.dockerfile(retry=20))
    assert site.update(check=True, builds=False, settings=other).row("a").action == "recreate"
    assert not site.id_of(second)
    site.update(builds=False, settings=other)
    assert site.runs("a") == [second] == [site.id_of(site.image)] and not (site.host.directory / "none").exists()


@pytest.mark.every_core
def test_a_check_of_the_fleet_predicts_what_the_builder_will_push_and_shows_no_password(site):
    host = site.host
    site.declare("a")
    site.settings["image"] = image = f"127.0.0.1:{host.spare_port()}/{site.image}"
    elsewhere = {"brain_shared": str(host.directory / "other"), "brain_prefix": f"{host.prefix}b"}
    with site.forge.behind_login("ci", "canary") as address:
        private = {KIT: {"url": f"http://ci:canary@{address}/{KIT}/.git"}}
        site.settings["sources"] = site.forge.sources(private, names=(VOICE, KIT, HOST), builder="sandbox")
        variables = {"ansible_connection": "local", **host.variables(**site.settings), **elsewhere}
        inventory = host.directory / "second.json"
        second = {**variables, "ansible_python_interpreter": sys.executable}
        inventory.write_text(json.dumps({"brain_hosts": {"hosts": {"second": second}}}))
        run = site.playbook("update", "--check", "--diff", "-vvv", "-i", str(inventory))
    assert run.rc == 0 and "canary" not in run.output, run.output
    builder, _, other = run.output.partition("\nsecond:\n")
    assert f"push {image}" in builder and f"pull {image}: the builder pushes another image" in other
    assert f"clone {KIT}" in builder and f"clone {KIT}" not in other
