"""A build's context: which files go in, and a digest of them that does not depend on times, owners or commits."""

from __future__ import annotations

import hashlib
import json
import os
import re
import shutil
import stat
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, field, replace
from pathlib import Path, PurePosixPath
from typing import NamedTuple

from ..._base.errors import BrainError
from ..._files.layout import Layout
from ..._git.checkout import Checkout
from ..._git.command import SUBMODULE, Git, GitError
from ..._git.submodules import is_submodule_checkout
from ..._settings.contract import MEMORY
from ..._settings.sources import Recipe

_LINK, _PROGRAM, _PLAIN = "120000", "100755", "100644"
_LFS_POINTER = b"version https://git-lfs.github.com/spec/"
_LARGEST_KEY_FILE = 2**14
_SECRET = re.compile(r"(^|/)([^/]*\.env|\.env(\.[^/]*)?\.local|\.netrc|\.git-credentials|id_(rsa|ecdsa|ed25519))$")
# Committed, these are usually examples, public certificates or code.
_SECRET_UNLESS_COMMITTED = re.compile(
    r"(^|/)(\.env[^/]*|\.(npm|pypi)rc|[^/]*\.(env[^/a-z][^/]*|pem|key|p12|pfx)|[^/]*(credential|secret|key)[^/]*\.json"
    r"|[^/]*-\d{8}T\d{6}Z\.tar)$"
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
        folders = set()
        # Links come last, so that nothing is written through one.
        for name, file in sorted(self.files.items(), key=lambda item: item[1].mode == _LINK):
            target = directory / name
            if (folder := name.rpartition("/")[0]) not in folders:
                target.parent.mkdir(parents=True, exist_ok=True)
                folders.add(folder)
            _place(file, target)
        # The image must not depend on who built it, with which umask.
        for path, _, _ in os.walk(directory):
            Path(path).chmod(0o755)


def _place(file: File, target: Path) -> None:
    """A hard link is several times quicker than a copy, but shares its mode with the original."""
    mode = int(file.mode[-3:], 8)
    if file.mode != _LINK and stat.S_IMODE(file.source.lstat().st_mode) == mode:
        with suppress(OSError):
            os.link(file.source, target)
            return
    shutil.copyfile(file.source, target, follow_symlinks=False)
    if file.mode != _LINK:
        target.chmod(mode)


class _Entry(NamedTuple):
    path: str
    committed: bool
    # The id of its content in git's index, if `git status` would report any change to it.
    content: str = ""


def gather(recipe: Recipe, checkouts: Mapping[str, Checkout], layout: Layout, *, check: bool = False) -> Context:
    """List the files of a build. Unless `check` is set, it fetches those that git-lfs keeps."""
    context = Context(recipe.dockerfile.partition("/")[2])
    for name in recipe.repositories:
        _add_repository(context, recipe, checkouts[name], layout, check=check)
    if context.dockerfile not in context.files:
        where = checkouts[recipe.dockerfile.partition("/")[0]].path / context.dockerfile
        raise BrainError(f"{where} is missing, or git ignores it; name the right dockerfile in brain_sources")
    return context


def _add_repository(context: Context, recipe: Recipe, checkout: Checkout, layout: Layout, *, check: bool) -> None:
    name, root = checkout.name, checkout.path.resolve()
    # No recipe lets in the host's own secrets and data.
    secrets = (layout.env_file, layout.secrets, *map(layout.secrets_file, layout.host.instances))
    own = _within(root, *secrets, layout.shared, layout.data_directory(MEMORY), layout.src)
    # Brains mount these from the host. In the image, every customer's brain could read every other's.
    mounted = _within(root, layout.robots, layout.prompts) if checkout.commit else ()
    found = {entry.path: entry for entry in (_listing(checkout.git) if checkout.commit else _walk(root, own))}
    found.update({path: _Entry(path, committed=True) for path in checkout.incoming})
    wanted = []
    for path, committed, content in found.values():
        if not (places := _places(recipe, name, path)) or (not committed and path.startswith(mounted)):
            continue
        is_suspect = _looks_secret(root, path, committed) and not _matches(f"{name}/{path}", recipe.allow)
        if is_suspect or f"{path}/".startswith(own):
            context.left_out.append(f"{name}/{path}")
        else:
            wanted.append((path, committed, content, places))
    attributes = (root / path for path in found if path.endswith(".gitattributes"))
    if any(file.is_file() and b"filter=lfs" in file.read_bytes() for file in attributes):
        _fetch_large_files(checkout, [path for path, committed, _, _ in wanted if committed], check=check)
    dirty, differs = set(checkout.dirty), False
    dirty_submodules = tuple(f"{path}/" for path in dirty if (root / path).is_dir())
    for path, committed, content, places in wanted:
        source, is_changed = root / path, path in dirty or path.startswith(dirty_submodules) or not committed
        differs = differs or is_changed
        identity = (
            checkout.incoming[path] if path in checkout.incoming else _identify(source, "" if is_changed else content)
        )
        if identity:
            context.files.update(dict.fromkeys(places, File(*identity, source)))
    if checkout.commit:
        context.commits[name] = f"{checkout.commit}-dirty" if differs else checkout.commit


def _within(root: Path, *paths: Path) -> tuple[str, ...]:
    """Those of the paths that lie inside `root`, relative to it and with a closing slash."""
    return tuple(f"{path.relative_to(root)}/" for path in map(Path.resolve, paths) if root in path.parents)


def _listing(git: Git) -> Iterator[_Entry]:
    """Each file that git does not ignore."""
    for entry in git.names("ls-files", "-v", "--stage", "--others", "--exclude-standard"):
        committed = not entry.startswith("?")
        path = entry.split("\t", 1)[1] if committed else entry[2:].rstrip("/")
        is_repository = entry[2:].startswith(SUBMODULE) if committed else entry.endswith("/")
        if not is_repository:
            # Any other letter is for a file that git was told not to look at.
            yield _Entry(path, committed, entry.split(" ", 3)[2] if entry.startswith("H") else "")
        elif (git.path / path / ".git").exists() and (committed or not is_submodule_checkout(git.path / path)):
            yield from (
                _Entry(f"{path}/{each.path}", committed and each.committed) for each in _listing(git.inside(path))
            )


def _walk(root: Path, skipped: tuple[str, ...]) -> Iterator[_Entry]:
    for folder, folders, files in os.walk(root):
        paths = {name: str(Path(folder, name).relative_to(root)) for name in (*folders, *files)}
        folders[:] = [name for name in folders if name != ".git" and f"{paths[name]}/" not in skipped]
        yield from (_Entry(paths[name], committed=False) for name in (*folders, *files))


def _fetch_large_files(checkout: Checkout, paths: list[str], *, check: bool) -> None:
    """Without git-lfs, git checks out a short pointer in place of each such file, and says nothing."""
    for path in (checkout.path / each for each in paths):
        if not _is_lfs_pointer(path):
            continue
        # Its repository may be a submodule.
        git = replace(checkout.git, path=next(each for each in path.parents if (each / ".git").exists()))
        if not git("check-attr", "filter", "--", str(path.relative_to(git.path))).endswith(": lfs"):
            continue
        what = f"{checkout.name} keeps {path.relative_to(checkout.path)} in Git LFS"
        if not git.query("lfs", "version"):
            raise BrainError(f"{what}; install git-lfs on this host")
        if check:
            return
        try:
            git("lfs", "install", "--local", "--skip-repo")
            git.remote("lfs", "pull", "--include=", "--exclude=")
        except GitError as error:
            raise BrainError(f"{what}, and git-lfs cannot fetch it: {error}") from error
        if _is_lfs_pointer(path):
            raise BrainError(f"{what}, and git-lfs left its pointer; run `git lfs pull` in {git.path} to see why")


def _is_lfs_pointer(path: Path) -> bool:
    return path.is_file() and path.stat().st_size < 1024 and path.read_bytes().startswith(_LFS_POINTER)


def _places(recipe: Recipe, repository: str, path: str) -> list[str]:
    """Where a repository's file goes in the context."""
    places = [f"{repository}/{path}"] if repository in recipe.folders else []
    if path.partition("/")[0] in recipe.folders:
        return places  # At the top of the context, that folder is another repository's.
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


def _identify(path: Path, known_content: str) -> tuple[str, str] | None:
    """Its mode and content id. The file is read only if the id is not known."""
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
    if not known_content:
        with path.open("rb") as file:
            while block := file.read(2**20):
                digest.update(block)
    return _PROGRAM if found.st_mode & stat.S_IXUSR else _PLAIN, known_content or digest.hexdigest()
