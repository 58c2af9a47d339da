"""A report that also tells what the images were made from."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Any

from ..._base.text import name_some, table
from ..._git.checkout import Checkout
from ..._session.report import Report


@dataclass
class ImageReport(Report):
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
