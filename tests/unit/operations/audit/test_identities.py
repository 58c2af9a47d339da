import json
import time
from dataclasses import replace
from types import SimpleNamespace

import pytest

from ansible_collections.binabik.brain.plugins.module_utils._operations.audit import identities
from ansible_collections.binabik.brain.plugins.module_utils._operations.audit.identities import Auditor
from ansible_collections.binabik.brain.plugins.module_utils._operations.audit.report import AuditReport, document
from ansible_collections.binabik.brain.plugins.module_utils._operations.identity.credentials import credential_markers
from ansible_collections.binabik.brain.plugins.module_utils._operations.identity.directory_storage import (
    DirectoryStorage,
)
from ansible_collections.binabik.brain.plugins.module_utils._operations.identity.job import Job
from ansible_collections.binabik.brain.plugins.module_utils._operations.identity.provision import provision
from ansible_collections.binabik.brain.plugins.module_utils._secret_backends.connect import open_store
from tests.equipment.emulators.google import fixtures as google
from tests.equipment.emulators.google.server import google_emulator
from tests.equipment.emulators.infisical.server import InfisicalEmulator
from tests.support import infisical


class Fleet:
    """Two provisioned identities, `acme` and `beta`, whose credentials are in real files."""

    def __init__(self, directory, identities, token, opener=open_store):
        self.directory, self.identities, self.opener = directory, identities, opener
        self.storage, self.operator_auth = DirectoryStorage(directory, "lab1"), {identities[0].store: {"token": token}}
        self.containers = {}
        assert self.provision().errors == []

    def provision(self, **options):
        return provision(Job(self.identities, self.operator_auth, **options), self, self.opener)

    def read(self, names):
        return replace(self.storage.read(names), containers=self.containers)

    def write(self, updates):
        return self.storage.write(updates)

    def start_acme(self):
        self.containers = {"acme": credential_markers(self.read(["acme"]).instances["acme"].entries)}

    def audit(self, max_age=90):
        auditor = Auditor(self.read(["acme", "beta"]), self.operator_auth, self.identities, max_age, self.opener)
        report = AuditReport(entries=auditor.audit(self.identities))
        return {**report.as_dict(), "report": report.lines()}

    def findings(self, **options):
        return [(finding["subject"], finding["check"]) for finding in self.audit(**options)["findings"]]


class OnInfisical(Fleet):
    def __init__(self, directory, server):
        self.server = server
        server.add_project("fleet")
        for robot in ("acme", "beta"):
            server.put("fleet", f"robot__rap-{robot}__KEY", f"provider-key-of-{robot}")
        super().__init__(
            directory, [infisical.identity(server, name, f"rap-{name}") for name in ("acme", "beta")], server.token
        )

    def secrets(self):
        return [
            *self.server.tokens,
            *(one.value for each in self.server.identities.values() for one in each.auth.secrets),
        ]

    def widen(self):
        infisical.grant_role(self.server, "brain-acme", "admin")

    def store(self):
        return infisical.store(self.server)


class OnGoogle(Fleet):
    def __init__(self, directory, cloud):
        self.cloud = cloud
        identities = [google.identity(cloud, name) for name in ("acme", "beta")]
        super().__init__(directory, identities, cloud.token, lambda *_: self.store())

    def secrets(self):
        return google.key_material(self.cloud)

    def widen(self):
        member = f"serviceAccount:brain-acme@{self.cloud.project}.iam.gserviceaccount.com"
        self.cloud.policy.bind("roles/secretmanager.admin", member)

    def store(self):
        return google.google_store(self.cloud)


@pytest.fixture(params=[(InfisicalEmulator, OnInfisical), (google_emulator, OnGoogle)], ids=["infisical", "google"])
def fleet(request, tmp_path):
    emulator, kind = request.param
    with emulator() as emulated:
        yield kind(tmp_path, emulated)


def row(report, name):
    return next(line for line in report["report"] if line.startswith(name)).split()


def test_a_sound_fleet_has_no_findings_and_the_report_no_secret(fleet):
    fleet.start_acme()
    report = fleet.audit()
    assert report["findings"] == []
    assert row(report, "acme")[2:] == ["brain-acme", "1", "0", "d", "allowed", "denied", "denied", "denied", "0"]
    for secret in (*fleet.secrets(), "provider-key-of"):
        assert secret not in json.dumps(report)


def test_a_wide_grant_shows_in_the_grants_and_in_every_proof(fleet):
    fleet.widen()
    report = fleet.audit()
    assert row(report, "acme")[6:10] == ["allowed", "ALLOWED", "ALLOWED", "ALLOWED"]
    assert {(one["subject"], one["check"]) for one in report["findings"]} == {("acme", "grant"), ("acme", "proof")}


def test_a_key_that_someone_else_made_is_found(fleet):
    store = fleet.store()
    stray = store.mint(store.inspect(fleet.identities)[1])
    (finding,) = fleet.audit()["findings"]
    assert (finding["subject"], finding["check"]) == ("beta", "unknown key") and stray.id in finding["text"]


def test_an_old_key_is_found(fleet, monkeypatch):
    later = time.time() + 91.5 * 86400
    monkeypatch.setattr(identities, "time", SimpleNamespace(time=lambda: later))
    assert fleet.findings() == [("acme", "key age"), ("beta", "key age")]
    assert fleet.findings(max_age=92) == []


def test_a_revoked_credential_is_found_and_not_tried(fleet):
    store = fleet.store()
    account = store.inspect(fleet.identities)[0]
    store.disable(account, account.credentials[0].id)
    assert fleet.findings() == [("acme", "credential")]
    assert row(fleet.audit(), "acme")[-5:-1] == ["unproven"] * 4


def test_another_brains_credential_in_the_file_is_found(fleet):
    (fleet.directory / "acme.env").write_text((fleet.directory / "beta.env").read_text())
    assert ("acme", "credential") in fleet.findings()


def test_a_container_left_on_the_old_key_is_found(fleet):
    fleet.start_acme()
    fleet.provision(rotate=True)
    assert fleet.findings() == [("acme", "old key"), ("acme", "credential")]


def test_a_missing_account_and_another_hosts_are_found(fleet):
    fleet.store().remove(fleet.identities[:1], owner="lab1", check=False)
    fleet.store().ensure(fleet.identities[1:], owner="lab2", check=False, take_over=["beta"])
    assert fleet.findings() == [("acme", "account"), ("beta", "account")]


def test_an_audit_without_a_token_does_not_pass(fleet):
    fleet.operator_auth = {}
    assert fleet.findings() == [("acme", "unchecked"), ("beta", "unchecked")]


def test_repeated_audits_write_nothing_and_lock_nobody_out(tmp_path):
    with InfisicalEmulator() as server:
        fleet = OnInfisical(tmp_path, server)
        fleet.widen()
        beta = server.identity("brain-beta").auth
        beta.lockout = beta.secrets[0].revoked = True
        writes = server.writes
        for _ in range(4):
            assert ("beta", "credential") in fleet.findings()
        assert (server.writes, server.failed_logins) == (writes, 0)


def test_a_host_that_gave_no_report_is_a_finding():
    audit = document({"lab1": {"identities": [], "findings": []}, "lab2": {"unreachable": True, "msg": "no route"}})
    assert audit["findings"] == 1 and "no route" in audit["hosts"]["lab2"]["findings"][0]["text"]


def test_an_enabled_old_version_and_an_unreplaced_leak_are_found(tmp_path):
    with google_emulator() as cloud:
        fleet, name = OnGoogle(tmp_path, cloud), "robot__rap-acme__KEY"
        cloud.put(name, "leaked")
        fleet.provision(rotate=True, emergency=True, end_tokens=True, compromised=True)
        assert fleet.findings() == [("acme", "leak")]
        cloud.put(name, "new")
        assert fleet.findings() == [("acme", "old version")]
        assert not fleet.provision(emergency=True, compromised=True, after_deploy=True).errors
        assert fleet.findings() == []


def test_an_account_that_outlived_its_brain_is_found(fleet):
    auditor = Auditor(fleet.read([]), fleet.operator_auth, [], 90, fleet.opener)
    fleet.store().remove(fleet.identities[:1], owner="lab1", check=False)
    [finding] = auditor.audit_removed(fleet.identities).findings
    assert finding.text.startswith("brain-beta still exists")
