"""Audit one host: its files through the module, and its identities from here, where the operator's token stays."""

from __future__ import annotations

from functools import partial
from typing import Any

from ..module_utils._ansible.results import result_of
from ..module_utils._operations.audit.identities import Auditor
from ..module_utils._operations.audit.report import AuditFinding, AuditReport
from ..module_utils._operations.identity.remote import RemoteStorage
from ..module_utils._settings.audit import AuditOptions
from ..plugin_utils._credentials import CredentialAction, operator_auth_of
from ..plugin_utils._worker import in_fresh_process


class ActionModule(CredentialAction):
    def work(self) -> dict[str, Any]:
        max_age, operator_auth = self.read(AuditOptions).audit_max_age, operator_auth_of(self)
        result = super().work()
        if result.get("failed"):
            return result
        report = AuditReport(findings=[AuditFinding(**finding) for finding in result["findings"]])
        identities = [instance.identity for instance in self.host.present if instance.identity]
        if chosen := [identity for identity in identities if self.host.selects(identity.name)]:
            on_host = RemoteStorage(self.ask).read([identity.name for identity in chosen])
            auditor = Auditor(on_host, operator_auth, identities, max_age)
            report.entries = in_fresh_process(partial(auditor.audit, chosen))
        return {**result, **result_of(report)}
