"""Push to a registry, and pull from one without moving a tag."""

from __future__ import annotations

from contextlib import suppress

from .._docker.engine import Engine, EngineError, Gone
from .tags import repository_and_tag


def names_registry(reference: str) -> bool:
    first, slash, _ = reference.partition("/")
    return bool(slash) and ("." in first or ":" in first or first == "localhost")


def is_from_registry(engine: Engine, reference: str) -> bool:
    """Whether a registry may have something newer under this name. An image that was loaded by hand has none."""
    if "@" in reference or "/" not in reference:
        return False
    with suppress(Gone), engine.api(f"inspect image {reference}") as api:
        return names_registry(reference) or bool(api.inspect_image(reference)["RepoDigests"])
    return True


def newest(engine: Engine, reference: str) -> str:
    """What the registry has under the tag, as a reference by digest."""
    with engine.api(f"ask the registry for {reference}") as api:
        return f"{repository_and_tag(reference)[0]}@{api.inspect_distribution(reference)['Descriptor']['digest']}"


def has(engine: Engine, reference: str, image_id: str) -> bool:
    with suppress(EngineError):  # The push says what is wrong.
        offered = engine.image(newest(engine, reference))
        return offered is not None and offered.id == image_id
    return False


def push(engine: Engine, reference: str) -> None:
    with engine.api(f"push {reference}") as api:
        for event in api.push(*repository_and_tag(reference), stream=True, decode=True):
            if "error" in event:
                raise EngineError(f"cannot push {reference}: {engine.redactor.scrub(event['error'])}")
