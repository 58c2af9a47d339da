"""A stand-in for the memory server. README.md lists its routes and switches."""

import os
import sqlite3
import threading

from . import lifecycle
from .wire import Server, die, log, switch

_ADMIN = "*"


def groups_by_token(environ):
    admin = environ.get("MEMORY_TOKEN")
    groups = {}
    for entry in filter(None, environ.get("MEMORY_ROBOT_TOKENS", "").split(",")):
        robot, _, token = entry.strip().partition(":")
        if not (robot and token):
            die("MEMORY_ROBOT_TOKENS must be robot:token pairs")
        groups[token] = robot
    if groups and not admin:
        die("MEMORY_ROBOT_TOKENS needs MEMORY_TOKEN")
    return {**groups, admin: _ADMIN} if admin else {}


class Memory:
    def __init__(self, environ):
        self._groups = {f"Bearer {token}": group for token, group in groups_by_token(environ).items()}
        self._lock = threading.Lock()
        os.close(os.open("/data/memory.db", os.O_CREAT | os.O_RDWR, 0o600))
        self._db = sqlite3.connect("/data/memory.db", check_same_thread=False, isolation_level=None)
        self._db.executescript(
            "PRAGMA synchronous = OFF; PRAGMA journal_mode = WAL; CREATE TABLE IF NOT EXISTS lessons (robot, text)"
        )
        log(f"memory_ready auth={'token' if self._groups else 'open'}")

    def handle(self, exchange):
        group = self._groups.get(exchange.headers.get("authorization")) if self._groups else _ADMIN
        if group is None:
            exchange.reply(401, {"detail": "bad bearer"})
        elif exchange.route == "GET /sse":
            exchange.stream()
        elif exchange.route in ("GET /lessons", "POST /lessons"):
            with self._lock:
                if exchange.body:
                    self._db.execute("INSERT INTO lessons VALUES (?, ?)", (group, exchange.body["text"]))
                rows = self._db.execute("SELECT text FROM lessons WHERE ? IN (robot, ?)", (group, _ADMIN)).fetchall()
            exchange.reply(200, {"group": group, "lessons": [text for (text,) in rows]})
        else:
            exchange.reply(404, {"detail": "not found"})

    def close(self):
        self._lock.acquire()
        self._db.close()


def main():
    lifecycle.boot()
    memory = Memory(os.environ)
    lifecycle.run_until_stopped(*([] if switch("NEVER_READY") else [Server(9103, memory.handle)]))
    memory.close()
    os._exit(0)


if __name__ == "__main__":
    main()
