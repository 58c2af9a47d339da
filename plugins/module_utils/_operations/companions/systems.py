"""Open a companion system by its name, and measure several."""

from __future__ import annotations

import json
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from typing import Any

from ..._base.errors import BrainError, Fault, Refused, suggestion
from ..._plan.request import Request
from ..._session.report import Report
from ..._session.session import Session
from ..._settings import agentibrain, values
from ..._settings import brain_v42 as v42
from ..._settings.companions import AGENTIBRAIN, KINDS, SYSTEMS, V42
from ..._settings.fields import read_value
from ..._settings.host import Host
from ..._settings.status import StatusOptions
from ..backup.backup import BackupReport
from .agentibrain.services import API, TICK, VAULT_MOUNT
from .agentibrain.system import Agentibrain
from .archives import back_up
from .companion import Companion, Health
from .stack import CANDIDATE, Stack
from .v42.services import SERVER
from .v42.system import BrainV42

SETTINGS = {V42: v42, AGENTIBRAIN: agentibrain}
SETTINGS_DOC = (
    "The system's settings, as a mapping of its role's variables without their C(brain_v42_) or C(agentibrain_). "
    "Left out, they are those variables."
)


def _kinds(raw: object) -> tuple[str, ...]:
    """The kinds of secret in `brain_rotate`. Those that name no companion system are checked by the brains' play."""
    words = read_value(values.names, raw or [], "brain_rotate")
    if unknown := [word for word in words if word.startswith(SYSTEMS) and word not in KINDS]:
        raise Refused(Fault("", "brain_rotate", f"cannot rotate {word}; {suggestion(word, KINDS)}") for word in unknown)
    return words


@contextmanager
def opened(host: Host, request: Request, system: str, params: Mapping[str, Any]) -> Iterator[Companion]:
    """The system under the host's lock. `params` holds its `settings`, and may hold `rotate` and `scaffold`."""
    settings, rotate = SETTINGS[system].parse(params["settings"] or {}), _kinds(params.get("rotate"))
    with Session(host, request) as session:
        if system == V42:
            yield BrainV42(session, settings, rotate)
        else:
            yield Agentibrain(session, settings, rotate, params.get("scaffold"))


@dataclass
class StatusReport(Report):
    systems: list[Health] = field(default_factory=list)
    as_json: bool = False

    def body(self) -> list[str]:
        if self.as_json:
            return json.dumps(self.as_dict()["status"], indent=2).splitlines()
        return [line for each in self.systems for line in (*each.lines(), "")]

    def as_dict(self) -> dict[str, Any]:
        return {"status": {each.system: each.as_dict() for each in self.systems}}


def status(host: Host, request: Request, settings: Mapping[str, Any], options: StatusOptions) -> StatusReport:
    """Probe the systems that `settings` has a key for. It takes no lock and changes nothing."""
    report = StatusReport(as_json=options.status_format == "json")
    for name, own in settings.items():
        with opened(host, replace(request, check=True), name, {"settings": own}) as system:
            report.systems.append(system.measure())
    report.errors = options.failures({each.system: each.verdict for each in report.systems})
    return report


def installed(host: Host) -> list[str]:
    """The systems that have containers on this host."""
    with Session(host, Request(check=True)) as session:
        return [system for system in SYSTEMS if Stack(session, system).live]


def back_up_installed(host: Host, request: Request, system: str, directory: str, label: str) -> BackupReport:
    """Write an archive for a repository with no inventory at hand. The containers show all that a backup needs."""
    with Session(host, request) as session:
        live = {name.removesuffix(CANDIDATE): each.spec for name, each in Stack(session, system).live.items()}
        if not live.keys() >= ({SERVER} if system == V42 else {API, TICK}):
            raise BrainError(f"some of the containers of {system} are missing; run site")
        companion: Companion
        if system == V42:
            companion = BrainV42(session, v42.Settings(image=live[SERVER].image))
        else:
            settings = agentibrain.Settings(
                api_image=live[API].image,
                ops_image=live[TICK].image,
                vault=live[API].source_of(VAULT_MOUNT) or "",
                tick_timeout=int(live[TICK].env["TICK_TIMEOUT_SECONDS"]),
            )
            companion = Agentibrain(session, settings)
        return back_up(companion, directory=directory, secrets=True, label=label, temporary=True)
