"""Remove a customer's accounts and secrets from the secret stores. It runs on the controller."""

from __future__ import annotations

import re
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field, replace
from operator import methodcaller

from ..._base.errors import Fault, Refused
from ..._secret_backends.connect import open_store
from ..._secret_backends.interface import Location, Secret, SecretStore, by_location, location_of
from ..._settings.identity import Identity, prefix_of
from ..identity.job import HOW_TO_AUTHENTICATE, OperatorAuth

# A location, a scope (robot or site), and its id.
Scope = tuple[Location, str, str]


@dataclass
class Withdrawal:
    """For the receipt."""

    removed: list[str] = field(default_factory=list)
    kept: list[str] = field(default_factory=list)


def scopes_of(identity: Identity) -> set[Scope]:
    scopes = (("robot", identity.robot_id), ("site", identity.site_id))
    return {(location_of(identity), scope, scope_id) for scope, scope_id in scopes if scope_id}


def withdraw(
    identities: Sequence[Identity],
    scopes: Collection[Scope],
    shared: Collection[Scope],
    operator_auth: OperatorAuth,
    owner: str,
    *,
    check: bool,
) -> Withdrawal:
    """Delete the accounts, and then every secret in `scopes`. Other people's brains read the `shared` ones."""
    locations = {*map(location_of, identities), *(location for location, _, _ in scopes)}
    if missing := sorted({location.store for location in locations} - operator_auth.keys()):
        raise Refused(
            Fault("", one, f"offboard needs an operator token: {HOW_TO_AUTHENTICATE[one]}") for one in missing
        )
    stores = {location: open_store(location, operator_auth[location.store]) for location in locations}
    done = Withdrawal()
    robots = [_robot_of(one) for one in identities if (location_of(one), "robot", one.robot_id) not in shared]
    accounts = {one.address: one for one in (*identities, *filter(None, robots))}
    for location, group in by_location(accounts.values()).items():
        _remove_accounts(stores[location], group, owner, check, done)
    for location, scope, scope_id in sorted(scopes, key=str):
        prefix = prefix_of(scope, scope_id)
        if (location, scope, scope_id) in shared:
            done.kept.append(f"the secrets {prefix}* in {location.project}, which other brains read")
            continue
        names = sorted(stores[location].secret_versions(methodcaller("startswith", prefix)))
        if names and not check:
            secrets = [Secret(name.removeprefix(prefix), scope, scope_id) for name in names]
            stores[location].write_secrets(secrets, check=False, grace=0)
        done.removed += [f"the secret {name} in {location.project}" for name in names]
        if names:
            done.kept.append("their API keys at the providers, until someone revokes them there")
        if names and location.store == "infisical":
            done.kept.append(f"what Infisical keeps of deleted secrets in the history of {location.project}")
    done.kept += [
        f"the project {one.project}, with its other secrets" for one in identities if one.isolation == "project"
    ]
    done.kept = list(dict.fromkeys(done.kept))
    return done


def _robot_of(identity: Identity) -> Identity | None:
    """Its robot may have an account of the usual name although the inventory asks for none."""
    account = identity.robot_account or f"robot-{identity.robot_id}"
    can_exist = identity.store != "google" or re.fullmatch(r"[a-z][-a-z0-9]{4,28}[a-z0-9]", account)
    return replace(identity, kind="robot", account=account, robot_account="", credential="key") if can_exist else None


def _remove_accounts(store: SecretStore, identities: list[Identity], owner: str, check: bool, done: Withdrawal) -> None:
    ours = []
    for identity in identities:
        try:
            ours += [
                account.identity for account in store.remove([identity], owner=owner, check=True) if account.changes
            ]
        except Refused as refusal:
            done.kept += [f"the account {identity.address}: {fault.problem}" for fault in refusal.faults]
    if ours and not check:
        store.remove(ours, owner=owner, check=False)
    done.removed += [f"the account {identity.address}, with its grants and credentials" for identity in ours]
