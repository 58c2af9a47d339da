"""Bring all the clones of a build to where they should be: look at each, refuse for any, then change them."""

from __future__ import annotations

from collections.abc import Iterable
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory

from ..._base.errors import BrainError, Fault, Refused
from ..._base.parallel import in_parallel
from ..._files.atomic import give
from ..._files.layout import Layout
from ..._files.temp_files import half_moved_clones
from ..._git import changes
from ..._git.checkout import Checkout, ask_remote, obstacle, read_local
from ..._git.checkout_repair import repair_checkout
from ..._git.command import Git, GitError
from ..._plan.request import how_to
from ..._session.session import Session
from ..._settings.sources import HOST_REPOSITORY, Address, Repository, Sources
from .report import ImageReport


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
            # One that this build needs is looked at again below, and reports its own trouble.
            with suppress(BrainError, OSError):
                repair_checkout(self._git(path, Address()))
        looked = in_parallel(self._look, dict.fromkeys(names), 8)
        if faults := [Fault(checkout.name, "", problem) for checkout, problem in looked if problem]:
            raise Refused(faults)
        for checkout, _ in looked:
            try:
                self._change(checkout)
            except (GitError, OSError) as error:
                raise BrainError(f"cannot update the clone {checkout.path}: {error}") from error
            self._warn(checkout)
            self.report.sources.append(checkout)
        return {checkout.name: checkout for checkout, _ in looked}

    def _git(self, path: Path, address: Address) -> Git:
        session = self.session
        return Git(session.layout.account, session.redactor, session.interrupted, self.sources, path, address)

    def _repository(self, name: str) -> Repository:
        return self.sources.repositories.get(name, Repository())

    def _is_redeclared(self, name: str) -> bool:
        repository = self._repository(name)
        url, ref = self._declared.get(name, (repository.url.url, repository.ref))
        return self.session.request.from_inventory and (url != repository.url.url or repository.ref not in ("", ref))

    def _look(self, name: str) -> tuple[Checkout, str]:
        session, repository = self.session, self._repository(name)
        git = self._git(path_of(session.layout, name, repository), repository.url)
        if not session.request.from_inventory:
            git.address = changes.remembered_address(git)
        user, password = git.address.user_and_password
        session.redactor.add(git.address.login, password or user)
        checkout = Checkout(name, git)
        try:
            return checkout, self._look_at_clone(checkout) if (git.path / ".git").exists() else self._look_for(checkout)
        except (GitError, OSError) as error:
            return checkout, f"cannot read {git.path}: {error}"

    def _look_for(self, checkout: Checkout) -> str:
        git = checkout.git
        if git.path.exists() and any(git.path.iterdir()):
            checkout.untracked = "not a git clone"
            return f"{git.path} is no git clone; move it aside to have it cloned" if git.address.url else ""
        if not git.address.url:
            return f"there is nothing in {git.path}; clone it there, or give its url in brain_sources"
        checkout.missing, checkout.git = True, replace(git, path=Path("/"))
        ask_remote(checkout, self._repository(checkout.name).ref)
        checkout.git = git
        return checkout.trouble

    def _look_at_clone(self, checkout: Checkout) -> str:
        git, request = checkout.git, self.session.request
        redeclared = self._is_redeclared(checkout.name)
        moves = self.pull or redeclared
        request.progress("", f"fetching {checkout.name}")
        if not request.check:
            repair_checkout(git)
        read_local(checkout)
        with TemporaryDirectory() as scratch:
            if request.check:
                _borrow_objects(git, Path(scratch))
            ask_remote(checkout, self._repository(checkout.name).ref if moves and request.from_inventory else "")
            problem = obstacle(checkout) if moves else ""
            git.scratch = None
        if not moves:
            checkout.goal = None
        return (
            f"{problem}. To ship what is checked out, {how_to(request, 'no pull')}"
            if problem and not redeclared
            else problem
        )

    def _change(self, checkout: Checkout) -> None:
        session, goal, repository = self.session, checkout.goal, self._repository(checkout.name)
        verb = "clone" if checkout.missing else "move"
        if checkout.missing:
            checkout.change = f"from {repository.url.url}"
        elif goal and checkout.has_to_move:
            checkout.change = f"{checkout.commit[:12]} -> {goal.commit[:12]} {goal.branch or goal.tag}".rstrip()
        if checkout.change:
            self.report.changes[f"{verb} {checkout.name}"] = [checkout.change]
        if session.request.check:
            return
        if checkout.change:
            session.begin_changes()
            session.request.progress("", f"{verb} {checkout.name}: {checkout.change}")
            changes.move(checkout, goal) if goal and not checkout.missing else changes.clone(checkout)
            session.journal.add(checkout.name, f"{verb}d", checkout.change)
            read_local(checkout)
            checkout.behind, checkout.untracked, checkout.incoming = 0, "", {}
        if session.request.from_inventory and checkout.name in self.sources.repositories and checkout.commit:
            changes.remember_address(checkout.git)
            self._declared[checkout.name] = [repository.url.url, repository.ref]
            session.save()

    def _warn(self, checkout: Checkout) -> None:
        ref, warnings = self._repository(checkout.name).ref, []
        if checkout.trouble:
            warnings.append(checkout.trouble)
        elif checkout.behind and not checkout.change:
            how = f"is {checkout.behind} behind its remote"
            warnings.append(f"{checkout.untracked or how}, and is built as it is; update pulls it")
        if ref and checkout.commit and not checkout.change and not _is_on(checkout, ref):
            warnings.append(f"is not on its declared ref {ref}, and is built as it is; the update playbook moves it")
        self.report.warnings += [f"{checkout.name}: {warning}" for warning in warnings]


def _is_on(checkout: Checkout, ref: str) -> bool:
    return checkout.branch == ref if checkout.branch else checkout.git.commit_of(ref) == checkout.commit


def _borrow_objects(git: Git, scratch: Path) -> None:
    objects = git("rev-parse", "--path-format=absolute", "--git-path", "objects")
    (scratch / "info").mkdir()
    (scratch / "info" / "alternates").write_text(f"{objects}\n")
    for path in (scratch, *scratch.rglob("*")):
        give(path, git.account)
    git.scratch = scratch
