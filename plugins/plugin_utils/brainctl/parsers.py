"""The commands of each program, and the options that several of them share."""

from __future__ import annotations

import argparse
import importlib
import sys
from collections.abc import Mapping, Sequence
from typing import NamedTuple, NoReturn

from ...module_utils._base.errors import suggestion
from ...module_utils._base.redact import one_line
from .console import REFUSED


class Program(NamedTuple):
    name: str
    summary: str
    # By command: its module in `commands`, which has `add_arguments` and `run`, and one line about it.
    commands: Mapping[str, tuple[str, str]]
    epilog: str = ""
    # Docker's words for its commands. They are only suggested, since none means quite the same.
    lookalikes: Mapping[str, str] = {}


_EPILOG = """examples:
  brainctl up main --robot rap-1 --primary
  brainctl update --dry-run
  brainctl status main

exit status:
  0 done, 1 failed, 2 refused with nothing changed, 130 interrupted; status: 3 degraded, 4 broken

`brainctl COMMAND --help` says more, and `brainctl settings` lists the environment variables."""

BRAINCTL = Program(
    "brainctl",
    "Run the brains on this host.",
    {
        "up": ("up", "start a brain, or recreate it with new flags"),
        "down": ("down", "stop and remove a brain, and keep its data"),
        "restart": ("restart", "recreate a brain with the settings and image that it has"),
        "hold": ("hold", "keep every run from stopping a brain, or any brain, for a while"),
        "release": ("release", "end a hold"),
        "ls": ("ls", "list the brains and memory"),
        "ps": ("ls", "the same as ls"),
        "status": ("status", "probe each brain and its robot, and explain what is wrong"),
        "doctor": ("doctor", "try each assumption about the images, the robots and this host"),
        "logs": ("logs", "follow a brain's log"),
        "memory": ("memory", "start, remove, follow or build the shared memory container"),
        "build": ("build", "build the brain image from the checkouts"),
        "update": ("update", "pull, build, and recreate brains with their stored settings"),
        "rollback": ("rollback", "put a brain back on its previous image"),
        "backup": ("backup", "save the data while the brains run"),
        "backups": ("backups", "list, prove or forget the backups in the repository"),
        "restore": ("restore", "bring back the data in an archive"),
        "clean": ("clean", "list what takes space, and delete what you select"),
        "history": ("history", "show who changed what, when and why"),
        "export": ("export", "print this host as an Ansible inventory"),
        "provision": ("provision", "give a brain its own Google identity, or rotate its key"),
        "settings": ("settings", "show the paths and defaults in force, and the variable for each"),
        "install": ("install", "install these commands for this host, and redirect the old ./brainctl"),
        "completion": ("completion", "print the completion script for bash or zsh"),
    },
    _EPILOG,
    {"run": "up", "start": "restart", "stop": "down", "rm": "down", "list": "ls", "inspect": "status"},
)
PROVISION_IDENTITY = Program(
    "provision-identity",
    "Make Google identities on a machine that need not be a brain host.",
    {"provision": ("provision_identity", "give a robot or a brain its own identity, or rotate its key")},
)


class _Parser(argparse.ArgumentParser):
    def __init__(self, name: str, description: str | None, usage: str | None = None) -> None:
        # An abbreviation in a script would break as soon as a new setting shared it.
        formatter = argparse.RawDescriptionHelpFormatter
        super().__init__(name, usage, description, formatter_class=formatter, allow_abbrev=False)

    def error(self, message: str) -> NoReturn:
        self.exit(REFUSED, f"{self.prog}: {one_line(message)}\nSee `{self.prog} --help`.\n")


def parse(program: Program, words: Sequence[str]) -> argparse.Namespace:
    command, *rest = words or [""]
    if command == "help" and rest:
        command, rest = rest[0], ["--help"]
    if command not in program.commands:
        _exit_without_command(program, command)
    parser = parser_of(program, command)
    args, unknown = parser.parse_known_intermixed_args(rest)
    # Only names are repeated, since a misspelt --token is followed by a secret.
    if flags := [word.partition("=")[0] for word in unknown if word.startswith("--")]:
        parser.error(f"unknown option {flags[0]}; {suggestion(flags[0], options_of(parser))}")
    if unknown:
        parser.error("too many arguments, or an unknown option")
    return args


def parser_of(program: Program, command: str) -> argparse.ArgumentParser:
    module = importlib.import_module(f"{__package__}.commands.{program.commands[command][0]}")
    parser = _Parser(f"{program.name} {command}", module.__doc__)
    module.add_arguments(parser)
    parser.set_defaults(command=command, run=module.run)
    return parser


def options_of(parser: argparse.ArgumentParser) -> dict[str, argparse.Action]:
    return {option: action for action in parser._actions for option in action.option_strings}


def _exit_without_command(program: Program, word: str) -> NoReturn:
    listing = (f"  {command:<11} {summary}" for command, (_, summary) in program.commands.items())
    parser = _Parser(program.name, "\n".join([program.summary, "", "commands:", *listing]), "%(prog)s COMMAND ...")
    parser.epilog = program.epilog
    parser.add_argument("--version", action="store_true", help="show the version and exit")
    if word == "--version":
        from .bundle import version

        print(f"{program.name} (binabik.brain) {version()}")
    elif word in ("", "help", "-h", "--help"):
        parser.print_help(sys.stdout if word else sys.stderr)
    else:
        hint = suggestion(program.lookalikes.get(word, word), program.commands)
        parser.error(f"unknown command {word.partition('=')[0]!r}; {hint}")
    parser.exit(0 if word else REFUSED)


def add_json(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--json", action="store_true", help="print the result as JSON")


def add_change_options(parser: argparse.ArgumentParser, *, deploys: bool = False) -> None:
    """`deploys` is for a command that recreates containers from the host's env files, which may include memory."""
    parser.add_argument("-n", "--dry-run", action="store_true", help="say what would change, and change nothing")
    add_json(parser)
    if not deploys:
        return
    add_mission_options(parser)
    text = "how long a new image must stay healthy on its first brain before others get it"
    parser.add_argument("--bake-time", metavar="SECONDS", help=text)
    text = "stop the brain without first booting its new container on a copy of its data"
    parser.add_argument("--no-rehearsal", dest="rehearse", action="store_const", const=False, help=text)
    text = "accept this key although its value is one that was replaced earlier"
    parser.add_argument("--overwrite", action="append", metavar="KEY", help=text)
    text = "give memory its new token or port even if that cuts off brains left running"
    parser.add_argument("--allow-cutoff", action="store_const", const=True, help=text)


def add_mission_options(parser: argparse.ArgumentParser) -> None:
    """For every command that can stop a brain."""
    text = "how long to wait for a brain's mission to end (default 120)"
    parser.add_argument("--wait-idle", metavar="SECONDS", help=text)
    parser.add_argument("--interrupt", action="store_const", const=True, help="stop a brain even in mid-mission")


def add_rebuild(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--rebuild", action="store_true", help="build even if the sources have not changed")


def count(word: str) -> int:
    """An argument type. Argparse names it in its complaint."""
    if (number := int(word)) < 0:
        raise ValueError
    return number
