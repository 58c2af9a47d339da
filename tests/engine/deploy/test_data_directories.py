"""A data directory is the same one however it is renamed, linked or mounted, and a copy is another."""

import shutil
import subprocess
from contextlib import ExitStack
from pathlib import Path

import pytest

from ansible_collections.binabik.brain.plugins.module_utils._base.errors import Refused
from tests.support.reports import actions, results


@pytest.fixture
def mount_disk(host):
    """Mounts a small disk of the test's own. It needs root."""
    with ExitStack() as mounted:

        def mount(path):
            path.mkdir(parents=True, exist_ok=True)
            subprocess.run(["mount", "-t", "tmpfs", "-o", "size=64m", "tmpfs", path], check=True)
            mounted.callback(subprocess.run, ["umount", "--lazy", path], check=True)

        yield mount


def test_a_copy_that_is_out_of_date_is_refused(host, brains):
    host.converge(instances=brains("a"))
    host.write_rows("a", 5)
    new = host.directory / "new"
    host.as_root("cp", "-a", str(host.shared), str(new))
    host.write_rows("a", 100)
    moved = {"instances": brains("a"), "shared": str(new)}
    with pytest.raises(Refused, match=f"it is writing to {host.shared}/brain/a, so {new}/brain/a is out of date"):
        host.converge(**moved)
    host.container("a").stop()
    with pytest.raises(Refused, match=f"its data in {host.shared}/brain/a is newer"):
        host.converge(**moved)
    host.as_root("sh", "-c", f"rm -r {new} && cp -a {host.shared} {new}")
    assert actions(host.converge(**moved)) == {"a": "recreate"} and host.rows("a") == 105


def test_a_directory_under_another_name_gets_no_second_writer(host, brains):
    host.converge(instances=brains("a"))
    host.write_rows("a", 5)
    a, b, c = (host.shared / "brain" / name for name in "abc")
    a.rename(b)
    assert f"was moved to {b}" in "".join(host.converge(instances=brains("a")).warnings)
    with pytest.raises(Refused, match=f"b: the running container {host.prefix}a mounts {b}"):
        host.converge(instances=brains("b"))
    # The path is the same again, and the directory is not.
    host.as_root("cp", "-a", str(b), str(a))
    with pytest.raises(Refused, match=f"it is writing to {b}"):
        host.converge(instances=brains("a", profile="x"))
    host.container("a").stop()
    c.symlink_to("b")
    with pytest.raises(Refused, match="is also the data directory of b"):
        host.converge(instances=brains("b", "c"))
    host.converge(instances=brains("b"))
    assert host.rows("b") == 5


def test_deploy_and_undo_work_on_a_mount_point_with_a_disk_inside(host, brains, mount_disk):
    data, bad = host.shared / "brain" / "a", host.variant(schema=3, crash_after_store=True)
    mount_disk(data)
    assert results(host.converge(instances=brains("a"), image=bad)) == {"a": "failed"}
    assert not list(data.iterdir())
    mount_disk(frames := data / "camera frames")
    (frames / "first").write_bytes(bytes(range(256)) * 2**14)
    host.converge(instances=brains("a"))
    host.write_rows("a", 40)

    def write_a_frame(_, message):
        if message.startswith("undoing"):
            shutil.move(frames / "first", frames / "second")

    row = host.converge(instances=brains("a"), image=bad, request={"progress": write_a_frame}).row("a")
    assert row.result == "undone" and host.rows("a") == 40
    assert data.is_mount() and frames.is_mount() and [path.name for path in frames.iterdir()] == ["first"]
    assert (Path(row.set_aside) / frames.name / "second").read_bytes() == (frames / "first").read_bytes()
    assert results(host.converge(instances=brains("a"), image=host.variant())) == {"a": "done"}
    assert host.rows("a") == 40 and not list(data.parent.glob("*.partial-*"))
