"""Remove the old snapshots, images and files that deploys leave. Data that was set aside is never pruned."""

from __future__ import annotations

from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from .._docker import images as tags
from .._docker.engine import Gone
from .._docker.spec import PREFIX_LABEL
from .._files.temp_files import build_note, partial_copies
from .._session.session import Session
from .._state.pins import pins_in_force
from . import snapshots
from .data_renames import remove_old_links


def prune(session: Session) -> None:
    remove_build_containers(session)
    mounted = {source for listed in session.engine.listing() for source in listed.reads}
    try:
        # The unfinished copy of a swap that is not settled may be all that a later run can go on from.
        in_use = {session.unfinished[name].beside_data(snapshots.PARTIAL) for name in session.unfinished}
        _discard(
            session, [path for path in partial_copies(session.layout, session.state.instances) if path not in in_use]
        )
        _prune_snapshots(session, mounted)
    finally:
        prune_images(session)
    remove_old_links(session, mounted)
    # A copy stays for as long as any container, running or not, mounts it.
    for copy in session.layout.copies.glob("*.yaml"):
        if str(copy) not in mounted:
            copy.unlink()


def _prune_snapshots(session: Session, mounted: set[str]) -> None:
    for name, record in list(session.state.instances.items()):
        old = record.history[: -session.host.keep]
        expired = [entry for entry in old if not any(Path(each).is_relative_to(entry.snapshot) for each in mounted)]
        if expired:
            # The state of a copied brain_shared still names the snapshots of the original.
            parent, image = session.layout.data_directory(name).resolve().parent, snapshots.helper_image(session)
            paths = (parent / Path(entry.snapshot).name for entry in expired)
            marked = [snapshots.mark_for_removal(session, image, path) for path in paths if path.exists()]
            session.save_record(name, replace(record, history=[each for each in record.history if each not in expired]))
            _discard(session, marked)


def _discard(session: Session, directories: list[Path]) -> None:
    if directories and (image := snapshots.helper_image(session)):
        for directory in directories:
            snapshots.discard(session, image, directory)


def prune_images(session: Session) -> None:
    """Tag the images that a rollback or a second try may need, and untag those that are no longer needed."""
    state, engine, prefix = session.state, session.engine, session.host.prefix
    needed = {entry.image_id for record in state.instances.values() for entry in record.history}
    needed.update(state.features.images.unproven.values(), (pin.image_id for pin in pins_in_force(state).values()))
    needed.update(pin.image_id for pin in state.features.images.deferred.values())
    # The containerd image store drops even a running container's image, once a build or a load takes its only tag.
    in_use = map(engine.image, {record.image_id for record in state.instances.values()} - {""})
    needed.update(image.id for image in in_use if image and image.in_containerd)
    kept = {tag: row["Id"] for tag, row in tags.kept(engine, prefix).items()}
    # The snapshot of data that another tool left has no image.
    for image_id in needed - {"", *kept.values()}:
        with suppress(Gone):
            tags.keep(engine, prefix, image_id)
    for tag, image_id in kept.items():
        if image_id not in needed:
            tags.release(engine, tag, image_id)


def build_container_mark(prefix: str) -> str:
    """A hosts-file line that marks a build's containers, which cannot be labelled. It reaches no image or cache key."""
    return f"{prefix}build.binabik.invalid:127.0.0.1"


def remove_build_containers(session: Session) -> None:
    engine, note = session.engine, build_note(session.layout)
    if not note.exists():
        return
    for listed in (each for each in engine.listing() if PREFIX_LABEL not in each.labels):
        with suppress(Gone), engine.api("inspect a container") as api:
            if build_container_mark(session.host.prefix) in (
                api.inspect_container(listed.id)["HostConfig"]["ExtraHosts"] or ()
            ):
                engine.remove(listed.id, force=True)
    note.unlink()
