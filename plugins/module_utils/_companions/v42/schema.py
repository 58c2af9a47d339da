"""The two schema heads: the one that an image ships, and the one that the database is at."""

from __future__ import annotations

import json
import re
from dataclasses import dataclass

from ..._deploy import probe
from ..._docker.spec import Container
from ..._errors import BrainError
from ..postgres import Postgres

_STEP = re.compile(r"^.+? -> ([^\s,]+)((?: \([a-z ]+\))*),", re.MULTILINE)
_HEAD = r"""
SELECT to_regclass('alembic_version') IS NOT NULL AS found \gset
\if :found
SELECT concat('head:', string_agg(version_num, '+')) FROM alembic_version;
\else
SELECT 'head:';
\endif
"""


@dataclass(frozen=True)
class Shipped:
    head: str
    revisions: frozenset[str]

    @classmethod
    def from_history(cls, history: str) -> Shipped:
        """Read what `alembic history` prints."""
        steps = _STEP.findall(history)
        heads = [revision for revision, marks in steps if "(head)" in marks]
        if len(heads) != 1:
            raise BrainError(f"the image's migrations have {len(heads)} heads, and an upgrade needs exactly one")
        return cls(heads[0], frozenset(revision for revision, _ in steps))


def live_head(postgres: Postgres) -> str:
    """Empty for a database that was never migrated."""
    answer = postgres.sql(_HEAD)
    # No answer must never pass for an empty database, which is migrated with no dump.
    if not answer.startswith("head:"):
        raise BrainError("PostgreSQL did not say which schema head it is at")
    return answer.removeprefix("head:")


def served_head(server: Container) -> str:
    """The head in a running server's image. It tells even when it is degraded."""
    _, body = probe.get_own(server.spec, "/health", read_body=True)
    try:
        return str(json.loads(body)["alembic_head"])
    except (ValueError, KeyError, TypeError):
        raise probe.NoAnswer("/health does not name a schema head") from None
