"""Install, upgrade, restore and measure the agentibrain kernel."""

from __future__ import annotations

import fcntl
import os
import time
from collections.abc import Collection, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from ...._base.errors import BrainError, Fault
from ...._base.text import name_some
from ...._deploy.snapshots import BEFORE_RESTORE, FAILED, DataDirectory
from ...._docker.spec import Container
from ...._session.session import Session
from ...._settings.agentibrain import Settings
from ...._settings.companions import AGENTIBRAIN, AGENTIBRAIN_SECRETS
from ...._state.companions import UndoNotes
from .. import postgres
from ..companion import DATABASE, DUMP, VAULT, Companion, RestoreSource, Signal
from ..service import Service, url_of
from ..stack import Stack, new_stamp
from . import health, runner, vault_repair
from .services import API, EMBEDDINGS, EMBEDDINGS_KEY, KEEPER_KEY, TICK, TICKS, TOKEN, Services
from .vault import NeedsScaffold, Scaffold, Vault

_NOT_ROTATED = "was not rotated: change it in the inventory, and run site"


class Agentibrain(Companion):
    def __init__(
        self, session: Session, settings: Settings, rotate: Collection[str] = (), scaffold: Scaffold | None = None
    ) -> None:
        super().__init__(session, AGENTIBRAIN, AGENTIBRAIN, settings)
        self.settings, self._rotate, self._scaffold = settings, rotate, scaffold
        path = session.layout.resolve(settings.vault) if settings.vault else self.stack.directory / VAULT
        self.vault = Vault(self.stack, path.resolve())
        self.archived_directories = [self.vault.path]
        self._ticks = self.stack.directory / TICKS
        session.redactor.add(*settings.secrets)

    @property
    def python_image(self) -> str:
        return self.stack.usable_image(self.settings.ops_image, TICK)

    def services(self) -> tuple[list[Service], list[Service]]:
        wanted = Services(self.settings, self.stack, self.keyring, self.database, self.vault.path)
        return wanted.databases(), wanted.applications()

    def problem(self, service: str, container: Container) -> str | None:
        if service == postgres.NAME:
            return self.database.problem(container)
        return health.problem(self.stack, service, container)

    def faults(self) -> Iterator[Fault]:
        return self.vault.faults()

    def converge(self, source: RestoreSource | None) -> None:
        stack, vault = self.stack, self.vault
        self._choose_secrets(source)
        databases, applications = self.validated_services(source)
        scaffolds = vault.is_new and not (source or self.swapper.was_interrupted)
        if scaffolds and self._scaffold is None:
            raise NeedsScaffold
        stack.pull([*databases, *applications])
        self.keyring.write()
        stack.create_directories_and_network([*databases, *applications])
        if scaffolds and stack.will(f"scaffold {vault.path}", "new"):
            vault.scaffold(self._scaffold or {})
        if self.database.data in stack.created and not stack.check:
            (self._ticks / runner.INDEXED).unlink(missing_ok=True)
        self.swapper.deploy(databases)
        self._deploy(applications, self.services_to_remove([*databases, *applications]), source)
        if "create api" in stack.report.changes:
            where = "agentibrain_token" if self.settings.token else self.keyring.directory / TOKEN
            stack.report.notes.append(
                f"The API is at {url_of(self.settings.bind, self.settings.port)}. Its token is in {where}."
            )

    def _choose_secrets(self, source: RestoreSource | None) -> None:
        settings, keyring = self.settings, self.keyring
        if source and not settings.token and (token := source.secrets.get(keyring.directory / TOKEN)):
            keyring.replace(TOKEN, token.decode("utf-8-sig").strip(), "from the backup")
        if AGENTIBRAIN_SECRETS in self._rotate:
            self._rotate_secrets()

    def _rotate_secrets(self) -> None:
        settings, keyring, warnings = self.settings, self.keyring, self.stack.report.warnings
        if settings.token:
            warnings.append(f"agentibrain_token {_NOT_ROTATED}")
        else:
            keyring.rotate(TOKEN)
        if settings.keeper:
            keyring.rotate(KEEPER_KEY)
        if settings.embeddings:
            keyring.rotate(EMBEDDINGS_KEY, postgres.OWNER_PASSWORD)
        if settings.mcp:
            warnings.append(f"agentibrain_mcp.key {_NOT_ROTATED}")

    def _deploy(self, applications: list[Service], remove: list[str], source: RestoreSource | None) -> None:
        stack, vault, database = self.stack, self.vault, self.database
        writers = [each for each in applications if any(mount.source == str(vault.path) for mount in each.data)]
        stamp, old_login = source.stamp if source else new_stamp(), self._outdated_login()
        copies = self._copies(stamp)
        upgrade = not source and any(map(self._gets_new_image, writers))
        if upgrade and stack.will(f"snapshot {vault.path}", "an image changes"):
            copies.copy_ahead()
        has_index = self._unpack(source) if source else False
        unchanged_writers = [each.name for each in writers if (upgrade or source) and not self.swapper.causes(each)]
        force = dict.fromkeys(unchanged_writers, "nothing may write to the vault while it is copied")
        if has_index or old_login:
            force[EMBEDDINGS] = "its database changes"

        def while_stopped() -> None:
            if old_login:
                self.swapper.note(login=old_login)
                database.set_password(database.name, self.keyring.get(postgres.OWNER_PASSWORD))
            if upgrade:
                self.swapper.note(vault=stamp)
                copies.take_snapshot()
            if source:
                self.swapper.note(vault=stamp, restore=True, index=has_index)
                copies.replace_contents(copies.staging, copies.snapshot)
                # The record describes the vault that was replaced. Without it, a tick is due at once.
                (self._ticks / runner.RECORD).unlink(missing_ok=True)
            if has_index:
                database.switch_to_loaded(stamp)
            if (source and not has_index) or self._has_new_model(applications):
                (self._ticks / runner.INDEXED).unlink(missing_ok=True)

        self.swapper.deploy(applications, remove=remove, force=force, while_stopped=while_stopped)

    def _has_new_model(self, applications: list[Service]) -> bool:
        """Whether the index's vectors will be of another embedding model."""
        live = self.stack.live.get(EMBEDDINGS)
        wanted = (each.env for each in applications if each.name == EMBEDDINGS)
        return any(not live or env["LLM_EMBED_MODEL"] != live.spec.env.get("LLM_EMBED_MODEL") for env in wanted)

    def _outdated_login(self) -> str:
        """The password verifier that the index's database holds, if it does not match the password file."""
        if not (self.settings.embeddings and self.stack.running(postgres.NAME)):
            return ""
        login = self.database.logins()[self.database.name]
        return "" if postgres.matches(login, self.keyring.get(postgres.OWNER_PASSWORD)) else login

    def _unpack(self, source: RestoreSource) -> bool:
        """Unpack the backup beside the data in use. Returns whether it includes a search index."""
        has_index = self.settings.embeddings is not None and DATABASE in source.parts
        if self.stack.will(
            "restore the vault and the index" if has_index else "restore the vault", source.metadata.description
        ):
            staging, index = self._copies(source.stamp).staging, source.scratch / DATABASE
            source.unpack({VAULT: staging, **({DATABASE: index} if has_index else {})})
            if has_index:
                self.database.load(index / DUMP)
        return has_index

    def _copies(self, stamp: str) -> DataDirectory:
        return self.vault.copies(stamp, self.python_image)

    def _gets_new_image(self, service: Service) -> bool:
        live = self.stack.live.get(service.name)
        return bool(live and self.swapper.causes(service) and not self.stack.runs(live, service.image))

    def undo(self, notes: UndoNotes, *, may_rewind: bool) -> None:
        if notes.index or notes.login:
            self.swapper.start_stopped([postgres.NAME])
            self.database.set_login(self.database.name, notes.login)
        if notes.restore and not may_rewind:
            self.clean_up(notes)
            return
        if notes.index:
            self.database.undo_restore(notes.vault)
        if notes.vault:
            self._undo_vault(notes, may_rewind=may_rewind)

    def _undo_vault(self, notes: UndoNotes, *, may_rewind: bool) -> None:
        copies, tell = self._copies(notes.vault), self.stack.tell
        is_rewinding = copies.beside(FAILED).exists()
        if is_rewinding or (may_rewind and self.undo_loses_rows(notes)):
            if aside := copies.rewind():
                tell(f"The vault is as it was. What the new containers had is in {aside}.")
        elif copies.snapshot.exists():
            if restored := copies.run(vault_repair, "repair", copies.snapshot, copies.path):
                tell(f"Put back from {copies.snapshot} what the new containers destroyed: {name_some(restored)}.")
            self.vault.prune(copies.image)

    def undo_loses_rows(self, notes: UndoNotes) -> bool:
        """Only a restore, or a vault whose schema changed, is rewound. Otherwise it is repaired in place."""
        if not notes.vault or not (copies := self._copies(notes.vault)).snapshot.exists():
            return False
        return bool(notes.restore or copies.run(vault_repair, "was_migrated", copies.snapshot, copies.path))

    def clean_up(self, notes: UndoNotes) -> None:
        if notes.restore and (aside := self._copies(notes.vault).keep_snapshot_as(BEFORE_RESTORE)):
            self.stack.tell(f"The vault from before is in {aside}.")
        if notes.index:
            self.database.finish_restore(notes.vault)
        if notes.vault:
            self.vault.prune(self.python_image)

    def own_signals(self) -> Iterator[Signal]:
        written, tick = None, self.stack.live.get(TICK)
        with suppress(OSError):
            written = (self.vault.path / "brain-feed" / "hot-arcs.md").stat().st_mtime
        state, name = tick.status if tick else "missing", self.stack.container_name(TICK)
        yield health.tick_signal(runner.read_record(self._ticks), written, state, time.time(), name)
        yield health.spans_signal(self.settings.clickhouse)

    @contextmanager
    def export(self, scratch: Path) -> Iterator[tuple[dict[str, Path], dict[str, Any]]]:
        parts = {VAULT: self.vault.path}
        with self._between_ticks():
            if self.stack.running(postgres.NAME) or postgres.NAME in self.stack.live:
                self.database.dump(scratch / DATABASE / DUMP)
                parts[DATABASE] = scratch / DATABASE
            yield parts, {}

    @contextmanager
    def _between_ticks(self) -> Iterator[None]:
        """Hold the lock that each tick takes. A tick runs up to three programs, each with its own time limit."""
        deadline, descriptor = time.monotonic() + 3 * self.settings.tick_timeout + 30, os.open(self._ticks, os.O_RDONLY)
        try:
            while True:
                with suppress(BlockingIOError):
                    fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
                    break
                if not self.stack.running(TICK) or self.session.interrupted.wait(0.2) or time.monotonic() > deadline:
                    raise BrainError(
                        f"a tick has not finished; see whether {self.stack.container_name(TICK)} is paused"
                    )
            yield
        finally:
            os.close(descriptor)

    def client_secret_files(self) -> list[Path]:
        return list(self.keyring.directory.glob(TOKEN))


def token_in_use(stack: Stack) -> str:
    """The token that the API's container has. After a rotation that was undone, the file has another."""
    api = stack.live.get(API)
    return api.spec.env["KB_ROUTER_TOKEN"] if api else ""
