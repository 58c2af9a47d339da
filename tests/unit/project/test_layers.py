"""The import linter fails on what it is meant to forbid."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[3]
PACKAGE = "ansible_collections.binabik.brain.plugins.module_utils"


@pytest.mark.parametrize(
    ("file", "planted", "broken"),
    [
        ("_plan/ports.py", "def later():\n    from .._deploy import swap", "Imports point down the layers"),
        ("_settings/host.py", "if TYPE_CHECKING:\n    from .._files import layout", "Imports point down the layers"),
        ("_base/redact.py", "from . import errors", "No import cycle"),
    ],
    ids=["lazy and upward", "type-only and upward", "a cycle within a layer"],
)
def test_a_planted_import_is_refused(tmp_path, file, planted, broken):
    engine = tmp_path / "engine_copy"
    shutil.copytree(ROOT / "plugins/module_utils", engine, ignore=shutil.ignore_patterns("__pycache__"))
    (tmp_path / "pyproject.toml").write_text((ROOT / "pyproject.toml").read_text().replace(PACKAGE, engine.name))
    with (engine / file).open("a") as source:
        print(planted, file=source)
    done = subprocess.run(
        [Path(sys.executable).with_name("lint-imports"), "--no-cache"],
        cwd=tmp_path,
        env={**os.environ, "PYTHONPATH": str(tmp_path), "NO_COLOR": "1"},
        capture_output=True,
        text=True,
        check=False,
    )
    assert done.returncode == 1
    assert f"{broken} BROKEN" in done.stdout
