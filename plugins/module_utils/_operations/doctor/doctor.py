"""Try each assumption that could not be tested without the real images, robots and host. Nothing lasting is changed."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace

from ..._base.errors import BrainError, Unprepared
from ..._base.parallel import in_parallel
from ..._plan.model import Plan
from ..._plan.request import Request
from ..._session.observe import current_plan
from ..._session.session import Session
from ..._settings.contract import MEMORY
from ..._settings.host import Host
from .brains import mission_check, path_checks
from .images import BrainImage, memory_image_checks
from .report import CONFIRMED, NOT_TRIED, WRONG, Check, DoctorReport

_DOCKER = "the Docker SDK reaches the engine"
_OLDEST_API = (1, 41)


def examine(host: Host, request: Request) -> DoctorReport:
    """It takes no lock, and works on brains that are not adopted or not created yet."""
    report = DoctorReport()
    try:
        with Session(host, replace(request, check=True)) as session:
            plan = current_plan(session)
            report.add([_docker_check(session), *_serve_checks(plan)])
            report.add(_image_checks(session, plan))
            report.add(_brain_checks(session, plan))
    except Unprepared as error:
        report.add([Check("host", _DOCKER, WRONG, str(error))])
    return report


def _docker_check(session: Session) -> Check:
    import docker

    with session.engine.api("ask for its version") as api:
        engine = api.version()
    versions = f"SDK {docker.__version__}, engine {engine['Version']}"
    if tuple(map(int, engine["ApiVersion"].split("."))) < _OLDEST_API:
        return Check("host", _DOCKER, WRONG, f"{versions}; upgrade to Docker 20.10 or later")
    return Check("host", _DOCKER, CONFIRMED, versions)


def _serve_checks(plan: Plan) -> Iterator[Check]:
    tailnet, assumption = plan.observed.tailnet, "Tailscale Serve can be edited"
    if tailnet is None:
        yield Check("host", assumption, NOT_TRIED, "Tailscale is not installed, or brain_tailscale_socket is empty")
    elif tailnet.obstacle:
        yield Check("host", assumption, WRONG, tailnet.obstacle)
    else:
        fix = f"run site, or `sudo tailscale set --operator={plan.layout.account.name}`"
        yield Check("host", assumption, *((WRONG, fix) if tailnet.needs_operator else (CONFIRMED, tailnet.name)))
        fix = "turn on HTTPS certificates in the tailnet's DNS settings"
        yield Check("host", "the tailnet has HTTPS", *((CONFIRMED, "") if tailnet.https else (WRONG, fix)))


def _image_checks(session: Session, plan: Plan) -> Iterator[Check]:
    host = session.host
    brains = [host.image_of(each) for each in host.present if host.selects(each.name)]
    images = dict.fromkeys(brains or [host.image], False)
    if host.selects(MEMORY):
        images[host.memory.image] = True
    for image, is_memory in images.items():
        if session.engine.image(image) is None:
            yield Check(image, "the image's contract", NOT_TRIED, "it is not on this host; build or pull it first")
            continue
        try:
            yield from memory_image_checks(session, image) if is_memory else BrainImage(session, image).checks()
        except BrainError as error:
            yield Check(image, "the rest of the contract", NOT_TRIED, str(error).partition("\n")[0])


def _brain_checks(session: Session, plan: Plan) -> list[Check]:
    memory = plan.observed.fleet.containers.get(MEMORY)
    steps = {step.name: step for step in plan.steps if step.name != MEMORY and session.host.selects(step.name)}

    def checks_of(name: str) -> list[Check]:
        live, desired = steps[name].live, steps[name].desired
        if not (source := live if live and live.status == "running" else desired or live):
            return []
        session.request.progress(name, "trying its missions, and its paths to memory and its robot")
        paths = path_checks(session, name, source.spec, live, memory_is_up=bool(memory and memory.is_up))
        return [mission_check(session, name, live), *paths]

    return [check for checks in in_parallel(checks_of, steps, 8) for check in checks]
