"""The memory container that brains and robots share. `up` on a brain starts it too.

up     start it, or recreate it if its image, tokens or settings changed
down   remove it and keep its data; brains lose recall and teaching until it is back
logs   follow its log
build  build its image from the robot-mcp-memory checkout
"""

from __future__ import annotations

import argparse

from ....module_utils._base.errors import Fault, Refused
from ....module_utils._base.text import name_some
from ....module_utils._session.session import Session
from ....module_utils._settings.contract import MEMORY
from ..changes import Brains, Change, make_change
from ..invocation import Invocation
from ..parsers import add_change_options, add_rebuild
from . import logs


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("action", choices=("up", "down", "logs", "build"), metavar="up|down|logs|build")
    add_change_options(parser, deploys=True)
    add_rebuild(parser)
    logs.add_log_options(parser)


def run(call: Invocation) -> int:
    action = call.args.action
    if action == "logs" and call.args.json:
        raise Refused([Fault("", "--json", "does not apply to a log")])
    if action == "logs":
        return logs.follow(call, MEMORY)
    if action == "build":
        from .build import build

        return build(call, MEMORY)

    def describe(session: Session, brains: Brains) -> Change:
        users = [name for name, settings in brains.items() if settings.get("memory") != "none" and action == "down"]
        warning = f"{name_some(users)}: no recall or teaching until `brainctl memory up`"
        return Change(brains, [MEMORY], {"memory": action == "up"}, [warning] if users else [])

    return make_change(call, describe)
