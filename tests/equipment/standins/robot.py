"""A stand-in for a robot's MCP servers. README.md lists its switches."""

import os

from . import lifecycle
from .wire import Server, log


def handle(exchange):
    name, _, value = os.environ.get("STANDIN_REQUIRE_HEADER", "").partition(":")
    if name and exchange.headers.get(name.lower()) != value.strip():
        exchange.reply(401, {"detail": "bad header"})
    elif exchange.route == "GET /sse":
        exchange.stream()
    else:
        exchange.reply(404, {"detail": "not found"})


def main():
    lifecycle.boot()
    servers = [Server(int(port), handle) for port in os.environ.get("STANDIN_PORTS", "9220,9210").split(",")]
    log("robot_ready")
    lifecycle.run_until_stopped(*servers)
    os._exit(0)


if __name__ == "__main__":
    main()
