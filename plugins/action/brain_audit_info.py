"""Audit one host: its files through the module, and its identities from here, where the operator's token stays."""

from __future__ import annotations

from dataclasses import asdict
from typing import Any

from ..module_utils._ansible.host_module import HOST_SETTINGS
from ..module_utils._operations.audit.identities import audit_host
from ..module_utils._operations.audit.report import AuditFinding, host_report
from ..module_utils._operations.identity.remote import RemoteStorage
from ..module_utils._settings import values
from ..module_utils._settings.fields import read_value
from ..plugin_utils._credentials import CredentialAction, authority_of
from ..plugin_utils._worker import in_fresh_process

_DEFAULT_MAX_AGE_DAYS = 90


class ActionModule(CredentialAction):
    module = "brain_audit_info"

    def work(self) -> dict[str, Any]:
        max_age, authority = self._max_age(), authority_of(self)
        result = self.call(
            self.module, {name: self.arguments[name] for name in HOST_SETTINGS if name in self.arguments}
        )
        if result.get("failed"):
            return result
        tenants = [instance.identity for instance in self.host.present if instance.identity]
        if not (names := [tenant.name for tenant in tenants if self.host.selects(tenant.name)]):
            return {**result, **host_report([], [AuditFinding(**finding) for finding in result["findings"]])}
        request = {
            "tenants": list(map(asdict, tenants)),
            "holdings": asdict(RemoteStorage(self.ask).read(names)),
            "authority": authority,
            "max_age": max_age,
            "findings": result["findings"],
        }
        return {**result, **in_fresh_process(audit_host, request)}

    def _max_age(self) -> float:
        given = self.variables(["audit_max_age"]).get("audit_max_age", _DEFAULT_MAX_AGE_DAYS)
        return read_value(values.number(0, 36500), given, "brain_audit_max_age")
