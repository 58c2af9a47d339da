"""What several of the programs need."""

import os
import socket
import subprocess

from standins import lifecycle
from standins.wire import Server


def query(statement, **variables):
    """The rows of a statement, which refers to a variable as :'name'. Raises `OSError` if PostgreSQL refuses."""
    url = os.environ["POSTGRES_URL"].replace("+asyncpg", "")
    settings = [f"--set={name}={value}" for name, value in {"ON_ERROR_STOP": 1, **variables}.items()]
    done = subprocess.run(
        ["psql", "-XqAt", *settings, url], input=statement, capture_output=True, text=True, check=False
    )
    if done.returncode:
        raise OSError(done.stderr)
    return done.stdout.splitlines()


def redis(*words):
    command = ["redis-cli", "-u", os.environ["REDIS_URL"], *words]
    return subprocess.run(command, capture_output=True, text=True, check=True).stdout


def serve(port, handle):
    lifecycle.run_until_stopped(Server(port, handle))
    os._exit(0)


def answers(host, port):
    with socket.socket() as probe:
        return probe.connect_ex((host, port)) == 0
