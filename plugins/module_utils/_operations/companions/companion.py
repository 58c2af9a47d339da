"""The base class of both companion systems: converge, remove and measure. Each adds its services and its data."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from ..._base.errors import BrainError, Fault, Refused
from ..._base.text import table
from ..._deploy.containers import last_log_lines
from ..._deploy.recovery import clear_leftovers
from ..._docker.spec import Container
from ..._plan.drift import causes_of
from ..._session.report import Report
from ..._session.session import Session
from ..._settings.companions import Common
from ..._settings.status import ALIVE, BROKEN, DEGRADED
from ..._state.companions import UndoNotes
from ..backup.archive import Metadata
from ..status.report import worst
from .conflicts import conflicts
from .keyring import Keyring
from .postgres import Postgres
from .service import DATABASES, Service
from .stack import CANDIDATE, Stack
from .swap import Swapper

DATABASE, VAULT = "database", "vault"
DUMP = "dump"
_DETAIL_LIMIT = 500
NOT_MEASURED = "not measured"


@dataclass(frozen=True)
class Signal:
    name: str
    verdict: str
    detail: str
    fix: str = ""


@dataclass
class Health:
    system: str
    signals: list[Signal] = field(default_factory=list)

    @property
    def verdict(self) -> str:
        return worst(signal.verdict for signal in self.signals if signal.verdict != NOT_MEASURED)

    def as_dict(self) -> dict[str, Any]:
        signals = {s.name: {"verdict": s.verdict, "detail": s.detail, "fix": s.fix} for s in self.signals}
        return {"verdict": self.verdict, "signals": signals}

    def lines(self) -> list[str]:
        rows = table(("SIGNAL", "VERDICT", "MEASURED"), ((s.name, s.verdict, s.detail) for s in self.signals))
        fixes = [f"Fix {signal.name}: {signal.fix}." for signal in self.signals if signal.fix]
        return [f"{self.system} is {self.verdict}", *rows, *fixes]


@dataclass(frozen=True)
class RestoreSource:
    """An archive that is being restored."""

    metadata: Metadata
    stamp: str
    parts: frozenset[str]
    scratch: Path
    # By path, the secret files that are to be restored.
    secrets: Mapping[Path, bytes] = field(repr=False)
    # Fills empty directories, given by part.
    unpack: Callable[[Mapping[str, Path]], None]


class Companion(ABC):
    def __init__(self, session: Session, system: str, database: str, settings: Common) -> None:
        self.session, self.absent = session, settings.state == "absent"
        self.stack = Stack(session, system)
        self.keyring = Keyring(self.stack)
        self.database = Postgres(self.stack, self.keyring, database)
        self.swapper = Swapper(self.stack, self, refresh=settings.refresh)
        # The directories that go into an archive as they are, and so cannot hold one.
        self.archived_directories: list[Path] = []

    @abstractmethod
    def services(self) -> tuple[list[Service], list[Service]]:
        """The databases and then the applications, each in the order of starting."""

    @abstractmethod
    def problem(self, service: str, container: Container) -> str | None: ...

    @abstractmethod
    def undo(self, notes: UndoNotes, *, may_rewind: bool) -> None: ...

    @abstractmethod
    def undo_loses_rows(self, notes: UndoNotes) -> bool: ...

    @abstractmethod
    def clean_up(self, notes: UndoNotes) -> None: ...

    @abstractmethod
    def converge(self, source: RestoreSource | None) -> None:
        """Bring the system to its settings, on the data of `source` if there is one."""

    @abstractmethod
    def own_signals(self) -> Iterator[Signal]:
        """What status measures besides the containers."""

    @abstractmethod
    def export(self, scratch: Path) -> AbstractContextManager[tuple[dict[str, Path], dict[str, Any]]]:
        """The directories for an archive by part, which do not change meanwhile, and fields for its metadata."""

    @abstractmethod
    def client_secret_files(self) -> list[Path]:
        """The secret files whose values clients hold. Any other secret can be made anew after a restore."""

    @property
    @abstractmethod
    def python_image(self) -> str:
        """An image with Python, in which an archive is packed or unpacked."""

    def apply(self, source: RestoreSource | None = None) -> Report:
        """Raises `BrainError` if nothing was changed. After the first change, an error goes into the report."""
        stack = self.stack
        try:
            if self.swapper.was_interrupted:
                databases, applications = ([], []) if self.absent else self.services()
                # The data may be missing for now, if the run was killed between two renames.
                self._refuse([*databases, *applications], check_data=False)
                clear_leftovers(self.session)
                self.swapper.recover(databases)
            clear_leftovers(self.session)
            if self.absent:
                self.swapper.deploy([], remove=self.services_to_remove([]))
                stack.remove_network()
            else:
                self.converge(source)
            if stack.report.changes and not stack.check:
                self.keyring.prune()
        except (BrainError, OSError) as error:
            if not stack.report.changes and isinstance(error, BrainError):
                raise
            stack.report.errors.insert(0, f"{stack.system}: {error}")
        stack.report.absorb(self.session.notices)
        return stack.report

    def faults(self) -> Iterator[Fault]:
        """What is wrong with the system's own settings on this host."""
        return iter(())

    def _refuse(self, services: Sequence[Service], *, check_data: bool) -> None:
        if faults := [*self.faults(), *conflicts(self.stack, services, check_data=check_data)]:
            raise Refused(faults)

    def validated_services(self, source: RestoreSource | None) -> tuple[list[Service], list[Service]]:
        """`services`, unless something on the host is in their way. Raises `Refused`."""
        databases, applications = self.services()
        self._refuse([*databases, *applications], check_data=not (source or self.swapper.was_interrupted))
        if source or any(map(self.swapper.causes, applications)):
            # Services that share a tag must not end up on two versions of it.
            self.swapper.follows_tag = {each.name for each in applications}
        return databases, applications

    def services_to_remove(self, services: Sequence[Service]) -> list[str]:
        wanted = {service.name for service in services}
        names = [name for name in self.stack.live if name not in wanted and not name.endswith(CANDIDATE)]
        # They stop in reverse order, and a database must outlast the services that use it.
        return sorted(names, key=lambda name: name not in DATABASES)

    def measure(self) -> Health:
        stack = self.stack
        if self.absent:
            left = ", ".join(stack.live)
            signal = Signal("containers", DEGRADED, f"state is absent, yet there are {left}", "run site")
            return Health(stack.system, [signal if left else Signal("containers", ALIVE, "none, as state is absent")])
        databases, applications = self.services()
        signals = [self._container_signal(service) for service in (*databases, *applications)]
        if stack.record.swap.phase:
            signals.append(Signal("deploy", DEGRADED, "one is under way, or was cut short", "wait, or run site"))
        signals += self.own_signals()
        scrub = self.session.redactor.scrub
        return Health(
            stack.system, [replace(signal, detail=scrub(signal.detail)[:_DETAIL_LIMIT]) for signal in signals]
        )

    def _container_signal(self, service: Service) -> Signal:
        name, live = service.name, self.stack.live.get(service.name)
        if live is None:
            return Signal(name, BROKEN, "it has no container", "run site")
        look = f"read `docker logs {live.name}`, then run site"
        if live.status != "running":
            said = "".join(f": {line}" for line in last_log_lines(self.session, live.id)[-1:])
            return Signal(name, BROKEN, f"{live.status}, exit code {live.exit_code}{said}", look)
        try:
            problem = self.problem(name, live)
        except BrainError as error:
            problem = str(error)
        if problem:
            return Signal(name, BROKEN, f"running, but {problem}", look)
        if stale := causes_of(self.swapper.differences(service)):
            fix = "run site" if self.swapper.causes(service) else f"run site with -e {self.stack.system}_refresh=true"
            return Signal(name, DEGRADED, f"healthy, but stale: {', '.join(stale)}", fix)
        return Signal(name, ALIVE, f"running and healthy, {live.restart_count} restarts")
