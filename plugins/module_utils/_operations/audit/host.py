"""On the host: who can open the files that hold secrets, and what earlier rotations left to do."""

from __future__ import annotations

import stat
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

from ..._files.envfile import env_file_at
from ..._files.layout import Layout
from ..._plan.request import Request
from ..._session.session import Session
from ..._settings.environment import KEY_PATH, PROVIDER_KEYS, uses_store
from ..._settings.host import Host
from ..rotation.robots import robots_to_do
from ..rotation.rotation import leftover_lines
from ..rotation.survey import Survey
from .report import AuditFinding, AuditReport


def audit_host(host: Host, request: Request) -> AuditReport:
    with Session(host, replace(request, check=True)) as session:
        layout, survey = session.layout, Survey.of(session)
    findings = [
        *(finding for path, subject in _private_paths(layout).items() for finding in _exposure(layout, path, subject)),
        *_store_findings(layout, survey),
        *(AuditFinding("", "rotation", line) for line in leftover_lines(survey, survey.targets)),
        *(AuditFinding("", "rotation", str(replace(robot, waiting=""))) for robot in robots_to_do(survey)),
    ]
    return AuditReport(findings=[one for one in findings if not one.subject or host.selects(one.subject)])


def _private_paths(layout: Layout) -> dict[Path, str]:
    """Each with the instance that it belongs to. Stray copies in the secrets folder count as well."""
    paths = dict.fromkeys([layout.env_file, layout.secrets, layout.state, layout.state / "state.json"], "")
    paths.update(dict.fromkeys(sorted(path for path in layout.secrets.rglob("*") if path.name != ".gitkeep"), ""))
    for instance in layout.host.instances:
        secrets_file = layout.secrets_file(instance)
        key_file = env_file_at(secrets_file).values.get(KEY_PATH)
        paths.update(dict.fromkeys([secrets_file, *([Path(key_file)] if key_file else [])], instance.name))
    return paths


def _exposure(layout: Layout, path: Path, subject: str) -> Iterator[AuditFinding]:
    try:
        found = path.stat()
    except FileNotFoundError:
        return
    except OSError as error:
        yield AuditFinding(subject, "unchecked", f"cannot look at {path}: {error.strerror}")
        return
    if (mode := stat.S_IMODE(found.st_mode)) & 0o077:
        wanted = "0700" if stat.S_ISDIR(found.st_mode) else "0600"
        yield AuditFinding(subject, "file mode", f"{path} has mode {mode:04o}, and should have {wanted}")
    if found.st_uid not in (0, layout.account.uid):
        yield AuditFinding(subject, "file mode", f"{path} belongs to user {found.st_uid}, not to {layout.account.name}")


def _store_findings(layout: Layout, survey: Survey) -> Iterator[AuditFinding]:
    declared = {instance.name: instance for instance in layout.host.present if instance.identity}
    for name, env in sorted(survey.containers.items()):
        if name not in declared and uses_store(env):
            yield AuditFinding(
                name, "unchecked", "uses a secret store, but the inventory gives it no identity to audit"
            )
    for name, instance in declared.items():
        path = layout.secrets_file(instance)
        values = env_file_at(path).values
        for key in filter(values.get, PROVIDER_KEYS):
            yield AuditFinding(name, "provider key", f"{key} is in {path}; move it to the store")
