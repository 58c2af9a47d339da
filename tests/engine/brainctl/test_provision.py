"""Against the Google emulator on loopback, with a stand-in for gcloud."""

import sys
from pathlib import Path

import pytest
from dotenv import dotenv_values

from ansible_collections.binabik.brain.plugins.plugin_utils.brainctl.main import provision_identity
from tests.equipment.emulators.google.failures import LEGACY_BAN
from tests.equipment.emulators.google.fixtures import key_material, read_secret
from tests.support.brainctl import brainctl, in_process
from tests.support.relay import relay


@pytest.fixture
def shell(cloud, tmp_path):
    """The only gcloud on this PATH is the stand-in."""
    gcloud = tmp_path / "gcloud"
    gcloud.write_text(f'#!/bin/sh\n[ "$*" = "auth print-access-token" ] && echo {cloud.token}\n')
    gcloud.chmod(0o755)
    return {"PATH": str(tmp_path), "BINABIK_GOOGLE_URL": cloud.url}


def key_in(env_file):
    return Path(dotenv_values(env_file)["GOOGLE_APPLICATION_CREDENTIALS"]).read_text()


def test_provision_uses_the_running_robot_id_remembers_the_project_and_rotates(host, cloud, shell, robot):
    host.environ.update(shell)
    cloud.put("robot__rap-1__ANTHROPIC_API_KEY", "own")
    up, secrets = ("up", "main", "--robot", robot, "--no-memory", "--robot-id"), host.root / "secrets/main.env"
    brainctl(host, *up, "rap-1").ok()
    before = host.ids()
    brainctl(host, "provision", "main", "--project-id", cloud.project, "--dry-run").ok()
    assert not secrets.exists()
    runs = [brainctl(host, "provision", "main", "--project-id", cloud.project).ok()]
    assert read_secret(cloud, key_in(secrets), "robot__rap-1__ANTHROPIC_API_KEY") == "own"
    assert host.ids() == before
    assert "reads only the secrets of rap-1" in brainctl(host, *up, "rap-2").err

    with relay(host.shared, cloud.rest_url):
        brainctl(host, *up, "rap-1").ok()
        first = cloud.active_keys("brain-main")
        runs.append(brainctl(host, "provision", "main", "--restart", "--token", cloud.token, PATH="").ok())
    assert len(cloud.active_keys("brain-main")) == 1
    assert cloud.active_keys("brain-main") != first
    assert "1 from store" in host.logs("main")

    own = secrets.read_text()
    runs.append(brainctl(host, "provision", "main", "--kind", "robot", "--json").ok())
    assert runs[-1].json["identities"]["rap-1"]["account"].startswith("robot-rap-1@")
    assert secrets.read_text() == own
    written = "".join(path.read_text() for path in (host.shared / "state").rglob("*.json*"))
    assert not [secret for secret in key_material(cloud) if secret in written + repr(runs)]


def test_provision_identity_defaults_to_a_robot_and_edits_its_env_file(cloud, shell, tmp_path):
    cloud.put("site__hamburg__GROQ_API_KEY", "site's")
    (env_file := tmp_path / "r1.env").write_text("# mine\nROBOT_ID=rap-1\n")
    words = ["provision", "--robot-id", "rap-1", "--directory", tmp_path / "keys", "--env-file", env_file]
    assert "--project-id: is required" in in_process(words, shell, provision_identity).err
    first = ["--project-id", cloud.project, "--site-id", "hamburg"]
    assert "gcloud is not installed" in in_process([*words, *first], {**shell, "PATH": ""}, provision_identity).err
    in_process([*words, *first], shell, provision_identity).ok()
    key = key_in(env_file)
    in_process(words, {**shell, "PATH": "", "BINABIK_OPERATOR_TOKEN": cloud.token}, provision_identity).ok()
    assert key_in(env_file) != key
    assert read_secret(cloud, key_in(env_file), "site__hamburg__GROQ_API_KEY") == "site's"
    assert env_file.read_text().startswith("# mine\nROBOT_ID=rap-1\n")
    assert len(cloud.active_keys("robot-rap-1")) == 2
    in_process([*words, "--no-rotate"], shell, provision_identity).ok()
    assert len(cloud.active_keys("robot-rap-1")) == 1


def test_missing_libraries_come_with_the_command_that_installs_them(host, shell, monkeypatch):
    monkeypatch.setitem(sys.modules, "google.cloud.iam_admin_v1", None)
    monkeypatch.setattr(sys, "path", list(sys.path))
    done = brainctl(host, "provision", "main", "--project-id", "acme-dev", BRAINCTL_INSTALLED="{}", **shell)
    assert done.rc == 1
    assert f"pip install --target {host.shared}/brainctl/{host.prefix}/extras google-cloud-iam" in done.err


def test_where_keys_are_forbidden_it_prints_the_gcloud_commands(host, cloud, shell):
    cloud.constraints.add(LEGACY_BAN)
    done = brainctl(host, "provision", "main", "--project-id", cloud.project, **shell).ok()
    assert "--impersonator" in done.out
    done = brainctl(host, "provision", "main", "--impersonator", "user:a@example.com", **shell).ok()
    assert f"--impersonate-service-account={cloud.email('brain-main')}" in done.out
    assert not (host.root / "secrets/main.env").exists()


def test_a_second_brain_on_one_robot_gets_an_identity(host, cloud, shell):
    def provision(name, *flags):
        return brainctl(host, "provision", name, "--robot-id", "rap-1", "--project-id", cloud.project, *flags, **shell)

    provision("main").ok()
    assert "--shared" in provision("lab", "--no-shared").err
    assert "shares the secrets of robot rap-1 with main" in provision("lab").ok().err
    provision("third", "--shared").ok()
    provision("main").ok()
    assert [len(cloud.active_keys(f"brain-{name}")) for name in ("main", "lab", "third")] == [1, 1, 1]
