"""Put brainctl and provision-identity on a host, where they need neither Ansible nor root."""

from __future__ import annotations

import base64
import json
import os
import shlex
import shutil
import sys
import zlib
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

from ..._base.errors import BrainError
from ..._base.steps import Step
from ..._files.atomic import give, make_directory, rename, write_file
from ..._files.layout import Account, Layout
from ..._plan.request import Request
from ..._session.report import Report
from ..._session.session import Session
from ..._settings.host import Host
from .old_script import OldScript
from .stamp import INSTALLED, digest_of, home_of, python_id, stamp_of

SYSTEM_BIN = Path("/usr/local/bin")
_COMPLETION_FILE = "completion.bash"
PACKAGE = "binabik_brain"
ENTRY_POINTS = {"brainctl": "main", "provision-identity": "provision_identity"}
_MAIN = f"""import os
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


@dataclass(kw_only=True)
class Installation(Report):
    # The installed brainctl.
    path: Path

    def as_dict(self) -> dict[str, Any]:
        return {"actions": self.actions(), "path": str(self.path)}


class _LinkFailed(BrainError):
    """A home directory that cannot be written to is no reason to fail a run."""


def install(host: Host, request: Request, sources: Mapping[str, str], bin_dir: str | None = None) -> Installation:
    """`sources` is the text of each file by its path in the collection. An empty `bin_dir` makes no links."""

    def steps(layout: Layout, result: Installation) -> Iterator[Step]:
        home, account = home_of(layout), layout.account
        library = home / f"lib-{digest_of(sources)}"
        if not library.is_dir():
            yield Step(f"install {library}", partial(_write_library, library, sources, account))
        settings = {**host.declared, "user": account.name, "shared": str(layout.shared), "prefix": host.prefix}
        files = {command: launcher(command, library, settings, stamp_of(sources, bin_dir)) for command in ENTRY_POINTS}
        for link, target in _links(layout, bin_dir).items():
            if os.path.lexists(link) and not _is_ours(link):
                # A link to the old script leads to the new command once that is redirected.
                if link.resolve() != (layout.root / link.name).resolve():
                    result.warnings.append(f"{link} is not ours, and was left; the new one is {target}")
            elif not link.is_symlink() or link.readlink() != target:
                yield Step(f"link {link}", partial(_link, link, target, account))
        # The launcher holds the version stamp, so it is written last.
        for name, text in reversed({**files, _COMPLETION_FILE: COMPLETION["bash"]}.items()):
            if not (path := home / "bin" / name).is_file() or path.read_text() != text:
                yield Step(f"write {path}", partial(_write_script, path, text, account))
        old = OldScript(layout.root / "brainctl", account)
        if old.path != result.path.resolve() and old.content_for(result.path):
            yield Step(f"make {old.path} run the new command", partial(old.point_at, result.path))

    return _carry_out(host, request, steps)


def uninstall(host: Host, request: Request, bin_dir: str | None = None) -> Installation:
    def steps(layout: Layout, result: Installation) -> Iterator[Step]:
        if (old := OldScript(layout.root / "brainctl", layout.account)).content_for(None):
            yield Step(f"make {old.path} run the old script again", partial(old.point_at, None))
        for link in filter(_is_ours, _links(layout, bin_dir)):
            yield Step(f"remove {link}", link.unlink)
        if (home := home_of(layout)).is_dir():
            yield Step(f"remove {home}", partial(shutil.rmtree, home))

    return _carry_out(host, request, steps)


def _carry_out(host: Host, request: Request, steps: Callable[[Layout, Installation], Iterator[Step]]) -> Installation:
    with Session(host, request, needs_engine=False) as session:
        result = Installation(check=request.check, path=home_of(session.layout) / "bin" / "brainctl")
        for step in steps(session.layout, result):
            try:
                if not request.check:
                    session.begin_changes()
                    step.apply()
            except _LinkFailed as error:
                result.warnings.append(f"cannot {step.summary}: {error}; the command is {result.path}")
            except (OSError, BrainError) as error:
                raise BrainError(f"cannot {step.summary}: {error}") from error
            else:
                result.add_change(step.summary)
        if result.changed and not request.check:
            session.journal.add("brainctl", "changed", ", ".join(result.actions()))
        return result


def _links(layout: Layout, bin_dir: str | None) -> dict[Path, Path]:
    """Under another prefix, as in a test or the demo, the commands stay off the host's PATH."""
    source = home_of(layout) / "bin"
    if bin_dir is not None or layout.host.prefix != Host.prefix:
        return {layout.resolve(bin_dir) / name: source / name for name in ENTRY_POINTS} if bin_dir else {}
    local = layout.account.home / ".local"
    directories = [local / "bin", SYSTEM_BIN] if os.geteuid() == 0 else [local / "bin"]
    links = {directory / name: source / name for directory in directories for name in ENTRY_POINTS}
    return {**links, local / "share/bash-completion/completions/brainctl": source / _COMPLETION_FILE}


def _is_ours(link: Path) -> bool:
    return link.is_symlink() and link.readlink().match("brainctl/*/bin/*")


def _link(link: Path, target: Path, account: Account) -> None:
    try:
        if link.parent != SYSTEM_BIN:
            make_directory(link.parent, account)
        link.unlink(missing_ok=True)
        link.symlink_to(target)
    except (OSError, BrainError) as error:
        raise _LinkFailed(str(error)) from error


def _write_script(path: Path, text: str, account: Account) -> None:
    make_directory(path.parent, account)
    write_file(path, text, account, 0o755 if text.startswith("#!") else 0o644)


def _write_library(library: Path, sources: Mapping[str, str], account: Account) -> None:
    """Each version has its own directory, since a command that is running still imports from the one before."""
    make_directory(library.parent, account)
    staging = library.with_name("staging")
    shutil.rmtree(staging, ignore_errors=True)
    files = {"__main__.py": _MAIN, **{f"{PACKAGE}/{path}": text for path, text in sources.items()}}
    for name, text in files.items():
        (path := staging / name).parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text, encoding="utf-8")
    for path in (staging, *staging.rglob("*")):
        give(path, account)
    earlier = sorted(library.parent.glob("lib-*"), key=lambda path: path.stat().st_mtime)
    rename(staging, library)
    for path in earlier[:-1]:
        shutil.rmtree(path, ignore_errors=True)


def launcher(command: str, library: Path, settings: Mapping[str, Any], stamp: str) -> str:
    return f"""#!/bin/sh
# Written by binabik.brain, which replaces it.
# stamp {stamp} for {python_id()}
export {INSTALLED}={shlex.quote(json.dumps(settings, sort_keys=True))}
exec {shlex.join([sys.executable, str(library), ENTRY_POINTS[command]])} "$@"
"""


def pack(sources: Mapping[str, str]) -> str:
    """All the files as one module argument, which is many times quicker than copying each."""
    return base64.b64encode(zlib.compress(json.dumps(sources).encode())).decode()


def unpack(bundle: str) -> dict[str, str]:
    return dict(json.loads(zlib.decompress(base64.b64decode(bundle))))
