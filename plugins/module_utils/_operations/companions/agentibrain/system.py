"""Install, upgrade, restore and measure the agentibrain kernel."""

from __future__ import annotations

import time
from collections.abc import Collection, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from ...._base.errors import Refused
from ...._deploy.snapshots import BEFORE_RESTORE, DataDirectory
from ...._docker.spec import Container
from ...._session.session import Session
from ...._settings.agentibrain import Settings
from ...._settings.companions import AGENTIBRAIN, AGENTIBRAIN_SECRETS
from ...._state.companions import UndoNotes
from .. import postgres
from ..companion import DATABASE, DUMP, VAULT, Companion, RestoreSource, Signal
from ..conflicts import refuse_conflicts
from ..service import Service, url_of
from ..stack import Stack, new_stamp
from . import health, runner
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

    def converge(self, source: RestoreSource | None) -> None:
        stack, vault = self.stack, self.vault
        self._choose_secrets(source)
        databases, applications = self.services()
        if faults := list(vault.faults()):
            raise Refused(faults)
        refuse_conflicts(stack, [*databases, *applications], restoring=source is not None)
        if (scaffolds := vault.is_new and not source) and self._scaffold is None:
            raise NeedsScaffold
        stack.pull([*databases, *applications])
        self.keyring.write()
        stack.create_directories_and_network([*databases, *applications])
        if scaffolds and stack.will(f"scaffold {vault.path}", "new"):
            vault.scaffold(self._scaffold or {})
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
            copies.require_room()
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

        self.swapper.deploy(applications, remove=remove, force=force, while_stopped=while_stopped)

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
        return self.vault.copies(stamp, self.settings.ops_image)

    def _gets_new_image(self, service: Service) -> bool:
        live = self.stack.live.get(service.name)
        return live is not None and not self.stack.runs(live, service.image)

    def rewind(self, notes: UndoNotes) -> None:
        if notes.vault and (aside := self._copies(notes.vault).rewind()):
            self.stack.report.notes.append(f"The vault is as it was. What the new containers had is in {aside}.")
        if notes.index or notes.login:
            self.swapper.start_stopped([postgres.NAME])
            self.database.undo_restore(notes.vault)
            self.database.set_login(self.database.name, notes.login)

    def clean_up(self, notes: UndoNotes) -> None:
        if notes.restore and (aside := self._copies(notes.vault).keep_snapshot_as(BEFORE_RESTORE)):
            self.stack.report.notes.append(f"The vault from before is in {aside}.")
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
        with runner.locked(self._ticks):
            if postgres.NAME in self.stack.live:
                self.database.dump(scratch / DATABASE / DUMP)
                parts[DATABASE] = scratch / DATABASE
            yield parts, {}

    def client_secret_files(self) -> list[Path]:
        return list(self.keyring.directory.glob(TOKEN))


def token_in_use(stack: Stack) -> str:
    """The token that the API's container has. After a rotation that was undone, the file has another."""
    api = stack.live.get(API)
    return api.spec.env["KB_ROUTER_TOKEN"] if api else ""
