"""Try the secret stores that the brains' identities name. This runs where the operator's token is, and only reads."""

from __future__ import annotations

from collections.abc import Mapping

from ..._base.errors import BrainError
from ..._secret_backends.connect import open_store
from ..._secret_backends.interface import by_location
from ..._settings.host import Host
from .report import CONFIRMED, NOT_TRIED, WRONG, Check

_ASSUMPTION = "the operator's token can read its accounts"


def store_checks(host: Host, operator_auth: Mapping[str, Mapping[str, str]]) -> list[Check]:
    identities = [each.identity for each in host.present if each.identity and host.selects(each.name)]
    if not identities:
        return [Check("secret store", _ASSUMPTION, NOT_TRIED, "no brain's settings name an identity")]
    checks = []
    for location, group in by_location(identities).items():
        subject = f"{location.store} {location.project}"
        if location.store not in operator_auth:
            checks.append(Check(subject, _ASSUMPTION, NOT_TRIED, "no operator token was given"))
            continue
        try:
            accounts = open_store(location, operator_auth[location.store]).inspect(group)
        except ImportError as error:
            checks.append(Check(subject, _ASSUMPTION, NOT_TRIED, f"{error.name} is not installed on this machine"))
        except BrainError as error:
            checks.append(Check(subject, _ASSUMPTION, WRONG, str(error)))
        else:
            existing = sum(bool(account.id) for account in accounts)
            checks.append(Check(subject, _ASSUMPTION, CONFIRMED, f"{existing} of {len(accounts)} exist"))
    return checks
