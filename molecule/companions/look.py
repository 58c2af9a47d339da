"""Runs on a lab host, and prints as JSON what the two systems hold, asked as their clients would ask.

With the argument `write` it first stores a note and a marker, raises an alert and runs a job. With `break` it lets the
ticks stall and moves the database's schema head.
"""

import json
import subprocess
import sys
import time
import urllib.request
from pathlib import Path

import docker

BASE = Path.home() / "sage/orchestrator"
SECRETS = BASE / "brain-host/secrets"
engine = docker.from_env()


def ask(url, token, body=None):
    request = urllib.request.Request(url, body and json.dumps(body).encode(), {"Authorization": f"Bearer {token}"})
    with urllib.request.urlopen(request, timeout=60) as response:
        return json.load(response)


def run(container, *command):
    return subprocess.check_output(["docker", "exec", f"brain-{container}", *command], text=True).strip()


def sql(statement):
    return run("v42.postgres", "psql", "-AtU", "brain", "-c", statement)


def wait_for(condition):
    deadline = time.monotonic() + 120
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.2)


def write(client, token):
    ask("http://127.0.0.1:8765/mcp", client, {"note": "a note"})
    ask("http://127.0.0.1:8103/marker", token, {"text": "a marker"})
    run("agentibrain.redis", "redis-cli", "-n", "11", "XADD", "events:host", "*", "severity", "urgent")
    wait_for(lambda: ask("http://127.0.0.1:8103/feed", token)["active"])


def run_job():
    """Start the session sweep as its timer would, and return what it logged."""
    unit = "binabik-brain-v42-session-sweep"
    subprocess.run(["systemctl", "is-active", "--quiet", f"{unit}.timer"], check=True)
    subprocess.run(["sudo", "systemctl", "start", f"{unit}.service"], check=True)
    subprocess.run(["sudo", "journalctl", "--sync"], check=True)
    return subprocess.check_output(["sudo", "journalctl", "-o", "cat", "-u", f"{unit}.service"], text=True).splitlines()


def stall(token):
    run("agentibrain.api", "touch", "/vault/poison")
    job = ask("http://127.0.0.1:8103/tick", token, {"source": "test"})["job_id"]
    wait_for((BASE / f"shared/agentibrain/vault/brain-feed/ticks/failed/{job}.json").exists)
    run("agentibrain.api", "touch", "--date=5 hours ago", "/vault/brain-feed/hot-arcs.md")
    sql("UPDATE alembic_version SET version_num = '099'")


def systems():
    client_file = SECRETS / "brain_v42/clients/laptop.env"
    client = dict(line.split("=") for line in client_file.read_text().splitlines())["BRAIN_V42_TOKEN"]
    token = (SECRETS / "agentibrain/api-token").read_text().strip()
    if sys.argv[1] == "write":
        write(client, token)
    if sys.argv[1] == "break":
        stall(token)
    files = [path for path in SECRETS.glob("*/*") if path.is_file()]
    return {
        "client": client,
        "job": run_job() if sys.argv[1] == "write" else [],
        "token": token,
        "secrets": [client, *(path.read_text().strip() for path in files)],
        "modes": sorted({oct(path.stat().st_mode)[-3:] for path in (client_file, *files)}),
        "head": sql("TABLE alembic_version"),
        "credentials": int(sql("SELECT count(*) FROM brain_client_credentials WHERE revoked_at IS NULL")),
        "data": ask("http://127.0.0.1:8765/mcp", client)["notes"]
        + ask("http://127.0.0.1:8103/feed", token)["hot_arcs"],
        "scaffold": json.loads((BASE / "shared/agentibrain/vault/.brain-schema").read_text())["schema"],
    }


listed = {each["Names"][0].removeprefix("/brain-"): each for each in engine.api.containers(all=True)}
feed = Path.home() / ".agentibrain/.env"
found = {
    "ids": {name: each["Id"] for name, each in listed.items()},
    "addresses": {name: [port["IP"] for port in each["Ports"] if "IP" in port] for name, each in listed.items()},
    "files": BASE.exists(),
    "feed": feed.read_text().splitlines() if feed.exists() else [],
    "secrets": [],
}
print(json.dumps({**found, **(systems() if "v42.mcp" in listed else {})}))
