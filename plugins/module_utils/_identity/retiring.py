"""Take credentials out of service: disable on one run, delete on a later one, and never touch someone else's."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace

from .holdings import Holdings
from .settings import Identity
from .slot import Slot
from .store import Store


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


def disable_former(slot: Slot, holdings: Holdings, check: bool, store_of: Callable[[Identity], Store | None]) -> None:
    for former in list(slot.record.former):
        identity = Identity(**former["identity"])
        if holdings.users([*former["issued"], *former["files"].values()]) or not (store := store_of(identity)):
            continue
        [account] = store.inspect([identity])
        for credential_id in former["issued"] if account.id and not check else ():
            store.disable(account, credential_id)
        slot.record.former.remove(former)
        slot.changes.append(f"disable this host's credentials for its former account {identity.account}")
        slot.warnings.append(f"if nothing else uses {identity.address}, remove it with {identity.store}_identity")


def _disable(slot: Slot, credential_id: str, check: bool) -> None:
    info = slot.listed.get(credential_id)
    if info and info.disabled:
        return
    if not check:
        slot.store.disable(slot.account, credential_id)
    if info:
        slot.listed[credential_id] = replace(info, disabled=True)
        slot.changes.append(f"disable credential {credential_id}")
