"""Run the playbook tests on the newest ansible-core, which needs a newer Python than the oldest that we support."""

from __future__ import annotations

import shutil
import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
HOME = ROOT / ".cache" / "newest"
PYTHON = (3, 13)
TEST_TOOLS = ("pytest", "pytest-timeout", "hypothesis", "cel-expr-python", "wcmatch")


def can_run() -> bool:
    return sys.version_info >= PYTHON or shutil.which("micromamba") is not None


def _interpreter() -> Path:
    if sys.version_info >= PYTHON:
        return Path(sys.executable)
    python = HOME / "conda" / "bin" / "python"
    if not python.exists():
        wanted = f"python={PYTHON[0]}.{PYTHON[1]}"
        subprocess.run(["micromamba", "create", "-qy", "-p", HOME / "conda", "-c", "conda-forge", wanted], check=True)
    return python


def main() -> int:
    uv, tools = [sys.executable, "-m", "uv", "--quiet"], HOME / "venv" / "bin"
    subprocess.run([*uv, "venv", "--allow-existing", "--python", _interpreter(), tools.parent], check=True)
    install = ["pip", "install", "--compile-bytecode", "--upgrade-package=ansible-core", "-e", ".", *TEST_TOOLS]
    subprocess.run([*uv, *install, "--python", tools / "python"], cwd=ROOT, check=True)
    subprocess.run([*uv[:-1], "pip", "show", "--python", tools / "python", "ansible-core"], check=True)
    return subprocess.run(
        [tools / "pytest", "-q", "-m", "every_core and not long", "tests/engine", *sys.argv[1:]], cwd=ROOT, check=False
    ).returncode


if __name__ == "__main__":
    sys.exit(main())
