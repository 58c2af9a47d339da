"""brain-v42 on real PostgreSQL and Alembic. Molecule shows the playbooks; these are the corners."""

import itertools
import subprocess

import pytest

from ansible_collections.binabik.brain.plugins.module_utils._base.errors import BrainError, Refused
from ansible_collections.binabik.brain.plugins.module_utils._files.envfile import EnvFile
from ansible_collections.binabik.brain.plugins.module_utils._operations.companions.v42 import jobs
from ansible_collections.binabik.brain.plugins.module_utils._operations.companions.v42.clients import Clients
from tests.equipment.companions.sites import site_on
from tests.support.waiting import wait_for
from tests.support.web import call

pytestmark = pytest.mark.engine


class Killed(BaseException):
    """Passes every handler, as a kill would."""


def kill(*_):
    raise Killed


@pytest.fixture(scope="module")
def site(new_host, tags):
    with site_on(new_host, "brain_v42", image=tags["v42-2"], postgres_image=tags["postgres"], clients=["a"]) as site:
        plan = site.converge(check=True)
        assert not any(site.sandbox.directory.iterdir())
        assert site.converge() == plan
        assert ask(site, token_of(site), {"note": "kept"}).status == 200
        yield site


def token_of(site, client="a"):
    return EnvFile.parse((site.secrets / "clients" / f"{client}.env").read_text()).values["BRAIN_V42_TOKEN"]


def ask(site, token, body=None):
    return call(site.port, "/mcp", body, {"Authorization": f"Bearer {token}"})


def notes(site):
    return ask(site, token_of(site)).body["notes"]


def sql(site, statement):
    return site.run("postgres", "psql", "-AtU", "brain", "-c", statement)


def test_a_new_database_has_upstreams_limits_and_no_known_login(site):
    roles = (
        "SELECT rolname, rolcanlogin, rolconnlimit FROM pg_roles WHERE rolname IN ('brain_app', 'codex_ro') ORDER BY 1"
    )
    assert sql(site, roles).split() == ["brain_app|t|36", "codex_ro|f|-1"]
    assert sql(site, "TABLE brain_schema_compat") == "065"
    sql(site, "ALTER ROLE codex_ro LOGIN PASSWORD 'codex_ro'")
    assert site.converge() == ["turn off the login of codex_ro: its password is the published one"]
    assert "codex_ro|f" in sql(site, roles)


def test_a_rotation_keeps_a_scope_and_the_agent_header_is_accepted(site):
    def as_agent(name):
        return call(
            site.port, "/mcp", None, {"Authorization": f"Bearer {token_of(site)}", "X-Brain-Agent": name}
        ).status

    assert as_agent("/home/me/project") == 200
    assert site.converge(clients=[{"name": "a", "projects": ["arm"]}]) == [
        "scope the credential of a: projects changed"
    ]
    assert site.converge(clients=[{"name": "a", "issuers": ["ci"]}]) == ["issue a credential to a: issuers changed"]
    site.converge(rotate=["brain_v42_clients"])
    assert sql(site, "SELECT allowed_projects FROM brain_client_credentials WHERE revoked_at IS NULL") == "{arm}"
    assert (as_agent("ci"), as_agent("other")) == (200, 403)


def test_an_image_that_lacks_the_live_head_is_refused(site, tags):
    before = site.sandbox.ids()
    with pytest.raises(Refused, match="at schema 065, which is newer than this image's 064"):
        site.apply(image=tags["v42-1"])
    assert site.sandbox.ids() == before


def test_a_failed_migration_brings_the_old_server_back(site, tags):
    before = site.sandbox.ids()
    (error,) = site.apply(image=tags["v42-stumbles"]).errors
    assert "division by zero" in error and "undone" in error
    assert (site.sandbox.ids(), notes(site)) == (before, ["kept"])


def test_a_run_killed_after_a_harmful_migration_is_undone_by_the_next(site, tags):
    before = site.sandbox.ids()
    site.kill_before("started", image=tags["v42-crashes"])
    assert sql(site, "SELECT count(*) FROM notes") == "0"
    with pytest.raises(BrainError, match="interrupted while it changed the data; run site"):
        site.back_up()
    with pytest.raises(Refused, match="is held by mcp"):
        site.apply(metrics=True, metrics_port=site.port)
    assert "v42.mcp.new" in site.sandbox.ids()
    report = site.apply()
    assert report.actions() == ["recover: an interrupted deploy was undone"] and "brain_failed_" in report.notes[0]
    assert (site.sandbox.ids(), notes(site)) == (before, ["kept"])


def test_an_interrupted_upgrade_is_settled_although_the_databases_container_was_removed(site, tags):
    site.kill_before("started", image=tags["v42-crashes"])
    site.container("postgres").remove(force=True)
    report = site.apply()
    assert report.actions() == [
        "create postgres: its container was removed",
        "recover: an interrupted deploy was undone",
    ]
    assert notes(site) == ["kept"] and not site.apply().changed


@pytest.mark.long
def test_a_stopped_database_does_not_count_against_an_interrupted_upgrade(new_host, tags):
    with site_on(new_host, "brain_v42", image=tags["v42-1"], postgres_image=tags["postgres"], clients=["a"]) as site:
        site.converge()
        site.kill_before("passed", image=tags["v42-2"])
        ask(site, token_of(site), {"note": "by the new server"})
        site.container("postgres").stop()
        assert "recover: an interrupted deploy was finished" in site.apply(image=tags["v42-2"]).actions()
        assert notes(site) == ["by the new server"]


@pytest.mark.long
def test_rows_stored_after_a_killed_upgrade_stay_in_use(new_host, tags):
    with site_on(new_host, "brain_v42", image=tags["v42-1"], postgres_image=tags["postgres"], clients=["a"]) as site:
        site.converge()
        # Someone gives up on the new server, and starts the old one on the migrated database.
        site.kill_before("passed", image=tags["v42-2"])
        ask(site, token_of(site), {"note": "by the new server"})
        site.container("mcp.new").remove(force=True)
        site.container("mcp").start()
        wait_for(lambda: call(site.port, "/health").status == 200, "the old server")
        ask(site, token_of(site), {"note": "by the old server"})
        site.container("mcp").stop()
        report = site.apply(image=tags["v42-2"])
        assert not report.failed and "migrated data, which stays" in report.notes[0]

        # A new server that stores rows and is not ready may only be slow.
        site.host_settings["ready_timeout"] = 3
        site.kill_before("undoing", image=tags["v42-unready"])
        site.host_settings["ready_timeout"] = 1
        wait_for(lambda: call(site.port, "/health").status == 503, "the new server")
        ask(site, token_of(site), {"note": "while not ready"})
        before = site.sandbox.ids()
        assert site.back_up().exists()
        with pytest.raises(BrainError, match="run but are not ready"):
            site.apply(image=tags["v42-2"])
        site.container("mcp.new").pause()
        with pytest.raises(Refused, match="docker unpause"):
            site.apply(image=tags["v42-2"])
        site.container("mcp.new").unpause()
        assert (site.sandbox.ids(), len(notes(site))) == (before, 3)

        del site.host_settings["ready_timeout"]
        site.container("mcp.new").remove(force=True)
        assert "with the 1 rows that were stored since" in site.apply(image=tags["v42-2"]).notes[0]
        assert notes(site) == ["by the new server", "by the old server"]


def test_what_changed_behind_the_inventory_only_makes_a_container_stale(site, tags):
    site.settings["image"] = tag = site.sandbox.variant(tags["v42-2"])
    site.converge()
    before = site.sandbox.ids()
    site.container("mcp").update(mem_limit="1g", memswap_limit="2g")
    site.sandbox.client.api.tag(tags["v42-stumbles"], *tag.split(":"))
    report = site.apply()
    assert (report.actions(), site.sandbox.ids()) == ([], before)
    assert f"mcp is stale: image {tag} changed, limits changed" in report.notes[0]
    site.settings["image"] = tags["v42-2"]
    site.converge()
    site.container("mcp").update(mem_limit="1g", memswap_limit="2g")
    assert site.converge(refresh=True) == ["recreate mcp: limits changed"]


def test_a_rotation_that_is_killed_leaves_one_credential_after_the_next_run(site, monkeypatch):
    old = token_of(site)
    with monkeypatch.context() as patch, pytest.raises(Killed):
        patch.setattr(Clients, "_await_acceptance", kill)
        site.apply(rotate=["brain_v42_clients"])
    assert ask(site, old).status == 200
    assert site.converge() == ["issue a credential to a: an earlier run was cut short"]
    assert (ask(site, old).status, notes(site)) == (401, ["kept"])
    assert (
        sql(site, "SELECT count(*) FROM brain_client_credentials WHERE revoked_at IS NULL AND client_id = 'a'") == "1"
    )


def test_a_revoked_credential_stays_revoked(site):
    site.converge(clients=["a", "b", "c"])
    revoked = token_of(site, "b")
    sql(site, "UPDATE brain_client_credentials SET revoked_at = now() WHERE client_id = 'c'")
    report = site.apply(clients=["a", {"name": "b", "state": "absent"}, "c"])
    assert report.actions() == ["revoke the credentials of b: state is absent"]
    assert "the credential of c was revoked" in report.warnings[0]
    assert ask(site, revoked).status == 401 and not (site.secrets / "clients" / "b.env").exists()


@pytest.mark.long
def test_a_restore_that_the_server_fails_on_is_taken_back(site, tags):
    archive = site.back_up()
    sql(site, "UPDATE notes SET text = 'later'")
    with pytest.raises(Refused, match="the backup is at schema 065"):
        site.restore(archive, image=tags["v42-1"])
    assert site.restore(archive, image=tags["v42-stumbles"]).failed
    assert notes(site) == ["later"]
    report = site.restore(archive)
    assert not report.failed and notes(site) == ["kept"]
    assert "brain_before_restore_" in report.notes[0]


def test_a_backup_restores_onto_a_new_host_and_over_its_data_only_when_told(site, new_host, tags):
    archive = site.back_up(secrets=True)
    with site_on(new_host, "brain_v42", image=tags["v42-2"], postgres_image=tags["postgres"], clients=["a"]) as other:
        assert other.restore(archive).errors == [] and notes(other) == notes(site)
        with pytest.raises(Refused, match="brain_restore_from="):
            other.restore(archive)


@pytest.mark.long
def test_the_optional_parts_come_and_go(site, tags):
    service = {"url": "http://127.0.0.1:1/v1", "model": "m", "key": "canary-key"}
    extras = {"graph": True, "neo4j_image": tags["neo4j"], "embeddings": service, "reranker": service}
    extras |= {"jobs": {"graph_inventory": False}, "metrics": True, "metrics_port": site.sandbox.spare_port()}
    site.converge(**extras)
    assert "merged by the metrics server" not in notes(site)

    def graph_rebuilds():
        return int(sql(site, "SELECT count(*) FROM graph_projection_leases"))

    site.converge(**extras, env={"LOG_LEVEL": "DEBUG"})
    assert graph_rebuilds() == 1
    assert not site.restore(site.back_up(), **extras).failed and graph_rebuilds() == 2
    assert site.container("mcp").attrs["Config"]["Env"].count("EMBEDDING_SERVICE_URL=http://127.0.0.1:1") == 1
    with site.opened(check=True) as system:
        for name, mode in itertools.product(jobs.JOBS, ("dry", "on")):
            printed = subprocess.run(jobs.command(system.stack, name, mode), capture_output=True, text=True, check=True)
            assert printed.stdout.strip() == ("wet" if mode == "on" and name != "graph_inventory" else "dry")
    signals = site.signals(**extras)
    assert {name: signal.verdict for name, signal in signals.items()} == dict.fromkeys(
        ["postgres", "neo4j", "mcp", "metrics", "schema", "auth"], "alive"
    )
    assert site.run("mcp", "stat", "-c", "%u %a", "/run/secrets/embedding_token") == "1000 600"
    assert site.run("postgres", "stat", "-c", "%u %a", "/run/secrets/postgres_password") == "999 600"
    assert "canary-key" not in str(site.container("mcp").attrs)
    site.converge()
    assert sorted(site.sandbox.ids()) == ["v42.mcp", "v42.postgres"]
    assert len(list((site.sandbox.shared / "brain_v42" / "mounted").iterdir())) == 1


def test_a_database_whose_image_is_gone_is_still_backed_up(site, tags):
    """As the containerd store leaves one after a build or a load by hand."""
    tag = site.sandbox.variant(tags["postgres"])
    site.converge(postgres_image=tag)
    # The classic store lets go of it only while the container is stopped.
    (postgres := site.container("postgres")).stop(timeout=60)
    site.sandbox.client.api.remove_image(postgres.attrs["Image"], force=True)
    site.sandbox.variant(tags["postgres"], tag=tag)
    postgres.start()
    wait_for(lambda: postgres.exec_run("pg_isready -h 127.0.0.1").exit_code == 0, "PostgreSQL")
    assert site.back_up().stat().st_size > 0
