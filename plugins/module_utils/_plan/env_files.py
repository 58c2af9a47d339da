"""Plan brain.env and each brain's secrets file."""

from __future__ import annotations

import copy
import re
import stat
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path

from .._base.errors import Fault
from .._files.claims import GENERATED, INVENTORY, Ledger, fingerprint
from .._files.envfile import EnvFile
from .._settings.contract import MEMORY
from .._settings.environment import (
    GENERATED_TOKENS,
    HOST_ONLY_KEYS,
    IGNORED_IN_FILES,
    PROVIDER_KEYS,
    SECRET_ENDINGS,
    TOKEN_MAPS,
    check_value,
    is_secret,
    tokens_in,
    uses_store,
)
from .._settings.fields import Invalid, faults_of
from .._settings.instance import Instance
from .model import FileChange, Plan

_PASTED_CHARACTERS = re.compile("[\u00a0\u200b-\u200f\u2018-\u201f\u202f\u2060\ufeff]")
# A shorter value under an ordinary name is more likely a switch, which people turn back and forth.
_SHORTEST_SECRET = 12
# A slot in the history of secrets starts with this or an instance's name.
_HOST_PLACE = "brain.env"
OVERWRITE_REMEDY = "copy that value into the inventory, or replace it with -e brain_overwrite={key}"


@dataclass
class EnvDraft:
    """An env file with the edits that the plan has made so far. `subject` is its instance, or "" for brain.env."""

    subject: str
    path: Path
    original: EnvFile
    ledger: Ledger
    readable: bool = True

    @property
    def values(self) -> dict[str, str]:
        return self.ledger.values


# Makes further edits to a draft, just before it is checked.
Amend = Callable[[EnvDraft], None]


def _leave(draft: EnvDraft) -> None:
    """No further edits."""


def open_draft(plan: Plan, path: Path, subject: str = "") -> EnvDraft:
    state, disk = plan.observed.state, plan.observed.disk
    claims = copy.deepcopy(plan.claims.get(str(path), {}))
    try:
        text = disk.text(path)
        original = EnvFile.parse(text)
    except Invalid as invalid:
        plan.refuse(*(Fault(subject, f"{path} {key}" if key else "", problem) for key, problem in invalid.problems))
        return EnvDraft(subject, path, EnvFile(), Ledger(state.secret, {}, claims, file_exists=False), readable=False)
    plan.secrets.update(value for key, value in original.values.items() if is_secret(key, key in plan.host.env))
    return EnvDraft(
        subject, path, original, Ledger(state.secret, original.values, claims, file_exists=text is not None)
    )


def declare(plan: Plan, draft: EnvDraft, wanted: Mapping[str, str], owner: str = INVENTORY) -> None:
    for key, obstacle in draft.ledger.declare(wanted, owner, plan.host.overwrite).items():
        problem = f"{obstacle} in {draft.path}, and may have replaced a leaked one; {OVERWRITE_REMEDY.format(key=key)}"
        plan.refuse(Fault(draft.subject, key, problem))


def close_draft(plan: Plan, draft: EnvDraft) -> None:
    """Check the values that the file will have, and add its write to the plan."""
    if not draft.readable:
        return
    for key, value in draft.values.items():
        try:
            check_value(key, value)
        except Invalid as invalid:
            plan.refuse(*faults_of(draft.subject, invalid, f"{key} in {draft.path}"))
        if is_secret(key, key in plan.host.env and not draft.subject):
            plan.secrets.add(value)
        if is_secret(key, declared_plain=True) and _PASTED_CHARACTERS.search(value):
            problem = "has a curly quote or an invisible character, which stays in the value; type it again"
            plan.warnings.add("", f"{key} in {draft.path} {problem}")
        if key in IGNORED_IN_FILES or (draft.subject and key in HOST_ONLY_KEYS):
            plan.warnings.add("", f"{key} in {draft.path} is ignored, since it is not that file's to set; remove it")
    _refuse_replaced_secrets(plan, draft)
    plan.claims[str(draft.path)] = draft.ledger.claims
    causes = [f"{key} {cause}" for key, cause in draft.ledger.causes.items()]
    found = plan.observed.disk.stat(draft.path)
    if found and stat.S_IMODE(found.st_mode) & 0o077:
        causes.append(f"mode {stat.S_IMODE(found.st_mode):04o} becomes 0600")
    if causes:
        plan.files.append(FileChange(draft.path, causes, draft.original.edited(draft.ledger.changes)))


def _refuse_replaced_secrets(plan: Plan, draft: EnvDraft) -> None:
    """Record the file's secrets in the host's history, and refuse any that was replaced before."""
    state, history, when = plan.observed.state, plan.secret_history, plan.observed.time
    place, requested = f"{draft.subject or _HOST_PLACE} ", plan.request.edits.get(draft.subject, {})
    before, after = (_secrets_in(plan, draft, values) for values in (draft.original.values, draft.values))
    written = state.claims.get(str(draft.path), {})
    known = {slot.removeprefix(place) for slot in history.current if slot.startswith(place)}
    for name in sorted({*known, *before, *after}):
        slot, key = place + name, name.partition(" ")[0]
        if name == key and key in written and slot not in history.current and slot not in history.removed:
            history.note(slot, written[key][1], when)  # Written before the host kept a history.
        if name in before:
            history.note(slot, fingerprint(state.secret, before[name]), when)
        mark = fingerprint(state.secret, after[name]) if name in after else None
        replaced = state.secret_history.returning(slot, mark) if mark else None
        by_hand = replaced and before.get(name) == after[name]
        # Undoing a hand edit that no container has taken yet brings nothing back. No hand edit holds up an emergency.
        tolerated = by_hand and (plan.request.emergency or _is_in_use(plan, after[name]))
        if replaced and not (tolerated or key in requested or key in plan.host.overwrite):
            source = "the inventory" if draft.ledger.is_declared(key) else str(draft.path)
            allow = plan.request.phrase(f"-e brain_overwrite={key}", f"--overwrite {key}")
            problem = (
                f"{source} has a value that was replaced on {replaced.when[:10]} and may have leaked; "
                f"use the newer one, or bring it back with {allow}"
            )
            plan.faults.append(Fault(draft.subject, name, problem))
        history.note(slot, mark, when, revoked=key in requested or key == GENERATED_TOKENS)


def note_moved_secrets(plan: Plan) -> None:
    """A key that left brain.env is replaced by a new value in a brain's own file, and the other way round."""
    history, earlier = plan.secret_history, plan.observed.state.secret_history.current
    new = [slot.partition(" ") for slot, mark in history.current.items() if earlier.get(slot) != mark]
    new_in = {(place == _HOST_PLACE, key) for place, _, key in new}
    places, held = {_HOST_PLACE, *(each.name for each in plan.host.present)}, set(history.current.values())
    for slot, mark in list(history.removed.items()):
        place, _, key = slot.partition(" ")
        if place in places and mark not in held and (place != _HOST_PLACE, key) in new_in:
            history.note(slot, None, plan.observed.time, revoked=True)


def _secrets_in(plan: Plan, draft: EnvDraft, values: Mapping[str, str]) -> dict[str, str]:
    """The values that are credentials, by key. Each robot's token is one of its own."""
    secrets = {}
    for key, value in values.items():
        if key in TOKEN_MAPS:
            secrets.update({f"{key} of {robot_id}": token for robot_id, token in tokens_in(value).items()})
        elif value and key.endswith(SECRET_ENDINGS):
            secrets[key] = value
        elif len(value) >= _SHORTEST_SECRET and is_secret(key):
            declared_secret = key in draft.ledger.claims and (
                draft.subject or key not in plan.secret_history.plain_keys
            )
            if declared_secret or is_secret(key, declared_plain=True):
                secrets[key] = value
    return secrets


def _is_in_use(plan: Plan, secret: str) -> bool:
    given = (value for live in plan.observed.fleet.containers.values() for value in live.spec.env.values())
    return any(secret == value or secret in tokens_in(value).values() for value in given)


def _check_own_files(plan: Plan) -> None:
    """Two owners of one file would each undo the other's edits, and hand their secrets to the other's brain."""
    layout, real = plan.layout, plan.observed.disk.real_path
    owners = {real(layout.env_file): "the host", real(layout.memory_secrets): MEMORY}
    for instance in sorted(plan.host.present, key=lambda each: each.secrets_file is not None):
        path = layout.secrets_file(instance)
        if (owner := owners.setdefault(real(path), instance.name)) != instance.name:
            plan.faults.append(Fault(instance.name, "secrets_file", f"{path} belongs to {owner}; give each its own"))


def plan_shared_env(plan: Plan, amend: Amend = _leave) -> EnvDraft:
    host = plan.host
    _check_own_files(plan)
    draft = open_draft(plan, plan.layout.env_file)
    if plan.request.from_inventory:
        declare(plan, draft, {**host.env, **host.secret_env})
        plan.secret_history.plain_keys = sorted(host.env)
    _apply_requested_edits(plan, draft)
    if not draft.values.get("OPERATOR_KEY"):
        if draft.readable and not draft.ledger.file_exists and plan.observed.fleet.containers.keys() - {MEMORY}:
            problem = "is missing, yet brains run with its keys; put it back, or create an empty one to get new keys"
            plan.refuse(Fault("", str(draft.path), problem))
        generate(plan, draft, "OPERATOR_KEY")
        plan.notes.add("", f"The generated operator key is OPERATOR_KEY in {draft.path}.")
    # Beside robots' tokens, a blank is an admin token that went missing. A new one would be one that nobody has.
    is_blanked = draft.values.get("MEMORY_TOKEN") == "" and draft.values.get("MEMORY_ROBOT_TOKENS")
    if not draft.values.get("MEMORY_TOKEN") and not is_blanked and _needs_memory_token(plan):
        generate(plan, draft, "MEMORY_TOKEN")
    if draft.values.get("MEMORY_TOKEN") and host.memory.auth == "none":
        plan.refuse(Fault("", "brain_memory.auth", f"is none, yet {draft.path} has a MEMORY_TOKEN; remove one of them"))
    if draft.values.get("MEMORY_ROBOT_TOKENS") and not draft.values.get("MEMORY_TOKEN") and _wants_memory(plan):
        plan.refuse(
            Fault(
                "",
                "MEMORY_ROBOT_TOKENS",
                "needs MEMORY_TOKEN beside it; give that a value, or leave it out and set brain_memory.auth: token",
            )
        )
    amend(draft)
    close_draft(plan, draft)
    return draft


def plan_instance_env(plan: Plan, instance: Instance, amend: Amend) -> EnvDraft:
    name, path = instance.name, plan.layout.secrets_file(instance)
    draft = open_draft(plan, path, name)
    if plan.request.from_inventory:
        declare(plan, draft, plan.host.instance_secrets.get(name, {}))
    _apply_requested_edits(plan, draft)
    is_new = name not in plan.observed.fleet.containers and plan.host.selects(name)
    if instance.identity and not instance.customer and is_new and not draft.values.get("OPERATOR_KEY"):
        generate(plan, draft, "OPERATOR_KEY")
        plan.notes.add(name, "has its own generated OPERATOR_KEY, in its secrets file.")
    if instance.secrets_file and draft.readable and not draft.ledger.file_exists and not draft.values:
        plan.refuse(Fault(name, "secrets_file", f"{path} does not exist; create it, or remove the setting"))
    elif draft.readable and not draft.ledger.file_exists and _runs_with_file(plan, name, path):
        problem = f"{path} is missing, yet it runs with that file's keys; put it back, or create an empty one"
        plan.refuse(Fault(name, "", problem))
    if uses_store(draft.values):
        for key in draft.values.keys() & PROVIDER_KEYS:
            plan.warnings.add(
                name, f"{key} is in its secrets file; move it to the secret store, where it rotates with no restart"
            )
    amend(draft)
    close_draft(plan, draft)
    return draft


def _runs_with_file(plan: Plan, name: str, path: Path) -> bool:
    """Without the file, a brain would fall back on the host's operator key and lose its identity."""
    will_be_rewritten = plan.request.provision_first or name in plan.request.pending_identities
    is_live = name in plan.observed.fleet.containers
    return is_live and plan.record_of(name).secrets_file == str(path) and not will_be_rewritten


def release_instance_env(plan: Plan, instance: Instance, amend: Amend = _leave) -> None:
    """Take the inventory's keys out of a removed brain's secrets file, unless it still names them."""
    path = plan.layout.secrets_file(instance)
    in_use = any(plan.layout.secrets_file(other) == path for other in plan.host.present)
    if plan.request.from_inventory and str(path) in plan.claims and not in_use:
        draft = open_draft(plan, path, instance.name)
        declare(plan, draft, plan.host.instance_secrets.get(instance.name, {}))
        amend(draft)
        close_draft(plan, draft)


def _apply_requested_edits(plan: Plan, draft: EnvDraft) -> None:
    for key, value in plan.request.edits.get(draft.subject, {}).items():
        if value is None:
            draft.ledger.remove(key)
        else:
            draft.ledger.put(key, value, GENERATED)


def generate(plan: Plan, draft: EnvDraft, key: str) -> None:
    draft.ledger.put(key, generated_value(plan, f"{draft.path} {key}"), GENERATED)


def generated_value(plan: Plan, purpose: str) -> str:
    return fingerprint(plan.observed.seed, purpose)


def _wants_memory(plan: Plan) -> bool:
    return bool(plan.request.memory) or any(instance.memory != "none" for instance in plan.host.present)


def _needs_memory_token(plan: Plan) -> bool:
    auth, live = plan.host.memory.auth, plan.observed.fleet.containers.get(MEMORY)
    runs_open = live is not None and not live.spec.env.get("MEMORY_TOKEN")
    return _wants_memory(plan) and (auth == "token" or (auth == "auto" and not runs_open))
