"""Print the script that completes commands, flags and brain names.

examples:
  eval "$(brainctl completion bash)"    # in ~/.bashrc
  eval "$(brainctl completion zsh)"     # in ~/.zshrc, after compinit
"""

from __future__ import annotations

import argparse
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress

from ....module_utils._base.errors import BrainError
from ....module_utils._operations.install.install import COMPLETION
from ..console import DONE, Console
from ..invocation import Invocation
from ..parsers import Program, options_of, parser_of


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("shell", choices=tuple(COMPLETION))


def run(call: Invocation) -> int:
    print(COMPLETION[call.args.shell], end="")
    return DONE


def complete(program: Program, words: Sequence[str], environ: Mapping[str, str]) -> list[str]:
    """What the last word could become. With nothing to offer, the shell completes file names."""
    *before, partial = words or [""]
    return sorted(word for word in _candidates(program, before, partial, environ) if word.startswith(partial))


def _candidates(program: Program, before: list[str], partial: str, environ: Mapping[str, str]) -> Iterable[str]:
    if not before or before == ["help"]:
        return program.commands
    if before[0] not in program.commands:
        return ()
    parser = parser_of(program, before[0])
    options = options_of(parser)
    if (option := options.get(before[-1])) and option.nargs != 0:
        return option.choices or ()
    if partial.startswith("-"):
        return options
    positionals = [action for action in parser._actions if not action.option_strings]
    action = positionals[0 if len(before) == 1 else -1] if positionals else None
    if action is None or (len(before) > 1 and action.nargs is None and not before[-1].startswith("-")):
        return ()
    if action.metavar == "NAME":
        with suppress(BrainError):
            return Invocation(program.name, argparse.Namespace(), environ, Console("")).state.instances.keys() - before
    return action.choices or ()
