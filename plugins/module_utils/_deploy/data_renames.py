"""Give an instance's data, files, container and records a new name, with no restart. Each step can be repeated."""

from __future__ import annotations

import os
from pathlib import Path

from .._files.atomic import rename as rename_file
from .._files.atomic import write_file
from .._files.disk import mounts_within
from .._files.envfile import env_file_at
from .._plan.renames import Rename, pending_renames
from .._session.session import Session
from .._settings.environment import KEY_PATH
from .._settings.instance import Instance
from .._state.holds import hold_file
from .containers import give_name


def apply_renames(session: Session) -> bool:
    """Call it once the plan has no faults. Returns whether the host has changed, and so has to be planned again."""
    renames = pending_renames(session.layout, session.state) if session.request.from_inventory else []
    for rename in renames:
        session.notices.add_change(f"rename {rename.old} to {rename.new}", "renamed_from")
        if not session.request.check:
            _apply(session, rename)
    return bool(renames) and not session.request.check


def _apply(session: Session, rename: Rename) -> None:
    layout, old, new = session.layout, rename.old, rename.new
    session.begin_changes()
    _rename_directory(*rename.data)
    _rename_directory(*rename.keys)
    for source, target in (rename.secrets_file, (hold_file(layout, old), hold_file(layout, new))):
        if source.exists() and not target.exists():
            rename_file(source, target)
    _point_at_moved_key(session, rename)
    give_name(session, layout.container(old), layout.container(new))
    rename.edit(session.state)
    session.save()
    session.journal.add(new, "renamed", f"from {old}")


def _rename_directory(source: Path, target: Path) -> None:
    if source.exists() and not target.exists():
        if not source.is_symlink() and mounts_within(source.resolve()):
            # A mount stays where /etc/fstab puts it.
            target.symlink_to(source.name)
        else:
            rename_file(source, target)
    if target.exists() and not os.path.lexists(source):
        # The old container has to be able to start until it is replaced.
        source.symlink_to(target.name)


def _point_at_moved_key(session: Session, rename: Rename) -> None:
    (old_folder, new_folder), path = rename.keys, rename.secrets_file[1]
    env = env_file_at(path)
    if (key := Path(env.values.get(KEY_PATH, ""))).parent == old_folder:
        write_file(path, env.edited({KEY_PATH: str(new_folder / key.name)}), session.layout.account)


def remove_old_links(session: Session, mounted: set[str]) -> None:
    """Remove the links under a renamed instance's old name, once no container is left that mounts through them."""
    for name, record in session.state.instances.items():
        if isinstance(old := record.settings.get("renamed_from"), str):
            rename = Rename(session.layout, Instance(name), old)
            for link in (rename.data[0], rename.keys[0]):
                is_ours = link.is_symlink() and str(link.readlink()) == name
                if is_ours and not any(Path(source).is_relative_to(link) for source in mounted):
                    link.unlink()
