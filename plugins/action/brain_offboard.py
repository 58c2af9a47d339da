"""Lead a customer's offboarding: the host's steps through the module, and the secret stores from here."""

from __future__ import annotations

import re
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Any

from ..module_utils._ansible.results import result_of
from ..module_utils._base.clock import now
from ..module_utils._base.errors import BrainError, Fault, Refused, suggestion
from ..module_utils._files.jsonfile import shaped
from ..module_utils._operations.offboard.stores import Withdrawal, scopes_of, withdraw
from ..module_utils._secret_backends.interface import location_of
from ..module_utils._session.report import Report
from ..module_utils._settings.identity import Identity
from ..module_utils._settings.instance import Instance
from ..module_utils._settings.offboard import OffboardOptions
from ..module_utils._state.offboarding import EXPORT_PENDING, OffboardRecord
from ..plugin_utils._credentials import operator_auth_of
from ..plugin_utils._variables import plain
from ..plugin_utils._worker import in_fresh_process
from .brain_audit_report import signature, write_record
from .brain_backup import ActionModule as BackupAction
from .brain_store_secrets import StoreSecretsAction

_RECEIPT_FORMAT = 1
_EDIT_THE_INVENTORY = (
    "Take their brains out of the inventory, with their entries in brain_instance_secrets, brain_store_secrets, "
    "brain_manifests and MEMORY_ROBOT_TOKENS. Until then site refuses to bring them back."
)


class ActionModule(BackupAction, StoreSecretsAction):
    _requires_connection = True
    internal = ("step", "step_options")

    def work(self) -> dict[str, Any]:
        self._options = options = self.read(OffboardOptions)
        if options.offboard_confirm not in ("", options.offboard):
            raise Refused([Fault("", "brain_offboard_confirm", f"must be {options.offboard}, the customer's name")])
        if self.host.only:
            raise Refused([Fault("", "brain_only", "does not apply: a customer leaves with all of its brains")])
        self._is_preview = self._task.check_mode or not options.offboard_confirm
        if registered := self.arguments.pop("receipt_of", None):
            return self._write_receipt(registered)
        self._report = Report(check=self._is_preview)
        planned = self._step("plan")
        if planned["record"] is None:
            return result_of(self._report, record=None)
        record: OffboardRecord = shaped(planned["record"], OffboardRecord)
        if not record.finished:
            in_stores = self._withdraw(record, planned, check=True)
            if self._is_preview:
                return result_of(self._preview(record, in_stores), changed=False, record=planned["record"])
            planned = self._carry_out(record, planned, in_stores)
        return result_of(self._report, record=planned["record"])

    def _carry_out(self, record: OffboardRecord, planned: dict[str, Any], in_stores: Withdrawal) -> dict[str, Any]:
        directory, exported_to = self._options.offboard_export, ""
        stopped = self._step("stop", removed=in_stores.removed, kept=in_stores.kept, exports=bool(directory))
        for removed in self._withdraw(record, planned, check=False).removed:
            self._report.add_change(f"delete {removed}")
        if stopped["record"]["export"] == EXPORT_PENDING and (archive := self._step("export")["archive"]):
            host = self.task_vars["inventory_hostname"]
            copy = Path(directory).expanduser().absolute() / f"{host}-{Path(archive).name}"
            self._fetch(archive, copy)
            self._report.add_change(f"export their data to {copy}")
            exported_to = str(copy)
        stays = any(instance.customer == self._options.offboard for instance in self._remaining())
        return self._step("erase", exported_to=exported_to, every_host=not stays)

    def _step(self, step: str, **step_options: Any) -> dict[str, Any]:
        result = self.call(self.module, {**self.arguments, "step": step, "step_options": step_options})
        self._report.changes.update({action: [] for action in result.get("actions", ())})
        if result.get("failed"):
            done = [f"Done so far: {'; '.join(self._report.changes)}"] if self._report.changes else []
            raise BrainError("\n".join([str(result.get("msg")), *done]))
        return result

    def _remaining(self) -> Iterator[Instance]:
        """The brains that this run leaves: other people's, and the customer's on hosts outside --limit."""
        in_play = set(self.task_vars["ansible_play_hosts_all"])
        for name, host in self.hosts.items():
            yield from (one for one in host.present if name not in in_play or one.customer != self._options.offboard)

    def _withdraw(self, record: OffboardRecord, planned: dict[str, Any], *, check: bool) -> Withdrawal:
        """A host's records never choose where the operator's token goes: only a place in the inventory is called."""
        customer = self._options.offboard
        declared = [one.identity for one in self.host.instances if one.identity and one.customer == customer]
        known = {location_of(identity) for identity in (*self.identities(), *self.identities(present=False))}
        recorded = [Identity(**identity) for identity in planned["identities"]]
        theirs = [one for one in (*recorded, *declared) if one.name in record.brains and location_of(one) in known]
        robots = {brain.robot_id for brain in record.brains.values()}
        scopes = {scope for identity in theirs for scope in scopes_of(identity)}
        for (location, _), secret in self.declared([self.task_vars["inventory_hostname"]]).items():
            if secret.scope == "robot" and secret.scope_id in robots:
                scopes.add((location, "robot", secret.scope_id))
        shared = {scope for one in self._remaining() if one.identity for scope in scopes_of(one.identity)}
        shared.update(scope for other in planned["others"] for scope in scopes_of(Identity(**other)))
        work = partial(withdraw, theirs, scopes, shared, operator_auth_of(self), planned["owner"], check=check)
        done = in_fresh_process(work) if theirs or scopes else Withdrawal()
        done.kept += [
            f"the account {identity.address} and its secrets, since no identity in the inventory is in that project"
            for identity in recorded
            if location_of(identity) not in known
        ]
        return done

    def _preview(self, record: OffboardRecord, in_stores: Withdrawal) -> Report:
        report = self._report
        if self._options.offboard_export:
            report.add_change(f"export their data to {self._options.offboard_export}")
        report.changes.update({f"delete {what}": [] for what in (*record.removed, *in_stores.removed, *record.paths)})
        report.notes += [f"This stays: {what}" for what in dict.fromkeys([*record.kept, *in_stores.kept])]
        return report

    def _write_receipt(self, registered: str) -> dict[str, Any]:
        customer, variables = self._options.offboard, self.task_vars["hostvars"]
        results = {
            str(host): plain(variables[host].get(registered, {})) for host in self.task_vars["ansible_play_hosts_all"]
        }
        records = {host: result["record"] for host, result in results.items() if result.get("record")}
        unfinished = sorted(host for host, result in results.items() if "record" not in result)
        if not (records or unfinished):
            customers = {one.customer for host in self.hosts.values() for one in host.instances if one.customer}
            problem = f"no host in this run has a brain of {customer}; {suggestion(customer, customers)}"
            raise Refused([Fault("", "brain_offboard", problem)])
        report = Report(errors=[f"{customer} is not offboarded from {host}; run this again" for host in unfinished])
        if self._is_preview:
            report.notes.append(f"Nothing was changed. To go ahead, add -e brain_offboard_confirm={customer}")
            return result_of(report)
        default = f"brain-offboard-{re.sub(r'[^A-Za-z0-9_-]', '_', customer)}.json"
        path = Path(self._options.offboard_receipt or default).expanduser().absolute()
        hosts = {host: _receipt_of(shaped(record, OffboardRecord)) for host, record in records.items()}
        head = {"format": _RECEIPT_FORMAT, "customer": customer, "when": now(), **signature()}
        write_record(path, {**head, "complete": not unfinished, "unfinished": unfinished, "hosts": hosts})
        report.notes += [
            f"This stays, on {host}: {what}" for host, receipt in hosts.items() for what in receipt["kept"]
        ]
        report.notes += [_EDIT_THE_INVENTORY, f"The receipt is in {path}."]
        return result_of(report, receipt=str(path))


def _receipt_of(record: OffboardRecord) -> dict[str, Any]:
    return {
        "brains": sorted(record.brains),
        "begun": record.begun,
        "begun_by": record.who,
        "finished": record.finished,
        "export": record.export,
        "removed": [*record.removed, *record.paths],
        "kept": record.kept,
    }
