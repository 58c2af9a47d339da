"""A system's generated secrets, one 0600 file each, and the copies of files that its containers mount."""

from __future__ import annotations

import secrets
from pathlib import Path

from ..._base.errors import Fault, Refused
from ..._files.atomic import make_directory, rename, write_file
from ..._files.claims import fingerprint
from ..._files.disk import Disk
from ..._settings.companions import token
from ..._settings.fields import Invalid
from ..._settings.instance import Mount
from .stack import Stack


class Keyring:
    """New values stay in memory, where a plan can use them, until `write` is called."""

    def __init__(self, stack: Stack) -> None:
        self._stack, self._session = stack, stack.session
        self.directory = stack.session.layout.secrets / stack.system
        self._copies = stack.directory / "mounted"
        self._values: dict[str, str] = {}
        self._new: dict[str, str] = {}
        self._mounted: dict[Path, tuple[str, int, str]] = {}

    def get(self, name: str) -> str:
        """The value in the file, whoever wrote it, or a new random one if there is no file."""
        if name not in self._values:
            path = self.directory / name
            try:
                text = Disk().text(path)
                self._put(name, secrets.token_hex(32) if text is None else token(text.strip()))
            except Invalid as invalid:
                raise Refused([Fault("", str(path), f"{invalid}; correct it, or remove it to get a new one")]) from None
            if text is None:
                self._new[name] = "generated"
        return self._values[name]

    def rotate(self, *names: str) -> None:
        for name in names:
            self.replace(name, secrets.token_hex(32), "rotated")

    def replace(self, name: str, value: str, why: str) -> None:
        self.get(name)
        self._put(name, value)
        self._new[name] = why

    def _put(self, name: str, value: str) -> None:
        self._values[name] = value
        self._session.redactor.add(value)

    def mount(self, target: str, content: str, uid: int, image: str) -> Mount:
        """A 0600 file of the account `uid`, named by its content so that an old container keeps its own."""
        path = self._copies / f"{Path(target).name}-{fingerprint(self._session.state.secret, content)}"
        self._mounted[path] = (content, uid, image)
        return Mount(str(path), target, read_only=True)

    def write(self) -> None:
        stack, account = self._stack, self._session.layout.account
        for name, why in self._new.items():
            if stack.will(f"write {self.directory / name}", why):
                self.write_private(self.directory / name, self._values[name] + "\n")
        self._new = {}
        if stack.check:
            return
        for path, (content, uid, image) in self._mounted.items():
            if not path.exists():
                self._session.begin_changes()
                # The names depend on the state's key, which a new host has not saved yet.
                self._session.save(force=True)
                for directory in (stack.directory, self._copies):
                    make_directory(directory, account, 0o700)
                staging = self._copies / "staging"
                write_file(staging, content, account)
                if uid not in (0, account.uid):
                    self._session.helpers.run(image, self._copies, "chown", f"{uid}:{uid}", staging)
                rename(staging, path)

    def write_private(self, path: Path, content: str | bytes) -> None:
        for directory in (self._session.layout.secrets, self.directory, path.parent):
            make_directory(directory, self._session.layout.account, 0o700)
        write_file(path, content, self._session.layout.account)

    def prune(self) -> None:
        """Remove the copies that no container, running or not, mounts."""
        in_use = {Path(source) for listed in self._stack.all_containers for source in listed.reads}
        for path in set(self._copies.glob("*")) - in_use - self._mounted.keys():
            path.unlink()
