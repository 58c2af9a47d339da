"""One run's access to a host: its lock, Docker engine, state and journal. Every change is made inside a session."""

from __future__ import annotations

import errno
import signal
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from types import FrameType

from .._base.errors import BrainError, Refused, Unprepared
from .._base.redact import Redactor
from .._docker.engine import Engine, EngineError, Listed
from .._docker.fleet import leftovers
from .._docker.helper import Helpers
from .._docker.spec import Container
from .._files.atomic import make_directory, write_file
from .._files.layout import connecting_user
from .._files.temp_files import has_temp_files
from .._plan.request import Request
from .._settings.environment import is_secret
from .._settings.host import Host
from .._state.documents import dump
from .._state.holds import load_holds
from .._state.journal import Journal
from .._state.moves import blocked_by_moves
from .._state.records import InstanceRecord, State, load_state
from .._state.swaps import SwapRecord, read_swaps
from .lock import HostLock
from .prerequisites import layout_of, missing_libraries, unwritable_directories
from .report import Report


class Session:
    """Entering takes the lock and reads the state. In check mode it takes no lock and writes nothing.

    Raises `Unprepared` where the host lacks something. `needs_engine=False` is for work on files alone.
    """

    def __init__(self, host: Host, request: Request, *, needs_engine: bool = True) -> None:
        self.host, self.request, self.layout = host, request, layout_of(host)
        self.redactor = Redactor()
        self.engine = Engine(self.redactor)
        self.helpers = Helpers(self.engine, host.prefix)
        self.who = request.who or connecting_user()
        self.journal = Journal(self.layout, self.who, request.command, request.commit)
        self.state = State()
        # The swaps that an interrupted run left, and, once `recover` has run, what was done about each.
        self.unfinished: dict[str, SwapRecord] = {}
        self.recovered: dict[str, str] | None = None
        # The brains whose swap record cannot be read, and those to leave alone (unsettled or in mid-move), with why.
        self.damaged_swaps: list[str] = []
        self.blocked: dict[str, str] = {}
        # What the run has to say, whichever operation it is. See `add_notices`.
        self.notices = Report()
        # When the run stops waiting for missions, on the monotonic clock. The first wait sets it.
        self.mission_deadline: float | None = None
        self.interrupted = threading.Event()
        self._needs_engine = needs_engine
        self._lock = HostLock(self.layout)
        self._exit = ExitStack()
        self._state_lock = threading.RLock()
        self._saved_state = ""
        self._changing = False
        self._listing: list[Listed] | None = None

    def __enter__(self) -> Session:
        self._require_prepared()
        try:
            if not self.request.check:
                make_directory(self.layout.shared, self.layout.account)
                self._lock.acquire(self._report_lock_wait)
                self._exit.callback(self._lock.release)
            self._load()
        except BaseException as error:
            self.__exit__(type(error), error)
            raise
        return self

    def _load(self) -> None:
        state = load_state(self.layout.state / "state.json")
        if (text := dump(state)) != self._saved_state:
            self.state, self._saved_state = state, text
        self.unfinished, self.damaged_swaps = read_swaps(self.layout.swap_records)
        self.blocked.update(blocked_by_moves(self.layout))

    def __exit__(self, _: object, error: BaseException | None, *__: object) -> None:
        with self._exit, suppress(BrainError):  # The next run removes a helper that this one cannot.
            self.helpers.close()
        if isinstance(error, OSError) and error.errno in (errno.ENOSPC, errno.EDQUOT):
            raise BrainError(f"{error.strerror} under {error.filename or self.layout.shared}; make room, and run again")
        recovered = self._recoveries()
        if isinstance(error, BrainError) and recovered:
            # A refusal would say that nothing was changed.
            problems = [f"- {fault}" for fault in error.faults] if isinstance(error, Refused) else [str(error)]
            done = [f"{what}: {', '.join(why)}" for what, why in recovered.items()]
            raise BrainError("\n".join([*done, "Then the run stopped:", *problems])) from error

    @contextmanager
    def unlocked(self) -> Iterator[None]:
        """Let other runs have the host. Afterwards `state` may be another object, and recovery may be needed again."""
        self.save()
        self.helpers.close()
        self._lock.release()
        yield
        self._lock.acquire(self._report_lock_wait, "What this run had deferred is still to do.")
        self._listing = None
        self._load()
        abandoned = self._lock.was_abandoned
        if self._changing:
            self.request.before_changes()
            self._lock.announce(self.who, self.request.command)
        if abandoned or self.unfinished.keys() - self.blocked.keys():
            self.notices.changes = self._recoveries()
            self.recovered = None

    def _recoveries(self) -> dict[str, list[str]]:
        return {**self.notices.changes, **{f"recover {name}": [done] for name, done in (self.recovered or {}).items()}}

    def add_notices(self, report: Report) -> None:
        """Add what every report says: recoveries, waits for the lock, missions that were ended, and holds."""
        if self.request.check:
            pending = (name for name in self.unfinished if name not in self.blocked)
            report.changes.update({f"recover {name}": ["a deploy was interrupted"] for name in pending})
        notices = Report(changes=self._recoveries(), warnings=[*self.notices.warnings], notes=[*self.notices.notes])
        for name, reason in self.blocked.items():
            (notices.errors if self.host.selects(name) else notices.warnings).append(f"{name}: {reason}")
        notices.notes += load_holds(self.layout).lines()
        report.absorb(notices)

    def _require_prepared(self) -> None:
        reasons = missing_libraries(docker=self._needs_engine)
        if self._needs_engine and not reasons:
            try:
                self.engine.connect()
            except EngineError as error:
                denied = "Permission denied" in str(error)
                reasons.append("this account may not use Docker" if denied else f"no Docker engine answers ({error})")
        if reasons := reasons + unwritable_directories(self.layout):
            raise Unprepared(reasons)

    def _report_lock_wait(self, holder: str) -> None:
        self.notices.notes.append(f"Waited for the host lock, held by {holder}.")
        self.request.progress("", f"waiting for the host lock, held by {holder}")

    def needs_recovery(self) -> bool:
        """Whether an interrupted run left work that this one has to finish or undo before it changes containers."""
        if self.request.check or self.recovered is not None:
            return False
        self._listing = self.containers()
        helpers, candidates = leftovers(self._listing, self.host.prefix)
        was_interrupted = helpers or candidates or self.unfinished or self.damaged_swaps or self._lock.was_abandoned
        if not (was_interrupted or has_temp_files(self.layout, self.state.instances)):
            self.recovered = {}
        return self.recovered is None

    def retarget(self, host: Host, request: Request) -> None:
        """Go on under the same lock with other settings for the same paths, such as those read from the state."""
        self.host, self.request, self.layout = host, request, layout_of(host)

    def containers(self) -> list[Listed]:
        """Every container on the engine. The first call reuses the listing that `needs_recovery` made."""
        listing, self._listing = self._listing, None
        return self.engine.listing() if listing is None else listing

    def begin_changes(self) -> None:
        """Call it before the first change. From here a hang-up is ignored, and Ctrl-C only sets `interrupted`."""
        if self.request.check:
            raise RuntimeError("a check run tried to change the host")
        self._listing = None
        if self._changing:
            return
        self.request.before_changes()
        self._changing = True
        make_directory(self.layout.state, self.layout.account, 0o700)
        self._lock.announce(self.who, self.request.command)
        if threading.current_thread() is threading.main_thread():
            for number in (signal.SIGHUP, signal.SIGINT, signal.SIGTERM):
                handler = signal.SIG_IGN if number == signal.SIGHUP else self._interrupt
                self._exit.callback(signal.signal, number, signal.signal(number, handler))

    def _interrupt(self, number: int, frame: FrameType | None) -> None:
        self.interrupted.set()
        self.request.progress("", "interrupted; finishing what has begun, so that every brain keeps serving")

    def hide_secrets_of(self, container: Container) -> None:
        """Redact its secrets from now on. A plan does this for the containers that it has seen."""
        self.redactor.add(*(value for key, value in container.spec.env.items() if is_secret(key, key in self.host.env)))

    def save(self, *, force: bool = False) -> None:
        """Write the state if it has changed. `force` is for a new host, whose fingerprint key is not saved yet."""
        with self._state_lock:
            if (text := dump(self.state)) != self._saved_state or force:
                make_directory(self.layout.state, self.layout.account, 0o700)
                write_file(self.layout.state / "state.json", text, self.layout.account)
                self._saved_state = text

    def save_record(self, name: str, record: InstanceRecord) -> None:
        with self._state_lock:
            self.state.instances[name] = record
            self.save()

    def save_swap(self, swap_record: SwapRecord) -> None:
        directory = self.layout.swap_records
        make_directory(directory, self.layout.account, 0o700)
        write_file(directory / f"{swap_record.name}.json", dump(swap_record), self.layout.account)

    def clear_swap(self, name: str) -> None:
        (self.layout.swap_records / f"{name}.json").unlink(missing_ok=True)
