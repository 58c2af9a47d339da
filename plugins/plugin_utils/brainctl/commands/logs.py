"""Print a brain's log and follow it until Ctrl-C. The secrets in its environment are masked."""

from __future__ import annotations

import argparse
import re
import sys
from collections.abc import Iterable, Iterator

from ....module_utils._docker.fleet import CANDIDATE
from ....module_utils._docker.spec import Container
from ....module_utils._session.session import Session
from ....module_utils._settings.environment import is_secret
from ..changes import containers_in
from ..console import DONE, INTERRUPTED
from ..invocation import Invocation, require_known
from ..parsers import count

_COLOUR = re.compile(r"\x1b\[[0-9;]*m")
# The host cannot tell which lines of brain.env are plain, and masking a value such as "info" would ruin a log.
_SHORTEST_UNNAMED_SECRET = 12


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("name", metavar="NAME")
    add_log_options(parser)


def add_log_options(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--tail", type=count, metavar="N", help="start from the last N lines of the log")
    text = "keep following the log, which is the default"
    parser.add_argument("-f", "--follow", action=argparse.BooleanOptionalAction, default=None, help=text)


def run(call: Invocation) -> int:
    return follow(call, call.args.name)


def follow(call: Invocation, name: str) -> int:
    with call.session(check=True) as session:
        require_known([name], containers_in(session))
        own = session.layout.container(name)
        found = filter(None, map(session.engine.inspect, (own, own + CANDIDATE)))
        if (container := max(found, key=lambda each: each.is_up, default=None)) is None:
            return DONE
        _hide_secrets(session, container)
        options = {"follow": call.args.follow is not False, "tail": "all" if call.args.tail is None else call.args.tail}
        try:
            for text in _whole_lines(_chunks(session, container, options)):
                sys.stdout.write(session.redactor.scrub(_COLOUR.sub("", text).replace("\r\n", "\n")))
                sys.stdout.flush()
        except KeyboardInterrupt:
            return INTERRUPTED
    return DONE


def _chunks(session: Session, container: Container, options: dict[str, object]) -> Iterator[bytes]:
    with session.engine.api(f"read the log of {container.name}") as api:
        yield from api.logs(container.id, stream=True, **options)


def _whole_lines(chunks: Iterable[bytes]) -> Iterator[str]:
    """Docker cuts long lines, and a secret could lie across the cut."""
    pending: list[bytes] = []
    for chunk in chunks:
        lines, newline, rest = chunk.rpartition(b"\n")
        if newline:
            yield b"".join([*pending, lines, newline]).decode(errors="replace")
            pending.clear()
        pending.append(rest)
    yield b"".join(pending).decode(errors="replace")


def _hide_secrets(session: Session, container: Container) -> None:
    given = container.given_env(session.engine.image(container.image_id)).items()
    session.redactor.add(*(value for key, value in given if is_secret(key, len(value) < _SHORTEST_UNNAMED_SECRET)))
