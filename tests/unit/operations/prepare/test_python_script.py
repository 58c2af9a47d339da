import shutil
import subprocess
import sys
from pathlib import Path

import pytest

SCRIPT = Path(__file__).parents[4] / "roles/host/files/python.sh"


def look(tmp_path, release, interpreter="auto"):
    """Run the script on a machine that has no Python on its PATH."""
    for program in ("id", "uname"):
        (tmp_path / program).symlink_to(shutil.which(program))
    (tmp_path / "os-release").write_text(release)
    command = ["/bin/sh", SCRIPT, "look", interpreter, tmp_path / "os-release"]
    return subprocess.run(command, env={"PATH": str(tmp_path)}, capture_output=True, text=True, check=False)


@pytest.mark.parametrize(
    "release",
    [
        'ID=debian\nVERSION_ID="12"',
        'ID=debian\nVERSION_ID="13"',
        "ID=debian",
        'ID=ubuntu\nID_LIKE=debian\nVERSION_ID="22.04"',
        'ID=ubuntu\nID_LIKE=debian\nVERSION_ID="26.04"',
        'ID=linuxmint\nID_LIKE="ubuntu debian"\nVERSION_ID="21"',
    ],
)
def test_a_supported_system_is_to_get_python(tmp_path, release):
    done = look(tmp_path, release)
    assert (done.returncode, done.stdout.partition("-")[0].strip()) == (0, "missing")


@pytest.mark.parametrize(
    "release",
    [
        'ID=debian\nVERSION_ID="11"',
        'ID=debian\nVERSION_ID="9"',
        'ID=ubuntu\nID_LIKE=debian\nVERSION_ID="20.04"',
        "ID=fedora",
    ],
)
def test_another_system_is_refused_by_name(tmp_path, release):
    done = look(tmp_path, f'{release}\nPRETTY_NAME="Some Linux 1"')
    assert done.returncode == 3
    assert "Some Linux 1" in done.stdout
    assert "Debian 12+ or Ubuntu 22.04+" in done.stdout


def test_any_system_with_a_python_named_by_the_inventory_passes(tmp_path):
    assert look(tmp_path, "ID=fedora", sys.executable).stdout == "present\n"
