"""Reasons to refuse identities before anything is changed."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence

from .._errors import Fault
from .._identity.naming import may_read
from .._identity.settings import Identity
from .client import Client
from .directory import Project, Record, managed_members, secret_names
from .grants import OWN_PROJECT_ADVICE, Grants
from .marks import Marks


def duplicate_fault(identity: Identity, ids: Sequence[str]) -> Fault:
    problem = f"{len(ids)} identities are named {identity.account} ({', '.join(ids)}); delete or rename all but one"
    return Fault(identity.name, "identity.account", problem)


def owner_fault(identity: Identity, record: Record) -> Fault:
    whose = f"belongs to {record.marks.owner}" if record.marks.owner else "was not made by binabik.brain"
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
    asked = {identity.account: Marks.of(identity, "", project.id) for identity in identities}
    members = managed_members(client, project, but=asked) if project.id else []
    # An instance's former account, on this host, is on its way out.
    replaced = {(owner, name) for name in (*leaving, *(identity.name for identity in identities))}
    neighbours = asked | {
        one.name: one.marks for one in members if (one.marks.owner, one.marks.instance) not in replaced
    }
    viewers = {name: marks for name, marks in neighbours.items() if marks.viewer}
    by_robot: dict[str, dict[str, Marks]] = {}
    for name, marks in neighbours.items():
        by_robot.setdefault(marks.robot, {})[name] = marks
    for identity in identities:
        yield from _same_robot_faults(identity, by_robot[identity.robot_id])
        exposed = neighbours if identity.isolation == "project" else viewers
        if other := next((name for name, marks in exposed.items() if marks.robot != identity.robot_id), None):
            problem = f"{project.name} also serves {other}, of another robot; isolation: project needs one per robot"
            yield Fault(identity.name, "identity.project", problem)
        elif identity.isolation == "project" and project.id:
            yield from _foreign_secret_faults(client, project, identity)


def _same_robot_faults(identity: Identity, same_robot: Mapping[str, Marks]) -> Iterator[Fault]:
    for name, marks in same_robot.items():
        if (
            name != identity.account
            and marks.kind == identity.kind == "brain"
            and not (marks.shared and identity.shared)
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
