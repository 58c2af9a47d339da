"""Install the collection, editable, and its test tools in .venv. Needs only the standard library, and no root."""

from __future__ import annotations

import importlib.util
import os
import shutil
import subprocess
import sys
import tempfile
import venv
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
VENV = ROOT / ".venv"
PYTHON = VENV / "bin" / "python"
COLLECTION_LINK = ROOT / ".dev" / "ansible_collections" / "binabik" / "brain"
PROJECT = ["--editable", f"{ROOT}[test]"]
OLDEST = (3, 11)


def main() -> None:
    if sys.version_info < OLDEST:
        sys.exit(f"Python 3.11 or later is needed, and {sys.executable} is older. Try: make PYTHON=python3.11 ...")
    print("Installing the collection and its tools in .venv", flush=True)
    if not COLLECTION_LINK.is_symlink():
        COLLECTION_LINK.parent.mkdir(parents=True, exist_ok=True)
        COLLECTION_LINK.symlink_to("../../..")
    if not PYTHON.exists():
        venv.create(VENV, symlinks=True, clear=True)
    if not (VENV / "bin" / "pip").exists():
        install_pip()
    if not install_with_uv():
        # uv does not read pip's configuration, which may name the only index that this machine reaches.
        print("uv could not install them; trying pip", flush=True)
        run(PYTHON, "-m", "pip", "install", "--quiet", *PROJECT)


def install_with_uv() -> bool:
    uv = VENV / "bin" / "uv"
    try:
        if not uv.exists():
            run(PYTHON, "-m", "pip", "install", "--quiet", "--disable-pip-version-check", "uv")
        run(uv, "pip", "install", "--quiet", "--python", PYTHON, *PROJECT)
    except subprocess.CalledProcessError:
        return False
    return True


def install_pip() -> None:
    if importlib.util.find_spec("ensurepip"):
        run(PYTHON, "-m", "ensurepip", "--default-pip")
        return
    if not shutil.which("apt-get"):
        sys.exit("This Python has no ensurepip. Install your system's package for venv and pip, then run make again.")
    with tempfile.TemporaryDirectory() as scratch:
        wheel = fetch_debian_pip(Path(scratch))
        run(PYTHON, wheel / "pip", "install", "--quiet", "--no-index", wheel)


def fetch_debian_pip(scratch: Path) -> Path:
    """Debian and Ubuntu package pip apart from Python. With package lists of its own, any account can download it."""
    (scratch / "partial").mkdir()
    private = [f"-oDir::State::Lists={scratch}", f"-oDir::Cache={scratch}", "-oAPT::Sandbox::User=root"]
    subprocess.run(["apt-get", "-qq", *private, "update"], check=False, stderr=subprocess.DEVNULL)
    run("apt-get", "-qq", *private, "download", "python3-pip-whl", "ca-certificates", cwd=scratch)
    for package in scratch.glob("*.deb"):
        run("dpkg-deb", "--extract", package, scratch / "tree")
    if not Path("/etc/ssl/certs/ca-certificates.crt").exists():
        # Debian's pip trusts only the system's authorities, and the smallest installations have none.
        bundle = VENV / "authorities.pem"
        bundle.write_bytes(b"\n".join(path.read_bytes() for path in scratch.glob("tree/usr/share/ca-cert*/*/*.crt")))
        os.environ.setdefault("PIP_CERT", str(bundle))
    return next(scratch.glob("tree/usr/share/python-wheels/pip-*.whl"))


def run(*command: str | Path, cwd: Path = ROOT) -> None:
    subprocess.run(command, check=True, cwd=cwd, stdout=subprocess.DEVNULL)


if __name__ == "__main__":
    try:
        main()
    except subprocess.CalledProcessError as error:
        sys.exit(f"Could not set up .venv: `{' '.join(map(str, error.cmd))}` failed.")
