"""The agentibrain kernel with every optional part, on real Redis, PostgreSQL and scaffold."""

import json
import os
import subprocess
import sys
from pathlib import Path

import pytest

from ansible_collections.binabik.brain.plugins.module_utils._base.errors import Refused
from ansible_collections.binabik.brain.plugins.module_utils._operations.companions.systems import (
    back_up_installed,
    installed,
)
from ansible_collections.binabik.brain.plugins.module_utils._plan.request import Request
from tests.equipment.companions import parts
from tests.equipment.companions.sites import site_on
from tests.support.forge import write
from tests.support.playbooks import run_playbook
from tests.support.waiting import wait_for
from tests.support.web import call

pytestmark = pytest.mark.engine


@pytest.fixture(scope="module")
def site(new_host, tags):
    with site_on(new_host, "agentibrain", api_image=tags["api-1"], ops_image=tags["ops-1"]) as site:
        plan = site.converge(check=True)
        assert not any(site.sandbox.directory.iterdir())
        assert site.converge() == plan
        site.vault = site.sandbox.shared / "agentibrain" / "vault"
        ask(site, "/marker", {"text": "kept"})
        yield site


def ask(site, path, body=None):
    return call(
        site.port, path, body, {"Authorization": f"Bearer {(site.secrets / 'api-token').read_text().strip()}"}
    ).body


def test_ticks_run_with_no_model_and_no_verifier(site):
    job = ask(site, "/tick", {"source": "test"})["job_id"]
    wait_for((site.vault / f"brain-feed/ticks/completed/{job}.json").exists, "the requested tick")
    ticks = [json.loads(line) for line in (site.vault / "ticks.log").read_text().splitlines()]
    assert {(tick["no_ai"], tick["verifier"]) for tick in ticks} == {(True, "false")}
    assert {tick["source"] for tick in ticks} == {"brain-cron", "brain-drain"}


def test_the_scaffold_is_not_laid_again(site):
    (site.vault / "README.md").unlink()
    assert site.converge() == []
    assert not (site.vault / "README.md").exists()


@pytest.mark.parametrize(
    ("setting", "image", "cause"),
    [("api_image", "api-open", "a client with no token"), ("ops_image", "ops-broken", "KeyError: 'heat'")],
)
def test_an_image_that_is_open_or_cannot_tick_is_undone(site, tags, setting, image, cause):
    before = site.sandbox.ids()
    (error,) = site.apply(**{setting: tags[image]}).errors
    assert cause in error
    assert (site.sandbox.ids(), ask(site, "/feed")["hot_arcs"]) == (before, ["kept"])


def test_containers_that_a_killed_run_left_working_are_kept(site):
    site.kill_before("passed", verifier=True)
    before = site.sandbox.ids()
    assert installed(site.host) == ["agentibrain"]
    backup = back_up_installed(site.host, Request(), "agentibrain", str(site.sandbox.directory / "out"), "timer")
    assert (backup.parts, site.sandbox.ids()) == (["vault"], before) and "interrupted" in backup.warnings[0]
    assert site.converge(verifier=True) == ["recover: an interrupted deploy was finished"]
    assert site.container("tick").id == before["agentibrain.tick.new"]


def test_an_undo_keeps_what_the_new_api_stored_and_puts_back_what_it_destroyed(site, tags):
    (kept,) = site.vault.glob("raw/inbox/*.marker")
    site.kill_before("undoing", ops_image=tags["ops-broken"], verifier=True)
    ask(site, "/marker", {"text": "meanwhile"})
    site.run("api.new", "rm", f"/vault/raw/inbox/{kept.name}")
    site.container("tick.new").remove(force=True)
    report = site.apply(verifier=True)
    assert report.actions() == ["recover: an interrupted deploy was undone"] and "destroyed: raw/" in report.notes[0]
    assert ask(site, "/feed")["hot_arcs"] == ["kept", "meanwhile"]
    next(path for path in site.vault.glob("raw/inbox/*.marker") if path != kept).unlink()


def test_a_taken_port_and_a_vault_left_behind_are_refused_together(site, tags):
    with pytest.raises(Refused) as refusal:
        site.apply(
            vault=str(site.sandbox.directory / "elsewhere"),
            mcp={"image": tags["mcp"], "key": "k" * 16, "port": site.port},
        )
    assert f"port {site.port} is held by api" in str(refusal.value)
    assert f"its data is in {site.vault}" in str(refusal.value)


@pytest.mark.long
def test_the_optional_parts_work_and_the_index_is_restored_with_the_vault(site, tags):
    site.settings |= {
        "amygdala": True,
        "redis_port": site.sandbox.spare_port(),
        "redis_image": tags["redis"],
        "postgres_image": tags["postgres"],
        "embeddings": {"image": tags["embeddings"], "url": "http://127.0.0.1:1/v1"},
        "keeper": {
            "image": tags["keeper"],
            "secret_env": {"ANTHROPIC_API_KEY": "k"},
            "port": site.sandbox.spare_port(),
        },
    }
    site.converge()
    redis = [parts.CONDA / "bin/redis-cli", "-p", str(site.settings["redis_port"]), "-n", "11"]
    subprocess.run([*redis, "XADD", "events:host", "*", "severity", "urgent"], check=True, capture_output=True)
    wait_for(lambda: ask(site, "/feed")["active"], "amygdala's alert")
    psql = ("postgres", "psql", "-AtU", "agentibrain", "-c")
    site.run(*psql, "INSERT INTO content_embeddings VALUES ('[1,2,3]')")
    archive = site.back_up()
    site.run(*psql, "DELETE FROM content_embeddings")
    ask(site, "/marker", {"text": "later"})
    report = site.restore(archive, rotate=["agentibrain_secrets"])
    assert report.errors == [] and "POSTGRES_URL changed" in report.changes["recreate embeddings"]
    assert (ask(site, "/feed")["hot_arcs"], site.run(*psql, "TABLE content_embeddings")) == (["kept"], "[1,2,3]")
    (aside,) = site.vault.parent.glob("vault.before-restore-*")
    assert len(list(aside.glob("raw/inbox/*.marker"))) == 2
    wait_for(lambda: site.signals()["last tick"].verdict == "alive", "a tick on the restored vault")
    assert (site.vault / "indexed").exists()


DIRECTORIES, GROUPS = {"client": ".agentibrain", "hooks": ".agentihooks"}, ("hosts", "clients")
HOOKS = """
from hooks import config
from hooks.context import amygdala_hook, brain_writer_hook, broadcast
brain_writer_hook.write_markers("session", "", "<!-- @lesson -->from a hook<!-- @/lesson -->")
if config.AMYGDALA_ENABLED:
    amygdala_hook.check_amygdala("session")
print([message["message"] for message in broadcast.get_critical_broadcasts("session")])
"""


def test_the_real_clients_work_with_the_files_that_the_role_writes_and_absent_keeps_the_vault(site):
    home = site.sandbox.directory / "home"
    write(home, {".agentihooks/.env": "AGENTIHOOKS_BASE_CHANNELS=\n", ".agentibrain/.env": "MINE=1\n"})

    def deploy(**more):
        variables = {f"agentibrain_{name}": value for name, value in {**site.settings, **more}.items()}
        variables |= {f"agentibrain_{kind}_directory": str(home / name) for kind, name in DIRECTORIES.items()}
        inventory = site.sandbox.directory / "kernel.json"
        inventory.write_text(json.dumps({f"agentibrain_{kind}": {"hosts": {"sandbox": variables}} for kind in GROUPS}))
        run = run_playbook(site.sandbox.directory, "companions.site", site.sandbox.variables(), "-i", str(inventory))
        assert run.rc == 0, run.output

    def client(*command):
        env = {
            "HOME": str(home),
            "PATH": os.defpath,
            "PYTHONPATH": str(parts.agentihooks()),
            "OTEL_HOOKS_ENABLED": "false",
        }
        return subprocess.run(command, env=env, cwd=home, capture_output=True, text=True, check=False)

    deploy()
    (site.vault / "brain-feed/amygdala-active.md").touch()
    hooks = client(sys.executable, "-c", HOOKS)
    assert "urgent" in hooks.stdout and "from a hook" in ask(site, "/feed")["hot_arcs"], hooks.stderr
    (site.vault / "poison").touch()
    tick = client(Path(sys.executable).with_name("agentibrain"), "tick", "--wait")
    assert tick.returncode == 1 and "error_tail" in tick.stdout and "KeyError" in tick.stdout, tick.stdout

    deploy(state="absent")
    assert site.sandbox.ids() == {} and list(site.vault.glob("raw/inbox/*.marker"))
    assert site.sandbox.client.api.networks(names=[site.sandbox.prefix]) == []
    assert (home / ".agentibrain/.env").read_text() == "MINE=1\nAMYGDALA_ENABLED=true\n"
