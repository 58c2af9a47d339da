"""The text of the small scripts around the commands."""

from __future__ import annotations

import json
import shlex
import sys
from collections.abc import Mapping
from pathlib import Path
from typing import Any

PACKAGE = "binabik_brain"
ENTRY_POINTS = {"brainctl": "main", "provision-identity": "provision_identity"}
# The launcher passes the settings that it was installed with in this variable.
INSTALLED = "BRAINCTL_INSTALLED"

MAIN = f"""import os
import sys

# Each file is compiled when it is first used, by the account that can delete the result again.
sys.dont_write_bytecode = os.stat(__file__).st_uid != os.geteuid()

from {PACKAGE}.plugins.plugin_utils.brainctl import main

sys.exit(getattr(main, sys.argv[1])(sys.argv[2:]))
"""

COMPLETION = {
    "bash": """_brainctl() {
    mapfile -t COMPREPLY < <("${1/#\\~/$HOME}" --complete "${COMP_WORDS[@]:1:COMP_CWORD}" 2>/dev/null)
}
complete -o default -F _brainctl brainctl provision-identity
""",
    "zsh": """_brainctl() {
    local -a found=(${(f)"$(${~words[1]} --complete "${(@)words[2,CURRENT]}" 2>/dev/null)"})
    if (( $#found )); then compadd -a found; else _files; fi
}
compdef _brainctl brainctl provision-identity
""",
}


def launcher(command: str, library: Path, settings: Mapping[str, Any], stamp: str) -> str:
    return f"""#!/bin/sh
# Written by binabik.brain, which replaces it.
# stamp {stamp} for {sys.executable!a}
export {INSTALLED}={shlex.quote(json.dumps(settings, sort_keys=True))}
exec {shlex.join([sys.executable, str(library), ENTRY_POINTS[command]])} "$@"
"""
