"""Provisioning and rotation, against the Google emulator and real files. The containers are pretended."""

import json
import stat
from dataclasses import replace
from itertools import count
from pathlib import Path
from types import SimpleNamespace

import pytest
from dotenv import dotenv_values

from ansible_collections.binabik.brain.plugins.module_utils._base.errors import BrainError
from ansible_collections.binabik.brain.plugins.module_utils._operations.identity import credential_files
from ansible_collections.binabik.brain.plugins.module_utils._operations.identity.credentials import (
    DeployResult,
    credential_markers,
)
from ansible_collections.binabik.brain.plugins.module_utils._operations.identity.directory_storage import (
    DirectoryStorage,
)
from ansible_collections.binabik.brain.plugins.module_utils._operations.identity.job import Job
from ansible_collections.binabik.brain.plugins.module_utils._operations.identity.provision import provision
from ansible_collections.binabik.brain.plugins.module_utils._settings.environment import KEY_PATH
from tests.equipment.emulators.google import failures
from tests.equipment.emulators.google.cloud import LOSE_REPLY
from tests.equipment.emulators.google.fixtures import google_store, identity, key_material, read_secret
from tests.equipment.emulators.google.server import google_emulator

DAY = 86400


class Killed(BaseException):
    pass


class Host(DirectoryStorage):
    """A directory, and brains that keep the credential file that they were started with."""

    def __init__(self, directory, cloud):
        super().__init__(directory)
        self.directory, self.cloud = directory, cloud
        self.running, self.deploys, self.deploy_works = {}, 0, True
        self.moments_left = None
        cloud.put("KEY", "default")

    def moment(self):
        if self.moments_left is not None:
            self.moments_left -= 1
            if self.moments_left < 0:
                raise Killed

    def read(self, names):
        containers = {name: credential_markers(entries) for name, entries in self.running.items()}
        return replace(super().read(names), containers=containers)

    def write(self, updates):
        overtaken = super().write(updates)
        self.moment()
        return overtaken

    def deploy(self, names, *, emergency=False):
        self.moment()
        if not self.deploy_works:
            return DeployResult(failure="the brain exited")
        self.deploys += 1
        self.running.update({name: self.entries(name) for name in names})
        self.moment()
        return DeployResult()

    def entries(self, name="a"):
        return dotenv_values(self.directory / f"{name}.env")

    def key_id(self, name="a"):
        return json.loads(Path(self.entries(name)[KEY_PATH]).read_text())["private_key_id"]

    def works(self, name="a"):
        return read_secret(self.cloud, Path(self.running[name][KEY_PATH]).read_text(), "KEY") == "default"

    def run(self, *identities, **options):
        job = Job(identities or [identity(self.cloud, "a")], {"google": {"token": self.cloud.token}}, **options)
        return provision(job, self, lambda location, operator_auth: Mortal(google_store(self.cloud), self))

    def rotate(self, *identities, **options):
        return self.run(*identities, rotate=True, deploy=True, **options)

    def files(self):
        return {path: path.read_bytes() for path in self.directory.rglob("*") if path.is_file()}


class Mortal:
    """A store whose process can die before or after any call."""

    def __init__(self, store, host):
        self._store, self._host = store, host

    def __getattr__(self, name):
        def call(*arguments, **options):
            self._host.moment()
            result = getattr(self._store, name)(*arguments, **options)
            self._host.moment()
            return result

        return self._store.recognise if name == "recognise" else call


@pytest.fixture
def fresh(tmp_path, cloud):
    return Host(tmp_path / "secrets", cloud)


@pytest.fixture
def host(fresh):
    fresh.run()
    fresh.deploy(["a"])
    return fresh


def test_twelve_runs_leave_one_key_in_private_files(cloud, fresh):
    outcomes = [fresh.run() for _ in range(12)]
    assert [bool(report.actions()) for report in outcomes] == [True] + [False] * 11
    assert list(cloud.account("brain-a").keys) == [fresh.key_id()]
    assert {stat.S_IMODE(path.stat().st_mode) for path in fresh.files()} == {0o600}
    assert sorted(path.name for path in fresh.files()) == sorted(["a.env", "identities.json", f"{fresh.key_id()}.json"])
    assert not any(secret in repr(outcomes) for secret in key_material(cloud))
    assert cloud.token.encode() not in b"".join(fresh.files().values())


@pytest.mark.parametrize("options", [{}, {"rotate": True, "deploy": True}, {"rotate": True, "emergency": True}])
def test_check_mode_changes_nothing(cloud, host, options):
    before, cloud.calls[:] = host.files(), []
    report = host.run(identity(cloud, "a"), identity(cloud, "b"), check=True, **options)
    assert report.delivered == (["a", "b"] if options else ["b"])
    assert (cloud.writes(), host.files(), host.deploys) == ([], before, 1)


def test_rotation_disables_the_old_key_and_a_later_run_deletes_it(cloud, host):
    old = host.key_id()
    assert not host.rotate().errors
    assert host.works()
    assert cloud.active_keys("brain-a") == [host.key_id()] != [old]
    assert old in cloud.account("brain-a").keys
    assert host.run().actions() == [f"a: delete credential {old}"]
    assert not any(old in path.name for path in host.files())


def test_twelve_rotations_stay_under_the_key_limit(cloud, host):
    assert not any(host.rotate().errors for _ in range(12))
    assert len(cloud.account("brain-a").keys) == 2


def test_a_rotation_killed_at_any_moment_leaves_a_working_brain_and_is_finished(cloud, host, monkeypatch):
    write_file = credential_files.write_file
    monkeypatch.setattr(credential_files, "write_file", lambda *arguments: (write_file(*arguments), host.moment()))
    for moments in count():
        old, deploys, host.moments_left = host.key_id(), host.deploys, moments
        try:
            host.rotate()
            break
        except Killed:
            finished = host.moments_left == -1 and cloud.active_keys("brain-a") == [host.key_id()] != [old]
            host.moments_left = None
        assert host.works(), moments
        assert not host.rotate().errors
        assert host.works(), moments
        assert cloud.active_keys("brain-a") == [host.key_id()] != [old], moments
        assert finished or host.deploys == deploys + 1, moments
        assert not any(path.name == "pending.json" for path in host.files())
    assert moments > 15


@pytest.mark.parametrize("first_time", [True, False], ids=["provisioning", "rotation"])
def test_any_one_lost_reply_ends_with_one_active_key(cloud, fresh, first_time):
    host = fresh
    for position in count():
        name = f"n{position}"
        one = identity(cloud, name)
        if not first_time:
            host.run(one)
            host.deploy([name])
        cloud.calls.clear()
        cloud.script("*", *[None] * position, LOSE_REPLY)
        report = host.run(one) if first_time else host.rotate(one)
        if len(cloud.calls) <= position:
            break
        assert first_time or host.works(name)
        if report.errors:
            assert not host.rotate(one).errors
        assert cloud.active_keys(f"brain-{name}") == [host.key_id(name)]
    assert position > 7


def test_two_newcomers_after_a_lost_reply_are_reported_and_left_alone(cloud, host):
    cloud.script("CreateServiceAccountKey", LOSE_REPLY)
    assert "Run again" in host.rotate().errors[0]
    cloud.add_key("brain-a")
    assert any("no telling which" in line for line in host.rotate().warnings)
    assert len(cloud.active_keys("brain-a")) == 3


def test_an_orphan_that_shows_up_late_is_still_retired(cloud, host):
    cloud.hide_keys = True
    cloud.script("CreateServiceAccountKey", LOSE_REPLY)
    host.rotate()
    host.rotate()
    for key in cloud.account("brain-a").keys.values():
        key.hidden = False
    host.run()
    assert cloud.active_keys("brain-a") == [host.key_id()]


def test_a_new_key_that_the_store_does_not_list_yet_is_kept(cloud, fresh):
    cloud.hide_keys = True
    fresh.run()
    assert not fresh.run().actions()
    assert cloud.active_keys("brain-a") == [fresh.key_id()]


def test_the_old_key_stays_until_the_new_one_authenticates(cloud, host):
    old, cloud.key_lag = host.key_id(), 1000
    assert "not delivered" in host.rotate().errors[0]
    assert (host.key_id(), host.deploys, host.works()) == (old, 1, True)
    cloud.key_lag = cloud.policy_lag = 5
    assert not host.rotate().errors
    assert cloud.active_keys("brain-a") == [host.key_id()] != [old]


def test_the_old_key_stays_while_a_failed_deploy_leaves_a_container_on_it(cloud, host):
    host.deploy_works = False
    assert len(host.rotate().errors) == 2
    assert host.works()
    assert not host.run().actions()
    host.deploy_works = True
    host.rotate()
    assert cloud.calls.count("CreateServiceAccountKey") == 2
    assert cloud.active_keys("brain-a") == [host.key_id()]


def test_a_run_that_another_overtakes_takes_its_key_back(cloud, host, monkeypatch):
    write = host.write

    def overtake(updates):
        if updates["a"].pending:
            monkeypatch.undo()
            cloud.account("brain-a").keys[updates["a"].pending.id].hidden = True
            host.rotate()
            cloud.account("brain-a").keys[updates["a"].pending.id].hidden = False
        return write(updates)

    monkeypatch.setattr(host, "write", overtake)
    assert "another run" in host.rotate().errors[0]
    assert host.works()
    assert cloud.active_keys("brain-a") == [host.key_id()]


def test_older_than_rotates_only_old_keys(cloud, host):
    both = identity(cloud, "a"), identity(cloud, "b")
    host.run(*both)
    cloud.account("brain-b").keys[host.key_id("b")].created -= 91 * DAY
    assert host.rotate(*both, older_than=90).delivered == ["b"]


def test_an_emergency_revokes_first_and_fails_while_a_container_has_the_key(cloud, host):
    old, host.deploy_works, cloud.calls[:] = host.key_id(), False, []
    assert "still has the revoked credential" in host.rotate(emergency=True).errors[1]
    assert cloud.writes() == ["DisableServiceAccountKey", "CreateServiceAccountKey"]
    assert cloud.active_keys("brain-a") == [host.key_id()] != [old]
    host.deploy_works = True
    assert not host.rotate(emergency=True).errors
    assert host.works()


def test_an_emergency_does_not_pretend_to_revoke_a_key_that_the_store_hides(cloud, host):
    cloud.account("brain-a").keys[host.key_id()].hidden = True
    assert "was not revoked" in host.rotate(emergency=True).errors[0]


def test_foreign_keys_are_reported_and_never_touched_even_at_the_limit(cloud, host):
    for _ in range(9):
        cloud.add_key("brain-a")
    report = host.rotate(identity(cloud, "a", impersonator="user:a@example.com"))
    assert "has 10 keys, and Google allows 10" in report.errors[0]
    assert "did not make" in report.warnings[0]
    assert (len(cloud.active_keys("brain-a")), cloud.account("brain-a").policy.grants()) == (10, set())


@pytest.mark.parametrize("damage", ["missing", "empty", "corrupt", "cut", "foreign", "deleted", "disabled", "expired"])
def test_a_key_that_cannot_work_is_replaced(cloud, host, damage):
    old, path = host.key_id(), Path(host.entries()[KEY_PATH])
    keys, fields = cloud.account("brain-a").keys, json.loads(path.read_text())
    cloud.add_account("someone-else")
    {
        "missing": path.unlink,
        "empty": lambda: path.write_text(""),
        "corrupt": lambda: path.write_bytes(b"\xff{"),
        "cut": lambda: path.write_text(json.dumps({**fields, "private_key": fields["private_key"][:300]})),
        "foreign": lambda: path.write_text(cloud.add_key("someone-else")),
        "deleted": keys.clear,
        "disabled": lambda: setattr(keys[old], "disabled", True),
        "expired": lambda: setattr(keys[old], "expires", 1000),
    }[damage]()
    assert host.run(deploy=True).delivered == ["a"]
    assert host.works()
    assert cloud.active_keys("brain-a") == [host.key_id()]
    assert len(cloud.active_keys("someone-else")) == (damage == "foreign")


def test_the_old_tools_files_are_taken_on_as_they_are(cloud, fresh, tmp_path):
    cloud.add_account("brain-a")
    (key := tmp_path / "key.json").write_text(cloud.add_key("brain-a"))
    fresh.directory.mkdir()
    text = f"# mine\nOWN=1\nBINABIK_SECRETS_BACKEND=google\nGOOGLE_SECRETS_PROJECT=acme-dev\n{KEY_PATH}={key}\n"
    (fresh.directory / "a.env").write_text(text)
    fresh.deploy(["a"])
    assert not fresh.run().delivered
    fresh.run(rotate=True)
    assert fresh.works()
    fresh.run(deploy=True)
    assert cloud.active_keys("brain-a") == [fresh.key_id()]
    assert (fresh.directory / "a.env").read_text().startswith("# mine\nOWN=1\n")


@pytest.mark.parametrize("ban", [failures.LEGACY_BAN, failures.MANAGED_BAN])
def test_where_keys_are_forbidden_a_named_principal_gets_a_grant_and_the_remaining_steps(cloud, fresh, ban):
    cloud.constraints.add(ban)
    assert "identity.impersonator" in fresh.run().steps[0]
    one, email = identity(cloud, "a", impersonator="user:a@example.com"), cloud.email("brain-a")
    report = fresh.run(one)
    assert cloud.account("brain-a").policy.grants() == {("roles/iam.serviceAccountTokenCreator", one.impersonator, "")}
    assert f"--impersonate-service-account={email}" in report.steps[1]
    assert (report.errors, [path.name for path in fresh.files()]) == ([], ["identities.json"])
    assert fresh.run(one).actions() == fresh.run(one, check=True).actions() == []

    supplied = fresh.directory / "keys/a/supplied.json"
    assert str(supplied) in report.steps[2]
    url = f"{cloud.rest_url}/v1/projects/-/serviceAccounts/{email}:generateAccessToken"
    supplied.write_text(json.dumps({"type": "impersonated_service_account", "service_account_impersonation_url": url}))
    assert fresh.run(one).delivered == ["a"]
    assert Path(fresh.entries()[KEY_PATH]).read_text() == supplied.read_text()
    assert not fresh.run(one).actions()


def test_a_rotation_that_policy_forbids_fails_and_keeps_the_key(cloud, host):
    cloud.constraints.add(failures.LEGACY_BAN)
    assert "was not rotated" in host.rotate().errors[0]
    assert host.works()


def test_a_disabled_account_is_named_at_once_and_stays_disabled(cloud, host):
    cloud.account("brain-a").disabled = True
    assert "is disabled" in host.rotate().errors[0]
    assert (cloud.waited, len(cloud.account("brain-a").keys), cloud.account("brain-a").disabled) == (0, 1, True)


def test_on_a_google_vm_there_is_no_file(cloud, fresh):
    one = identity(cloud, "a", credential="vm")
    assert "Attach brain-a@" in fresh.run(one).steps[0]
    assert fresh.entries() == {"BINABIK_SECRETS_BACKEND": "google", "GOOGLE_SECRETS_PROJECT": "acme-dev"}
    assert (cloud.active_keys("brain-a"), fresh.run(one).actions()) == ([], [])


def test_a_former_accounts_key_is_disabled_once_the_brain_has_moved(cloud, host):
    moved = identity(cloud, "a", account="brain-other")
    assert host.run(moved).unfinished
    assert host.works()
    host.deploy(["a"])
    host.run(moved)
    assert (cloud.active_keys("brain-a"), host.works()) == ([], True)


def test_a_former_account_elsewhere_is_named_and_its_server_is_not_contacted(cloud, fresh):
    with google_emulator(token=cloud.token) as elsewhere:
        provision(Job([identity(elsewhere, "a", account="brain-old")], {"google": {"token": cloud.token}}), fresh)
        elsewhere.calls.clear()
        job = Job([identity(cloud, "a")], {"google": {"token": cloud.token}})
        assert "Remove its former account" in provision(job, fresh).steps[0]
        assert elsewhere.calls == []


def test_an_absent_instance_loses_its_account_once_its_container_is_gone(cloud, host):
    other = identity(cloud, "b")
    assert host.run(other, absent={"a": identity(cloud, "a")}).unfinished
    assert host.works()
    del host.running["a"]
    host.run(other, absent={"a": identity(cloud, "a")})
    assert list(cloud.accounts) == [cloud.email("brain-b")]
    assert (host.entries(), (host.directory / "keys/a").exists()) == ({}, False)
    assert not host.run(other, absent={"a": identity(cloud, "a")}).actions()


def test_a_brain_can_be_renamed_in_one_go(cloud, host):
    renamed = identity(cloud, "b", "rap-a")
    assert host.run(renamed, absent={"a": identity(cloud, "a")}).delivered == ["b"]
    del host.running["a"]
    host.run(renamed, absent={"a": identity(cloud, "a")})
    assert list(cloud.accounts) == [cloud.email("brain-b")]


def test_a_robots_account_is_made_by_the_host_and_given_a_key_on_the_robot(cloud, fresh, tmp_path):
    brain, robots_own = identity(cloud, "a", robot=True).principals()
    assert "provision-identity" in fresh.run(brain).steps[0]
    job = Job([robots_own], {"google": {"token": cloud.token}}, rotate=True)
    for active in (1, 2, 2):
        assert not provision(job, DirectoryStorage(tmp_path / "robot")).errors
        assert len(cloud.active_keys("robot-rap-a")) == active
    assert not fresh.run(brain).actions()


def test_records_of_a_newer_release_are_refused(host):
    (host.directory / "identities.json").write_text('{"format": 99}')
    with pytest.raises(BrainError, match="newer"):
        host.run()


def test_an_emergency_ends_access_tokens_and_keys_that_the_thief_made(cloud, host):
    headers = {"authorization": f"Bearer {cloud.access_token('brain-a')}"}
    request = SimpleNamespace(name=f"projects/{cloud.project}/secrets/KEY/versions/1")
    cloud.add_key("brain-a")
    cloud.serve("AccessSecretVersion", str, request, headers)
    cloud.calls.clear()
    assert not host.rotate(emergency=True, end_tokens=True).errors
    assert cloud.writes()[0] == "DisableServiceAccountKey"
    with pytest.raises(failures.Failure, match="invalid authentication"):
        cloud.serve("AccessSecretVersion", str, request, headers)
    assert host.works() and list(cloud.account("brain-a").keys) == [host.key_id()]
    assert [path.stem for path in (host.directory / "keys/a").iterdir()] == [host.key_id()]


def test_an_emergency_disables_an_account_that_has_no_key(cloud, fresh):
    one = identity(cloud, "a", credential="vm")
    fresh.run(one)
    assert "was disabled" in fresh.rotate(one, emergency=True, end_tokens=True).errors[0]
    assert cloud.account("brain-a").disabled


def test_the_key_files_of_an_account_that_was_deleted_elsewhere_are_removed(cloud, host):
    cloud.delete_account(cloud.email("brain-a"))
    assert not host.run(deploy=True).errors
    assert [path.stem for path in (host.directory / "keys/a").iterdir()] == [host.key_id()]


def test_a_robots_account_goes_with_its_last_brain(cloud, fresh):
    a, b = (identity(cloud, name, "rap-1", robot=True, shared=True) for name in "ab")
    fresh.run(a, b)
    fresh.run(b, absent={"a": a})
    assert sorted(cloud.accounts) == [cloud.email("brain-b"), cloud.email("robot-rap-1")]
    other = identity(cloud, "c")
    assert "robot__rap-1__*" in fresh.run(other, absent={"b": b}).notes[0]
    assert list(cloud.accounts) == [cloud.email("brain-c")]
