"""Tags of our own, which keep an image that no container uses from `docker image prune`."""

from __future__ import annotations

from collections.abc import Mapping
from contextlib import suppress
from typing import Any

from .._docker.engine import Engine, EngineError

KEPT = "binabik-kept"


def short(image_id: str) -> str:
    return image_id.removeprefix("sha256:")[:12]


def repository_and_tag(reference: str) -> tuple[str, str]:
    repository, colon, tag = reference.rpartition(":")
    return (repository, tag) if colon and "/" not in tag else (reference, "latest")


def set_tag(engine: Engine, image_id: str, reference: str) -> None:
    with engine.api(f"tag {reference}") as api:
        api.tag(image_id, *repository_and_tag(reference), force=True)


def keep(engine: Engine, prefix: str, image_id: str) -> None:
    set_tag(engine, image_id, f"{KEPT}:{prefix}.{short(image_id)}")


def kept(engine: Engine, prefix: str) -> dict[str, Mapping[str, Any]]:
    """The engine's listing of each kept image, by tag."""
    with engine.api("list images") as api:
        rows = api.images(name=f"{KEPT}:{prefix}.*")
    return {tag: row for row in rows for tag in row["RepoTags"] or () if tag.startswith(f"{KEPT}:{prefix}.")}


def release(engine: Engine, tag: str, image_id: str) -> None:
    """The image goes with its last tag. The engine refuses while a container has it, and a later run tries again."""
    with suppress(EngineError), engine.api(f"remove {tag}") as api:
        api.remove_image(tag)
        # A pulled image is still held by its digest, which the containerd store lists among its tags.
        if all("@" in name for name in api.inspect_image(image_id)["RepoTags"] or ()):
            api.remove_image(image_id)
