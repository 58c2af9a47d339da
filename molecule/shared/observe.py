"""Runs on a lab host. Prints what each container is and what each stand-in brain says of itself, as JSON.

With the arguments BRAIN and BODY, it first posts BODY to that brain's /api/rows.
"""

import json
import sys
import time
import urllib.request

import docker

DEADLINE = time.monotonic() + 120


def ask(container, path, body=None):
    port = container.attrs["HostConfig"]["PortBindings"]["8000/tcp"][0]["HostPort"]
    key = dict(entry.split("=", 1) for entry in container.attrs["Config"]["Env"])["OPERATOR_KEY"]
    request = urllib.request.Request(f"http://127.0.0.1:{port}{path}", body, {"X-Operator-Key": key})
    with urllib.request.urlopen(request, timeout=30) as response:
        return json.load(response)


def describe(container):
    found = {
        "id": container.id,
        "started": container.attrs["State"]["StartedAt"],
        "status": container.status,
        "image": container.attrs["Config"]["Image"],
    }
    if "8000/tcp" in (container.attrs["HostConfig"]["PortBindings"] or {}):
        truth = ask(container, "/api/standin")
        found["ready"] = ask(container, "/api/readyz")["status"] == "ready"
        found["attached"] = sorted(server for server, is_open in truth["streams"].items() if is_open)
        found["settled"] = all(truth["streams"].values())
        found.update(ask(container, "/api/rows"), schema=truth["schema"], interrupted=truth["interrupted"])
    return found


def observe():
    """After a reboot the engine and the brains need a moment, and a brain may be up before memory."""
    while True:
        late = time.monotonic() > DEADLINE
        try:
            containers = docker.from_env().containers.list(all=True)
            found = {container.name.removeprefix("brain-"): describe(container) for container in containers}
            if late or all(item.get("settled", True) for item in found.values()):
                return found
        except (OSError, docker.errors.DockerException):
            if late:
                raise
        time.sleep(0.5)


if len(sys.argv) > 1:
    ask(docker.from_env().containers.get(f"brain-{sys.argv[1]}"), "/api/rows", sys.argv[2].encode())
print(json.dumps(observe()))
