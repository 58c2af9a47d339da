"""Remember which commit of the inventory last changed a host, and refuse a checkout that lacks it."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass

from .._base.clock import now
from .._base.errors import Fault, Refused
from .._files.atomic import make_directory, write_file
from .._files.layout import Layout
from .documents import dump, read_document

_FILE = "checkout.json"


@dataclass
class Checkout:
    """The git checkout that holds a run's inventory. The controller describes it."""

    commit: str
    # The commit's time, in seconds since the epoch.
    committed: int
    has_edits: bool
    # The most recent commits, this one first, and a mark for each that survives a rebase.
    ancestors: list[str]
    marks: list[str]
    # The trees of those commits, which survive a squash.
    roots: list[str]
    # The lists hold every commit since this time. It is 0 unless the clone is shallow or its history is long.
    listed_since: int
    # The commits that this branch has been at since it was checked out, which include those that it has rewritten.
    visited: list[str]

    @property
    def name(self) -> str:
        return self.commit + ("+edits" if self.has_edits else "")


@dataclass
class LastDeploy:
    """The checkout that last changed the host. The fields are those of its newest commit."""

    commit: str
    committed: int
    mark: str
    root: str
    ancestors: list[str]
    who: str
    when: str
    command: str


def is_behind(checkout: Checkout, last: LastDeploy) -> bool:
    """Whether the checkout lacks the commit that was deployed last, in its own form and in every rewritten one."""
    if last.commit in checkout.ancestors:
        return False
    earlier = set(last.ancestors)
    if checkout.commit in earlier:
        return True
    for commit, mark, root in zip(checkout.ancestors, checkout.marks, checkout.roots, strict=True):
        if commit not in earlier and (mark == last.mark or root == last.root):
            return False
    if last.commit in checkout.visited:
        return False
    # A commit from before the lists begin is taken to be in the history.
    return checkout.listed_since < last.committed


@dataclass
class CheckoutGuard:
    # A host that is not prepared may have no layout yet.
    layout: Callable[[], Layout]
    checkout: Checkout
    allow_older: bool

    def _last(self) -> LastDeploy | None:
        return read_document(self.layout().state / _FILE, LastDeploy)

    def refuse_if_older(self) -> None:
        if not self.allow_older and (last := self._last()) and is_behind(self.checkout, last):
            problem = (
                f"your checkout ({self.checkout.commit}) lacks commit {last.commit}, which {last.who} deployed here "
                f"with {last.command} at {last.when}. Pull first, or add -e brain_allow_older=true to deploy over it"
            )
            raise Refused([Fault("", "inventory", problem)])

    def admit(self, who: str, command: str) -> None:
        """Refuse an older checkout, or else record this one. Call it under the host's lock, before the first change."""
        self.refuse_if_older()
        checkout, layout = self.checkout, self.layout()
        record = LastDeploy(
            commit=checkout.commit,
            committed=checkout.committed,
            mark=checkout.marks[0],
            root=checkout.roots[0],
            ancestors=checkout.ancestors[1:],
            who=who,
            when=now(),
            command=command,
        )
        make_directory(layout.state, layout.account, 0o700)
        write_file(layout.state / _FILE, dump(record), layout.account)
