"""One container of a companion system, and helpers for publishing and probing its ports."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field, replace

from ..._deploy import probe
from ..._docker.spec import VOLUME, WILDCARDS, Binding, Container, Spec
from ..._settings.companions import LOOPBACK
from ..._settings.instance import Mount

# Only one container at a time may use such a service's data, and it outlasts the services that use it.
DATABASES = ("postgres", "redis", "neo4j")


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
    # Aspects that this collection chooses and may change between releases. A difference in one only makes it stale.
    default_aspects: frozenset[str] = frozenset()

    @property
    def data(self) -> list[Mount]:
        """The host's directories that it writes to."""
        return [mount for mount in self.mounts if not mount.read_only and not mount.source.startswith(VOLUME)]

    def spec(self, network: str, stop_timeout: int) -> Spec:
        # The other services find it by the alias, whatever its container is called during a swap.
        own = Spec(self.image, self.env, self.mounts, self.ports, max(self.stop_timeout, stop_timeout))
        return replace(own, networks=(network,), aliases=(self.name,), command=self.command)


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
