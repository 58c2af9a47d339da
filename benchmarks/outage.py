"""How long each brain does not answer while it is replaced.

Polling every brain all the time would take a good part of a core from the tool being measured. The stand-in closes its
port on SIGTERM, so the engine's event for that signal starts the clock, and polling begins only once the new container
has started.
"""

import contextlib
import http.client
import threading
import time
from collections.abc import Iterator

import docker

from tests.support.waiting import wait_for

from .workload import Workload, is_ready

_POLL = 0.05


@contextlib.contextmanager
def outages(workload: Workload) -> Iterator[list[float]]:
    """Yields a list which, after the block, holds one outage for each brain."""
    api = workload.host.client.api
    ids = workload.host.ids()
    old_ports = {ids[brain.name]: brain.port for brain in workload.brains}
    signalled: dict[int, float] = {}
    lengths: list[float] = []
    done = threading.Event()
    filters = {"type": "container", "event": ["kill", "start"], "label": f"binabik.prefix={workload.host.prefix}"}
    events = api.events(filters=filters, decode=True)

    def poll(container: str) -> None:
        with contextlib.suppress(docker.errors.NotFound):
            # A helper container publishes nothing.
            for bindings in (api.inspect_container(container)["HostConfig"]["PortBindings"] or {}).values():
                port = int(bindings[0]["HostPort"])
                while not (answers(port) or done.wait(_POLL)):
                    pass
                lengths.append(time.time() - signalled[port])

    def follow() -> None:
        for event in events:
            container = event["Actor"]["ID"]
            if event["Action"] == "start":
                threading.Thread(target=poll, args=(container,), daemon=True).start()
            elif container in old_ports:
                signalled.setdefault(old_ports[container], event["timeNano"] / 1e9)

    threading.Thread(target=follow, daemon=True).start()
    try:
        yield lengths
        wait_for(lambda: len(lengths) == len(old_ports), "every brain to answer again")
    finally:
        done.set()
        events.close()


def answers(port: int) -> bool:
    try:
        return is_ready(port)
    except (OSError, http.client.HTTPException):
        return False
