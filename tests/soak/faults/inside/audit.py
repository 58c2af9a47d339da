"""What has to hold once a host has healed. None of it asks the collection."""

import contextlib
import http.client
import json
import time

from . import DISK, PORTS, SHARED

_PATIENCE = 20
_TEMPORARY_FILES = ("*.tmp", "*.partial*", "*.context", "holder.txt", "building", "deploys/*")


def environment(container):
    return dict(entry.split("=", 1) for entry in container["Config"]["Env"] or ())


def ask(name, env, route, body=None):
    headers = {"X-Operator-Key": env.get("OPERATOR_KEY", ""), "Authorization": f"Bearer {env.get('MEMORY_TOKEN')}"}
    with contextlib.closing(http.client.HTTPConnection("127.0.0.1", PORTS[name], timeout=60)) as connection:
        connection.request("POST" if body else "GET", route, body and json.dumps(body), headers)
        reply = connection.getresponse()
        if reply.status != 200:
            raise http.client.HTTPException(f"{route} answers {reply.status}")
        return json.load(reply)


def not_serving(containers):
    """A brain that the engine has just started needs a moment to boot, and to find memory."""
    deadline = time.monotonic() + _PATIENCE
    while True:
        problems = [f"{name} {why}" for name in PORTS if (why := _trouble(name, containers.get(f"brain-{name}")))]
        if not problems or time.monotonic() > deadline or any("container" in each for each in problems):
            return problems
        time.sleep(0.2)


def _trouble(name, container):
    if container is None:
        return "has no container"
    if container["State"]["Status"] not in ("running", "restarting"):
        return f"has a container that is {container['State']['Status']}"
    if container["HostConfig"]["RestartPolicy"]["Name"] != "unless-stopped":
        return "has a container that would not come back after a reboot"
    try:
        reply = ask(name, environment(container), "/lessons" if name == "memory" else "/api/standin")
    except (OSError, http.client.HTTPException) as error:
        return f"does not answer: {error}"
    detached = [server for server, attached in reply.get("streams", {}).items() if not attached]
    return f"is cut off from {', '.join(detached)}" if detached else None


def clone_leftovers():
    return [str(path) for pattern in ("*.lock", "binabik-moving") for path in (DISK / "src").rglob(pattern)]


def leftovers(api, containers):
    state = json.loads(next(SHARED.glob("state/*/state.json")).read_text())
    kept = {entry["snapshot"] for record in state["instances"].values() for entry in record["history"]}
    return [
        *(f"container {name}" for name in containers.keys() - {f"brain-{name}" for name in PORTS}),
        *(f"file {path}" for pattern in _TEMPORARY_FILES for path in DISK.rglob(pattern)),
        *(f"snapshot {path}" for path in DISK.rglob("*.snapshot-*") if str(path) not in kept),
        *(f"tag {tag}" for image in api.images() for tag in image["RepoTags"] or () if tag.endswith(".new")),
    ]
