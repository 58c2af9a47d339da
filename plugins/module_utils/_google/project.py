"""One Google project, as the operator reaches it."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property

from .calls import Caller
from .clients import Clients


@dataclass
class Project:
    id: str
    url: str
    clients: Clients
    caller: Caller

    @property
    def path(self) -> str:
        return f"projects/{self.id}"

    @cached_property
    def number(self) -> str:
        """Always asked of Google: a condition with anything else in its place would match nothing."""
        project = self.caller.call(f"read project {self.id}", self.clients.projects.get_project, {"name": self.path})
        return str(project.name).removeprefix("projects/")

    def email(self, account: str) -> str:
        domain, _, name = self.id.rpartition(":")
        return f"{account}@{name}{'.' if domain else ''}{domain}.iam.gserviceaccount.com"

    def account_path(self, account: str) -> str:
        # Under projects/-, a missing account would be a 403.
        return f"{self.path}/serviceAccounts/{self.email(account)}"
