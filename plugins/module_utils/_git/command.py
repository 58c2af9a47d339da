"""git in one checkout: as the account that owns it, with no prompts, and with a login kept out of sight."""

from __future__ import annotations

import os
import re
import shlex
import threading
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from .._base import process
from .._base.errors import BrainError
from .._base.redact import Redactor
from .._files.layout import Account
from .._settings.sources import Address, Sources

# The mode of a tree entry that is another repository.
SUBMODULE = "160000"
_LOCAL_MAX_SILENCE = 600
_LOGIN_HELPER = r"""!f() { printf 'username=%s\npassword=%s\n' "$BRAIN_GIT_USER" "$BRAIN_GIT_PASSWORD"; }; f"""
_QUIET = {"GIT_TERMINAL_PROMPT": "0", "GIT_ASKPASS": "", "SSH_ASKPASS_REQUIRE": "never", "GCM_INTERACTIVE": "never"}
_NOISE = re.compile(r"\d+% \(|^(Cloning into|From |hint:|Please make sure|and the repository)")
_REMEDIES = {
    "Host key verification failed": "add the server to ~/.ssh/known_hosts of {account} on this host",
    "Permission denied (": "give {account} on this host a deploy key with no passphrase, or forward your ssh agent",
    "terminal prompts disabled": "put a user and token in its url",
}


class GitError(BrainError):
    pass


@dataclass
class Git:
    account: Account
    redactor: Redactor
    interrupted: threading.Event
    sources: Sources
    path: Path
    address: Address = field(default_factory=Address)
    # Where a check run puts what it fetches, so that the checkout stays as it is.
    scratch: Path | None = None

    def __call__(self, *arguments: str) -> str:
        """Run a command that needs no network. Ctrl-C does not stop it, since that could leave half a checkout."""
        return self._run(arguments, _LOCAL_MAX_SILENCE, threading.Event())

    def remote(self, *arguments: str) -> str:
        """Run a command that talks to a server."""
        return self._run(arguments, self.sources.fetch_timeout, self.interrupted)

    def query(self, *arguments: str) -> str:
        """The output of a local command, or nothing if it fails."""
        try:
            return self(*arguments)
        except GitError:
            return ""

    def inside(self, path: str) -> Git:
        """git in a submodule or nested repository."""
        return replace(self, path=self.path / path, scratch=None)

    def commit_of(self, name: str) -> str:
        return self.query("rev-parse", "--verify", "--quiet", f"{name}^{{commit}}")

    def names(self, command: str, *arguments: str) -> list[str]:
        return list(filter(None, self(command, "-z", *arguments).split("\0")))

    def _run(self, arguments: tuple[str, ...], max_silence: int, interrupted: threading.Event) -> str:
        command = ["git", "-C", str(self.path), "-c", "gc.auto=0", "-c", "maintenance.auto=false"]
        if self.address.login:
            server = "/".join(self.address.url.split("/")[:3])
            command += ["-c", f"credential.{server}.helper=", "-c", f"credential.{server}.helper={_LOGIN_HELPER}"]
        try:
            done = process.run(
                [*command, *arguments], max_silence, interrupted, env=self._environment(), **self._run_as()
            )
        except process.Silent as error:
            raise GitError(str(error)) from None
        if done.status:
            raise GitError(self._explain(done.errors.decode(errors="replace")))
        return os.fsdecode(done.output).removesuffix("\n")

    def _environment(self) -> dict[str, str]:
        # Run from a git hook, these would name another repository.
        environment = {key: value for key, value in os.environ.items() if not re.match("GIT_(DIR|WORK|INDEX)", key)}
        environment.update(_QUIET, LC_ALL="C", GIT_OPTIONAL_LOCKS="0", GIT_LFS_FORCE_PROGRESS="1")
        if self._run_as():
            environment["HOME"] = str(self.account.home)
        if self.sources.ssh_options:
            environment["GIT_SSH_COMMAND"] = shlex.join(["ssh", *(f"-o{each}" for each in self.sources.ssh_options)])
        if self.address.login:
            environment["BRAIN_GIT_USER"], environment["BRAIN_GIT_PASSWORD"] = self.address.user_and_password
        if self.scratch:
            environment["GIT_OBJECT_DIRECTORY"] = str(self.scratch)
        return environment

    def _run_as(self) -> dict[str, Any]:
        """Under sudo, git would distrust the checkout, use root's keys and leave root's files."""
        account = self.account
        if os.geteuid() or not account.uid:
            return {}
        return {"user": account.uid, "group": account.gid, "extra_groups": os.getgrouplist(account.name, account.gid)}

    def _explain(self, errors: str) -> str:
        lines = [line.removeprefix("fatal: ").strip(" .") for line in errors.splitlines() if not _NOISE.search(line)]
        said = re.sub(r"(?<=://)[^/\s]*@", "", "; ".join(list(filter(None, lines))[-4:]))
        remedies = (remedy for sign, remedy in _REMEDIES.items() if sign in errors)
        advice = "".join(f"; {remedy.format(account=self.account.name)}" for remedy in remedies)
        return self.redactor.scrub(said) + advice
