"""The vault: its scaffold, and the copies that let an upgrade or a restore be undone."""

from __future__ import annotations

import base64
from collections.abc import Iterator, Mapping
from pathlib import Path

from ...._base.errors import BrainError, Fault
from ...._deploy.snapshots import PARTIAL, SNAPSHOT, DataDirectory
from ...._files.atomic import make_directory, write_file
from ..stack import Stack

MARKER = ".brain-schema"
# By path in the vault: a file's content in base64, or None for a folder.
Scaffold = Mapping[str, str | None]


class NeedsScaffold(BrainError):
    def __init__(self) -> None:
        super().__init__("the vault is new, and no scaffold was given")


def read_scaffold(tree: Path) -> dict[str, str | None]:
    return {
        str(path.relative_to(tree)): None if path.is_dir() else base64.b64encode(path.read_bytes()).decode()
        for path in sorted(tree.rglob("*"))
    }


class Vault:
    def __init__(self, stack: Stack, path: Path) -> None:
        self._stack, self._session, self.path = stack, stack.session, path

    @property
    def is_new(self) -> bool:
        """Ticks move some of the scaffold's files, so only the marker shows that it was scaffolded."""
        return not (self.path / MARKER).exists()

    def faults(self) -> Iterator[Fault]:
        if self._stack.directory.is_relative_to(self.path):
            yield Fault("", "agentibrain_vault", f"must not hold {self._stack.directory}")

    def scaffold(self, tree: Scaffold) -> None:
        """Files that exist stay. The marker is written last, so the next run completes an interrupted one."""
        account = self._session.layout.account
        for name in sorted(tree, key=lambda name: name == MARKER):
            path, content = self.path / name, tree[name]
            if not path.resolve().is_relative_to(self.path):
                raise BrainError(f"{path} leads out of the vault")
            make_directory(path if content is None else path.parent, account)
            if content is not None and not path.exists():
                write_file(path, base64.b64decode(content), account, 0o644)

    def copies(self, stamp: str, image: str) -> DataDirectory:
        """The vault, for the snapshot or restore that has this stamp. `image` is for the helper container."""
        return DataDirectory(self._session, self.path, stamp, image)

    def prune(self, image: str) -> None:
        def beside(kind: str) -> list[Path]:
            start = f"{self.path.name}.{kind}-"
            return sorted(each for each in self.path.parent.iterdir() if each.name.startswith(start))

        for path in [*beside(SNAPSHOT)[: -self._session.host.keep], *beside(PARTIAL)]:
            self.copies("", image).discard(path)
