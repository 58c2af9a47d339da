"""The distribution's packages that a brain host needs."""

from __future__ import annotations

import platform
import re
import sys
from collections.abc import Sequence
from pathlib import Path

from ..._base.errors import BrainError
from ..._base.steps import Step
from ..._session.prerequisites import LIBRARIES
from .programs import find_program, last_lines, run, try_run

BUILD_TOOLS = {"git": "git", "ssh": "openssh-client"}
ENGINE = "docker.io"
# Since Docker 23 the command has no BuildKit without buildx, and Debian 13 moved the command out of docker.io.
CLIENTS = ("docker-cli", "docker-buildx")
PACKAGE_NAME = re.compile(r"[a-z0-9][a-z0-9+.-]+")
APPARMOR_SWITCH = Path("/sys/module/apparmor/parameters/enabled")
# needrestart would otherwise restart services, a running Docker engine included, after any installation.
UNATTENDED = {"DEBIAN_FRONTEND": "noninteractive", "NEEDRESTART_SUSPEND": "1", "NEEDRESTART_MODE": "l"}
# An SDK before 7.1 imports beside a newer requests or urllib3, and then fails at its first call. There may be no engine
# yet, so the call goes to a socket of the script's own.
FIRST_DOCKER_CALL = r"""
import socket, tempfile, threading
with tempfile.TemporaryDirectory() as directory, socket.socket(socket.AF_UNIX) as server:
    server.bind(f"{directory}/socket")
    server.listen()
    def answer():
        with server.accept()[0] as connection:
            connection.recv(65536)
            connection.sendall(b"HTTP/1.1 200 OK\r\nContent-Length: 2\r\n\r\nOK")
    threading.Thread(target=answer, daemon=True).start()
    client = docker.APIClient(f"unix://{directory}/socket", version="1.41")
    client.trust_env = False
    client.ping()
"""


def missing_packages(extra: Sequence[str], *, engine: bool, builds: bool) -> list[str]:
    """The packages to install. What works counts as present, wherever it came from. What fails is upgraded."""
    names = [package for library, package in LIBRARIES.items() if _library_error(library)]
    if builds:
        names += [package for program, package in BUILD_TOOLS.items() if not find_program(program)]
    if engine:
        names += [ENGINE, "ca-certificates"]
        # Where the kernel enforces AppArmor, the engine starts no container without its parser.
        if _apparmor_enabled() and not find_program("apparmor_parser"):
            names.append("apparmor")
    return list(dict.fromkeys([*names, *(name for name in extra if not _installed(name))]))


def install_steps(names: Sequence[str]) -> list[Step]:
    if not names:
        return []
    release = _os_release()
    family = [release.get("ID", ""), *release.get("ID_LIKE", "").split()]
    if not ({"debian", "ubuntu"} & set(family) and find_program("apt-get")):
        raise BrainError(
            f"This host runs {release.get('PRETTY_NAME', platform.system())}, and packages are installed only on "
            f"Debian 12+ and Ubuntu 22.04+. Install its equivalents of {', '.join(names)}, then run again."
        )
    return [Step(f"install {', '.join(names)}", lambda: _install(list(names)))]


def _install(names: list[str]) -> None:
    # One broken third-party source fails the update, yet leaves the distribution's lists usable.
    update = try_run("apt-get", "update", "-qq", **UNATTENDED)
    if ENGINE in names and not find_program("docker"):
        names += [name for name in CLIENTS if f"Package: {name}\n" in try_run("apt-cache", "show", name).stdout]
    # --no-remove: a conflict with Docker's own packages must stop the run, not replace them.
    options = ["--yes", "--quiet", "--no-install-recommends", "--no-remove", "-o", "DPkg::Lock::Timeout=300"]
    try:
        run("apt-get", "install", *options, "--", *names, **UNATTENDED)
    except BrainError as error:
        if update.returncode:
            raise BrainError(f"{error}\nBefore that, `apt-get update` failed:\n{last_lines(update.stdout)}") from error
        raise
    for library, package in LIBRARIES.items():
        if package in names and (problem := _library_error(library)):
            raise BrainError(
                f"{package} is installed, but {sys.executable} cannot use {library}: {problem}. Set "
                "ansible_python_interpreter to /usr/bin/python3, or remove the pip packages that hide the system's."
            )


def _installed(package: str) -> bool:
    if not PACKAGE_NAME.fullmatch(package):
        raise BrainError(f"host_packages: {package!r} is not the name of a package.")
    # restic's makers ship one static program, which many hosts have in place of the package.
    if package == "restic" and find_program(package):
        return True
    query = ("dpkg-query", "--show", "--showformat=${db:Status-Status}", package)
    return bool(find_program(query[0])) and try_run(*query).stdout == "installed"


def _library_error(library: str) -> str:
    # In a new process, since this one would not see a package that was installed after it started.
    script = f"import sys; del sys.path[0]; import {library}\n"
    done = try_run(sys.executable, "-c", script + (FIRST_DOCKER_CALL if library == "docker" else ""))
    return (done.stdout.strip() or "no message").splitlines()[-1] if done.returncode else ""


def _apparmor_enabled() -> bool:
    return APPARMOR_SWITCH.exists() and APPARMOR_SWITCH.read_text().startswith("Y")


def _os_release() -> dict[str, str]:
    try:
        return platform.freedesktop_os_release()
    except OSError:
        return {}
