"""A stand-in for the brain, which is private. README.md lists its routes and switches."""

import os
import time

from . import brain_config, lifecycle
from .brain_database import Database
from .brain_link import Link
from .brain_missions import Missions
from .secret_store import credentials
from .wire import Server, background, die, log, switch

_PAGE = "<!doctype html><title>Stand-in brain</title><h1>Stand-in brain</h1><a href=/api/readyz>Readiness</a>"
_PRICING = "/app/config/pricing"
_ROUTES_WITH_KEY = ("GET /api/rows", "POST /api/rows", "GET /api/standin", "GET /api/stats", "POST /api/missions")


class Brain:
    def __init__(self, environ):
        brain_config.check_environment(environ)
        self.robot_id = environ.get("ROBOT_ID", "")
        self.keys, line = credentials(environ)
        log(line)
        if len(self.keys.get("OPERATOR_KEY", "")) < 16:
            die("OPERATOR_KEY must be set, and 16 characters or more")
        self.overrides = brain_config.overrides(environ)
        self.reasoners = brain_config.reasoners(environ, self.overrides)
        self.profile = brain_config.active_profile(self.overrides.get("scenarios_file"))
        budget = float(self.overrides.get("observability.shutdown_budget_s", 20))
        if budget + 3 > (grace := switch("GRACE", float("inf"))):
            log(f"shutdown_budget_exceeds_grace budget_s={budget:g} grace_s={grace:g}")
        servers = brain_config.servers(environ)
        _seed_pricing()
        self.database = Database(int(switch("SCHEMA", 2)))
        self.missions = Missions(self.database)
        if switch("CRASH_AFTER_STORE"):
            self.database.write()
            die("crashed after opening the database")
        self.links = [Link(name, *server) for name, server in servers.items()]
        for link in self.links:
            link.tried.wait(5)

    def handle(self, exchange):
        if exchange.route == "GET /api/readyz":
            exchange.reply(200, self._readiness())
        elif exchange.route in ("POST /api/agent/usage", "POST /api/agent/events"):
            accepted = exchange.body.get("robot_id") == self.robot_id
            if not accepted and exchange.route.endswith("usage"):
                log(f"reported_usage_rejected robot_id={exchange.body.get('robot_id')} expected={self.robot_id}")
            exchange.reply(200, {"accepted": accepted})
        elif exchange.route not in _ROUTES_WITH_KEY:
            exchange.reply(200, _PAGE)
        elif exchange.headers.get("x-operator-key", "").encode("latin-1") != self.keys["OPERATOR_KEY"].encode():
            exchange.reply(401, {"detail": "bad operator key"})
        elif exchange.route == "GET /api/standin":
            exchange.reply(200, self._internals())
        elif exchange.route == "POST /api/missions":
            self.missions.handle(**exchange.body)
            exchange.reply(200, {"mission": self.missions.current})
        else:
            if exchange.route == "POST /api/rows":
                self.database.write(**exchange.body)
            exchange.reply(200, self.database.counts())

    def keep_writing(self, interval):
        while True:
            self.database.write()
            time.sleep(interval)

    def _readiness(self):
        return {
            "status": "starting" if switch("NEVER_READY") or self._lacks_network() else "ready",
            "tools_connected": any(link.shown_attached for link in self.links),
            "mcp_servers": {link.name: link.shown_attached for link in self.links},
        }

    def _lacks_network(self):
        return switch("NEEDS_NETWORK") and not any(link.shown_attached for link in self.links)

    def _internals(self):
        return {
            "streams": {link.name: link.open for link in self.links},
            "urls": {link.name: link.url for link in self.links},
            "overrides": self.overrides,
            "reasoners": self.reasoners,
            "mission": self.missions.current,
            "profile": self.profile,
            "keys": self.keys,
            "schema": self.database.schema,
            "interrupted": self.database.interrupted,
        }


def _seed_pricing():
    try:
        descriptor = os.open(f"{_PRICING}/pricing.yaml", os.O_CREAT | os.O_EXCL | os.O_WRONLY, 0o644)
    except FileExistsError:
        return
    owner = os.stat(_PRICING)  # noqa: PTH116 (pathlib is slow to import)
    if os.geteuid() == 0:
        os.fchown(descriptor, owner.st_uid, owner.st_gid)
    os.write(descriptor, b"models: {}\n")
    os.close(descriptor)


def main():
    lifecycle.boot()
    brain = Brain(os.environ)
    if interval := switch("WRITE_EVERY"):
        background(brain.keep_writing, interval)
    lifecycle.run_until_stopped(Server(8000, brain.handle), on_signal=brain.missions.halt)
    brain.database.close()
    os._exit(0)


if __name__ == "__main__":
    main()
