"""Create, inspect and remove the machine identities of one project."""

from __future__ import annotations

from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import replace

from ..._base.errors import BrainError, Fault, Refused
from ..._base.parallel import in_parallel
from ..._base.steps import Step
from ..._settings.identity import Identity, may_read
from ..interface import Account, ReplyLost, owner_of
from . import credentials
from .client import ApiError, Client, Json, create
from .directory import (
    MachineIdentity,
    Ownership,
    Project,
    can_be_created,
    find_project,
    identity_ids,
    managed_members,
    read_identity,
    secret_names,
)
from .grants import NO_ACCESS, OWN_PROJECT_ADVICE, Grants

_DEFAULT_ENVIRONMENTS = ("dev", "staging", "prod")


class Accounts:
    def __init__(self, client: Client, project_name: str) -> None:
        self._client, self._name = client, project_name

    def ensure(
        self, identities: Sequence[Identity], owner: str, check: bool, take_over: Collection[str]
    ) -> list[Account]:
        project, observed = self._observe(identities)
        plans = [list(self._plan(grants, owner)) for grants in observed]
        faults = [*self._owner_faults(observed, owner, take_over), *self._missing_project_faults(project, identities)]
        if any(plans):
            faults += [fault for grants in observed for fault in project_faults(grants)]
            faults += neighbour_faults(self._client, project, identities, owner, list(take_over))
        if faults:
            raise Refused(faults)
        are_new = [not grants.record for grants in observed]
        changes = [[step.summary for step in plan] for plan in plans]
        if not project.id:
            changes[0].insert(0, f"create project {self._name}")
            if not check:
                project = self._create_project()
                for grants in observed:
                    grants.project = project
        if not check:
            in_parallel(lambda plan: [self._client.once_visible(step.apply) for step in plan], plans)

        def finish(grants: Grants, done: list[str], is_new: bool) -> Account:
            account = self._client.once_visible(lambda: self._account(grants))
            if "long_tokens" in account.details:
                done.append(f"make the tokens of {grants.identity.account} last an hour")
                if not check:
                    credentials.shorten_tokens(self._client, account.id)
            return replace(account, changes=done, is_new=is_new)

        return in_parallel(lambda each: finish(*each), zip(observed, changes, are_new, strict=True))

    def inspect(self, identities: Sequence[Identity]) -> list[Account]:
        project, observed = self._observe(identities)
        neighbours: dict[str, list[str]] = {}
        for fault in neighbour_faults(self._client, project, identities, ""):
            neighbours.setdefault(fault.subject, []).append(fault.problem)

        def inspect_one(grants: Grants) -> Account:
            account = self._account(grants)
            if not grants.record:
                return account
            drift = [
                f"differs from the inventory: site would {step.summary}" for step in self._plan(grants, account.owner)
            ]
            if "long_tokens" in account.details:
                drift.append("gets tokens that last 30 days; run site with an operator token")
            return replace(account, problems=[*account.problems, *drift, *neighbours.get(grants.identity.name, ())])

        return in_parallel(inspect_one, observed)

    def remove(self, identities: Sequence[Identity], owner: str, check: bool) -> list[Account]:
        _, observed = self._observe(identities)
        if faults := list(self._owner_faults(observed, owner, ())):
            raise Refused(faults)

        def remove_one(grants: Grants) -> Account:
            name, record = grants.identity.account, grants.record
            if record and not check:
                grants.leave(record.ownership.project)
                self._client.discard(f"delete the identity {name}", "DELETE", f"/api/v1/identities/{record.id}")
                # An emergency creates it again at once, and must not find this one.
                self._client.once_visible(lambda: identity_ids(self._client, [name])[name], lambda ids: not ids)
            return Account(grants.identity, "", changes=[f"withdraw and delete identity {name}"] if record else [])

        return in_parallel(remove_one, observed)

    def _observe(self, identities: Sequence[Identity]) -> tuple[Project, list[Grants]]:
        project = find_project(self._client, self._name) or Project("", self._name, "", _DEFAULT_ENVIRONMENTS, False)
        ids = identity_ids(self._client, [identity.account for identity in identities])
        if faults := [duplicate_fault(one, ids[one.account]) for one in identities if len(ids[one.account]) > 1]:
            raise Refused(faults)

        def observe_one(identity: Identity) -> Grants:
            record = read_identity(self._client, ids[identity.account][0]) if ids[identity.account] else None
            return Grants(self._client, identity, project, record).observe()

        return project, in_parallel(observe_one, identities)

    def _owner_faults(self, observed: Sequence[Grants], owner: str, take_over: Collection[str]) -> Iterator[Fault]:
        for grants in observed:
            identity, record = grants.identity, grants.record
            if record and not record.ownership.belong_to(identity, owner) and identity.name not in take_over:
                yield owner_fault(identity, record)

    def _missing_project_faults(self, project: Project, identities: Sequence[Identity]) -> Iterator[Fault]:
        for identity in () if project.id else identities:
            problem = f"{self._client.url} has no project {self._name}"
            if identity.isolation != "project":
                yield Fault(identity.name, "identity.project", f"{problem}; check its id or slug, and the url")
            elif not can_be_created(self._name):
                remedy = "to have one created, give a slug of 5 to 36 lower-case letters, digits and hyphens"
                yield Fault(identity.name, "identity.project", f"{problem}; {remedy}")

    def _plan(self, grants: Grants, owner: str) -> Iterator[Step]:
        name, record = grants.identity.account, grants.record
        yield from grants.preparation()
        if not record:
            yield Step(f"create identity {name}", lambda: self._create(grants, owner))
        if not record or credentials.UNIVERSAL_AUTH not in record.auth_methods:
            yield Step(f"turn on Universal Auth for {name}", lambda: self._attach(grants))
        yield from grants.steps()
        # Last, because the old metadata tells the next run which grants were ours to withdraw.
        if record and record.ownership != Ownership.of(grants.identity, owner, grants.project.id):
            is_ours = record.ownership.belong_to(grants.identity, owner)
            phrase = f"record the settings of {name}" if is_ours else f"take over identity {name}"
            yield Step(phrase, lambda: self._record_ownership(grants, owner))

    def _create_project(self) -> Project:
        doing, body = f"create the project {self._name}", {"projectName": self._name, "slug": self._name}
        create(self._client, doing, "/api/v1/projects", body, lambda: find_project(self._client, self._name))
        if project := self._client.once_visible(lambda: find_project(self._client, self._name), bool):
            return project
        raise BrainError(f"Infisical created the project {self._name} under another slug; name that in the inventory.")

    def _create(self, grants: Grants, owner: str) -> None:
        identity = grants.identity
        created = self._request_identity(grants, Ownership.of(identity, owner, grants.project.id))
        ids = self._client.once_visible(lambda: identity_ids(self._client, [identity.account])[identity.account], bool)
        # Two hosts can claim one name at once. The older identity wins, and the other host takes its own back.
        if created and ids and ids[0] != created:
            self._client.discard("delete a duplicate identity", "DELETE", f"/api/v1/identities/{created}")
        grants.record = self._client.once_visible(lambda: read_identity(self._client, ids[0] if ids else created), bool)
        if not grants.record:
            raise BrainError(f"The identity {identity.account} vanished as it was being created.")
        if not grants.record.ownership.belong_to(identity, owner):
            raise BrainError(str(owner_fault(identity, grants.record)))

    def _request_identity(self, grants: Grants, ownership: Ownership, tries: int = 3) -> str:
        """The new identity's id, or nothing if it was created but the reply was lost."""
        name = grants.identity.account
        body: Json = {"name": name, "organizationId": grants.project.organisation, "role": NO_ACCESS}
        body["metadata"] = ownership.merged_into([])
        try:
            reply = self._client.call(f"create the identity {name}", "POST", "/api/v1/identities", body, once=True)
        except ReplyLost:
            if self._client.once_visible(lambda: identity_ids(self._client, [name])[name], bool):
                return ""
            if tries == 1:
                raise
            return self._request_identity(grants, ownership, tries - 1)
        except ApiError as error:
            if "identity limit reached" in error.reason:
                raise BrainError(f"{error} People count towards the plan's limit too.") from error
            raise
        return str(reply["identity"]["id"])

    def _attach(self, grants: Grants) -> None:
        if record := grants.record:
            credentials.attach(self._client, record.id)
            grants.record = replace(record, auth_methods=[*record.auth_methods, credentials.UNIVERSAL_AUTH])

    def _record_ownership(self, grants: Grants, owner: str) -> None:
        if record := grants.record:
            body = {"metadata": Ownership.of(grants.identity, owner, grants.project.id).merged_into(record.metadata)}
            self._client.call(f"update the identity {record.name}", "PATCH", f"/api/v1/identities/{record.id}", body)
            grants.record = replace(record, ownership=replace(record.ownership, owner=owner_of(grants.identity, owner)))

    def _account(self, grants: Grants) -> Account:
        record = grants.record
        if not record:
            return Account(grants.identity, "")
        details, rows = {"project_id": grants.project.id}, []
        if credentials.UNIVERSAL_AUTH in record.auth_methods:
            rows = credentials.listed(self._client, record.id)
            details |= credentials.auth_details(self._client, record.id) | credentials.prefixes(rows)
        problems = list(grants.excess())
        if record.organisation_role != NO_ACCESS:
            problems.append(f"has the organisation role {record.organisation_role}")
        problems += [f"can also log in by {way}" for way in record.auth_methods if way != credentials.UNIVERSAL_AUTH]
        if record.locked:
            problems.append("is locked out: something keeps logging in with an old secret")
        infos = [credentials.describe(row) for row in rows]
        scrubbed = [self._client.redactor.scrub(problem) for problem in problems]
        return Account(grants.identity, record.id, record.ownership.owner, infos, details, problems=scrubbed)


def duplicate_fault(identity: Identity, ids: Sequence[str]) -> Fault:
    problem = f"{len(ids)} identities are named {identity.account} ({', '.join(ids)}); delete or rename all but one"
    return Fault(identity.name, "identity.account", problem)


def owner_fault(identity: Identity, record: MachineIdentity) -> Fault:
    whose = f"belongs to {record.ownership.owner}" if record.ownership.owner else "was not made by binabik.brain"
    remedy = f"choose another, or take it over with -e brain_identity_take_over={identity.name}"
    return Fault(identity.name, "identity.account", f"{identity.account} {whose}; {remedy}")


def project_faults(grants: Grants) -> Iterator[Fault]:
    identity, project = grants.identity, grants.project
    if problem := project.environment_problem(identity.environment):
        yield Fault(identity.name, "identity.environment", problem)
    if grants.mechanism == "privilege" and not grants.privilege and not project.takes_privileges:
        problem = f"Infisical retired privileges before {project.name} was made; use role, or {OWN_PROJECT_ADVICE}"
        yield Fault(identity.name, "identity.isolation", problem)


def neighbour_faults(
    client: Client, project: Project, identities: Sequence[Identity], owner: str, leaving: Sequence[str] = ()
) -> Iterator[Fault]:
    """Where two identities in the project, from this host or any other, would read each other's secrets."""
    asked = {identity.account: Ownership.of(identity, "", project.id) for identity in identities}
    members = managed_members(client, project, but=asked) if project.id else []
    # An instance's former account, on this host, is on its way out.
    replaced = {(owner, name) for name in (*leaving, *(identity.name for identity in identities))}
    neighbours = asked | {
        one.name: one.ownership for one in members if (one.ownership.owner, one.ownership.instance) not in replaced
    }
    viewers = {name: ownership for name, ownership in neighbours.items() if ownership.viewer}
    by_robot: dict[str, dict[str, Ownership]] = {}
    for name, ownership in neighbours.items():
        by_robot.setdefault(ownership.robot, {})[name] = ownership
    for identity in identities:
        yield from _same_robot_faults(identity, by_robot[identity.robot_id])
        exposed = neighbours if identity.isolation == "project" else viewers
        if other := next((name for name, ownership in exposed.items() if ownership.robot != identity.robot_id), None):
            problem = f"{project.name} also serves {other}, of another robot; isolation: project needs one per robot"
            yield Fault(identity.name, "identity.project", problem)
        elif identity.isolation == "project" and project.id:
            yield from _foreign_secret_faults(client, project, identity)


def _same_robot_faults(identity: Identity, same_robot: Mapping[str, Ownership]) -> Iterator[Fault]:
    for name, ownership in same_robot.items():
        if (
            name != identity.account
            and ownership.kind == identity.kind == "brain"
            and not (ownership.shared and identity.shared)
        ):
            problem = (
                f"{name} also reads the secrets of robot {identity.robot_id}; give one another robot_id, "
                "or set identity.shared: true on both"
            )
            yield Fault(identity.name, "identity", problem)


def _foreign_secret_faults(client: Client, project: Project, identity: Identity) -> Iterator[Fault]:
    names = (name for one in project.environments for _, name in secret_names(client, project.id, one))
    if foreign := next((name for name in names if not may_read(name, identity.robot_id, identity.site_id)), None):
        problem = f"{project.name} holds {foreign}, which isolation: project would let it read; name a new project"
        yield Fault(identity.name, "identity.project", client.redactor.scrub(problem))
