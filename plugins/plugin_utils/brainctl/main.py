"""The entry points of `brainctl` and `provision-identity`. Only the command that was typed is imported."""

from __future__ import annotations

import argparse
import os
import sys
from collections.abc import Mapping, Sequence

from ...module_utils._base.errors import BrainError, Refused
from .console import FAILED, INTERRUPTED, REFUSED, Console
from .invocation import Invocation
from .parsers import BRAINCTL, PROVISION_IDENTITY, Program, parse


def main(argv: Sequence[str] | None = None, environ: Mapping[str, str] = os.environ) -> int:
    return _run(BRAINCTL, argv, environ)


def provision_identity(argv: Sequence[str] | None = None, environ: Mapping[str, str] = os.environ) -> int:
    return _run(PROVISION_IDENTITY, argv, environ)


def _run(program: Program, argv: Sequence[str] | None, environ: Mapping[str, str]) -> int:
    words = list(sys.argv[1:] if argv is None else argv)
    if words[:1] == ["--complete"]:
        from .commands.completion import complete

        print(*complete(program, words[1:], environ), sep="\n")
        return 0
    args = parse(program, words)
    console = Console(program.name, as_json=getattr(args, "json", False))
    try:
        status = _attempt(args, Invocation(program.name, args, environ, console))
        sys.stdout.flush()
    except BrokenPipeError:
        # The reader, such as `head`, has had enough. Python would complain again as it exits.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return console.status
    return status


def _attempt(args: argparse.Namespace, call: Invocation) -> int:
    console = call.console
    try:
        return int(args.run(call))
    except Refused as refusal:
        return console.fail(REFUSED, str(refusal), faults=[vars(fault) for fault in refusal.faults])
    except BrokenPipeError:
        raise
    except (BrainError, OSError) as error:
        return console.fail(INTERRUPTED if call.interrupted else FAILED, str(error))
    except KeyboardInterrupt:
        return console.fail(INTERRUPTED, "interrupted")
