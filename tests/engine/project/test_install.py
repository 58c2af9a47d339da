"""The main job, run from each way of installing, outside the checkout."""

import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from tests.support.playbooks import ansible_environment, write_inventory

CHECKOUT = Path(__file__).parents[3]
SHIPPED = (
    "plugins",
    "roles",
    "playbooks",
    "meta",
    "docs",
    "tests",
    "galaxy.yml",
    "pyproject.toml",
    "README.md",
    "COPYING",
)
UV = [sys.executable, "-m", "uv"]


def run(*command, **options):
    done = subprocess.run(command, capture_output=True, text=True, check=False, stdin=subprocess.DEVNULL, **options)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


@pytest.fixture
def repository(tmp_path):
    """The working tree as a git repository of its own, so that uncommitted work is tested too."""
    copy = tmp_path / "brain"
    copy.mkdir()
    for name in SHIPPED:
        if (CHECKOUT / name).is_dir():
            shutil.copytree(CHECKOUT / name, copy / name, ignore=shutil.ignore_patterns("__pycache__"))
        else:
            shutil.copy(CHECKOUT / name, copy)
    git = ["git", "-C", copy, "-c", "user.name=test", "-c", "user.email=test@localhost", "-c", "commit.gpgsign=false"]
    for arguments in (["init"], ["add", "."], ["commit", "-m", "Test"]):
        run(*git, *arguments)
    return copy


def from_wheel(repository, tools, environ):
    run(*UV, "build", "--python", sys.executable, repository)
    run(*UV, "pip", "install", "--python", tools / "python", *repository.glob("dist/*.whl"))


def from_pip_and_git(repository, tools, environ):
    # uv only spares pip the download of the dependencies.
    run(*UV, "pip", "install", "--python", tools / "python", "-r", repository / "pyproject.toml", "pip")
    run(tools / "python", "-m", "pip", "install", f"git+{repository.as_uri()}")


def from_galaxy_tarball(repository, tools, environ):
    run(*UV, "pip", "install", "--python", tools / "python", "ansible-core")
    run(tools / "ansible-galaxy", "collection", "build", cwd=repository, env=environ)
    run(tools / "ansible-galaxy", "collection", "install", "--offline", *repository.glob("*.tar.gz"), env=environ)


def from_galaxy_and_git(repository, tools, environ):
    run(*UV, "pip", "install", "--python", tools / "python", "ansible-core")
    run(tools / "ansible-galaxy", "collection", "install", "--offline", f"git+{repository.as_uri()}", env=environ)


@pytest.mark.parametrize("install", [from_wheel, from_pip_and_git, from_galaxy_tarball, from_galaxy_and_git])
def test_site_runs(install, repository, host, robot, tmp_path):
    tools, environ = tmp_path / "venv" / "bin", ansible_environment(host.directory)
    run(*UV, "venv", "--python", sys.executable, tools.parent)
    install(repository, tools, environ)
    shutil.rmtree(repository)

    instances = [{"name": "a", "robot": robot, "robot_id": "a", "memory": "none"}]
    inventory = write_inventory(host.directory, host.variables(instances=instances))
    output = run(tools / "ansible-playbook", "-v", "-i", inventory, "binabik.brain.site", cwd=tmp_path, env=environ)
    assert "brainctl was not installed" not in output
    host.wait_ready("a")
    (brainctl,) = host.shared.glob("brainctl/*/bin/brainctl")
    assert str(host.port("a")) in run(brainctl, "ls")
    if install in (from_wheel, from_pip_and_git):
        assert "rollback" in run(tools / "brainctl", "--help")
        assert "--project-id" in run(tools / "provision-identity", "provision", "--help")
