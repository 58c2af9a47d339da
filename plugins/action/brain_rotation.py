"""Check what `rotate` was asked for, and do the part that belongs to no host: the provider keys in the store."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

from ansible.module_utils.parsing.convert_bool import boolean

from ..module_utils._ansible.options import Options, option
from ..module_utils._base.errors import Fault, Refused, suggestion
from ..module_utils._operations.identity.job import HOW_TO_AUTHENTICATE
from ..module_utils._operations.identity.provider_keys import Placed, SecretsReport
from ..module_utils._settings.companions import KINDS as COMPANION_SECRETS
from ..module_utils._settings.identity import SecretStoreOptions
from ..module_utils._settings.rotation import COMPROMISED, OWN_SECRETS, RotationOptions
from ..module_utils._settings.rotation import KINDS as HOST_SECRETS
from ..plugin_utils._credentials import operator_auth_of
from .brain_store_secrets import StoreSecretsAction

OPTIONS = Options(write=option("bool", "Write the provider keys. Otherwise only check the request.", default=False))
_KINDS = ("identities", "provider_keys", *(kind for kind in HOST_SECRETS if kind != OWN_SECRETS), *COMPANION_SECRETS)
_KEYS = "brain_rotate_provider_keys"


class ActionModule(StoreSecretsAction):
    def work(self) -> dict[str, Any]:
        given = self.read(RotationOptions)
        if faults := [*_request_faults(given, bool(self.host.only)), *self._companion_faults(given)]:
            raise Refused(faults)
        new = self.place({_KEYS: given.rotate_provider_keys} if given.rotate_provider_keys else {})
        placed = {key: replace(secret, declared=False) for key, secret in new.items()}
        if given.is_emergency and {"provider_keys", COMPROMISED} & set(given.rotate):
            # The inventory may have the new value already. Either way, its old versions are disabled at once.
            placed = {**self.to_write(robots_only=False), **placed}
        if faults := list(self._key_faults(given, placed)):
            raise Refused(faults)
        overwrite = {*self.host.overwrite, *(secret.id for secret in new.values())}
        grace_days = 0 if given.is_emergency else self.read(SecretStoreOptions).store_grace_days
        if boolean(self.arguments.get("write", False)):
            report = self.write(placed, grace_days, overwrite, check=self._task.check_mode)
            if not report.changed and "provider_keys" in given.rotate:
                report.notes.append("The secret store has these values already, and no old version to disable.")
            replaced = {secret.key for secret in placed.values() if secret.id in {*report.replaced, *overwrite}}
            return self.result(report, provider_keys=sorted(replaced))
        # In an emergency nothing may hold up the revocation.
        if not given.is_emergency:
            self.write(placed, grace_days, overwrite, check=True)
        host_secrets = [kind for kind in given.rotate if kind in HOST_SECRETS]
        if given.is_emergency and "identities" in given.rotate and COMPROMISED not in given.rotate:
            host_secrets.append(OWN_SECRETS)
        identities = bool({"identities", COMPROMISED} & set(given.rotate))
        return self.result(SecretsReport(), identities=identities, writes_keys=bool(placed), host_secrets=host_secrets)

    def _companion_faults(self, given: RotationOptions) -> Iterator[Fault]:
        """Their play would otherwise do nothing, and say nothing."""
        for word in (word for word in given.rotate if word in COMPANION_SECRETS):
            group = "brain_v42_hosts" if word.startswith("brain_v42") else "agentibrain_hosts"
            if not self.task_vars["groups"].get(group):
                yield Fault("", "brain_rotate", f"cannot rotate {word}, since no host is in {group}")
            elif self.host.only:
                yield Fault("", "brain_only", f"does not apply to {word}; rotate that in another run")

    def _key_faults(self, given: RotationOptions, placed: Placed) -> Iterator[Fault]:
        if "provider_keys" in given.rotate and not placed:
            yield Fault("", _KEYS, "is required, since brain_store_secrets declares no key for this run")
        for store in sorted({location.store for location, _ in placed} - operator_auth_of(self).keys()):
            yield Fault("", store, f"rotation needs an operator token: {HOW_TO_AUTHENTICATE[store]}")
        for _, name in placed.keys() & self.declared(self.hosts).keys() if placed and not given.is_emergency else ():
            yield Fault("", name, "belongs to the inventory; change its value in brain_store_secrets, and run site")


def _request_faults(given: RotationOptions, names_brains: bool) -> Iterator[Fault]:
    kinds = set(given.rotate)
    if not kinds:
        yield Fault("", "brain_rotate", f"is required: one or more of {', '.join(_KINDS)}")
    for word in sorted(kinds - set(_KINDS)):
        yield Fault("", "brain_rotate", f"cannot rotate {word}; {suggestion(word, _KINDS)}")
    if COMPROMISED in kinds and not names_brains:
        yield Fault("", "brain_only", "is required: the brains that are compromised")
    if "provider_keys" in kinds and not (given.rotate_provider_keys or given.is_emergency):
        yield Fault(
            "", _KEYS, "is required: a list of {key, robot or site or company, value}, best given with -e @FILE"
        )
    if given.rotate_provider_keys and not kinds & {"provider_keys", COMPROMISED}:
        yield Fault("", _KEYS, "is set, but brain_rotate does not have provider_keys")
    if given.rotate_older_than and kinds & {"provider_keys", *COMPANION_SECRETS}:
        yield Fault(
            "", "brain_rotate_older_than", "applies to host secrets and identities alone; rotate the rest apart"
        )
    if given.rotate_older_than and given.is_emergency:
        yield Fault("", "brain_rotate_older_than", "cannot be used in an emergency; name the brains with brain_only")
