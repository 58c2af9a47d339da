"""Find one prefix's containers among all those on an engine."""

from __future__ import annotations

import re
from collections.abc import Iterable
from dataclasses import dataclass, field

from .._base.errors import BrainError
from .._base.parallel import in_parallel
from .._settings.contract import MEMORY
from .engine import Engine, Listed
from .spec import (
    BRAIN_LABELS,
    CUSTOMER_NETWORK,
    FORMAT_LABEL,
    HELPER_LABEL,
    LABEL_FORMAT,
    PREFIX_LABEL,
    Container,
    Image,
)

# A new container runs under this suffix until it has passed the gate. No instance name has a dot.
CANDIDATE = ".next"


@dataclass
class Fleet:
    # By instance name, memory included: ours, and those that the old brainctl started.
    containers: dict[str, Container] = field(default_factory=dict)
    # Every container on the engine, ours or not.
    everything: list[Listed] = field(default_factory=list)
    # By reference and by id. None for one that the engine lacks.
    images: dict[str, Image | None] = field(default_factory=dict)
    gateway: str = "172.17.0.1"
    # Stopped containers whose network was removed, as `docker network prune` does. They cannot start again.
    without_network: set[str] = field(default_factory=set)


def instance_of(listed: Listed, prefix: str) -> str | None:
    """The instance that a container is, or None for a foreign one."""
    name = listed.name.removeprefix(prefix)
    if not listed.name.startswith(prefix) or not re.fullmatch(r"[\w-]+", name):
        return None
    if PREFIX_LABEL in listed.labels:
        return name if listed.labels[PREFIX_LABEL] == prefix else None
    return name if name == MEMORY or any(label in listed.labels for label in BRAIN_LABELS) else None


def instances_in(everything: Iterable[Listed], prefix: str) -> dict[str, Listed]:
    return {name: listed for listed in everything if (name := instance_of(listed, prefix))}


def leftovers(everything: Iterable[Listed], prefix: str) -> tuple[list[Listed], list[Listed]]:
    """The helpers and the candidates that earlier runs left."""
    ours = [listed for listed in everything if listed.labels.get(PREFIX_LABEL) == prefix]
    return [each for each in ours if HELPER_LABEL in each.labels], [
        each for each in ours if each.name.endswith(CANDIDATE)
    ]


def survey(
    engine: Engine, prefix: str, references: Iterable[str] = (), everything: list[Listed] | None = None
) -> Fleet:
    """Inspect the prefix's containers, their images and the images in `references`."""
    everything = engine.listing() if everything is None else everything
    ids = {name: listed.id for name, listed in instances_in(everything, prefix).items()}
    inspected = zip(ids, in_parallel(engine.inspect, ids.values(), 2), strict=True)
    containers = {name: container for name, container in inspected if container}
    for container in containers.values():
        if container.spec.labels.get(FORMAT_LABEL, LABEL_FORMAT) != LABEL_FORMAT:
            raise BrainError(f"{container.name} was made by a later release; upgrade binabik.brain")
    images = {reference: engine.image(reference) for reference in set(references)}
    images.update({image.id: image for image in list(images.values()) if image})
    images.update({id_: engine.image(id_) for id_ in {each.image_id for each in containers.values()} - images.keys()})
    return Fleet(containers, everything, images, engine.bridge_gateway(), _without_network(engine, containers))


def _without_network(engine: Engine, containers: dict[str, Container]) -> set[str]:
    joined = {
        name: live.inspected["NetworkSettings"]["Networks"][CUSTOMER_NETWORK].get("NetworkID")
        for name, live in containers.items()
        if not live.is_up and CUSTOMER_NETWORK in live.spec.networks
    }
    network = engine.network(CUSTOMER_NETWORK) if joined else None
    return {name for name, network_id in joined.items() if not network or network_id not in ("", network["Id"])}
