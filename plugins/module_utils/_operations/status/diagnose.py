"""Turn one container's evidence into its row and findings. Nothing here touches the host."""

from __future__ import annotations

import errno
import os
from collections import defaultdict
from collections.abc import Mapping

from ..._deploy.probe import Readiness
from ..._docker.images import commits_of
from ..._docker.spec import Spec
from ..._settings.contract import MEMORY
from ..._settings.environment import PROVIDER_KEYS, uses_store
from .evidence import MEMORY_SERVER, ROBOT, Answer, Evidence, Server
from .findings import make_finding
from .log_parser import LogSummary
from .report import BrainStatus, Finding, unreadable

# Docker shows a looping container as running for most of each round.
_LOOP_RESTARTS, _LOOP_SECONDS = 3, 60
# Keys that are expected to come from the host, even with an identity.
_HOST_KEYS = ("OPERATOR_KEY", "ADMIN_PASSWORD_HASH", "ADMIN_SECRET_KEY", "RVC_EVENT_SECRET", "RVC_USAGE_SECRET")
# The probe carries no header, so a server that asks for one is alive too.
_ALIVE = (200, 401, 403)
_REFUSED = os.strerror(errno.ECONNREFUSED).lower()
_ROBOT_COLUMN = {
    "robot_address_changed": "moved",
    "robot_unresolved": "unresolved",
    "robot_vanished": "vanished",
    "robot_off": "no answer",
    "robot_not_listening": "refuses",
}


def diagnose(name: str, evidence: Evidence, addresses: Mapping[str, list[str]]) -> BrainStatus:
    """`addresses` is what each robot's name resolves to now."""
    spec = evidence.live.spec
    row = BrainStatus(
        name,
        container=_container_state(evidence),
        robot_id=spec.env.get("ROBOT_ID", ""),
        restarts=evidence.live.restart_count,
        commits=commits_of(spec.labels),
    )
    _check_container(row, evidence)
    if name == MEMORY:
        row.findings += [] if spec.env.get("MEMORY_TOKEN") else [make_finding("memory_open")]
        return row
    _check_servers(row, evidence, addresses)
    _check_memory(row, evidence)
    if isinstance(evidence.log, str):
        row.credentials = row.last_stop = unreadable(evidence.log)
        row.findings.append(make_finding("log_unreadable", why=evidence.log))
    else:
        _check_log(row, evidence, evidence.log)
        _check_last_stop(row, evidence, evidence.log)
    return row


def _container_state(evidence: Evidence) -> str:
    live = evidence.live
    if live.status not in ("running", "restarting"):
        return "paused" if live.status == "paused" else "stopped"
    restarts_often = live.restart_count >= _LOOP_RESTARTS and evidence.uptime < _LOOP_SECONDS
    return "looping" if live.status == "restarting" or evidence.restarted_during_probe or restarts_often else "running"


def _check_container(row: BrainStatus, evidence: Evidence) -> None:
    row.ready = "ready" if isinstance(evidence.readiness, Readiness) else "not ready"
    if row.container == "stopped":
        how = f"exit code {evidence.live.exit_code}" if evidence.live.has_run else "it never started"
        row.findings.append(make_finding("stopped", how=how))
    elif row.container != "running":
        row.findings.append(make_finding("paused" if row.container == "paused" else "crash_loop"))
    elif isinstance(evidence.readiness, str):
        row.findings.append(make_finding("not_ready", why=evidence.readiness))


def _check_log(row: BrainStatus, evidence: Evidence, log: LogSummary) -> None:
    env, codes = evidence.live.spec.env, set(log.codes)
    row.credentials = log.credentials or unreadable("no boot line in its log")
    if evidence.memory is not None and not evidence.sends_token:
        # The missing header is memory's, and the probe of memory shows whether that matters.
        codes.discard("header_missing")
    if not evidence.answers and not evidence.manifest_error:
        codes.add("no_servers")
    store_works = not codes & {"identity_refused", "store_misconfigured", "store_unavailable"}
    if uses_store(env) and store_works and log.from_environment:
        # The boot line gives counts and no names, so only the counts can show that a provider key is among them.
        providers, own = (sum(bool(env.get(key)) for key in keys) for keys in (PROVIDER_KEYS, _HOST_KEYS))
        certain = log.from_store < providers or (providers and log.from_environment > own)
        codes.add("keys_from_environment" if certain else "own_keys_from_environment")
    row.findings += [make_finding(code, robot_id=row.robot_id) for code in sorted(codes)]


def _check_last_stop(row: BrainStatus, evidence: Evidence, log: LogSummary) -> None:
    live = evidence.live
    if row.container == "stopped":
        row.last_stop = f"exit code {live.exit_code}" if live.has_run else ""
    elif live.restart_count or row.container == "looping":
        row.last_stop = "crashed"
        row.findings += [] if row.container == "looping" else [make_finding("crashed", count=live.restart_count)]
    elif log.interrupted is None:
        row.last_stop = unreadable("no boot line in its log")
    elif evidence.restored:
        row.last_stop = "restored"
    elif log.interrupted:
        row.last_stop = "interrupted"
        row.findings.append(make_finding("stop_interrupted"))
    else:
        row.last_stop = "clean"


def _check_servers(row: BrainStatus, evidence: Evidence, addresses: Mapping[str, list[str]]) -> None:
    said = evidence.readiness.servers if isinstance(evidence.readiness, Readiness) else {}
    claims = {str(name): attached for name, attached in said.items()}
    answers = {
        server: (evidence.memory or "") if server.kind == MEMORY_SERVER else answer
        for server, answer in evidence.answers.items()
    }
    row.servers = {name: {"attached": bool(attached), "answer": None} for name, attached in claims.items()}
    servers_by_finding: dict[tuple[str, str], list[str]] = defaultdict(list)
    for server, answer in answers.items():
        row.servers[server.name] = {"attached": claims.get(server.name), "answer": answer}
        if code := _server_finding_code(server, answer, claims.get(server.name)):
            servers_by_finding[code, "" if code == "not_attached" else _why(answer)].append(server.name)
    # The names that a brain gives its extra servers are unknown, so one that it lacks cannot be matched to a probe.
    unmatched = [name for name, seen in row.servers.items() if seen == {"attached": False, "answer": None}]
    if unmatched and not any(code == "server_silent" for code, _ in servers_by_finding):
        servers_by_finding["not_attached", ""] += unmatched
    findings = [
        make_finding(code, why=why, servers=", ".join(names)) for (code, why), names in servers_by_finding.items()
    ]
    on_robot = [server.name for server in answers if server.kind == ROBOT]
    failing = any(name in on_robot for names in servers_by_finding.values() for name in names)
    if cause := _address_finding(evidence.live.spec, addresses, failing=failing):
        findings = [cause, *(finding for finding in findings if finding.code not in _ROBOT_COLUMN)]
    row.findings += findings
    row.robot = next((_ROBOT_COLUMN[each.code] for each in findings if each.code in _ROBOT_COLUMN), "")
    if not row.robot and (on_robot or evidence.manifest_error):
        row.robot = "answers" if on_robot else unreadable(evidence.manifest_error)
    if claims:
        row.ready += f", {sum(map(bool, claims.values()))}/{len(claims)} attached"


def _why(answer: Answer) -> str:
    return f"HTTP {answer}" if isinstance(answer, int) else answer


def _server_finding_code(server: Server, answer: Answer, attached: bool | None) -> str:
    if server.kind == MEMORY_SERVER:
        return "not_attached" if answer == 200 and attached is False else ""
    if answer in _ALIVE:
        return "not_attached" if attached is False else ""
    if server.kind != ROBOT or isinstance(answer, int):
        return "server_silent"
    if attached:
        return "robot_vanished"
    return "robot_not_listening" if answer == _REFUSED else "robot_off"


def _address_finding(spec: Spec, addresses: Mapping[str, list[str]], *, failing: bool) -> Finding | None:
    robot = spec.env.get("ROBOT_HOST", "")
    if robot not in addresses:
        return None
    old, now = spec.hosts.get(robot), addresses[robot]
    is_this_host = old == "host-gateway" and any(address.startswith("127.") for address in now)
    if old and now and old not in now and not is_this_host:
        return make_finding("robot_address_changed", robot=robot, old=old, new=now[0])
    if failing and not (old and now):
        return make_finding("robot_unresolved", robot=robot, where="in the container" if now else "on this host")
    return None


def _check_memory(row: BrainStatus, evidence: Evidence) -> None:
    answer = evidence.memory
    if answer == 200:
        listed = evidence.manifest_error or any(server.kind == MEMORY_SERVER for server in evidence.answers)
        row.memory = "not in manifest" if not listed else "accepted" if evidence.sends_token else "open"
    elif answer in (401, 403):
        row.memory = "rejected"
        what = "its token" if evidence.sends_token else "it, as it sends no token"
        row.findings.append(make_finding("memory_token_rejected", what=what))
    elif answer is not None:
        row.memory = unreadable(_why(answer))
        row.findings.append(make_finding("memory_unreachable", why=_why(answer)))
