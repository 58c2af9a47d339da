"""Clone or pull the repositories of a build. All are inspected first, and a fault in one leaves all unchanged."""

from __future__ import annotations

from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass, field, replace
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from ..._base.errors import BrainError, Fault, Refused
from ..._base.parallel import in_parallel
from ..._base.text import name_some, table
from ..._files.atomic import give
from ..._files.layout import Layout
from ..._files.temp_files import half_moved_clones
from ..._git import changes, submodules
from ..._git.checkout import Checkout, compare_with_remote, read_local, why_it_cannot_move
from ..._git.command import Git, GitError
from ..._session.report import Report
from ..._session.session import Session
from ..._settings.sources import HOST_REPOSITORY, Address, Repository, Sources


@dataclass
class ImageReport(Report):
    """A report that also tells which commits the images were made from."""

    sources: list[Checkout] = field(default_factory=list)
    # By reference: the id that it has afterwards, or None where a check run cannot know.
    images: dict[str, str | None] = field(default_factory=dict)
    # In check mode: the references that would change.
    pending_images: list[str] = field(default_factory=list)

    def body(self) -> list[str]:
        header = ("SOURCE", "COMMIT", "BRANCH", "LOCAL CHANGES", "REMOTE")
        cells = [
            (each.name, each.commit[:12], each.branch, name_some(each.dirty, 2), each.remote_status)
            for each in self.sources
        ]
        return [*table(header, cells), "", *super().body()] if cells else super().body()

    def as_dict(self) -> dict[str, Any]:
        sources = {
            each.name: {
                "path": str(each.path),
                "commit": each.commit,
                "branch": each.branch,
                "dirty": bool(each.dirty),
                "behind": None if each.remote_error or each.no_upstream else each.behind,
                "remote": each.remote_status,
            }
            for each in self.sources
        }
        return {**super().as_dict(), "sources": sources, "images": self.images, "pending_images": self.pending_images}


def path_of(layout: Layout, name: str, repository: Repository) -> Path:
    """On older hosts the root is the host repository."""
    if repository.path:
        return layout.resolve(repository.path)
    in_root = name == HOST_REPOSITORY and ((layout.root / ".git").exists() or not repository.url.url)
    return layout.root if in_root else layout.src / name


class Clones:
    """With `pull`, each goes to the newest commit of its ref. Without, only one whose declaration changed moves."""

    def __init__(self, session: Session, sources: Sources, report: ImageReport, *, pull: bool) -> None:
        self.session, self.sources, self.report, self.pull = session, sources, report, pull
        self._declared = session.state.features.images.declared

    def prepare(self, names: Iterable[str]) -> dict[str, Checkout]:
        for path in () if self.session.request.check else half_moved_clones(self.session.layout):
            # One that this build needs is inspected again below, and reports its own error.
            with suppress(BrainError, OSError):
                changes.repair_checkout(self._git(path, Address()))
        inspected = in_parallel(self._inspect, dict.fromkeys(names), 8)
        if faults := [Fault(checkout.name, "", problem) for checkout, problem in inspected if problem]:
            raise Refused(faults)
        for checkout, _ in inspected:
            try:
                self._change(checkout)
            except (GitError, OSError) as error:
                raise BrainError(f"cannot update the clone {checkout.path}: {error}") from error
            self._warn(checkout)
            self.report.sources.append(checkout)
        return {checkout.name: checkout for checkout, _ in inspected}

    def _git(self, path: Path, address: Address) -> Git:
        session = self.session
        return Git(session.layout.account, session.redactor, session.interrupted, self.sources, path, address)

    def _repository(self, name: str) -> Repository:
        return self.sources.repositories.get(name, Repository())

    def _declaration_changed(self, name: str) -> bool:
        repository = self._repository(name)
        url, ref = self._declared.get(name, (repository.url.url, repository.ref))
        return self.session.request.from_inventory and (url != repository.url.url or repository.ref not in ("", ref))

    def _inspect(self, name: str) -> tuple[Checkout, str]:
        session, repository = self.session, self._repository(name)
        git = self._git(path_of(session.layout, name, repository), repository.url)
        if not session.request.from_inventory:
            git.address = changes.remembered_address(git)
        user, password = git.address.user_and_password
        session.redactor.add(git.address.login, password or user)
        checkout = Checkout(name, git)
        try:
            return checkout, self._inspect_clone(checkout) if (git.path / ".git").exists() else self._inspect_missing(
                checkout
            )
        except (GitError, OSError) as error:
            return checkout, f"cannot read {git.path}: {error}"

    def _inspect_missing(self, checkout: Checkout) -> str:
        git = checkout.git
        if git.path.exists() and any(git.path.iterdir()):
            checkout.no_upstream = "not a git clone"
            return f"{git.path} is no git clone; move it aside to have it cloned" if git.address.url else ""
        if not git.address.url:
            return f"there is nothing in {git.path}; clone it there, or give its url in brain_sources"
        checkout.missing, checkout.git = True, replace(git, path=Path("/"))
        compare_with_remote(checkout, self._repository(checkout.name).ref)
        checkout.git = git
        return checkout.remote_error

    def _inspect_clone(self, checkout: Checkout) -> str:
        git, request = checkout.git, self.session.request
        redeclared = self._declaration_changed(checkout.name)
        moves = self.pull or redeclared
        request.progress("", f"fetching {checkout.name}")
        if not request.check:
            changes.repair_checkout(git)
        read_local(checkout)
        with TemporaryDirectory() as scratch:
            if request.check:
                _borrow_objects(git, Path(scratch))
            compare_with_remote(
                checkout, self._repository(checkout.name).ref if moves and request.from_inventory else ""
            )
            problem = why_it_cannot_move(checkout) if moves else ""
            git.scratch = None
        if not moves:
            checkout.target = None
        if problem and not redeclared:
            return f"{problem}. To ship what is checked out, add {request.phrase('-e brain_pull=false', '--no-pull')}"
        return problem

    def _change(self, checkout: Checkout) -> None:
        session, target, repository = self.session, checkout.target, self._repository(checkout.name)
        verb = "clone" if checkout.missing else "move"
        if checkout.missing:
            checkout.change = f"from {repository.url.url}"
        elif target and checkout.has_to_move:
            checkout.change = f"{checkout.commit[:12]} -> {target.commit[:12]} {target.branch or target.tag}".rstrip()
        if checkout.change:
            self.report.changes[f"{verb} {checkout.name}"] = [checkout.change]
        if session.request.check:
            return
        for path in dict.fromkeys(checkout.outdated_submodules):
            session.begin_changes()
            submodules.remove_checkout(checkout.git, path)
        if checkout.change:
            session.begin_changes()
            session.request.progress("", f"{verb} {checkout.name}: {checkout.change}")
            changes.move(checkout, target) if target and not checkout.missing else changes.clone(checkout)
            session.journal.add(checkout.name, f"{verb}d", checkout.change)
            read_local(checkout)
            checkout.behind, checkout.no_upstream, checkout.incoming = 0, "", {}
        if checkout.commit and (absent := submodules.not_checked_out(checkout.git)):
            self._check_out_submodules(checkout, absent)
        if session.request.from_inventory and checkout.name in self.sources.repositories and checkout.commit:
            changes.remember_address(checkout.git)
            self._declared[checkout.name] = [repository.url.url, repository.ref]
            session.save()

    def _check_out_submodules(self, checkout: Checkout, paths: list[str]) -> None:
        """A pull has to get them. A build ships what it can, as it does when a fetch fails."""
        try:
            submodules.check_out(checkout.git, *paths)
        except GitError as error:
            if self.pull:
                raise
            self.report.warnings.append(f"{checkout.name}: is built without its submodule {name_some(paths)}: {error}")
        read_local(checkout)

    def _warn(self, checkout: Checkout) -> None:
        ref, warnings = self._repository(checkout.name).ref, []
        if checkout.remote_error:
            warnings.append(checkout.remote_error)
        elif checkout.behind and not checkout.change:
            how = f"is {checkout.behind} behind its remote"
            warnings.append(f"{checkout.no_upstream or how}, and is built as it is; update pulls it")
        if ref and checkout.commit and not checkout.change and not _is_on(checkout, ref):
            warnings.append(f"is not on its declared ref {ref}, and is built as it is; the update playbook moves it")
        self.report.warnings += [f"{checkout.name}: {warning}" for warning in warnings]


def _is_on(checkout: Checkout, ref: str) -> bool:
    return checkout.branch == ref if checkout.branch else checkout.git.commit_of(ref) == checkout.commit


def _borrow_objects(git: Git, scratch: Path) -> None:
    """Have fetches go to `scratch`, so that a check run writes nothing to the clone."""
    objects = git("rev-parse", "--path-format=absolute", "--git-path", "objects")
    (scratch / "info").mkdir()
    (scratch / "info" / "alternates").write_text(f"{objects}\n")
    for path in (scratch, *scratch.rglob("*")):
        give(path, git.account)
    git.scratch = scratch
