"""Audit a host: its isolation, its secret files, what rotations left to do, and what outlived its brain."""

from __future__ import annotations

import stat
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from ..._deploy.probe import NoAnswer
from ..._docker.spec import Container
from ..._files.envfile import env_file_at
from ..._files.layout import Layout
from ..._plan.request import Request
from ..._session.session import Session
from ..._settings.audit import AuditOptions
from ..._settings.contract import MEMORY
from ..._settings.environment import KEY_PATH, PROVIDER_KEYS, all_robot_tokens, uses_store
from ..._settings.host import Host
from ..._settings.identity import parse_identity
from ..._settings.rotation import HOST_SECRET_VARIABLES
from ..rotation.robots import needs_of, robots_to_do, robots_to_set_up
from ..rotation.rotation import exposure_lines, leftover_lines
from ..rotation.survey import Survey
from .isolation import IsolationAudit, owners_of, refuses
from .report import AuditFinding, AuditReport

_DEFAULT_MAX_AGE = AuditOptions().audit_max_age


def audit_host(host: Host, request: Request, max_age: float = _DEFAULT_MAX_AGE) -> AuditReport:
    report = AuditReport()
    with Session(host, replace(request, check=True)) as session:
        survey = Survey.of(session)
        _check_files(session.layout, survey, report)
        _check_rotations(survey, report, max_age)
        _check_removed_brains(survey, report)
        IsolationAudit(session, survey, report).run()
    owners = owners_of(survey) | {one.name: one.customer for one in host.present if one.customer}
    for name, customer in sorted(owners.items()):
        if customer and host.selects(name):
            report.customers.setdefault(customer, []).append(name)
    report.findings = [one for one in report.findings if not one.subject or host.selects(one.subject)]
    report.checks = [one for one in report.checks if not one.subject or host.selects(one.subject)]
    return report


def _check_files(layout: Layout, survey: Survey, report: AuditReport) -> None:
    problems: dict[str, list[str]] = {}
    for path, subject in _private_paths(layout).items():
        try:
            problems.setdefault(subject, []).extend(_exposure(layout, path))
        except OSError as error:
            report.findings.append(AuditFinding(subject, "unchecked", f"cannot look at {path}: {error.strerror}"))
    for subject, found in problems.items():
        report.add_check(subject, "file mode", "the files that hold its secrets are closed to other accounts", found)
    declared = {instance.name: instance for instance in layout.host.present if instance.identity}
    for name, live in sorted(survey.live.items()):
        if name not in declared and uses_store(live.spec.env):
            reason = "it uses a secret store, but the inventory gives it no identity to audit"
            report.add_untried(name, "account", "its identity is as it should be", reason, [], is_finding=True)
    for name, instance in declared.items():
        path = layout.secrets_file(instance)
        keys = filter(env_file_at(path).values.get, PROVIDER_KEYS)
        found = [f"{key} is in {path}; move it to the secret store" for key in keys]
        report.add_check(name, "provider key", "its secrets file has no provider key", found)


def _check_rotations(survey: Survey, report: AuditReport, max_age: float) -> None:
    robots = robots_to_do(survey)
    unfinished = [*leftover_lines(survey, survey.targets), *(str(replace(robot, waiting="")) for robot in robots)]
    report.add_check("", "rotation", "no container or robot has a secret that was rotated", unfinished)
    report.add_check("", "leak", "nothing that a compromised brain held is still in use", exposure_lines(survey))
    kinds = {variable: kind for kind, variable in HOST_SECRET_VARIABLES.items()}
    too_old: dict[str, list[str]] = {"": []}
    for target in (target for target in survey.targets.values() if not target.source):
        problems = too_old.setdefault(target.subject, [])
        if (age := survey.days_old(target)) > max_age:
            remedy = f"rotate with brain_rotate={kinds[target.variable]}"
            problems.append(f"{target} is {int(age)} days old, over the limit of {max_age:g}; {remedy}")
    for subject, problems in too_old.items():
        report.add_check(subject, "secret age", f"no generated secret is over {max_age:g} days old", problems)
    listed = {robot.id for robot in robots}
    report.notes += [str(robot) for robot in robots_to_set_up(survey) if robot.settings and robot.id not in listed]


def _check_removed_brains(survey: Survey, report: AuditReport) -> None:
    """Find the access that has outlived a brain, as far as the host can tell. The controller asks the secret stores."""
    state, remaining = survey.state, {*survey.live, *(instance.name for instance in survey.host.present)}
    problems = []
    for name, record in state.features.identities.records.items():
        if name not in remaining and record.issued:
            remedy = "keep its `identity` with state: absent, and run site with an operator token"
            problems.append(f"the credential of the removed brain {name} ({record.identity.account}) is live; {remedy}")
    robots_in_use = {*needs_of(survey), *(one.robot_id or survey.robot_of(one) for one in survey.host.present)}
    memory = survey.live.get(MEMORY)
    tokens = all_robot_tokens(memory.spec.env) if memory else {}
    for name, settings in ((name, one.settings) for name, one in state.instances.items() if name not in remaining):
        robot_id = str(settings.get("robot_id") or str(settings.get("robot", "")).partition(".")[0] or name)
        identity, _ = parse_identity(settings.get("identity"), name=name, robot_id=robot_id)
        report.removed += [identity] if identity else []
        if memory and robot_id in tokens.keys() - robots_in_use and _may_accept(memory, tokens[robot_id]):
            remedy = "take it out of MEMORY_ROBOT_TOKENS, and run site"
            problems.append(f"the memory token of {robot_id}, whose brain {name} is gone, still works; {remedy}")
    report.add_check("", "left behind", "no credential or memory token has outlived its brain", problems)


def _may_accept(memory: Container, token: str) -> bool:
    with suppress(NoAnswer):
        return not refuses(memory, token)
    return True


def _private_paths(layout: Layout) -> dict[Path, str]:
    """Each with the instance that it belongs to. Stray copies in the secrets folder count as well."""
    paths = dict.fromkeys([layout.env_file, layout.secrets, layout.state, layout.state / "state.json"], "")
    paths.update(dict.fromkeys(sorted(path for path in layout.secrets.rglob("*") if path.name != ".gitkeep"), ""))
    for instance in layout.host.instances:
        secrets_file = layout.secrets_file(instance)
        key_file = env_file_at(secrets_file).values.get(KEY_PATH)
        paths.update(dict.fromkeys([secrets_file, *([Path(key_file)] if key_file else [])], instance.name))
    return paths


def _exposure(layout: Layout, path: Path) -> Iterator[str]:
    try:
        found = path.stat()
    except FileNotFoundError:
        return
    # An image that does not run as root reads its key file through the account's own group.
    mode = stat.S_IMODE(found.st_mode)
    is_for_a_container = (
        mode == 0o640 and found.st_gid == layout.account.gid and layout.secrets / "keys" in path.parents
    )
    if mode & 0o077 and not is_for_a_container:
        yield f"{path} has mode {mode:04o}, and should have {'0700' if stat.S_ISDIR(found.st_mode) else '0600'}"
    if found.st_uid not in (0, layout.account.uid):
        yield f"{path} belongs to user {found.st_uid}, not to {layout.account.name}"
