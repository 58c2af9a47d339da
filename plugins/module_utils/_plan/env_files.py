"""Plan brain.env and each brain's secrets file."""

from __future__ import annotations

import copy
import re
import stat
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

from .._base.errors import Fault
from .._files.claims import GENERATED, INVENTORY, Ledger, fingerprint
from .._files.envfile import EnvFile
from .._settings.contract import MEMORY
from .._settings.environment import DERIVED, MEMORY_KEYS, PROVIDER_KEYS, check_value, is_secret, uses_store
from .._settings.fields import Invalid, faults_of
from .._settings.instance import Instance
from .model import FileChange, Plan

_PASTED_CHARACTERS = re.compile("[\u00a0\u200b-\u200f\u2018-\u201f\u202f\u2060\ufeff]")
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
        if key in DERIVED or (draft.subject and key in MEMORY_KEYS):
            plan.warnings.add("", f"{key} in {draft.path} is ignored, since it is not that file's to set; remove it")
    plan.claims[str(draft.path)] = draft.ledger.claims
    causes = [f"{key} {cause}" for key, cause in draft.ledger.causes.items()]
    found = plan.observed.disk.stat(draft.path)
    if found and stat.S_IMODE(found.st_mode) & 0o077:
        causes.append(f"mode {stat.S_IMODE(found.st_mode):04o} becomes 0600")
    if causes:
        plan.files.append(FileChange(draft.path, causes, draft.original.edited(draft.ledger.changes)))


def _check_own_files(plan: Plan) -> None:
    """Two owners of one file would each undo the other's edits, and hand their secrets to the other's brain."""
    layout, real = plan.layout, plan.observed.disk.real_path
    owners = {real(layout.env_file): "the host", real(layout.memory_secrets): MEMORY}
    for instance in sorted(plan.host.present, key=lambda each: each.secrets_file is not None):
        path = layout.secrets_file(instance)
        if (owner := owners.setdefault(real(path), instance.name)) != instance.name:
            plan.faults.append(Fault(instance.name, "secrets_file", f"{path} belongs to {owner}; give each its own"))


def plan_shared_env(plan: Plan) -> EnvDraft:
    host = plan.host
    _check_own_files(plan)
    draft = open_draft(plan, plan.layout.env_file)
    if plan.request.from_inventory:
        declare(plan, draft, {**host.env, **host.secret_env})
    _apply_requested_edits(plan, draft)
    if not draft.values.get("OPERATOR_KEY"):
        if draft.readable and not draft.ledger.file_exists and plan.observed.fleet.containers.keys() - {MEMORY}:
            problem = "is missing, yet brains run with its keys; put it back, or create an empty one to get new keys"
            plan.refuse(Fault("", str(draft.path), problem))
        _generate(plan, draft, "OPERATOR_KEY")
        plan.notes.add("", f"The generated operator key is OPERATOR_KEY in {draft.path}.")
    if not draft.values.get("MEMORY_TOKEN") and _needs_memory_token(plan):
        _generate(plan, draft, "MEMORY_TOKEN")
    if draft.values.get("MEMORY_TOKEN") and host.memory.auth == "none":
        plan.refuse(Fault("", "brain_memory.auth", f"is none, yet {draft.path} has a MEMORY_TOKEN; remove one of them"))
    if draft.values.get("MEMORY_ROBOT_TOKENS") and not draft.values.get("MEMORY_TOKEN") and _wants_memory(plan):
        plan.refuse(
            Fault("", "MEMORY_ROBOT_TOKENS", "needs MEMORY_TOKEN beside it; add one, or brain_memory.auth: token")
        )
    close_draft(plan, draft)
    return draft


def plan_instance_env(plan: Plan, instance: Instance) -> EnvDraft:
    name, path = instance.name, plan.layout.secrets_file(instance)
    draft = open_draft(plan, path, name)
    if plan.request.from_inventory:
        declare(plan, draft, plan.host.instance_secrets.get(name, {}))
    _apply_requested_edits(plan, draft)
    is_new = name not in plan.observed.fleet.containers and plan.host.selects(name)
    if instance.identity and is_new and not draft.values.get("OPERATOR_KEY"):
        _generate(plan, draft, "OPERATOR_KEY")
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
    close_draft(plan, draft)
    return draft


def _runs_with_file(plan: Plan, name: str, path: Path) -> bool:
    """Without the file, a brain would fall back on the host's operator key and lose its identity."""
    will_be_rewritten = plan.request.provision_first or name in plan.request.pending_identities
    is_live = name in plan.observed.fleet.containers
    return is_live and plan.record_of(name).secrets_file == str(path) and not will_be_rewritten


def release_instance_env(plan: Plan, instance: Instance) -> None:
    """Take the inventory's keys out of a removed brain's secrets file, unless it still names them."""
    path = plan.layout.secrets_file(instance)
    in_use = any(plan.layout.secrets_file(other) == path for other in plan.host.present)
    if plan.request.from_inventory and str(path) in plan.claims and not in_use:
        draft = open_draft(plan, path, instance.name)
        declare(plan, draft, plan.host.instance_secrets.get(instance.name, {}))
        close_draft(plan, draft)


def _apply_requested_edits(plan: Plan, draft: EnvDraft) -> None:
    for key, value in plan.request.edits.get(draft.subject, {}).items():
        if value is None:
            draft.ledger.remove(key)
        else:
            draft.ledger.put(key, value, GENERATED)


def _generate(plan: Plan, draft: EnvDraft, key: str) -> None:
    draft.ledger.put(key, fingerprint(plan.observed.seed, f"{draft.path} {key}"), GENERATED)


def _wants_memory(plan: Plan) -> bool:
    return bool(plan.request.memory) or any(instance.memory != "none" for instance in plan.host.present)


def _needs_memory_token(plan: Plan) -> bool:
    auth, live = plan.host.memory.auth, plan.observed.fleet.containers.get(MEMORY)
    runs_open = live is not None and not live.spec.env.get("MEMORY_TOKEN")
    return _wants_memory(plan) and (auth == "token" or (auth == "auto" and not runs_open))
