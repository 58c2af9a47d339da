"""A customer leaves. Brains and memory are stand-ins, and both secret stores are emulators."""

import json
import tarfile
from contextlib import suppress
from itertools import count

import pytest

from ansible_collections.binabik.brain.plugins.module_utils._base.errors import Refused
from ansible_collections.binabik.brain.plugins.module_utils._operations.backup.backup import back_up
from ansible_collections.binabik.brain.plugins.module_utils._operations.offboard import host as offboard
from ansible_collections.binabik.brain.plugins.module_utils._plan.request import Request
from ansible_collections.binabik.brain.plugins.module_utils._session.session import Session
from ansible_collections.binabik.brain.plugins.module_utils._settings.validate import parse_host
from tests.engine.operations.rotation.test_customers import MEMORY_ONLY, brain, memory_status
from tests.equipment.emulators.google.fixtures import identity_settings
from tests.equipment.emulators.google.server import google_emulator
from tests.equipment.emulators.infisical.server import InfisicalEmulator
from tests.support.commands import output_of
from tests.support.web import call


def leave_canaries(host, name):
    paths = (f"/app/data/{name}", f"/shared/recoveries/{name}")
    output_of(
        host.container(name), "python3", "-Sc", f"[open(path, 'w').write('canary-of-{name}') for path in {paths}]"
    )
    bearer = {"Authorization": f"Bearer {host.env(name)['MEMORY_AUTH_TOKEN']}"}
    call(host.memory_port, "/lessons", {"text": f"canary-of-{name}"}, bearer)


def places_of(host, canaries):
    search = f"""
import pathlib
for top in {[str(host.root), str(host.shared)]}:
    for path in filter(pathlib.Path.is_file, pathlib.Path(top).rglob("*")):
        if any(canary.encode() in path.read_bytes() for canary in {list(canaries)}):
            print(path)
"""
    return host.as_root("python3", "-c", search).split()


def test_after_offboard_the_canaries_are_only_where_the_receipt_says(host):
    with google_emulator() as cloud, InfisicalEmulator() as server:
        server.add_project("fleet")
        host.environ.update(BINABIK_OPERATOR_TOKEN=cloud.token, INFISICAL_TOKEN=server.token)
        in_infisical = {"store": "infisical", "url": server.url, "project": "fleet"}
        identities = {
            "acme": identity_settings(cloud, site_id="hall"),
            "bolt1": identity_settings(cloud, robot=True, site_id="hall"),
            "bolt2": {**in_infisical, "site_id": "yard"},
        }
        settings = {
            "instances": [
                brain(name, customer=name[:4], identity=identity, env={"STANDIN_STORE": "ok"})
                for name, identity in identities.items()
            ],
            "manifests": {"r1": MEMORY_ONLY},
            "secret_env": {"MEMORY_ROBOT_TOKENS": "rap-bolt2:canary-of-bolt-token"},
            "instance_secrets": {"bolt1": {"EXTRA_MCP_HEADER": "X-Key: canary-of-bolt-header"}},
        }
        store_secrets = [
            *({"key": "GROQ_API_KEY", "robot": f"rap-{name}", "value": f"canary-of-{name}"} for name in identities),
            {"key": "KEY", "site": "yard", "value": "canary-of-bolt-site"},
            {"key": "KEY", "site": "hall", "value": "shared"},
        ]

        def run(playbook, *variables, rc=0):
            arguments = (word for one in variables for word in ("-e", one))
            done = host.playbook(playbook, *arguments, **settings, store_secrets=store_secrets)
            assert done.rc == rc, done.output
            return done.output

        run("site")
        cloud.put("robot__rap-bolt1__BY_HAND", "canary-of-bolt1")
        for name in identities:
            leave_canaries(host, name)
        assert not host.converge(**settings, image=host.variant(), only=["bolt1"]).failed
        archive = back_up(parse_host(host.settings(**settings)), Request()).path
        held = [host.env(name) for name in ("bolt1", "bolt2")]
        keys = ("OPERATOR_KEY", "MEMORY_AUTH_TOKEN", "INFISICAL_CLIENT_SECRET")
        canaries = ["canary-of-bolt", *(env[key] for env in held for key in keys if key in env)]
        canaries.append(
            json.loads(host.as_root("cat", held[0]["GOOGLE_APPLICATION_CREDENTIALS"]))["private_key"][40:80]
        )
        ids, found = host.ids(), places_of(host, canaries)

        plan = run("offboard", "brain_offboard=bolt")
        assert "delete the secret robot__rap-bolt1__BY_HAND" in plan and "brain_offboard_confirm=bolt" in plan
        assert (host.ids(), places_of(host, canaries), len(cloud.accounts)) == (ids, found, 3)

        export = host.directory / "export"
        run("offboard", "brain_offboard=bolt", "brain_offboard_confirm=bolt", f"brain_offboard_export={export}")
        assert (sorted(host.ids()), host.ids()["acme"]) == (["acme", "memory"], ids["acme"])
        assert [memory_status(host, env["MEMORY_AUTH_TOKEN"]) for env in (*held, host.env("acme"))] == [401, 401, 200]
        assert (list(cloud.accounts), sorted(cloud.secrets)) == (
            [cloud.email("brain-acme")],
            ["robot__rap-acme__GROQ_API_KEY", "site__hall__KEY"],
        )
        assert ([one.name for one in server.identities.values()], server.project("fleet").secrets) == (["operator"], {})
        receipt = json.loads((host.directory / "brain-offboard-bolt.json").read_text())
        kept, memory = " ".join(receipt["hosts"]["sandbox"]["kept"]), str(host.shared / "memory")
        left = {memory if path.startswith(memory) else path for path in places_of(host, canaries)}
        assert receipt["complete"] and left == {memory, str(archive)} and all(place in kept for place in left)
        with tarfile.open(receipt["hosts"]["sandbox"]["export"]) as exported:
            contents = " ".join(exported.getnames())
        assert "bolt1" in contents and "bolt2" in contents and "acme" not in contents
        with pytest.raises(Refused, match="bolt was offboarded on"):
            host.converge(**settings)


class Killed(BaseException):
    pass


@pytest.mark.long
def test_a_mission_defers_it_and_a_kill_after_any_write_resumes(host, monkeypatch):
    settings = {
        "instances": [brain(name, customer=name) for name in ("acme", "bolt")],
        "manifests": {"r1": MEMORY_ONLY},
    }
    assert not host.converge(**settings).failed
    leave_canaries(host, "bolt")
    parsed, token = parse_host(host.settings(**settings, wait_idle=0)), host.env("bolt")["MEMORY_AUTH_TOKEN"]

    def leave():
        report = offboard.stop(parsed, Request(), "bolt", removed=[], kept=[], exports=False)
        if not (report.failed or report.record.finished):
            report = offboard.erase(parsed, Request(), "bolt", exported_to="", every_host=True)
        return report

    host.start_mission("bolt")
    assert "busy" in leave().errors[0] and memory_status(host, token) == 200
    host.finish_mission("bolt")

    def dying(method):
        def write(*arguments, **options):
            method(*arguments, **options)
            if next(writes) == last:
                raise Killed

        return write

    for owner, name in ((Session, "save"), (Session, "save_swap"), (offboard, "_delete")):
        monkeypatch.setattr(owner, name, dying(getattr(owner, name)))
    for last in count():  # noqa: B007
        writes = count()
        with suppress(Killed):
            assert not leave().failed
            break
    monkeypatch.undo()
    assert last > 4 and sorted(host.ids()) == ["acme", "memory"] and memory_status(host, token) == 401
    assert all(path.startswith(str(host.shared / "memory")) for path in places_of(host, ["canary-of-bolt", token]))

    newcomer = {**brain("bolt", customer="core"), "robot_id": "rap-bolt"}
    with pytest.raises(Refused, match="memory still has its lessons"):
        host.converge(**{**settings, "instances": [settings["instances"][0], newcomer]}, check=True)
    assert host.converge(**{**settings, "instances": [{**newcomer, "robot_id": "rap-core"}]}, check=True).changed
