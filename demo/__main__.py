"""Run the real `site` playbook on this machine with stand-in brains, or remove all that it made."""

from __future__ import annotations

import argparse
import hashlib
import shlex
import shutil
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import Any

import docker
import yaml
from docker.models.containers import Container

from ansible_collections.binabik.brain.plugins.module_utils._base.redact import Redactor
from ansible_collections.binabik.brain.plugins.module_utils._docker.engine import Engine
from scripts.machine import ROOT, engine_answers, playbook, prepare
from tests.equipment.standins.images import Images, build
from tests.support.ports import private_ports
from tests.support.waiting import wait_for
from tests.support.web import call

from .cloud import start_cloud

HOME = ROOT / ".demo"
MACHINE = HOME / "machine.yml"
# Two checkouts on one engine each get a demo of their own.
PREFIX = f"demo-{hashlib.sha256(bytes(ROOT)).hexdigest()[:4]}-"
WAIT_SECONDS = 8
HELPER_LABEL = "binabik.demo"
INVENTORY = ["-i", "demo/inventory.yml", "-i", str(MACHINE.relative_to(ROOT))]
SITE = ["binabik.brain.site", *INVENTORY]
TO_TRY = {
    "Edit demo/inventory.yml, and see the plan; `make demo` applies it": "site --check --diff",
    "Probe the brains": "status",
    "Rotate the key of acme, whose identity is on the Google emulator": "rotate -e brain_rotate=identities",
    "Prove that it reads its own secrets and no others": "audit",
}


def up() -> None:
    if not prepare():
        sys.exit("The demo needs a Docker engine, and none could be started.")
    client = docker.from_env(timeout=300)
    print("Building the stand-in images and starting the stand-in robot and the Google emulator", flush=True)
    images, is_new = build(client), not MACHINE.exists()
    port = first_port()
    write_machine(images, port, **start_robot(client, images, port + 1), **start_cloud(HOME))
    print(f"$ .venv/bin/ansible-playbook {shlex.join(SITE)}", flush=True)
    if not playbook(*SITE):
        sys.exit("The playbook failed. `make demo-down` removes what it made.")
    if is_new:
        deploy_during_a_mission(client)
    print("The brains, memory and robot here are stand-ins for the private images. Each brain now answers:\n")
    for container in sorted(containers(client, "binabik.prefix"), key=lambda found: str(found.name)):
        if bindings := container.ports.get("8000/tcp"):
            port = int(bindings[0]["HostPort"])
            readiness = call(port, "/api/readyz").body
            attached = ", ".join(server for server, connected in readiness["mcp_servers"].items() if connected)
            name = str(container.name).removeprefix(PREFIX)
            print(f"  {name:8}http://127.0.0.1:{port}/  {readiness['status']}, attached to {attached or 'nothing'}")
    print()
    for purpose, words in TO_TRY.items():
        print(f"{purpose}:\n  .venv/bin/ansible-playbook {shlex.join(INVENTORY)} binabik.brain.{words}")
    brainctl = f"{HOME.name}/shared/brainctl/{PREFIX}/bin/brainctl"
    print(f"Use the host's own command line:\n  {brainctl} ls\n  {brainctl} hold main --for 10m --reason 'my turn'")
    print("\n`make demo-down` removes the demo.")


def deploy_during_a_mission(client: docker.DockerClient) -> None:
    """Start a mission on lab, and change its settings. The playbook waits, and the mission is completed."""
    lab = client.containers.get(f"{PREFIX}lab")
    port = int(lab.attrs["NetworkSettings"]["Ports"]["8000/tcp"][0]["HostPort"])
    key = dict(entry.split("=", 1) for entry in lab.attrs["Config"]["Env"])["OPERATOR_KEY"]
    machine = yaml.safe_load(MACHINE.read_text())
    machine["all"]["vars"]["demo_lab_model"] = "a-newer-model"
    MACHINE.write_text(yaml.safe_dump(machine))
    missions = partial(call, port, "/api/missions", headers={"X-Operator-Key": key})
    # As on any brain that has been used, a finished mission comes first.
    missions({"seconds": 0})
    mission = missions({"planner": False}).body["mission"]

    finish = threading.Timer(WAIT_SECONDS, missions, [{"finish": True}])

    def finish_during_the_wait(line: str) -> None:
        if "for its mission to end" in line and not finish.ident:
            finish.start()

    print(f"lab's robot has begun the mission {mission}. Now lab gets another planner model, which needs a restart:")
    print(f"$ .venv/bin/ansible-playbook {shlex.join(SITE)}", flush=True)
    if not playbook(*SITE, on_progress=finish_during_the_wait):
        sys.exit("The playbook failed. `make demo-down` removes what it made.")
    outcome = (HOME / "shared/brain/lab/missions.log").read_text().splitlines()[-1].split()[1]
    print(f"By lab's own record, the mission was {outcome}.\n")


def down() -> None:
    if not engine_answers():
        if HOME.exists():
            sys.exit(
                "No Docker engine answers, so the demo's containers cannot be removed. Start it and run this again."
            )
        print("There is no demo to remove.")
        return
    client = docker.from_env(timeout=300)
    found = [*containers(client, "binabik.prefix"), *containers(client, HELPER_LABEL)]
    with ThreadPoolExecutor() as pool:
        list(pool.map(remove, found))
    shutil.rmtree(HOME, ignore_errors=True)
    if HOME.exists():
        # What the brains wrote belongs to root.
        wipe = ["find", "/demo", "-mindepth", "1", "-delete"]
        client.containers.run(build(client).base, wipe, volumes=[f"{HOME}:/demo"], network_mode="none", remove=True)
        HOME.rmdir()
    print(f"Removed {len(found)} containers and {HOME.name}/.")


def containers(client: docker.DockerClient, label: str) -> list[Container]:
    found: list[Container] = client.containers.list(all=True, filters={"label": f"{label}={PREFIX}"})
    return found


def remove(container: Container) -> None:
    container.stop(timeout=30)
    container.remove(v=True)


def start_robot(client: docker.DockerClient, images: Images, port: int) -> dict[str, Any]:
    """A customer's brain reaches no other container, so the robot's ports are published on the bridge's gateway."""
    name, ports = f"{PREFIX}standin.robot", {"demo_arm_port": port, "demo_grasp_port": port + 1}
    try:
        robot = client.containers.get(name)
    except docker.errors.NotFound:
        gateway = Engine(Redactor()).bridge_gateway()
        published = {
            f"{inner}/tcp": (gateway, outer) for inner, outer in zip((9220, 9210), ports.values(), strict=True)
        }
        robot = client.containers.create(images.robot, name=name, labels={HELPER_LABEL: PREFIX}, ports=published)
    robot.start()
    wait_for(lambda: b"robot_ready" in robot.logs(), "the robot")
    return ports


def earlier_variables() -> dict[str, Any]:
    return dict(yaml.safe_load(MACHINE.read_text())["all"]["vars"]) if MACHINE.exists() else {}


def first_port() -> int:
    """Picked once, so that a second run changes nothing. Memory has it, then the robot two, and the brains the rest."""
    if earlier := earlier_variables():
        return int(earlier["brain_memory"]["port"])
    with private_ports() as ports:
        return int(ports[0])


def write_machine(images: Images, memory_port: int, **more: Any) -> None:
    """Write what differs from machine to machine."""
    variables = {
        "ansible_connection": "local",
        "ansible_python_interpreter": sys.executable,
        "brain_prefix": PREFIX,
        "brain_root": str(HOME / "host"),
        "brain_shared": str(HOME / "shared"),
        "brain_src": str(HOME / "src"),
        "brain_image": images.brain,
        "brain_memory": {"image": images.memory, "port": memory_port},
        "brain_port_base": memory_port + 3,
        "brain_tailscale_socket": "",
        "brain_firewall": False,
        "demo_lab_model": earlier_variables().get("demo_lab_model", "a-model"),
        **more,
    }
    HOME.mkdir(exist_ok=True)
    MACHINE.write_text(yaml.safe_dump({"all": {"vars": variables}}))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(prog="python -m demo", description=__doc__)
    parser.add_argument("action", choices=["up", "down"])
    {"up": up, "down": down}[parser.parse_args().action]()
