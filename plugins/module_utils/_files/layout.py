"""Where things are on a host, and whose they are."""

from __future__ import annotations

import hashlib
import os
import pwd
import re
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from .._settings.contract import MEMORY
from .._settings.host import Host
from .._settings.instance import Instance


@dataclass(frozen=True)
class Account:
    name: str
    uid: int
    gid: int
    home: Path


def connecting_user() -> str:
    """Who logged in, seen through sudo."""
    own = pwd.getpwuid(os.geteuid()).pw_name
    return os.environ.get("SUDO_USER", own) if os.geteuid() == 0 else own


def find_account(name: str | None) -> Account:
    """Raises KeyError for an account that does not exist."""
    entry = pwd.getpwnam(name or connecting_user())
    return Account(entry.pw_name, entry.pw_uid, entry.pw_gid, Path(entry.pw_dir))


def _folder_name(customer: str) -> str:
    """A customer's name is any text. One that is not a plain word gets a digest, so no two share a folder."""
    if re.fullmatch(r"[A-Za-z0-9][\w-]{0,62}", customer, re.ASCII):
        return customer
    readable = "-".join(re.findall(r"[A-Za-z0-9]+", customer))[:40] or "customer"
    return f"{readable}.{hashlib.sha256(customer.encode()).hexdigest()[:16]}"


@dataclass(frozen=True)
class Layout:
    host: Host
    account: Account

    def resolve(self, path: str) -> Path:
        """`~/` is the account's home whoever runs this, and a relative path starts at the root."""
        if path.startswith("/"):
            return Path(path)
        return self.account.home / path[2:] if path.startswith("~/") else Path(os.path.normpath(self.root / path))

    @cached_property
    def root(self) -> Path:
        return self.resolve(self.host.root)

    @cached_property
    def shared(self) -> Path:
        return self.resolve(self.host.shared)

    @cached_property
    def src(self) -> Path:
        return self.resolve(self.host.src)

    @cached_property
    def env_file(self) -> Path:
        return self.resolve(self.host.env_file or "brain.env")

    @cached_property
    def robots(self) -> Path:
        return self.root / "robots"

    @cached_property
    def secrets(self) -> Path:
        return self.root / "secrets"

    @cached_property
    def memory_secrets(self) -> Path:
        return self.secrets / f"{MEMORY}.env"

    @cached_property
    def brain_data(self) -> Path:
        return self.shared / "brain"

    @cached_property
    def archives(self) -> Path:
        return self.shared / "backups"

    @cached_property
    def pricing(self) -> Path:
        return self.shared / "pricing"

    @cached_property
    def recoveries(self) -> Path:
        return self.shared / "recoveries"

    @cached_property
    def customers(self) -> Path:
        return self.shared / "customers"

    @cached_property
    def prompts(self) -> Path:
        return self.root / "prompts"

    @cached_property
    def state(self) -> Path:
        return self.shared / "state" / self.host.prefix

    @cached_property
    def swap_records(self) -> Path:
        return self.state / "deploys"

    @cached_property
    def copies(self) -> Path:
        """Immutable copies of mounted files, named by their content."""
        return self.state / "mounted"

    @property
    def directories(self) -> dict[Path, int]:
        """The directories that every host has, with their modes."""
        public = (
            self.root,
            self.env_file.parent,
            self.robots,
            self.shared,
            self.pricing,
            self.recoveries,
        )
        return {**dict.fromkeys(public, 0o755), self.brain_data: 0o700, self.secrets: 0o700, self.state: 0o700}

    def data_directory(self, name: str) -> Path:
        if name == MEMORY:
            return self.resolve(self.host.memory.data) if self.host.memory.data else self.shared / MEMORY
        return self.brain_data / name

    def customer_directory(self, customer: str) -> Path:
        """What one customer's brains share with each other and with nobody else."""
        return self.customers / _folder_name(customer)

    def recoveries_of(self, customer: str | None) -> Path:
        return self.customer_directory(customer) / "recoveries" if customer else self.recoveries

    def customer_prompts(self, customer: str | None) -> Path:
        """Holds the prompt directories that are put together for a customer's brains, or for the operator's."""
        return self.state / "prompts" / (_folder_name(customer) if customer else "_operator")

    def secrets_file(self, instance: Instance) -> Path:
        return self.resolve(instance.secrets_file) if instance.secrets_file else self.secrets / f"{instance.name}.env"

    def manifest(self, name_or_path: str) -> Path:
        if "/" in name_or_path:
            return self.resolve(name_or_path)
        return self.robots / (name_or_path if name_or_path.endswith((".yaml", ".yml")) else f"{name_or_path}.yaml")

    def container(self, name: str) -> str:
        return self.host.prefix + name
