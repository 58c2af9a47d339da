"""Copy large files between the controller and a host from an action plugin, in flat memory."""

from __future__ import annotations

import base64
import itertools
import shlex
from pathlib import Path

from ansible.plugins.action import ActionBase

from ..module_utils._base.errors import BrainError

_PIECE_MIB = 8


def upload(action: ActionBase, file: Path) -> str:
    """Returns its path on the host, in a directory that is removed when the task ends."""
    directory = action._connection._shell.tmpdir or action._make_tmp_path()
    remote: str = action._connection._shell.join_path(directory, "upload")
    action._transfer_file(str(file.resolve()), remote)
    action._fixup_perms2((directory, remote))
    return remote


def fetch(action: ActionBase, source: str, copy: Path) -> None:
    if not action._connection.become:
        action._connection.fetch_file(source, str(copy))
        return
    # File transfer cannot use become, and Ansible's own way round that reads the whole file into memory.
    context = action._connection._play_context
    # Or -vvv would print each piece.
    logged, context.no_log = context.no_log, True
    try:
        with copy.open("wb") as file:
            for start in itertools.count(0, _PIECE_MIB):
                read = f"dd status=none bs=1M skip={start} count={_PIECE_MIB} if={shlex.quote(source)} | base64 -w0"
                reply = action._low_level_execute_command(read)
                if reply["rc"]:
                    raise BrainError(reply["stderr"].strip())
                if not file.write(base64.b64decode(reply["stdout"])):
                    return
    finally:
        context.no_log = logged
