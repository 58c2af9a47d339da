"""Judge a brain's links to its robot, its other servers and memory: what it claims, against what answered."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Mapping

from .._deploy.probe import Readiness
from .._docker.spec import Spec
from .evidence import Answer, Evidence
from .findings import found
from .model import BrainStatus, Finding, unreadable
from .servers import MEMORY_SERVER, ROBOT, Server

# The probe carries no header, so a server that asks for one is alive too.
_ALIVE = (200, 401, 403)
_ROBOT_WORDS = {
    "robot_address_changed": "moved",
    "robot_unresolved": "unresolved",
    "robot_vanished": "vanished",
    "robot_off": "no answer",
    "robot_not_listening": "refuses",
}


def judge_servers(row: BrainStatus, evidence: Evidence, addresses: Mapping[str, list[str]]) -> None:
    said = evidence.readiness.servers if isinstance(evidence.readiness, Readiness) else {}
    claims = {str(name): attached for name, attached in said.items()}
    answers = {
        server: (evidence.memory or "") if server.kind == MEMORY_SERVER else answer
        for server, answer in evidence.answers.items()
    }
    row.servers = {name: {"attached": bool(attached), "answer": None} for name, attached in claims.items()}
    troubled: dict[tuple[str, str], list[str]] = defaultdict(list)
    for server, answer in answers.items():
        row.servers[server.name] = {"attached": claims.get(server.name), "answer": answer}
        if code := _trouble(server, answer, claims.get(server.name)):
            troubled[code, "" if code == "not_attached" else _why(answer)].append(server.name)
    # The names that a brain gives its extra servers are unknown, so one that it lacks cannot be matched to a probe.
    unmatched = [name for name, seen in row.servers.items() if seen == {"attached": False, "answer": None}]
    if unmatched and not any(code == "server_silent" for code, _ in troubled):
        troubled["not_attached", ""] += unmatched
    findings = [found(code, why=why, servers=", ".join(names)) for (code, why), names in troubled.items()]
    on_robot = [server.name for server in answers if server.kind == ROBOT]
    failing = any(name in on_robot for names in troubled.values() for name in names)
    if cause := _address_trouble(evidence.live.spec, addresses, failing=failing):
        findings = [cause, *(finding for finding in findings if finding.code not in _ROBOT_WORDS)]
    row.findings += findings
    row.robot = next((_ROBOT_WORDS[each.code] for each in findings if each.code in _ROBOT_WORDS), "")
    if not row.robot and (on_robot or evidence.manifest_trouble):
        row.robot = "answers" if on_robot else unreadable(evidence.manifest_trouble)
    if claims:
        row.ready += f", {sum(map(bool, claims.values()))}/{len(claims)} attached"


def _why(answer: Answer) -> str:
    return f"HTTP {answer}" if isinstance(answer, int) else answer


def _trouble(server: Server, answer: Answer, attached: bool | None) -> str:
    if server.kind == MEMORY_SERVER:
        return "not_attached" if answer == 200 and attached is False else ""
    if answer in _ALIVE:
        return "not_attached" if attached is False else ""
    if server.kind != ROBOT or isinstance(answer, int):
        return "server_silent"
    if attached:
        return "robot_vanished"
    return "robot_not_listening" if "refused" in answer else "robot_off"


def _address_trouble(spec: Spec, addresses: Mapping[str, list[str]], *, failing: bool) -> Finding | None:
    robot = spec.env.get("ROBOT_HOST", "")
    if robot not in addresses:
        return None
    old, now = spec.hosts.get(robot), addresses[robot]
    is_this_host = old == "host-gateway" and any(address.startswith("127.") for address in now)
    if old and now and old not in now and not is_this_host:
        return found("robot_address_changed", robot=robot, old=old, new=now[0])
    if failing and not (old and now):
        return found("robot_unresolved", robot=robot, where="in the container" if now else "on this host")
    return None


def judge_memory(row: BrainStatus, evidence: Evidence) -> None:
    answer = evidence.memory
    if answer == 200:
        listed = evidence.manifest_trouble or any(server.kind == MEMORY_SERVER for server in evidence.answers)
        row.memory = "not in manifest" if not listed else "accepted" if evidence.sends_token else "open"
    elif answer in (401, 403):
        row.memory = "rejected"
        what = "its token" if evidence.sends_token else "it, as it sends no token"
        row.findings.append(found("memory_token_rejected", what=what))
    elif answer is not None:
        row.memory = unreadable(_why(answer))
        row.findings.append(found("memory_unreachable", why=_why(answer)))
