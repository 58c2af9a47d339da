"""Check what `rotate` was asked for, and do the part that belongs to no host: the provider keys in the store."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

from ..module_utils._ansible.results import result_of
from ..module_utils._base.errors import Fault, Refused, suggestion
from ..module_utils._operations.identity.job import HOW_TO_AUTHENTICATE
from ..module_utils._operations.identity.provider_keys import Placed, place_secrets
from ..module_utils._settings.companions import KINDS as COMPANION_SECRETS
from ..module_utils._settings.identity import SecretStoreOptions
from ..module_utils._settings.rotation import KINDS as HOST_SECRETS
from ..module_utils._settings.rotation import RotationOptions
from ..plugin_utils._credentials import operator_auth_of
from .brain_store_secrets import StoreSecretsAction

_KINDS = ("identities", "provider_keys", *HOST_SECRETS, *COMPANION_SECRETS)
_KEYS = "brain_rotate_provider_keys"


class ActionModule(StoreSecretsAction):
    def work(self) -> dict[str, Any]:
        given = self.read(RotationOptions)
        entries = given.rotate_provider_keys
        if faults := [*_request_faults(given, bool(entries)), *self._companion_faults(given)]:
            raise Refused(faults)
        placed = place_secrets({_KEYS: entries}, self.identities()) if entries else {}
        if faults := list(self._key_faults(placed)):
            raise Refused(faults)
        placed = {key: replace(secret, declared=False) for key, secret in placed.items()}
        grace_days = 0 if given.rotate_emergency else self.read(SecretStoreOptions).store_grace_days
        return result_of(
            self.write(placed, grace_days, {secret.id for secret in placed.values()}),
            identities="identities" in given.rotate,
            provider_keys=sorted({secret.key for secret in placed.values()}),
            host_secrets=[kind for kind in given.rotate if kind in HOST_SECRETS],
        )

    def _companion_faults(self, given: RotationOptions) -> Iterator[Fault]:
        """Their play would otherwise do nothing, and say nothing."""
        for word in (word for word in given.rotate if word in COMPANION_SECRETS):
            group = "brain_v42_hosts" if word.startswith("brain_v42") else "agentibrain_hosts"
            if not self.task_vars["groups"].get(group):
                yield Fault("", "brain_rotate", f"cannot rotate {word}, since no host is in {group}")
            elif self.host.only:
                yield Fault("", "brain_only", f"does not apply to {word}; rotate that in another run")

    def _key_faults(self, placed: Placed) -> Iterator[Fault]:
        for store in sorted({location.store for location, _ in placed} - operator_auth_of(self).keys()):
            yield Fault("", store, f"rotation needs an operator token: {HOW_TO_AUTHENTICATE[store]}")
        for _, name in placed.keys() & self.declared(self.all_hosts).keys() if placed else ():
            yield Fault("", name, "belongs to the inventory; change its value in brain_store_secrets, and run site")


def _request_faults(given: RotationOptions, has_keys: bool) -> Iterator[Fault]:
    if not given.rotate:
        yield Fault("", "brain_rotate", f"is required: one or more of {', '.join(_KINDS)}")
    for word in sorted(set(given.rotate) - set(_KINDS)):
        yield Fault("", "brain_rotate", f"cannot rotate {word}; {suggestion(word, _KINDS)}")
    if "provider_keys" in given.rotate and not has_keys:
        yield Fault(
            "", _KEYS, "is required: a list of {key, robot or site or company, value}, best given with -e @FILE"
        )
    if given.rotate_older_than and set(given.rotate) != {"identities"}:
        yield Fault("", "brain_rotate_older_than", "applies to identities alone; rotate the rest in another run")
    if given.rotate_older_than and given.rotate_emergency:
        yield Fault("", "brain_rotate_older_than", "cannot be used in an emergency; name the brains with brain_only")
    if has_keys and "provider_keys" not in given.rotate:
        yield Fault("", _KEYS, "is set, but brain_rotate does not have provider_keys")
