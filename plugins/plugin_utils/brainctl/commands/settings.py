"""Show the host's settings in force, and the environment variable that overrides each for one command.

They are those of the last site run or, on a host with no inventory, those of the first command that changed it.
"""

from __future__ import annotations

import argparse
from operator import attrgetter

from ....module_utils._base.text import table
from ....module_utils._settings import values
from ..invocation import Invocation
from ..parsers import add_json
from ..variables import VARIABLES, from_shell


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_json(parser)


def run(call: Invocation) -> int:
    layout, given = call.layout, from_shell(call.environ)
    derived = {"user": layout.account.name, "env_file": layout.env_file, "memory.data": layout.data_directory("memory")}
    found, rows = {}, []
    for key, (variable, setting) in VARIABLES.items():
        value = derived.get(key) or attrgetter(key)(layout.host)
        found[key] = layout.resolve(str(value)) if value and setting.parse is values.absolute_path else value
        shown = f"{'' if value is None else found[key]}{' (from the shell)' * (key in given)}"
        rows.append((variable, shown, setting.doc))
    return call.console.result(table(("VARIABLE", "VALUE", "MEANING"), rows), {"settings": found})
