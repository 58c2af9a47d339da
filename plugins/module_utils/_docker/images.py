"""Tags, build labels and registry lookups. Our own tags keep an unused image from `docker image prune`."""

from __future__ import annotations

from collections.abc import Mapping
from contextlib import suppress
from typing import Any

from .engine import Engine, EngineError
from .spec import Image

KEPT = "binabik-kept"
SOURCE_LABEL = "binabik.src."
# The digest of all that went into the build.
CONTEXT_LABEL = "binabik.context"


def short(image_id: str) -> str:
    return image_id.removeprefix("sha256:")[:12]


def same_content(one: Image | None, other: Image | None) -> bool:
    return one is not None and other is not None and one.content == other.content


def title(reference: str, image_id: str) -> str:
    """An image as messages name it: "brain:1.0 (8b3ae4b30fb0)"."""
    return f"{reference.partition('@')[0]} ({short(image_id)})" if reference else short(image_id)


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


def commits_of(labels: Mapping[str, str]) -> dict[str, str]:
    """By repository. A commit ends in -dirty if the checkout had local changes."""
    return {
        key.removeprefix(SOURCE_LABEL): value for key, value in sorted(labels.items()) if key.startswith(SOURCE_LABEL)
    }


def names_registry(reference: str) -> bool:
    first, slash, _ = reference.partition("/")
    return bool(slash) and ("." in first or ":" in first or first == "localhost")


def is_from_registry(engine: Engine, reference: str, notes: list[str]) -> bool:
    """Whether a registry may have something newer under this name. An image that was loaded by hand has none."""
    if "@" in reference or "/" not in reference:
        return False
    if names_registry(reference) or not (image := engine.image(reference)):
        return True
    if not image.in_containerd:
        return bool(image.digests)
    # There every image has a digest, and a stranger may own its name on Docker Hub. Only the registry can tell.
    try:
        _digest_of(engine, f"{repository_and_tag(reference)[0]}@{image.id}")
    except EngineError as error:
        notes.append(f"{reference} counts as loaded by hand ({error}). To pull it, start its name with its registry.")
        return False
    return True


def newest_in_registry(engine: Engine, reference: str) -> str:
    """What the registry has under the tag, as a reference by digest."""
    return f"{repository_and_tag(reference)[0]}@{_digest_of(engine, reference)}"


def _digest_of(engine: Engine, reference: str) -> str:
    with engine.api(f"ask the registry for {reference}") as api:
        return str(api.inspect_distribution(reference)["Descriptor"]["digest"])


def registry_has(engine: Engine, reference: str, image_id: str) -> bool:
    with suppress(EngineError):  # The push says what is wrong.
        offered = engine.image(newest_in_registry(engine, reference))
        return offered is not None and offered.id == image_id
    return False
