"""Each example in docs/modules.md runs. Only its addresses and file names are replaced, by local stand-ins."""

import json
import re
import shutil
from pathlib import Path

import pytest
import yaml

from scripts.reference.modules import modules
from tests.equipment.companions import images as companion_images
from tests.equipment.companions.sites import Site, site_on
from tests.equipment.emulators.google.server import google_emulator
from tests.equipment.emulators.infisical.server import InfisicalEmulator
from tests.support.forge import KIT, Forge, git
from tests.support.parts import missing
from tests.support.playbooks import run_playbook

EXAMPLES = {each.name: each.examples for each in modules() if not each.internal}
STORES = [name for name in EXAMPLES if name.startswith(("google_", "infisical_"))]
COMPANIONS = [name for name in EXAMPLES if name.startswith(("companion_", "agentibrain", "brain_v42"))]
ON_A_BRAIN_HOST = [name for name in EXAMPLES if name not in (*STORES, *COMPANIONS)]
VAULT = {name: f"{name}-0123456789" for text in EXAMPLES.values() for name in re.findall(r"\bvault_\w+", text)}
# The other modules then run from the installed copy, as they do on a real host, and much sooner.
INSTALL = {"binabik.brain.brain_commands": {}}


def tasks_of(name, stand_ins, **keywords):
    text = EXAMPLES[name]
    for real, local in stand_ins.items():
        text = re.sub(real, str(local), text)
    assert not re.search(r"https://|ghcr\.io|example\.com", text), "the example would reach outside"
    return [{**task, **keywords} for task in yaml.safe_load(text)]


def run_tasks(directory, tasks, variables, defaults, environ=None):
    play = {"hosts": "brain_hosts", "gather_facts": False, "module_defaults": defaults, "tasks": tasks}
    (path := directory / "examples.json").write_text(json.dumps([play]))
    run = run_playbook(directory, path, {**VAULT, **variables}, environ=environ)
    assert run.rc == 0 and f"ok={len(tasks)} " in run.output, run.output
    return run.output


def test_the_examples_for_a_brain_host(host, robot, tailscale):
    """They run in check mode, so that each finds the host that it expects."""
    tailscale.node.peers = {"rap-1": robot}
    forge = Forge(host.directory / "forge", host.images.brain, host.images.memory)
    git(forge.directory / KIT, "branch", "next")
    instances = [{"name": name, "robot": robot, "robot_id": name, "memory": "none"} for name in ("main", "acme")]
    settings = {"instances": instances, "tailscale_socket": str(tailscale.path)}
    host.converge(**settings)
    settings["image"] = host.variant(tag=f"{host.prefix}brain:latest", drain=0)
    host.converge(**settings)
    stand_ins = {
        r"git@git\.example\.com:robots/([\w-]+)\.git": rf"{forge.directory}/\1",
        r"lab1-\d+T\d+Z\.tar": '"{{ saved.path }}"',
    }
    sources = {"repositories": {name: str(forge.directory / name) for name in ("brain-host", "robot-voice-chat", KIT)}}
    tasks = [
        INSTALL,
        *tasks_of("brain_backup", {"fetch_to: backups": f"fetch_to: {host.directory}/backups"}, register="saved"),
    ]
    for name in sorted(set(ON_A_BRAIN_HOST) - {"brain_backup"}):
        own = {"vars": {"brain_sources": sources}} if name == "brain_image" else {}
        tasks += tasks_of(name, stand_ins, check_mode=True, **own)
    # The action group supplies the one setting that the inventory leaves out.
    variables = host.variables(**settings)
    group = {"group/binabik.brain.host": {"prefix": variables.pop("brain_prefix")}}
    output = run_tasks(host.directory, tasks, variables, group)
    assert "OPERATOR_KEY added" in output and len(list(host.directory.glob("backups/*.tar"))) == 1


def test_the_examples_for_the_secret_stores(tmp_path):
    with google_emulator() as cloud, InfisicalEmulator() as infisical:
        for project in ("fleet", "rap-2-keys"):
            infisical.add_project(project)
        tasks = []
        for number, name in enumerate(STORES):
            stand_ins = {r"https://eu\.infisical\.com": infisical.url, "~/brain-keys": tmp_path / f"keys-{number}"}
            tasks += tasks_of(name, stand_ins)
        defaults = {f"binabik.brain.{name}": {"url": cloud.url} for name in STORES if name.startswith("google_")}
        tokens = {"BINABIK_OPERATOR_TOKEN": cloud.token, "INFISICAL_TOKEN": infisical.token}
        run_tasks(tmp_path, tasks, {}, defaults, tokens)
        assert cloud.value("GROQ_API_KEY") == VAULT["vault_groq_key"]
    assert len(list(tmp_path.glob("keys-*/acme.env"))) == 2


@pytest.fixture
def tags(docker_client):
    if not shutil.which("micromamba"):
        missing("micromamba, to install PostgreSQL, pgvector and Redis")
    return companion_images.build(docker_client)


@pytest.mark.long
def test_the_examples_for_the_companions(new_host, tags):
    images = {"image": tags["v42-2"], "postgres_image": tags["postgres"]}
    with site_on(new_host, "brain_v42", **images) as v42:
        kernel = Site(v42.sandbox, "agentibrain", api_image=tags["api-1"], ops_image=tags["ops-1"])
        v42.converge()
        kernel.converge()
        stand_ins = {
            r"image: ghcr\.io/\S+": f"image: {tags['v42-2']}\n      postgres_image: {tags['postgres']}",
            r"backups/lab1-\S+": Path(v42.back_up()),
        }
        variables = {
            **v42.sandbox.variables(),
            **{f"{site.system}_{name}": value for site in (v42, kernel) for name, value in site.settings.items()},
            "pinned_api_image": tags["api-1"],
            "pinned_ops_image": tags["ops-1"],
        }
        tasks = [INSTALL, *(task for name in COMPANIONS for task in tasks_of(name, stand_ins, check_mode=True))]
        output = run_tasks(v42.sandbox.directory, tasks, variables, {})
    assert "laptop" in output and "amygdala" in output
