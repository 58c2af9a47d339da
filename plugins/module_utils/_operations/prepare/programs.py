"""Find and run the programs that prepare a host."""

from __future__ import annotations

import os
import shutil
import subprocess

from ..._base.errors import BrainError

# An unprivileged session's PATH leaves out the places where daemons and account tools live.
SYSTEM_PATH = "/usr/local/sbin:/usr/sbin:/sbin:/usr/local/bin:/usr/bin:/bin:/snap/bin"
ERROR_LINES = 15


def search_path() -> str:
    return os.pathsep.join(filter(None, [os.environ.get("PATH"), SYSTEM_PATH]))


def find_program(program: str) -> str | None:
    return shutil.which(program, path=search_path())


def try_run(*command: str, **env: str) -> subprocess.CompletedProcess[str]:
    """Run a command that is allowed to fail. `stdout` has both of its streams."""
    try:
        return subprocess.run(
            command,
            env={**os.environ, "PATH": search_path(), "LC_ALL": "C", **env},
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            errors="replace",
            check=False,
        )
    except OSError as error:
        raise BrainError(f"Could not run {command[0]}: {error.strerror}") from error


def run(*command: str, **env: str) -> str:
    """The output of a command that has to succeed."""
    done = try_run(*command, **env)
    if done.returncode:
        raise BrainError(f"`{' '.join(command)}` failed:\n{last_lines(done.stdout)}")
    return done.stdout


def unit_log(unit: str) -> str:
    return try_run("journalctl", "--unit", unit, "--no-pager", "--output=cat", f"--lines={ERROR_LINES}").stdout


def last_lines(text: str) -> str:
    return "\n".join(text.strip().splitlines()[-ERROR_LINES:])
