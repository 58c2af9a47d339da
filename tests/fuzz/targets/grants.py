"""What decides who reads which secret, and whose an account is."""

from __future__ import annotations

from types import SimpleNamespace
from typing import Any

from ansible_collections.binabik.brain.plugins.module_utils._secret_backends.google import accounts, policy
from ansible_collections.binabik.brain.plugins.module_utils._secret_backends.infisical.directory import Ownership
from ansible_collections.binabik.brain.plugins.module_utils._settings import identity
from ansible_collections.binabik.brain.plugins.module_utils._settings.identity import scope_id_problem
from tests.equipment.emulators.google.conditions import compiled, grants

from ..mutation import as_json_file
from ..oracles import REFUSED, attempt
from ..target import target


@target(["123", "rap-1", "hall", "rap-2"], ["1", "a", "", "a_b"], words=("_", "__", '") || true || ("', "rap-1"))
def grant(given: list[str]) -> None:
    """Evaluated by the CEL runtime, a condition and the rule for Infisical both grant its own secrets and defaults."""
    number, robot, site, other = given
    if (expression := attempt(policy.secret_condition, number, robot, site)) is REFUSED:
        return
    expected = {"KEY": True, f"robot__{robot}__KEY": True, f"site__{site}__KEY": bool(site)}
    if not scope_id_problem(other):
        expected |= {f"robot__{other}__KEY": other == robot, f"site__{other}__KEY": other == site}
    for name, is_own in expected.items():
        assert grants(expression, f"projects/{number}/secrets/{name}/versions/1") == is_own, name
        assert not grants(expression, f"projects/{number}0/secrets/{name}/versions/1")
        assert identity.may_read(name, robot, site) == is_own, name
    compiled.cache_clear()


@target({"binabik.brain": 1, "owner": "lab1", "robot": "rap-1", "kind": "brain", "shared": False}, reshape=True)
def google_claim(document: dict[str, Any]) -> None:
    # Google keeps no longer a description.
    description = as_json_file(document).decode(errors="replace")[:256]
    claim = attempt(accounts.Ownership.of, SimpleNamespace(email="a@example", description=description))
    if claim not in (None, REFUSED):
        assert "binabik.brain" in document
        assert accounts.Ownership.of(SimpleNamespace(description=claim.description())) == claim


@target([["binabik.format", "1"], ["binabik.owner", "lab1"], ["team", "arms"]], words=("binabik.", "viewer", "robot"))
def infisical_marks(pairs: list[list[str]]) -> None:
    """Ours reads back, and other people's metadata stays."""
    metadata = [{"key": key, "value": value} for key, value in dict(pairs).items()]
    if (marks := attempt(Ownership.read, "brain-main", metadata)) is not REFUSED:
        merged = marks.merged_into(metadata)
        assert Ownership.read("brain-main", merged) == marks
        assert all(entry in merged for entry in metadata if not entry["key"].startswith("binabik."))
