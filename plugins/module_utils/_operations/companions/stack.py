"""One companion system's place on a host: its containers, network, directory and record, and the report of a run."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from ..._base.clock import unique_stamp
from ..._base.errors import BrainError
from ..._docker.engine import Listed
from ..._docker.helper import idle_request
from ..._docker.images import same_content
from ..._docker.spec import PREFIX_LABEL, Container, Image, Spec
from ..._files.atomic import make_directory
from ..._session.report import Report
from ..._session.session import Session
from ..._settings.environment import is_secret
from ..._settings.instance import Mount
from ..._state.companions import FORMAT, CompanionRecord
from .service import Service

# The suffix of a new container's name. A brain's is `.next`, and the brains' recovery would remove those.
CANDIDATE = ".new"
_SETTINGS_ABOUT_SECRETS = ("_FILE", "_MODE", "_AUTH", "_TOKENS")
_URL_PASSWORD = re.compile(r"://[^/:@]*:([^/@]+)@")


def new_stamp() -> str:
    """A unique time stamp with no hyphen, since it also goes into database names."""
    return unique_stamp("_")


class Stack:
    """Containers are named `<prefix><short name>.<service>`. No brain's name can have the dot."""

    def __init__(self, session: Session, system: str) -> None:
        self.session, self.engine, self.system = session, session.engine, system
        self.check = session.request.check
        self.network = session.host.prefix + system.removeprefix("brain_")
        self.directory = session.layout.shared / system
        self.report = Report(check=self.check)
        self.record: CompanionRecord = getattr(session.state.features, system)
        if self.record.format > FORMAT:
            raise BrainError(f"{system} was deployed by a later release; upgrade binabik.brain")
        self.all_containers: list[Listed] = []
        self.live: dict[str, Container] = {}
        self.created: list[Path] = []
        self._images: dict[str, Image | None] = {}
        self.observe()

    def observe(self) -> None:
        self.all_containers = self.session.containers()
        inspected = {
            name: self.engine.inspect(each.id) for each in self.all_containers if (name := self.service_of(each))
        }
        self.live = {name: container for name, container in inspected.items() if container}
        for container in self.live.values():
            for key, value in container.spec.env.items():
                self.session.redactor.add(*_URL_PASSWORD.findall(value))
                if is_secret(key, declared_plain=True) and not key.endswith(_SETTINGS_ABOUT_SECRETS):
                    self.session.redactor.add(value)

    def service_of(self, listed: Listed) -> str:
        ours = listed.labels.get(PREFIX_LABEL) == self.session.host.prefix
        return listed.name.partition(".")[2] if ours and listed.name.startswith(f"{self.network}.") else ""

    def container_name(self, service: str) -> str:
        return f"{self.network}.{service}"

    def running(self, service: str) -> Container | None:
        """The service's running container. Until an interrupted swap is recovered, that may be the new one."""
        found = (self.live.get(name) for name in (service, service + CANDIDATE))
        return next((each for each in found if each and each.status == "running"), None)

    def image(self, reference: str) -> Image | None:
        if not self._images.get(reference):
            self._images[reference] = self.engine.image(reference)
        return self._images[reference]

    def runs(self, container: Container, reference: str) -> bool:
        """Whether the container has the content that the reference has now."""
        return same_content(self.image(reference), self.image(container.image_id))

    def image_of(self, container: Container) -> str:
        """The container's image, or its tag if the image is gone, as it is on containerd once a build takes the tag."""
        return container.image_id if self.image(container.image_id) else container.spec.image

    def usable_image(self, reference: str, service: str) -> str:
        """The wanted image or, until that is pulled, the one that the service has."""
        live = self.live.get(service) or self.live.get(service + CANDIDATE)
        return self.image_of(live) if live and not self.image(reference) else reference

    def spec(self, service: Service) -> Spec:
        return service.spec(self.network, self.session.host.stop_timeout)

    def will(self, what: str, *why: str) -> bool:
        """Report and journal a change. Returns whether to make it, which is false in check mode."""
        self.report.changes[what] = list(why)
        if not self.check:
            self.session.begin_changes()
            self.session.journal.add(self.system, what, ", ".join(why))
        return not self.check

    def tell(self, note: str) -> None:
        """Say where data went. The journal has it too, in case this run is killed before it reports."""
        self.report.notes.append(note)
        self.session.journal.add(self.system, "data", note)

    def pull(self, services: Sequence[Service]) -> None:
        for reference in dict.fromkeys(service.image for service in services):
            if self.image(reference) is None and self.will(f"pull {reference}", "not on this host"):
                self.engine.pull(reference)

    def create_directories_and_network(self, services: Sequence[Service]) -> None:
        account = self.session.layout.account
        data = {Path(mount.source) for service in services for mount in service.data}
        missing = self.created = sorted(path for path in data if not path.exists())
        if missing and self.will("create directories", *map(str, missing)):
            make_directory(self.directory, account, 0o700)
            for path in missing:
                make_directory(path, account)
        if not self._has_network() and self.will(f"create network {self.network}", "new"):
            with self.engine.api(f"create the network {self.network}") as api:
                api.create_network(self.network, "bridge", labels={PREFIX_LABEL: self.session.host.prefix})

    def remove_network(self) -> None:
        if self._has_network() and self.will(f"remove network {self.network}", "state is absent"):
            with self.engine.api(f"remove the network {self.network}") as api:
                api.remove_network(self.network)

    def _has_network(self) -> bool:
        with self.engine.api("list networks") as api:
            found = [each for each in api.networks(names=[self.network]) if each["Name"] == self.network]
        if any((each.get("Labels") or {}).get(PREFIX_LABEL) != self.session.host.prefix for each in found):
            raise BrainError(f"another tool made the network {self.network}; remove it, or pick another brain_prefix")
        return bool(found)


@contextmanager
def tool_container(
    session: Session, image: str, network: str = "none", *, mounts: tuple[Mount, ...] = (), user: str = ""
) -> Iterator[str]:
    """An idle container to `execute` in. If this run is killed, the next one removes it with whatever it runs."""
    request = idle_request(image, session.host.prefix, mounts, user, network)
    container = session.engine.create(None, request)
    try:
        session.engine.start(container)
        yield container
    finally:
        session.engine.remove(container, force=True)
