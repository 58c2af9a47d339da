"""Clients that write all the time, and the rule for what they were told had been stored. It imports no product code.

Every acknowledged row must be in the data that is being served. A row may leave it only if all of these hold:
- a person asked for older data, or an image migrated or damaged the data and then failed;
- the row is in a place that was set aside;
- the command's output named that place. For a command that was killed, what it wrote to the journal counts too.
"""

import contextlib
import http.client
import itertools
import json
import threading
from pathlib import Path
from typing import NamedTuple

# Rows of all datasets are numbered together. The stand-ins' own rows have lower numbers.
_FIRST_ROW = 100


class Place(NamedTuple):
    """A directory or database that holds rows."""

    rows: set
    schema: int


class Dataset:
    """One brain's, memory's or companion's rows. A subclass says how a client writes one."""

    pause = 0.2

    def __init__(self, name, host):
        # Every name that it has had. The last is the inventory's.
        self.names, self.host = [name], host
        self.acknowledged = set()
        self.written = self.set_aside = 0
        # These three cover the commands since the data was last seen in use with no work unfinished.
        self.output = ""
        self.may_be_rewound = False
        self.must_survive = set()
        self.schema = 0

    @property
    def name(self):
        return self.names[-1]

    def send(self, row):
        """Whether the row was acknowledged."""
        raise NotImplementedError

    def places(self, rows):
        """Everywhere that `rows` may be, by name. None if that cannot be known now."""
        return self.host.read(self.host.sandbox.directory)

    def write(self):
        row = next(self.host.row_numbers)
        with contextlib.suppress(OSError, http.client.HTTPException):
            if self.send(row):
                self.acknowledged.add(row)
                self.written += 1
                return row
        return None

    def keep_writing(self, stop):
        while not stop.wait(self.pause):
            self.write()

    def problem(self, unfinished):
        """What is wrong, if anything. `unfinished` says that an interrupted run has yet to be recovered."""
        rows = set(self.acknowledged)
        # The place that this row turns up in is the one in use, whatever its name.
        probe = self.write()
        if (places := self.places(rows | {probe} - {None})) is None:
            return None
        if gone := rows.difference(*(place.rows for place in places.values())):
            return f"{self.name}: {len(gone)} of {len(rows)} acknowledged rows are nowhere"
        if probe is None:
            return None
        # A snapshot that was taken just now has the probe too.
        holders = [name for name, place in places.items() if probe in place.rows]
        if not holders:
            return f"{self.name}: a row that was acknowledged just now is nowhere"
        in_use = places[holders[0]]
        if (missing := rows - in_use.rows) and (why := self._why_not_allowed(missing, in_use, places)):
            return None if unfinished else f"{self.name}: {len(missing)} of {len(rows)} rows are out of use, {why}"
        self.acknowledged -= missing
        self.set_aside += len(missing)
        if not unfinished:
            self.output, self.may_be_rewound, self.must_survive, self.schema = "", False, set(), in_use.schema
        return None

    def _why_not_allowed(self, missing, in_use, places):
        holders = {Path(name).name: place for name, place in places.items() if place.rows & missing}
        named = [place for name, place in holders.items() if name in self.output]
        if missing.difference(*(place.rows for place in named)):
            return f"and no command said that they are in {', '.join(holders)}"
        if missing & self.must_survive:
            return "although the backup that was restored has them"
        migrated = [place for place in named if place.schema > min(self.schema or in_use.schema, in_use.schema)]
        if not self.may_be_rewound and missing.difference(*(place.rows for place in migrated)):
            return f"in {', '.join(holders)}, although nobody asked and the old image could run on them"
        return None


class Brain(Dataset):
    def send(self, row):
        return self.post("/api/rows", {"size": row}) is not None

    def post(self, path, body):
        names = [start + name for start in ("brain-", *self.host.prefixes) for name in self.names]
        for container in self.host.serving():
            if container.env.get("BRAIN_NAME") in names:
                key = {"X-Operator-Key": container.env["OPERATOR_KEY"]}
                return post(container.port, path, body, key)
        return None


class Memory(Dataset):
    pause = 0.5

    def send(self, row):
        for container in self.host.serving():
            if container.port == self.host.sandbox.memory_port:
                bearer = {"Authorization": f"Bearer {container.env.get('MEMORY_TOKEN')}"}
                return post(container.port, "/lessons", {"text": str(row)}, bearer) is not None
        return False


def post(port, path, body, headers, timeout=3):
    """The reply to a request that succeeded, or None. A paused container accepts the connection and never answers."""
    with contextlib.closing(http.client.HTTPConnection("127.0.0.1", port, timeout=timeout)) as connection:
        connection.request("POST", path, json.dumps(body), headers)
        reply = connection.getresponse()
        return json.load(reply) if reply.status in (200, 201) else None


def row_numbers():
    return itertools.count(_FIRST_ROW)


def start_writing(dataset, stop):
    threading.Thread(target=dataset.keep_writing, args=(stop,), daemon=True).start()
