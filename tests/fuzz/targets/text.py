"""Text on its way to a terminal, or between the controller and a host."""

from __future__ import annotations

import json
from urllib.parse import quote

from ansible_collections.binabik.brain.plugins.module_utils._ansible import sealing as _sealing
from ansible_collections.binabik.brain.plugins.module_utils._base.redact import MASK, Redactor
from ansible_collections.binabik.brain.plugins.module_utils._base.text import table

from ..oracles import SECRET, assert_inert
from ..target import target


@target(["before ", "a b:c", " after"], ["", "it's\n\"", ""], words=(MASK, SECRET[:4], "%20"))
def redaction(given: list[str]) -> None:
    """A secret is masked in each spelling, beside any text and any other secret."""
    before, extra, after = given
    secret = SECRET + extra[:200]
    redactor = Redactor([secret, extra[:200], before[-8:]])
    for spelt in (secret, json.dumps(secret), repr(secret), quote(secret, safe="", errors="replace")):
        shown = redactor.scrub(before + spelt + after)
        assert MASK in shown
        assert_inert(shown.split("\n"))
        assert SECRET not in shown or SECRET in f"{before} {extra} {after}"


@target([["main", "ready"], ["", "a b"]])
def table_cells(rows: list[list[str]]) -> None:
    assert_inert(lines := table(("BRAIN", "WHY"), rows))
    assert len("\n".join(lines).splitlines()) == len(rows) + 1


@target([SECRET, "pad"])
def sealing(given: list[str]) -> None:
    value, pad = json.loads(json.dumps(given[0])), given[1].encode(errors="replace").hex()
    assert _sealing.unseal({"sealed": _sealing.seal({"a": value}), "b": 1}) == {"a": value, "b": 1}
    assert _sealing.unmask_reply(_sealing.mask_reply(value, pad), pad) == value
