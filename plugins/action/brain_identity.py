"""Provision or rotate one host's identities: the store from here, the files and containers through the module."""

from __future__ import annotations

from dataclasses import asdict, replace
from typing import Any

from ansible.module_utils.parsing.convert_bool import boolean
from ansible.utils.display import Display

from ..module_utils._operations.identity import remote
from ..module_utils._operations.identity.credentials import HostCredentials
from ..module_utils._operations.identity.job import Job, Outcome, rotation_job, site_job, wants_provisioning
from ..module_utils._operations.identity.remote import RemoteStorage
from ..module_utils._settings.rotation import ROTATION_OPTIONS, parse_rotation_options
from ..plugin_utils._credentials import CredentialAction, HostUnprepared, authority_of
from ..plugin_utils._worker import in_fresh_process


class ActionModule(CredentialAction):
    module = "brain_identity"

    def work(self) -> dict[str, Any]:
        if keys := self.arguments.get("find_copies"):
            return self._find_copies(keys)
        given = parse_rotation_options(self.variables(ROTATION_OPTIONS))
        job = Job([], authority_of(self), check=self._task.check_mode, take_over=given.identity_take_over)
        left_out = Outcome()
        if boolean(self.arguments.get("rotate", False)):
            holdings = self._read()
            job = replace(job, emergency=given.rotate_emergency, older_than=given.rotate_older_than)
            job, left_out = rotation_job(job, self.host, holdings)
        elif wants_provisioning(self.host, job.authority):
            job = site_job(job, self.host, holdings := self._read())
        result: dict[str, Any] = {"changed": False, "changes": [], "delivered": [], "unfinished": False}
        if job.identities or job.absent:
            request = {"job": asdict(job), "holdings": asdict(holdings)}
            result = in_fresh_process(remote.provision_host, request, self.ask)
        result["notices"] = [*result.get("notices", []), *left_out.warnings]
        if left_out.failures:
            result.update(failed=True, msg="\n".join(filter(None, [result.get("msg"), *left_out.failures])))
        for notice in result["notices"]:
            Display().warning(f"{self.task_vars['inventory_hostname']}/{notice}")
        report = [*result["changes"], *(f"To do, {step}" for step in result.get("steps", ()))]
        if job.rotate and not (result["changes"] or result.get("failed")):
            report.append("No credential was due for rotation.")
        return {**result, "pending_identities": result["delivered"], "report": report}

    def _read(self) -> HostCredentials:
        names = [instance.name for instance in self.host.instances if self.host.selects(instance.name)]
        try:
            return RemoteStorage(self.ask).read(names)
        except HostUnprepared:
            if not self._task.check_mode:
                raise
            return HostCredentials.empty(names)

    def _find_copies(self, keys: list[str]) -> dict[str, Any]:
        copies = self.ask({"step": "copies", "keys": keys})
        remedy = "brains fall back on it when the store is away, so remove it there or from the inventory, and run site"
        for copy in copies:
            Display().warning(f"{self.task_vars['inventory_hostname']}: there is still a {copy}; {remedy}")
        return {"changed": False, "copies": copies}
