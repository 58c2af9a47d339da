"""The steps that preparing a host plans. Molecule covers those that change the system."""

import getpass
import os
import platform
import pwd
import stat
import subprocess
from pathlib import Path

import pytest

from ansible_collections.binabik.brain.plugins.module_utils._base.errors import BrainError, Refused
from ansible_collections.binabik.brain.plugins.module_utils._operations.prepare import engine, packages
from ansible_collections.binabik.brain.plugins.module_utils._operations.prepare import prepare as preparing
from ansible_collections.binabik.brain.plugins.module_utils._operations.prepare.account import (
    account_steps,
    directory_steps,
)
from ansible_collections.binabik.brain.plugins.module_utils._operations.prepare.prepare import (
    Requirements,
    operator_steps,
    prepare,
)
from ansible_collections.binabik.brain.plugins.module_utils._settings.validate import parse_host

ME = getpass.getuser()


@pytest.fixture
def settings(tmp_path, monkeypatch):
    """A host whose engine answers and is not systemd's, so that only its directories can be missing."""
    monkeypatch.setattr(engine, "probe", lambda _: engine.EngineState.REACHABLE)
    monkeypatch.setattr(engine, "SYSTEMD", tmp_path / "no-systemd")
    monkeypatch.setattr(packages, "_library_error", lambda _: "")
    monkeypatch.delenv("DOCKER_HOST", raising=False)
    places = {name: str(tmp_path / "deep" / name) for name in ("root", "shared", "src")}
    return parse_host({**places, "user": ME, "tailscale_socket": ""})


def summaries(steps):
    return [step.summary for step in steps]


def test_check_mode_names_what_the_run_then_does_once(settings, tmp_path):
    planned = prepare(settings, Requirements(), check=True)
    assert not (tmp_path / "deep").exists()
    done = prepare(settings, Requirements(), check=False)
    assert (done.steps, done.changed, done.needs_root) == (planned.steps, True, False)
    for name in ("root/robots", "src", "shared/brain", "shared/pricing", "shared/recoveries"):
        assert (tmp_path / "deep" / name).is_dir()
    assert stat.S_IMODE((tmp_path / "deep/root/secrets").stat().st_mode) == 0o700
    assert prepare(settings, Requirements(), check=False).steps == []


def test_a_loose_secrets_directory_is_closed(settings, tmp_path):
    prepare(settings, Requirements(), check=False)
    (tmp_path / "deep/root/secrets").chmod(0o755)
    assert prepare(settings, Requirements(), check=False).steps == [f"make {tmp_path}/deep/root/secrets private"]
    assert stat.S_IMODE((tmp_path / "deep/root/secrets").stat().st_mode) == 0o700


def test_a_file_in_the_way_is_refused_before_any_change(settings, tmp_path):
    (tmp_path / "deep").mkdir()
    (tmp_path / "deep/src").write_text("mine")
    with pytest.raises(Refused, match="src: is not a directory"):
        prepare(settings, Requirements(), check=False)
    assert [path.name for path in (tmp_path / "deep").iterdir()] == ["src"]


@pytest.mark.parametrize(("installed", "installs"), [("/usr/bin/dockerd", False), (None, True)])
def test_docker_is_installed_only_where_there_is_none(settings, monkeypatch, tmp_path, installed, installs):
    monkeypatch.setattr(engine, "probe", lambda _: engine.EngineState.DOWN)
    monkeypatch.setattr(engine, "SNAP", tmp_path / "no-snap")
    monkeypatch.setattr(preparing, "find_program", lambda _: installed)
    monkeypatch.setattr(packages, "find_program", lambda name: name)
    monkeypatch.setattr(platform, "freedesktop_os_release", lambda: {"ID": "debian"})
    steps = prepare(settings, Requirements(), check=True).steps
    assert "start the Docker engine" in steps
    assert any("docker.io" in step for step in steps) == installs


@pytest.mark.parametrize(
    ("offered", "command", "added"),
    [
        ([], None, []),
        (["docker-buildx"], None, ["docker-buildx"]),
        (["docker-cli", "docker-buildx"], None, ["docker-cli", "docker-buildx"]),
        (["docker-cli", "docker-buildx"], "/usr/bin/docker", []),
    ],
)
def test_a_new_engine_comes_with_the_client_packages_on_offer(monkeypatch, offered, command, added):
    ran, shown = [], "".join(f"Package: {name}\n" for name in offered)
    monkeypatch.setattr(platform, "freedesktop_os_release", lambda: {"ID": "debian"})
    monkeypatch.setattr(packages, "find_program", lambda name: command if name == "docker" else name)
    monkeypatch.setattr(packages, "try_run", lambda *words, **_: subprocess.CompletedProcess(words, 0, shown))
    monkeypatch.setattr(packages, "run", lambda *words, **_: ran.extend(words))
    packages.install_steps(["docker.io"])[0].apply()
    assert ran[ran.index("--") + 1 :] == ["docker.io", *added]


def test_an_sdk_that_imports_and_then_fails_is_upgraded(monkeypatch, tmp_path):
    """A stand-in for the failure. The lab host's test has the real SDK beside the real libraries."""
    assert packages.missing_packages([], engine=False, builds=False) == []
    (tmp_path / "docker.py").write_text("def APIClient(*_, **__):\n    raise TypeError('unexpected keyword chunked')")
    monkeypatch.setenv("PYTHONPATH", str(tmp_path))
    assert packages.missing_packages([], engine=False, builds=False) == ["python3-docker"]


def test_root_installs_no_engine_for_an_account_that_has_its_own(settings, monkeypatch):
    monkeypatch.setattr(engine, "probe", lambda _: engine.EngineState.DOWN)
    monkeypatch.setattr(preparing, "find_program", lambda _: None)
    requirements = Requirements(directories=False, local=True, session_access=True)
    assert prepare(settings, requirements, check=True).steps == []


def test_an_engine_elsewhere_that_is_down_is_not_replaced(settings, monkeypatch, tmp_path):
    monkeypatch.setattr(engine, "probe", lambda _: engine.EngineState.DOWN)
    monkeypatch.setenv("DOCKER_HOST", f"unix://{tmp_path}/docker.sock")
    with pytest.raises(BrainError, match="No Docker engine answers at DOCKER_HOST"):
        prepare(settings, Requirements(), check=True)


def test_another_distribution_is_told_what_to_install(monkeypatch):
    monkeypatch.setattr(platform, "freedesktop_os_release", lambda: {"ID": "fedora", "PRETTY_NAME": "Fedora 41"})
    assert packages.install_steps([]) == []
    with pytest.raises(BrainError, match=r"Fedora 41.*Debian 12\+ and Ubuntu 22.04\+.*python3-docker"):
        packages.install_steps(["python3-docker"])


@pytest.mark.parametrize("name", ["--purge", "docker-ce*", "a b"])
def test_a_package_name_is_only_a_name(settings, name):
    with pytest.raises(BrainError, match="is not the name of a package"):
        prepare(settings, Requirements(packages=[name]), check=True)


def test_a_new_account_is_created_and_joins_the_group():
    assert summaries(account_steps("no-such-account", has_access=False)) == [
        "create the account no-such-account",
        "add no-such-account to the group docker",
    ]
    with pytest.raises(BrainError, match="cannot name a new account"):
        account_steps("-r", has_access=False)


def test_a_system_directory_is_never_given_away():
    with pytest.raises(Refused, match="/etc: belongs to the system"):
        directory_steps("nobody", {Path("/etc"): 0o755})


def test_only_a_directory_of_roots_changes_owner_and_nothing_in_it(tmp_path):
    (tmp_path / "brain.db").touch()
    if os.geteuid() == 0:
        (step,) = directory_steps("nobody", {tmp_path: 0o755})
        step.apply()
        assert (tmp_path.owner(), (tmp_path / "brain.db").owner()) == ("nobody", "root")
    owner = pwd.getpwuid(tmp_path.stat().st_uid).pw_name
    with pytest.raises(Refused, match=f"belongs to {owner}, and daemon cannot write"):
        directory_steps("daemon", {tmp_path: 0o755})


def test_the_operator_is_set_only_where_there_is_none(tailscale):
    tailscale.node.operator, tailscale.node.caller = "", "root"
    (step,) = operator_steps(tailscale.path, "ops", [])
    assert step.needs_root
    step.apply()
    assert tailscale.node.operator == "ops"
    assert operator_steps(tailscale.path, "another", []) == []


def test_a_locked_tailscale_says_why(tailscale):
    tailscale.node.operator, tailscale.node.caller, tailscale.node.locked = "", "root", True
    with pytest.raises(BrainError, match="config file is locked"):
        operator_steps(tailscale.path, "ops", [])[0].apply()
