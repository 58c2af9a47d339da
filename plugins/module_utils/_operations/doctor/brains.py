"""Try what is assumed about each brain: that its missions show, and that it reaches memory and its robot."""

from __future__ import annotations

import json
import socket
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from urllib.parse import urlsplit

from ..._base.errors import BrainError
from ..._docker.helper import idle_request
from ..._docker.spec import Container, Spec
from ..._session.missions import activity_of, run_python
from ..._session.session import Session
from ..._settings.contract import GATEWAY_NAME
from .report import CONFIRMED, NOT_TRIED, WRONG, Check

# The arm's, grasping's and the world service's. A brain dials the last although no manifest lists it.
ROBOT_PORTS = (9220, 9210, 9240)
_TIMEOUT = 3
# Opens a connection to each [host, port] and closes it. Prints "" for each that opened, and otherwise why not.
_CONNECT = f"""
import json, socket, sys
from concurrent.futures import ThreadPoolExecutor
def connect(address):
    try:
        socket.create_connection(tuple(address), {_TIMEOUT}).close()
    except OSError as error:
        return (error.strerror or str(error)).lower()
    return ""
print(json.dumps(list(ThreadPoolExecutor(8).map(connect, json.loads(sys.argv[1])))))
"""


def mission_check(session: Session, name: str, brain: Container | None) -> Check:
    assumption = "its missions can be seen"
    if brain is None or brain.status != "running":
        return Check(name, assumption, NOT_TRIED, "it is not running")
    activity = activity_of(session.engine, session.host.contract, brain)
    if activity.reason:
        return Check(name, assumption, WRONG, f"{activity.reason}; set brain_contract.mission_query or mission_command")
    if not activity.is_proven:
        return Check(name, assumption, NOT_TRIED, "it has finished no mission yet; run one, and try again")
    return Check(name, assumption, CONFIRMED, f"it is {activity}")


def path_checks(session: Session, name: str, spec: Spec, live: Container | None, memory_is_up: bool) -> Iterator[Check]:
    """From inside the brain if it runs, and otherwise from a container that is set up as it will be."""
    targets: dict[str, tuple[str, int]] = {}
    if (memory := urlsplit(spec.env.get("MEMORY_URL", ""))).hostname:
        if memory_is_up:
            targets["reaches memory"] = (memory.hostname or "", memory.port or 80)
        else:
            yield Check(name, "reaches memory", NOT_TRIED, "memory is not running")
    robot = spec.env.get("ROBOT_HOST", "").strip("[]")
    on_robot = {f"reaches its robot's port {port}": (robot, port) for port in ROBOT_PORTS if robot}
    targets.update(on_robot)
    if not targets:
        return
    try:
        with _inside(session, spec, live) as container:
            answer = run_python(session.engine, container, "try its paths", _CONNECT, json.dumps([*targets.values()]))
    except BrainError as failure:
        reason = str(failure).partition("\n")[0]
        yield from (Check(name, each, NOT_TRIED, reason) for each in targets)
        return
    errors = dict(zip(targets, json.loads(answer), strict=True))
    address = (
        "127.0.0.1" if robot == GATEWAY_NAME else spec.hosts.get(robot, robot).replace("host-gateway", "127.0.0.1")
    )
    robot_answers = any(errors[each] in ("", "connection refused") for each in on_robot)
    for assumption, error in errors.items():
        if not error:
            yield Check(name, assumption, CONFIRMED)
        elif assumption not in on_robot:
            fix = "run site, which installs the firewall rule that lets containers reach memory's port"
            yield Check(name, assumption, WRONG, f"{error}; {fix}")
        elif _host_reaches(address, on_robot[assumption][1]):
            yield Check(name, assumption, WRONG, f"{error}, though this host reaches it; look at the host's firewall")
        elif robot_answers:
            fix = (
                "start that server on the robot, on an address other than 127.0.0.1, and allow the port in the tailnet"
            )
            yield Check(name, assumption, WRONG, f"{error}; {fix}")
        else:
            yield Check(name, assumption, NOT_TRIED, f"{error}; the robot seems to be switched off")


@contextmanager
def _inside(session: Session, spec: Spec, live: Container | None) -> Iterator[str]:
    engine = session.engine
    if live and live.status == "running":
        yield live.id
        return
    with engine.api("look for the brain's network") as api:
        # Creating a container would create the customers' network, which lasts.
        api.inspect_network(spec.networks[0])
    request = idle_request(spec.image, session.host.prefix, (), "0:0", spec.networks[0])
    request["HostConfig"]["ExtraHosts"] = [f"{name}:{address}" for name, address in spec.hosts.items()]
    container = engine.create(None, request)
    try:
        engine.start(container)
        yield container
    finally:
        with suppress(BrainError):
            engine.remove(container, force=True)


def _host_reaches(address: str, port: int) -> bool:
    with suppress(OSError, UnicodeError), socket.create_connection((address, port), _TIMEOUT):
        return True
    return False
