"""Push to a registry, and pull from one without moving a tag."""

from __future__ import annotations

from contextlib import suppress

from .._docker.engine import Engine, EngineError
from .tags import repository_and_tag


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


def newest(engine: Engine, reference: str) -> str:
    """What the registry has under the tag, as a reference by digest."""
    return f"{repository_and_tag(reference)[0]}@{_digest_of(engine, reference)}"


def _digest_of(engine: Engine, reference: str) -> str:
    with engine.api(f"ask the registry for {reference}") as api:
        return str(api.inspect_distribution(reference)["Descriptor"]["digest"])


def has(engine: Engine, reference: str, image_id: str) -> bool:
    with suppress(EngineError):  # The push says what is wrong.
        offered = engine.image(newest(engine, reference))
        return offered is not None and offered.id == image_id
    return False
