"""Install peers under .cache/, apart from the project's own environment."""

import shutil
import subprocess
import sys
from importlib.metadata import version
from pathlib import Path

from .tool import Missing

_CACHE = Path(__file__).parents[2] / ".cache/peers"


def from_pypi(package: str, *more: str) -> tuple[Path, str]:
    """The bin directory of an environment that holds the package, and the package's version."""
    home = _CACHE / package
    python, stamp = home / "bin/python", home / "installed"
    wanted = " ".join([sys.version, *more])
    if not stamp.exists() or stamp.read_text() != wanted:
        print(f"  installing {package} in {home}", flush=True)
        _output(sys.executable, "-m", "venv", "--clear", "--without-pip", home)
        _output(sys.executable, "-m", "pip", "--python", python, "install", "--quiet", package, *more)
        stamp.write_text(wanted)
    return home / "bin", _output(python, "-c", f"from importlib.metadata import version; print(version({package!r}))")


def ansible() -> tuple[Path, str]:
    return from_pypi("ansible", f"ansible-core=={version('ansible-core')}", "requests")


def compose() -> tuple[list[str], str]:
    """The command for Compose 2 or later, and its version: the machine's own, or else conda-forge's."""
    home = _CACHE / "compose"
    if found := _find_compose(home):
        return found
    installer = next(filter(shutil.which, ("micromamba", "mamba", "conda")), None)
    if installer:
        print(f"  installing docker-compose in {home}", flush=True)
        _output(installer, "create", "-y", "-p", home, "--override-channels", "-c", "conda-forge", "docker-compose>=2")
    if found := _find_compose(home):
        return found
    raise Missing("install Compose 2 or later, or micromamba to fetch it")


def _find_compose(home: Path) -> tuple[list[str], str] | None:
    cached = [[str(path)] for path in home.rglob("docker-compose") if path.is_file()]
    for command in (["docker", "compose"], ["docker-compose"], *cached):
        try:
            found = _output(*command, "version", "--short").lstrip("v")
        except Missing:
            continue
        if not found.startswith("1."):
            # conda-forge's build calls itself "dev".
            packaged = (record.name.split("-")[2] for record in home.glob("conda-meta/docker-compose-*"))
            return command, next(packaged, found) if command in cached else found
    return None


def _output(*command: str | Path) -> str:
    try:
        return subprocess.run(command, capture_output=True, text=True, check=True).stdout.strip()
    except subprocess.CalledProcessError as error:
        raise Missing(error.stderr.strip()[-300:]) from error
    except OSError as error:
        raise Missing(str(error)) from error
