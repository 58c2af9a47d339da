"""Take credentials out of service: disable on one run, delete on a later one, and never touch someone else's."""

from __future__ import annotations

from dataclasses import replace

from .connect import location_of
from .holdings import Holdings
from .settings import Identity
from .slot import Slot, is_plain_id


def delete_disabled(slot: Slot, holdings: Holdings, check: bool) -> None:
    for credential_id in slot.spare:
        info = slot.listed.get(credential_id)
        if slot.users(holdings, credential_id):
            continue
        if info and info.disabled:
            if not check:
                slot.store.delete(slot.account, credential_id)
            slot.changes.append(f"delete credential {credential_id}")
            del slot.listed[credential_id]
            slot.forget(credential_id)
        elif info is None and not slot.is_settling(credential_id):
            slot.forget(credential_id)


def disable_spare(slot: Slot, holdings: Holdings, check: bool) -> None:
    in_use = {credential_id: slot.users(holdings, credential_id) for credential_id in slot.spare}
    for credential_id, users in in_use.items():
        if not users:
            _disable(slot, credential_id, check)
    if not any(in_use.values()):
        slot.record.switched = 0


def revoke_all(slot: Slot, check: bool) -> None:
    for credential_id in slot.record.issued:
        _disable(slot, credential_id, check)
    slot.pending = None


def disable_former(slot: Slot, holdings: Holdings, check: bool) -> None:
    """Only in the project that the instance uses now: a host's records never choose where the operator's token goes."""
    for former in list(slot.record.former):
        if holdings.users([*former["issued"], *former["files"].values()]):
            continue
        was, ids = Identity(**former["identity"]), list(filter(is_plain_id, former["issued"]))
        if location_of(was) != location_of(slot.identity) or not is_plain_id(was.account):
            slot.steps.append(f"Remove its former account {was.address}, which {', '.join(ids)} can still use.")
            slot.record.former.remove(former)
            continue
        [account] = slot.store.inspect([replace(slot.identity, account=was.account)])
        if account.id and not check:
            for credential_id in ids:
                slot.store.disable(account, credential_id)
        slot.record.former.remove(former)
        slot.changes.append(f"{_verb(slot)} this host's credentials for its former account {was.account}")
        slot.steps.append(f"If nothing else uses {was.address}, remove it with {was.store}_identity.")


def _verb(slot: Slot) -> str:
    """Only Google can enable a credential again."""
    return "disable" if slot.identity.store == "google" else "revoke"


def _disable(slot: Slot, credential_id: str, check: bool) -> None:
    info = slot.listed.get(credential_id)
    if info and info.disabled:
        return
    if not check:
        slot.store.disable(slot.account, credential_id)
    if info:
        slot.listed[credential_id] = replace(info, disabled=True)
        slot.changes.append(f"{_verb(slot)} credential {credential_id}")
