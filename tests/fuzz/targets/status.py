"""What a brain says: its log, and its answer to /api/readyz."""

from __future__ import annotations

import json
from dataclasses import replace
from typing import Any
from unittest import mock

from ansible_collections.binabik.brain.plugins.module_utils._deploy import probe
from ansible_collections.binabik.brain.plugins.module_utils._docker.spec import Container, Spec
from ansible_collections.binabik.brain.plugins.module_utils._operations.status.diagnose import diagnose
from ansible_collections.binabik.brain.plugins.module_utils._operations.status.evidence import Evidence, Server
from ansible_collections.binabik.brain.plugins.module_utils._operations.status.log_parser import (
    STORE_ERRORS,
    summarize_log,
)
from ansible_collections.binabik.brain.plugins.module_utils._operations.status.report import HostStatus

from ..mutation import as_json_file
from ..oracles import REFUSED, SECRET, assert_safe, attempt
from ..target import target

_SPEC = Spec("image", {"ROBOT_HOST": "rap-1", "BINABIK_SECRETS_BACKEND": "google"}, (), (), 30)
_LIVE = Container("id", "main", _SPEC, "image", "running", "2027-01-01T00:00:00Z", 0, 0, "no", {})
_HEALTHY = Evidence(_LIVE, 3600, readiness=probe.Readiness(1, {"arm": True}), answers={Server("arm", "robot", ""): 200})
_LOG = f"""brain-a: 5/7 credentials (3 from store, 2 from environment) {SECRET} | absent (optional) GROQ_API_KEY, A_B
brain_store_ready path=/app/data/brain.db interrupted=0 token={SECRET}
memory attached WITHOUT its Authorization header"""


def _assert_shown_safely(evidence: Evidence) -> None:
    status = HostStatus(brains=[diagnose("main", evidence, {})])
    assert_safe(status.lines())
    assert json.loads(json.dumps(status.document()))["verdict"] == status.verdict


@target(_LOG, words=(*STORE_ERRORS, "absent", " A_B", "interrupted=", "credentials (", "1/1 ", " | "))
def brain_log(text: str) -> None:
    """Only counts and key names come out, and the latest boot line counts whatever came before it."""
    lines = text.split("\n")
    _assert_shown_safely(replace(_HEALTHY, log=summarize_log(lines)))
    later = summarize_log([*lines, "1/2 credentials (1 from store)", "brain_store_ready interrupted=3"])
    assert (later.from_store, later.from_environment, later.interrupted) == (1, 0, 3)


@target({"status": "ready", "tools_connected": 6, "mcp_servers": {"arm": True, "grasp": False}}, reshape=True)
def readiness(reply: dict[str, Any]) -> None:
    with mock.patch.object(probe, "get_own", lambda *_, **__: (200, as_json_file(reply))):
        answer = attempt(probe.readiness, _SPEC)
    if answer is not REFUSED:
        assert reply["status"] == "ready"
        _assert_shown_safely(replace(_HEALTHY, readiness=answer))
