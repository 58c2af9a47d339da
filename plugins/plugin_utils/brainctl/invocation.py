"""One run of a command: its arguments, the host's settings, and a session on the host."""

from __future__ import annotations

import argparse
import sys
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from functools import cached_property
from typing import TYPE_CHECKING, Any

from ...module_utils._base.errors import Fault, Refused, suggestion
from ...module_utils._files.layout import Layout, connecting_user
from ...module_utils._plan.request import Request
from ...module_utils._session.prerequisites import layout_of
from ...module_utils._settings.fields import read_value
from ...module_utils._settings.host import Host
from ...module_utils._settings.values import instance_name
from ...module_utils._state.records import State, load_state
from .console import Console
from .variables import host_from

if TYPE_CHECKING:
    from ...module_utils._session.session import Session

# The host settings that a flag of the same name gives for one command.
_HOST_FLAGS = ("allow_cutoff", "bake_time", "interrupt", "overwrite", "rehearse", "wait_idle")


class Invocation:
    def __init__(self, program: str, args: argparse.Namespace, environ: Mapping[str, str], console: Console) -> None:
        self.program, self.args, self.environ, self.console = program, args, environ, console
        self._session: Session | None = None

    @property
    def dry_run(self) -> bool:
        return bool(getattr(self.args, "dry_run", False))

    @property
    def asks_first(self) -> bool:
        """Whether to ask for confirmation, which happens only at a terminal."""
        return not self.dry_run and not self.args.yes and sys.stdin.isatty()

    @property
    def interrupted(self) -> bool:
        return self._session is not None and self._session.interrupted.is_set()

    @property
    def is_new_host(self) -> bool:
        """Whether <shared> is missing. Taking the lock creates it, so such a host is validated first."""
        return not self.layout.shared.is_dir()

    @cached_property
    def state(self) -> State:
        """As it was when the command began. A change has to use its session's, which is read under the lock."""
        return load_state(layout_of(host_from(self.environ, {})).state / "state.json")

    @cached_property
    def layout(self) -> Layout:
        return layout_of(self.host())

    def host(self, state: State | None = None, instances: Iterable[object] = (), only: Iterable[str] = ()) -> Host:
        flags = {name: value for name in _HOST_FLAGS if (value := getattr(self.args, name, None)) is not None}
        if getattr(self.args, "claim", False):
            flags["claim"] = [self.args.name]
        settings = (state or self.state).settings
        return host_from(self.environ, settings, instances=list(instances), only=list(only), **flags)

    def request(self, **fields: Any) -> Request:
        # Operators share one account, so where they came from is all that tells them apart.
        origin = self.environ.get("SSH_CONNECTION", "").partition(" ")[0]
        usual = {
            "check": self.dry_run,
            "who": connecting_user() + (f" from {origin}" if origin else ""),
            "command": f"{self.program} {self.args.command}",
            "from_inventory": False,
            "from_brainctl": True,
            "progress": self.console.progress,
        }
        return Request(**{**usual, **fields})

    @contextmanager
    def session(self, *, check: bool = False) -> Iterator[Session]:
        """`check` is for a command that only reads, and so need not wait for the lock."""
        from ...module_utils._session.session import Session

        with Session(self.layout.host, self.request(check=check or self.dry_run)) as self._session:
            # The run that held the lock may have changed the settings.
            self._session.retarget(self.host(self._session.state), self._session.request)
            yield self._session


def valid_name(word: str) -> str:
    return read_value(instance_name, word, "NAME")


def require_known(names: Iterable[str], known: Iterable[str]) -> None:
    known = set(known)
    unknown = [name for name in names if name not in known]
    if unknown:
        raise Refused(Fault(name, "", f"this host has no such brain; {suggestion(name, known)}") for name in unknown)
