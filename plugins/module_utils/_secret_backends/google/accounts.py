"""Create, inspect and remove service accounts and their grants, a whole list at a time."""

from __future__ import annotations

import json
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

from ..._base.errors import BrainError, Fault, Refused
from ..._base.parallel import in_parallel
from ..._settings.identity import Identity
from ..interface import Account, owner_of
from . import keys
from .calls import GoogleError, not_visible_yet
from .policy import Bindings, Grant, Policy, secret_condition
from .project import Project

_FORMAT = "binabik.brain"
_VERSION = 1
_MOST_CONDITIONS = 100
_REMEDY = (
    "choose another with identity.account (--account), or take it over with brain_identity_take_over: [{name}] "
    "(--take-over)"
)


@dataclass(frozen=True)
class Ownership:
    """What an account's description records, so that any host's run can tell whose it is."""

    owner: str
    robot: str
    kind: str
    shared: bool

    @classmethod
    def wanted(cls, identity: Identity, host: str) -> Ownership:
        return cls(
            owner_of(identity, host), identity.robot_id, identity.kind, identity.shared and identity.kind == "brain"
        )

    @classmethod
    def of(cls, account: Any) -> Ownership | None:
        try:
            fields = json.loads(account.description)
            if fields[_FORMAT] > _VERSION:
                raise BrainError(f"{account.email} was set up by a newer binabik.brain; upgrade this one")
            return cls(str(fields["owner"]), str(fields["robot"]), str(fields["kind"]), bool(fields["shared"]))
        except (ValueError, KeyError, TypeError):
            return None

    def description(self) -> str:
        return json.dumps({_FORMAT: _VERSION, **vars(self)}, separators=(",", ":"))


def ownership_problem(identity: Identity, account: Any, host: str) -> str | None:
    claim = Ownership.of(account)
    if claim is None:
        return f"{account.email} exists and records no owner, so another host may be using it"
    if claim.owner != owner_of(identity, host):
        return f"{account.email} belongs to {claim.owner}, and this is {host}"
    if identity.kind == "robot" and claim.robot != identity.robot_id:
        return f"{account.email} belongs to robot {claim.robot}"
    return None


def same_robot_faults(
    identities: Sequence[Identity], others: Iterable[Any], host: str, leaving: Collection[str]
) -> Iterator[Fault]:
    """Brains outside this request, on any host, that already read the same robot's secrets."""
    readers: dict[str, list[tuple[Any, Ownership]]] = {}
    for account in others:
        if (claim := Ownership.of(account)) and claim.kind == "brain":
            readers.setdefault(claim.robot, []).append((account, claim))
    for identity in identities:
        for account, claim in readers.get(identity.robot_id, ()) if identity.kind == "brain" else ():
            being_replaced = claim.owner == host and account.display_name in (identity.name, *leaving)
            # This host's own brains are its operator's to pair up. Another host's has to have agreed.
            may_share = identity.shared and (claim.shared or claim.owner == host)
            if not (being_replaced or may_share):
                problem = (
                    f"{account.email} of {claim.owner} already reads the secrets of robot {identity.robot_id}; remove "
                    "that identity, use another robot_id, or set identity.shared: true (--shared) on both"
                )
                yield Fault(identity.name, "identity", problem)


class Accounts:
    """The project's accounts and policy as they were read once, and the changes that follow from that."""

    def __init__(self, project: Project, identities: Sequence[Identity]) -> None:
        self._project = project
        self._call = project.caller.call
        self._iam = project.clients.iam
        self._identities = identities
        self._policy = Policy(project.caller, project.clients.projects, project.path)
        reads: list[Callable[[], Any]] = [lambda: project.number, self._policy.read, self._list]
        number, self._first_read, listed = in_parallel(lambda read: read(), reads)
        self.existing = {account.email: account for account in listed}
        self.bindings = Bindings(self._first_read)
        self.grants = {
            one: Grant(project.email(one.account), one.robot_id, secret_condition(number, one.robot_id, one.site_id))
            for one in identities
        }
        self._changes: dict[Identity, list[str]] = {identity: [] for identity in identities}

    def found(self, identity: Identity) -> Any:
        return self.existing.get(self.grants[identity].email)

    def ensure(self, host: str, check: bool, take_over: Collection[str], held: Collection[str]) -> list[Account]:
        emails = {grant.email for grant in self.grants.values()}
        others = [account for email, account in self.existing.items() if email not in emails]
        faults = [fault for one in self._identities for fault in self._claim_faults(one, host, take_over, held)]
        if faults := [*faults, *same_robot_faults(self._identities, others, host, take_over)]:
            raise Refused(faults)
        missing = {identity for identity in self._identities if self.found(identity) is None}
        in_parallel(lambda identity: self._claim(identity, host, check), self._identities)
        self._edit_policy(Bindings.add, check, awaited=emails)
        accounts = in_parallel(lambda identity: self.describe(identity, is_new=identity in missing), self._identities)
        if missing and (count := self.bindings.conditional()) > _MOST_CONDITIONS:
            problem = (
                f"is in a project with {count} conditional bindings, and Google advises at most {_MOST_CONDITIONS}; "
                "give further brains another project"
            )
            accounts = [replace(one, problems=[*one.problems, problem]) if one.is_new else one for one in accounts]
        return accounts

    def remove(self, host: str, check: bool) -> list[Account]:
        # A young account can be missing from the list.
        in_parallel(self._look_up, [identity for identity in self._identities if self.found(identity) is None])
        faults = [
            Fault(identity.name, "identity", f"{problem}; it was not removed")
            for identity in self._identities
            if self.found(identity) and (problem := ownership_problem(identity, self.found(identity), host))
        ]
        if faults:
            raise Refused(faults)
        self._edit_policy(Bindings.remove, check)
        in_parallel(lambda identity: self._delete(identity, check), filter(self.found, self._identities))
        return [Account(identity, "", changes=self._changes[identity]) for identity in self._identities]

    def describe(self, identity: Identity, *, is_new: bool = False) -> Account:
        account, grant = self.found(identity), self.grants[identity]
        details = {"email": grant.email, "condition": grant.condition}
        if account is None:
            return Account(identity, "", details=details, changes=self._changes[identity])
        claim = Ownership.of(account)
        problems = self.bindings.excess(grant)
        if account.disabled:
            details["disabled"] = f"is disabled; to undo that: gcloud iam service-accounts enable {grant.email}"
            problems.append(details["disabled"])
        credentials = [] if is_new else keys.listed(self._project, identity)
        owner = claim.owner if claim else ""
        return Account(identity, grant.email, owner, credentials, details, self._changes[identity], problems, is_new)

    def _list(self) -> list[Any]:
        request = {"name": self._project.path, "page_size": 100}
        doing = f"list the service accounts of {self._project.id}"
        return self._project.caller.pages(doing, self._iam.list_service_accounts, request, "accounts")

    def _look_up(self, identity: Identity) -> None:
        request = {"name": self._project.account_path(identity.account)}
        if account := self._project.caller.find(f"read {identity.account}", self._iam.get_service_account, request):
            self.existing[account.email] = account

    def _claim_faults(
        self, identity: Identity, host: str, take_over: Collection[str], held: Collection[str] = ()
    ) -> list[Fault]:
        account = self.found(identity)
        problem = account and ownership_problem(identity, account, host)
        if not problem or identity.name in take_over:
            return []
        if Ownership.of(account) is None:
            bindings = self.bindings.of(grant := self.grants[identity])
            same_robot = identity.kind == "robot" and any(grant.is_in(b) or grant.replaces(b) for b in bindings)
            unused = not bindings and not keys.listed(self._project, identity)
            if identity.name in held or same_robot or unused:
                return []
        return [Fault(identity.name, "identity", f"{problem}; {_REMEDY.format(name=identity.name)}")]

    def _claim(self, identity: Identity, host: str, check: bool) -> None:
        account, email, claim = self.found(identity), self.grants[identity].email, Ownership.wanted(identity, host)
        fields = {"display_name": identity.name, "description": claim.description()}
        if account is None:
            self._changes[identity].append(f"create account {email}")
            if not check:
                self._create(identity, host, fields)
        elif Ownership.of(account) != claim:
            self._changes[identity].append(f"record {email} as belonging to {claim.owner}, for robot {claim.robot}")
            if not check:
                request = {
                    "service_account": {"name": self._project.account_path(identity.account), **fields},
                    "update_mask": {"paths": list(fields)},
                }
                self._call(f"record the owner of {email}", self._iam.patch_service_account, request)
                account.description = claim.description()

    def _create(self, identity: Identity, host: str, fields: dict[str, str]) -> None:
        email = self.grants[identity].email
        request = {"name": self._project.path, "account_id": identity.account, "service_account": fields}
        try:
            self.existing[email] = self._call(f"create {email}", self._iam.create_service_account, request)
        except GoogleError as error:
            if error.constraints:
                raise BrainError(f"{error} (organisation policy {', '.join(sorted(error.constraints))})") from error
            if error.code != "ALREADY_EXISTS":
                raise
            # Our own earlier attempt made it, or another host has just done so.
            path = {"name": self._project.account_path(identity.account)}
            self.existing[email] = self._call(f"read {email}", self._iam.get_service_account, path, lag=not_visible_yet)
            if faults := self._claim_faults(identity, host, ()):
                raise BrainError(str(faults[0])) from error

    def _delete(self, identity: Identity, check: bool) -> None:
        email = self.grants[identity].email
        self._changes[identity].append(f"delete account {email}")
        if not check:
            request = {"name": self._project.account_path(identity.account)}
            self._project.caller.find(f"delete {email}", self._iam.delete_service_account, request)

    def _edit_policy(
        self, edit: Callable[[Bindings, Grant], list[str]], check: bool, awaited: Collection[str] = ()
    ) -> None:
        def change(policy: Any) -> bool:
            self.bindings = Bindings(policy)
            made = {identity: edit(self.bindings, grant) for identity, grant in self.grants.items()}
            for identity, changes in made.items():
                self._changes[identity] += [one for one in changes if one not in self._changes[identity]]
            return any(made.values())

        self._policy.edit(change, check=check, policy=self._first_read, awaited=awaited)


def inspect(project: Project, identities: Sequence[Identity]) -> list[Account]:
    """Find all that is wrong with the accounts, including grants that the project's policy does not show."""
    accounts = Accounts(project, identities)
    unreadable = []
    try:
        on_secrets = _secret_bindings(project)
    except GoogleError as error:
        on_secrets, unreadable = {}, [f"grants on single secrets are unreadable: {error}"]

    def examine(identity: Identity) -> Account:
        account, grant = accounts.describe(identity), accounts.grants[identity]
        if not account.id:
            return account
        problems = [*account.problems, *unreadable, *_other_users(project, identity)]
        problems += [found for name, held in on_secrets.items() for found in held.excess(grant, f"secret {name}")]
        if not any(map(grant.is_in, accounts.bindings.of(grant))):
            problems.append("lacks its grant; run site with an operator token")
        return replace(account, problems=problems)

    return in_parallel(examine, identities)


def _secret_bindings(project: Project) -> dict[str, Bindings]:
    client, names = project.clients.secrets, project.secret_ids()
    policies = in_parallel(lambda name: Policy(project.caller, client, project.secret_path(name)).read(), names)
    return {name: Bindings(policy) for name, policy in zip(names, policies, strict=True) if policy.bindings}


def _other_users(project: Project, identity: Identity) -> list[str]:
    policy = Policy(project.caller, project.clients.iam, project.account_path(identity.account)).read()
    return [
        f"{member} holds {binding.role} on the account"
        for binding in policy.bindings
        for member in binding.members
        if (binding.role, member.lower()) != (keys.TOKEN_CREATOR, identity.impersonator.lower())
    ]
