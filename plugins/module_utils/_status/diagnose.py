"""Turn one container's evidence into its row and findings. Nothing here touches the host."""

from __future__ import annotations

from collections.abc import Mapping

from .._deploy.probe import Readiness
from .._images.labels import commits_of
from .._settings.contract import MEMORY
from .._settings.environment import PROVIDER_KEYS, uses_store
from .evidence import Evidence
from .findings import found
from .links import judge_memory, judge_servers
from .model import BrainStatus, unreadable
from .signs import Signs

# Docker shows a looping container as running for most of each round.
_LOOP_RESTARTS, _LOOP_SECONDS = 3, 60
# Keys that are expected to come from the host, even with an identity.
_HOST_KEYS = ("OPERATOR_KEY", "ADMIN_PASSWORD_HASH", "ADMIN_SECRET_KEY", "RVC_EVENT_SECRET", "RVC_USAGE_SECRET")


def diagnose(name: str, evidence: Evidence, addresses: Mapping[str, list[str]]) -> BrainStatus:
    """`addresses` is what each robot's name resolves to now."""
    spec = evidence.live.spec
    row = BrainStatus(
        name,
        container=_container_state(evidence),
        robot_id=spec.env.get("ROBOT_ID", ""),
        commits=commits_of(spec.labels),
    )
    _judge_life(row, evidence)
    if name == MEMORY:
        row.findings += [] if spec.env.get("MEMORY_TOKEN") else [found("memory_open")]
        return row
    judge_servers(row, evidence, addresses)
    judge_memory(row, evidence)
    if isinstance(evidence.signs, str):
        row.credentials = row.last_stop = unreadable(evidence.signs)
        row.findings.append(found("log_unreadable", why=evidence.signs))
    else:
        _judge_signs(row, evidence, evidence.signs)
        _judge_last_stop(row, evidence, evidence.signs)
    return row


def _container_state(evidence: Evidence) -> str:
    live = evidence.live
    if live.status not in ("running", "restarting"):
        return "paused" if live.status == "paused" else "stopped"
    again_and_again = live.restart_count >= _LOOP_RESTARTS and evidence.uptime < _LOOP_SECONDS
    return "looping" if live.status == "restarting" or evidence.flickered or again_and_again else "running"


def _judge_life(row: BrainStatus, evidence: Evidence) -> None:
    row.ready = "ready" if isinstance(evidence.readiness, Readiness) else "not ready"
    if row.container == "stopped":
        how = f"exit code {evidence.live.exit_code}" if evidence.live.has_run else "it never started"
        row.findings.append(found("stopped", how=how))
    elif row.container != "running":
        row.findings.append(found("paused" if row.container == "paused" else "crash_loop"))
    elif isinstance(evidence.readiness, str):
        row.findings.append(found("not_ready", why=evidence.readiness))


def _judge_signs(row: BrainStatus, evidence: Evidence, signs: Signs) -> None:
    env, codes = evidence.live.spec.env, set(signs.codes)
    row.credentials = signs.credentials or unreadable("no boot line in its log")
    if evidence.memory is not None and not evidence.sends_token:
        # That is memory's header, and memory's own answer tells whether it is missed.
        codes.discard("header_missing")
    if not evidence.answers and not evidence.manifest_trouble:
        codes.add("no_servers")
    store_works = not codes & {"identity_refused", "store_misconfigured", "store_unavailable"}
    if uses_store(env) and store_works and signs.from_environment:
        # The boot line gives counts and no names, so only the counts can show that a provider key is among them.
        providers, own = (sum(bool(env.get(key)) for key in keys) for keys in (PROVIDER_KEYS, _HOST_KEYS))
        certain = signs.from_store < providers or (providers and signs.from_environment > own)
        codes.add("keys_from_environment" if certain else "own_keys_from_environment")
    row.findings += [found(code, robot_id=row.robot_id) for code in sorted(codes)]


def _judge_last_stop(row: BrainStatus, evidence: Evidence, signs: Signs) -> None:
    live = evidence.live
    if row.container == "stopped":
        row.last_stop = f"exit code {live.exit_code}" if live.has_run else ""
    elif live.restart_count or row.container == "looping":
        row.last_stop = "crashed"
        row.findings += [] if row.container == "looping" else [found("crashed", count=live.restart_count)]
    elif signs.interrupted is None:
        row.last_stop = unreadable("no boot line in its log")
    elif evidence.restored:
        row.last_stop = "restored"
    elif signs.interrupted:
        row.last_stop = "interrupted"
        row.findings.append(found("stop_interrupted"))
    else:
        row.last_stop = "clean"
