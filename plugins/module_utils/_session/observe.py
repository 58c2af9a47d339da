"""Look at a host, changing nothing, and gather all that the planner needs."""

from __future__ import annotations

import ipaddress
import secrets
import shutil
import socket
import struct
from contextlib import suppress
from dataclasses import replace
from functools import cache
from pathlib import Path

from .._base.parallel import in_parallel
from .._docker.data_mounts import mounted_directories
from .._docker.fleet import survey
from .._docker.spec import Binding
from .._files.disk import Disk
from .._plan.manifests import Manifests
from .._plan.model import Observed, Plan
from .._plan.planner import make_plan
from .._plan.renames import as_renamed
from .._settings.values import is_ip_address
from .._tailscale.localapi import LocalApi, Tailnet
from .session import Session

_LISTENING = "0A"


def current_plan(session: Session) -> Plan:
    """The plan for the host as it is now. It may have faults."""
    plan = make_plan(session.layout, session.request, as_renamed(session.layout, session.request, observe(session)))
    session.redactor.add(*plan.secrets)
    return plan


def observe(session: Session) -> Observed:
    host, disk = session.host, Disk()
    references = {host.memory.image, *map(host.image_of, host.present), *session.request.images.values()}
    references.update(record.image_id for record in session.state.instances.values() if record.image_id)
    references.update(each.image_id for each in session.state.features.images.deferred.values())
    fleet = survey(session.engine, host.prefix, references, session.containers())
    state = session.state
    for name, swap_record in session.unfinished.items():
        # Recovery would keep the new container of an interrupted swap if it is up, so the plan starts from that one.
        if (candidate := session.engine.inspect(swap_record.new)) and candidate.is_up:
            fleet.containers[name] = candidate
            state = replace(state, instances={**state.instances, name: swap_record.record})
            fleet.images[candidate.image_id] = session.engine.image(candidate.image_id)
    tailnet = LocalApi(host.tailscale_socket).observe(session.layout.account.name)
    manifests = Manifests(session.layout, disk)
    robots = {robot for robot in map(manifests.robot, host.present) if robot and not is_ip_address(robot)}
    addresses = resolve_robots(robots, tailnet)
    return Observed(
        state,
        disk,
        fleet,
        tailnet,
        addresses,
        cache(listeners),
        secrets.token_hex(32),
        blocked=session.blocked,
        mounted=cache(lambda: mounted_directories(session.engine, fleet)),
        has_address=has_address,
        has_git=lambda: bool(shutil.which("git")),
    )


def resolve_robots(robots: set[str], tailnet: Tailnet | None) -> dict[str, list[str]]:
    """Each name's addresses: from Tailscale, else from the system's resolver."""
    peers = tailnet.peers if tailnet else {}
    found = {robot: [peers[robot.lower()]] for robot in robots if robot.lower() in peers}
    others = sorted(robots - found.keys())
    return {**found, **dict(zip(others, in_parallel(_look_up, others, 64), strict=True))}


def _look_up(name: str) -> list[str]:
    with suppress(OSError, UnicodeError):
        # The default bridge has no IPv6.
        return [str(entry[4][0]) for entry in socket.getaddrinfo(name, None, socket.AF_INET, socket.SOCK_STREAM)]
    return []


def has_address(address: str) -> bool:
    """Whether the address is one of this host's own."""
    with suppress(OSError), socket.socket(socket.AF_INET6 if ":" in address else socket.AF_INET) as test_socket:
        test_socket.bind((address, 0))
        return True
    return False


def listeners() -> tuple[Binding, ...]:
    """Every listening TCP socket, read from the kernel's tables so that no port is bound to find out."""
    found = []
    for table in filter(Path.exists, (Path("/proc/net/tcp"), Path("/proc/net/tcp6"))):
        for fields in (line.split(None, 4) for line in table.read_text().splitlines()[1:]):
            if fields[3] == _LISTENING:
                address, _, port = fields[1].partition(":")
                words = struct.unpack(f">{len(address) // 8}I", bytes.fromhex(address))
                parsed = ipaddress.ip_address(struct.pack(f"={len(words)}I", *words))
                found.append(Binding(str(getattr(parsed, "ipv4_mapped", None) or parsed), int(port, 16)))
    return tuple(found)
