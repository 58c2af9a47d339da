"""What an undo puts back in a vault, and what it leaves as the new containers wrote it."""

import shutil

from ansible_collections.binabik.brain.plugins.module_utils._operations.companions.agentibrain import vault_repair
from tests.support.forge import write


def contents(root):
    return {str(path.relative_to(root)): path.read_text() for path in root.rglob("*") if path.is_file()}


def test_only_deleted_and_emptied_files_come_back(tmp_path):
    snapshot, vault = tmp_path / "snapshot", tmp_path / "vault"
    names = ("raw/inbox/a.md", "emptied.md", "edited.md", "clusters/arc.md", "brain-feed/amygdala-active.md")
    write(snapshot, dict.fromkeys(names, "old"))
    (snapshot / "raw/inbox/a.md").chmod(0o600)
    written = {"edited.md": "new", "left/arc.md": "moved", "added.md": "new"}
    write(vault, {**written, "emptied.md": ""})
    assert vault_repair.repair(snapshot, vault) == ["emptied.md", "raw/inbox/a.md"]
    assert contents(vault) == {**written, "emptied.md": "old", "raw/inbox/a.md": "old"}
    assert (vault / "raw/inbox/a.md").stat().st_mode & 0o777 == 0o600
    assert vault_repair.repair(snapshot, vault) == []


def test_a_vault_counts_as_migrated_only_if_its_schema_version_changed(tmp_path):
    snapshot, vault = tmp_path / "snapshot", tmp_path / "vault"
    write(snapshot, {".brain-schema": '{"version": "1", "schema": "agentibrain@0.16"}'})
    shutil.copytree(snapshot, vault)
    for marker, migrated in (
        ('{"version": "1", "schema": "agentibrain@0.17"}', False),
        (None, False),
        ('{"version": "2"}', True),
    ):
        write(vault, {".brain-schema": marker})
        assert vault_repair.was_migrated(snapshot, vault) is migrated
