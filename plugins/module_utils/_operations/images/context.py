"""A build's context: which files go in, and a digest of them that does not depend on times, owners or commits."""

from __future__ import annotations

import hashlib
import json
import os
import re
import shutil
import stat
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path, PurePosixPath

from ..._base.errors import BrainError
from ..._files.layout import Layout
from ..._git.checkout import Checkout
from ..._git.command import SUBMODULE, Git
from ..._settings.sources import Recipe

_LINK, _PROGRAM, _PLAIN = "120000", "100755", "100644"
_LARGEST_KEY_FILE = 2**14
_SECRET = re.compile(r"(^|/)([^/]*\.env|\.env(\.[^/]*)?\.local|\.netrc|\.git-credentials|id_(rsa|ecdsa|ed25519))$")
# Committed, these are usually examples, public certificates or code.
_SECRET_UNLESS_COMMITTED = re.compile(
    r"(^|/)(\.env[^/]*|\.(npm|pypi)rc|[^/]*\.(env\.[^/]*|pem|key|p12|pfx)|[^/]*(credential|secret|key)[^/]*\.json)$"
)


@dataclass(frozen=True)
class File:
    # Mode and content as git names them, so that a commit that is not checked out yet can be judged too.
    mode: str
    content: str
    source: Path


@dataclass
class Context:
    dockerfile: str
    files: dict[str, File] = field(default_factory=dict)
    left_out: list[str] = field(default_factory=list)
    # By repository.
    commits: dict[str, str] = field(default_factory=dict)

    @property
    def digest(self) -> str:
        listing = sorted((name, file.mode, file.content) for name, file in self.files.items())
        return hashlib.sha256(json.dumps([self.dockerfile, listing]).encode()).hexdigest()

    def stage(self, directory: Path) -> None:
        # Links come last, so that nothing is written through one.
        for name, file in sorted(self.files.items(), key=lambda item: item[1].mode == _LINK):
            target = directory / name
            target.parent.mkdir(parents=True, exist_ok=True)
            shutil.copyfile(file.source, target, follow_symlinks=False)
            if file.mode != _LINK:
                target.chmod(int(file.mode[-3:], 8))
        # The image must not depend on who built it, with which umask.
        for folder, _, _ in os.walk(directory):
            Path(folder).chmod(0o755)


def gather(recipe: Recipe, checkouts: Mapping[str, Checkout], layout: Layout) -> Context:
    # No recipe lets in the host's own secrets and data.
    private = {layout.env_file, layout.secrets, layout.shared, *map(layout.secrets_file, layout.host.instances)}
    context = Context(recipe.dockerfile.partition("/")[2])
    for name in recipe.repositories:
        checkout = checkouts[name]
        root = checkout.path.resolve()
        own = [f"{path.relative_to(root)}/" for path in map(Path.resolve, private) if path.is_relative_to(root)]
        found = dict(_listing(checkout.git) if checkout.commit else _walk(root))
        found.update(dict.fromkeys(checkout.incoming, True))
        dirty, differs = set(checkout.dirty), False
        for path, committed in found.items():
            if not (places := _places(recipe, name, path)):
                continue
            is_suspect = _looks_secret(root, path, committed) and not _matches(f"{name}/{path}", recipe.allow)
            if is_suspect or f"{path}/".startswith(tuple(own)):
                context.left_out.append(f"{name}/{path}")
                continue
            differs = differs or path in dirty or not committed
            if identity := checkout.incoming[path] if path in checkout.incoming else _identify(root / path):
                context.files.update(dict.fromkeys(places, File(*identity, root / path)))
        if checkout.commit:
            context.commits[name] = f"{checkout.commit}-dirty" if differs else checkout.commit
    if context.dockerfile not in context.files:
        where = checkouts[recipe.dockerfile.partition("/")[0]].path / context.dockerfile
        raise BrainError(f"{where} is missing, or git ignores it; name the right dockerfile in brain_sources")
    return context


def _listing(git: Git) -> Iterator[tuple[str, bool]]:
    """Each file that git does not ignore, and whether it tracks it."""
    for entry in git.names("ls-files", "-t", "--stage", "--others", "--exclude-standard"):
        committed = not entry.startswith("?")
        path = entry.split("\t", 1)[1] if committed else entry[2:].rstrip("/")
        is_repository = entry[2:].startswith(SUBMODULE) if committed else entry.endswith("/")
        if not is_repository:
            yield path, committed
        elif (git.path / path / ".git").exists():
            inner = _listing(replace(git, path=git.path / path))
            yield from ((f"{path}/{name}", committed and tracked) for name, tracked in inner)


def _walk(root: Path) -> Iterator[tuple[str, bool]]:
    paths = (path.relative_to(root) for path in root.rglob("*"))
    return ((str(path), False) for path in paths if ".git" not in path.parts)


def _places(recipe: Recipe, repository: str, path: str) -> list[str]:
    """Where a repository's file goes in the context."""
    places = [f"{repository}/{path}"] if repository in recipe.folders else []
    if repository == recipe.context or _matches(f"{repository}/{path}", (recipe.dockerfile, *recipe.files)):
        places.append(path)
    return places


def _matches(path: str, patterns: tuple[str, ...]) -> bool:
    """A pattern that matches a folder takes all that is in it."""
    repository = path.partition("/")[0]
    own = (f"/{pattern}" for pattern in patterns if pattern.partition("/")[0] == repository)
    return any(each.match(pattern) for pattern in own for each in PurePosixPath("/", path, "_").parents)


def _looks_secret(root: Path, path: str, committed: bool) -> bool:
    if _SECRET.search(path) or committed:
        return bool(_SECRET.search(path))
    return bool(_SECRET_UNLESS_COMMITTED.search(path)) or _holds_private_key(root / path)


def _holds_private_key(path: Path) -> bool:
    if path.is_symlink() or not path.is_file() or path.stat().st_size > _LARGEST_KEY_FILE:
        return False
    return b"PRIVATE KEY-----" in path.read_bytes()


def _identify(path: Path) -> tuple[str, str] | None:
    try:
        found = path.lstat()
    except (FileNotFoundError, NotADirectoryError):
        return None
    digest = hashlib.sha1(b"blob %d\0" % found.st_size, usedforsecurity=False)
    if stat.S_ISLNK(found.st_mode):
        digest.update(os.readlink(bytes(path)))  # noqa: PTH115 A Path would tidy the text.
        return _LINK, digest.hexdigest()
    if not stat.S_ISREG(found.st_mode):
        return None
    with path.open("rb") as file:
        while block := file.read(2**20):
            digest.update(block)
    return _PROGRAM if found.st_mode & stat.S_IXUSR else _PLAIN, digest.hexdigest()
