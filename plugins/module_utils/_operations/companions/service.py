"""One container of a companion system: what it should receive, and how a live one differs."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from ..._deploy import probe
from ..._docker.spec import VOLUME, WILDCARDS, Binding, Container, Image, Spec
from ..._settings.companions import LOOPBACK
from ..._settings.instance import Mount


@dataclass(frozen=True)
class Service:
    name: str
    image: str
    env: Mapping[str, str] = field(default_factory=dict, repr=False)
    mounts: tuple[Mount, ...] = ()
    ports: tuple[Binding, ...] = ()
    # Empty leaves the image's own.
    command: tuple[str, ...] = ()
    # Seconds that it needs to stop, where that may be more than the host allows others.
    stop_timeout: int = 0

    @property
    def data(self) -> list[Mount]:
        """The host's directories that it writes to."""
        return [mount for mount in self.mounts if not mount.read_only and not mount.source.startswith(VOLUME)]

    def spec(self, network: str, stop_timeout: int) -> Spec:
        timeout = max(self.stop_timeout, stop_timeout)
        return Spec(self.image, self.env, self.mounts, self.ports, timeout, networks=(network,))

    def create_request(self, spec: Spec, prefix: str, instance: str) -> dict[str, Any]:
        request, (network,) = spec.create_request(prefix, instance), spec.networks
        request["HostConfig"]["NetworkMode"] = network
        # The others find it by this alias, whatever its container is called during a swap.
        request["NetworkingConfig"] = {"EndpointsConfig": {network: {"Aliases": [self.name]}}}
        return {**request, "Cmd": list(self.command) or None}

    def differences(self, spec: Spec, image: Image | None, live: Container, live_image: Image | None) -> list[str]:
        """By name only, since values may be secrets. `image` is None while its pull is pending."""
        defaults = {f"env:{key}": value for key, value in (live_image.env if live_image else {}).items()}
        wanted, found = {**defaults, **spec.aspects}, dict(live.spec.aspects)
        if spec.networks[0] in live.spec.networks:
            found["network"] = wanted["network"]
        causes = [
            f"{aspect.removeprefix('env:').replace(':', ' ', 1)} "
            + ("added" if aspect not in found else "removed" if aspect not in wanted else "changed")
            for aspect in sorted(wanted.keys() | found.keys())
            if wanted.get(aspect) != found.get(aspect)
        ]
        if self.command and list(self.command) != live.inspected["Config"]["Cmd"]:
            causes.append("command changed")
        if not same_image(image, live_image):
            moved = live.spec.image == self.image
            causes.insert(0, f"image {self.image} changed" if moved else f"image {live.spec.image} -> {self.image}")
        return causes


def same_image(one: Image | None, other: Image | None) -> bool:
    return one is not None and other is not None and one.content == other.content


def published(port: int, container_port: int, *addresses: str) -> tuple[Binding, ...]:
    """The bindings for these addresses, and for loopback, which the probes use."""
    everywhere = [address for address in addresses if address in WILDCARDS]
    chosen = ["0.0.0.0", *everywhere] if everywhere else [LOOPBACK, *addresses]
    return tuple(Binding(address, port, container_port) for address in dict.fromkeys(chosen))


def url_of(bind: str, port: int) -> str:
    return f"http://{Binding(bind, port).local_authority}"


def private_status(container: Container, port: int, route: str) -> int:
    """The HTTP status of a route of a container that publishes no port, asked at its private address."""
    networks = container.inspected["NetworkSettings"]["Networks"].values()
    if not (address := next((each["IPAddress"] for each in networks if each["IPAddress"]), None)):
        raise probe.NoAnswer("it has no address")
    return probe.get(f"http://localhost:{port}{route}", address=address)[0]


def unless_ok(route: str, status: int) -> str | None:
    return None if status == 200 else f"{route} answers {status}"
