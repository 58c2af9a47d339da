"""Audit one host: its files through the module, and its identities from here, where the operator's token stays."""

from __future__ import annotations

from functools import partial
from typing import Any

from ..module_utils._ansible.results import result_of
from ..module_utils._operations.audit.identities import Auditor
from ..module_utils._operations.audit.report import AuditFinding, AuditReport, Check
from ..module_utils._operations.identity.remote import RemoteStorage
from ..module_utils._secret_backends.interface import location_of, principals_of
from ..module_utils._settings.audit import AuditOptions
from ..module_utils._settings.identity import Identity
from ..plugin_utils._credentials import CredentialAction, inventory_hosts, operator_auth_of, robot_ids_of
from ..plugin_utils._worker import in_fresh_process


class ActionModule(CredentialAction):
    def work(self) -> dict[str, Any]:
        max_age, operator_auth = self.read(AuditOptions).audit_max_age, operator_auth_of(self)
        result = super().work()
        if result.get("failed"):
            return result
        report = AuditReport(
            findings=[AuditFinding(**finding) for finding in result["findings"]],
            checks=[Check(**check) for check in result["checks"]],
            customers=result["customers"],
            notes=result["notes"],
        )
        identities = [instance.identity for instance in self.host.present if instance.identity]
        chosen = [identity for identity in identities if self.host.selects(identity.name)]
        removed = self._removed([Identity(**identity) for identity in result.pop("removed")])
        if chosen or removed:
            on_host = RemoteStorage(self.ask).read([identity.name for identity in chosen])
            auditor = Auditor(on_host, operator_auth, identities, max_age)
            report.entries = in_fresh_process(partial(auditor.audit, chosen)) if chosen else []
            gone = [identity for identity in removed if identity.name not in on_host.containers]
            left_behind = in_fresh_process(partial(auditor.audit_removed, gone)) if gone else AuditReport()
            report.findings += left_behind.findings
            report.checks += left_behind.checks
            report.absorb(left_behind)
        return {**result, **result_of(report)}

    def _removed(self, recorded: list[Identity]) -> list[Identity]:
        """The accounts of brains that are gone. A host's records never choose where the operator's token goes."""
        absent = [instance.identity for instance in self.host.instances if instance.identity and not instance.present]
        if not (absent or recorded):
            return []
        hosts = inventory_hosts(self.task_vars).values()
        declared = [instance for host in hosts for instance in host.instances if instance.identity]
        locations = {location_of(instance.identity) for instance in declared if instance.identity}
        in_use = {one.identity.address for one in declared if one.identity and one.present}
        robots = robot_ids_of(hosts)
        return [
            identity
            for identity in principals_of([*recorded, *absent])
            if location_of(identity) in locations
            and (identity.address not in in_use if identity.kind == "brain" else identity.robot_id not in robots)
        ]
