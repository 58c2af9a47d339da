"""Provision or rotate one host's identities: the store from here, the files and containers through the module."""

from __future__ import annotations

from dataclasses import replace
from functools import partial
from typing import Any

from ansible.module_utils.parsing.convert_bool import boolean

from ..module_utils._ansible.results import result_of
from ..module_utils._operations.identity.credentials import HostCredentials, StoredCredential
from ..module_utils._operations.identity.job import IdentityReport, Job, rotation_job, site_job
from ..module_utils._operations.identity.provision import provision
from ..module_utils._operations.identity.remote import RemoteStorage
from ..module_utils._settings.fields import names_of, read_options
from ..module_utils._settings.identity import SecretStoreOptions
from ..module_utils._settings.rotation import COMPROMISED, RotationOptions
from ..plugin_utils._credentials import (
    CredentialAction,
    HostUnprepared,
    inventory_hosts,
    operator_auth_of,
    robot_ids_of,
    wants_provisioning,
)
from ..plugin_utils._worker import ask_parent, in_fresh_process


class ActionModule(CredentialAction):
    def work(self) -> dict[str, Any]:
        # The task's own `rotate` is not the variable of that name.
        given = read_options(RotationOptions, self.variables(names_of(RotationOptions)))
        self.guards_checkout = not given.is_emergency
        if keys := self.arguments.get("find_copies"):
            return self._find_copies(keys)
        if entries := self.arguments.get("journal"):
            RemoteStorage(self.ask).journal(entries)
            return self._result(IdentityReport())
        take_over = self.read(SecretStoreOptions).identity_take_over
        job = Job([], operator_auth_of(self), check=self._task.check_mode, take_over=take_over)
        report, left_out = IdentityReport(), IdentityReport()
        if boolean(self.arguments.get("rotate", False)):
            part, emergency = self.arguments.get("part"), given.is_emergency
            job = replace(job, emergency=emergency, end_tokens=emergency, older_than=given.rotate_older_than)
            job = replace(job, compromised=COMPROMISED in given.rotate)
            job = replace(job, deploy_follows=part == "before_deploy", after_deploy=part == "after_deploy")
            job, left_out = rotation_job(job, self.host, on_host := self._read())
        elif wants_provisioning(self.host, job.operator_auth):
            if any(instance.identity and not instance.present for instance in self.host.instances):
                job = replace(job, robots_in_use=robot_ids_of(inventory_hosts(self.task_vars).values()))
            job = site_job(job, self.host, on_host := self._read())
        if job.identities or job.absent:
            report = in_fresh_process(partial(provision, job, RemoteStorage(ask_parent), on_host=on_host), self.ask)
        report.absorb(left_out)
        if job.rotate and not (job.compromised or report.changed or report.failed):
            report.notes.append("No credential was due for rotation.")
        return self._result(report)

    def _result(self, report: IdentityReport, **more: Any) -> dict[str, Any]:
        """Ansible shows a warning without its host."""
        host = self.task_vars["inventory_hostname"]
        return result_of(report, warnings=[f"{host}/{warning}" for warning in report.warnings], **more)

    def _read(self) -> HostCredentials:
        names = [instance.name for instance in self.host.instances if self.host.selects(instance.name)]
        try:
            return RemoteStorage(self.ask).read(names)
        except HostUnprepared:
            if not self._task.check_mode:
                raise
            return HostCredentials("a new host", {name: StoredCredential() for name in names})

    def _find_copies(self, keys: list[str]) -> dict[str, Any]:
        copies = RemoteStorage(self.ask).copies(keys)
        remedy = "a brain uses it whenever it cannot reach the secret store; remove it there or from the inventory"
        warnings = [f"files: there is still a {copy}; {remedy}, and run site" for copy in copies]
        return self._result(IdentityReport(warnings=warnings), copies=copies)
