"""A run's steps as seen from outside it: the engine's events, and names that come and go on the small disk."""

import contextlib
import ctypes
import os
import queue
import select
import struct
import threading

import docker

from . import DISK

_CHANGES = {0x80: "renamed to", 0x100: "made", 0x200: "deleted"}
_EVENT = struct.Struct("iIII")
_libc = ctypes.CDLL(None)


class Progress:
    """Iterating yields each step in words, until `close`."""

    def __init__(self):
        self._steps = queue.SimpleQueue()
        self._closed = threading.Event()
        self._inotify = _libc.inotify_init1(os.O_CLOEXEC)
        self._watched = {
            _libc.inotify_add_watch(self._inotify, os.fsencode(path), sum(_CHANGES)): path for path in _directories()
        }
        self._api = docker.APIClient()
        self._events = self._api.events(decode=True, filters={"type": ["container", "image"]})
        for follow in (self._follow_files, self._follow_engine):
            threading.Thread(target=follow, daemon=True).start()

    def __iter__(self):
        return iter(self._steps.get, None)

    def close(self):
        self._closed.set()
        self._steps.put(None)
        with contextlib.suppress(OSError, AttributeError):  # A restart of the engine has ended the stream already.
            self._events.close()
        self._api.close()

    def _follow_engine(self):
        for event in self._events:
            attributes = event["Actor"]["Attributes"]
            name = attributes.get("name", "")
            ours = event["Type"] == "image" or name.startswith("brain-")
            self._steps.put(f"{event['Action'][:24]} {name if ours else 'a helper'}")

    def _follow_files(self):
        while not self._closed.is_set():
            data = os.read(self._inotify, 2**16) if select.select([self._inotify], [], [], 0.5)[0] else b""
            while data:
                watch, mask, _, size = _EVENT.unpack_from(data)
                name, data = data[_EVENT.size :][:size].rstrip(b"\0").decode(), data[_EVENT.size + size :]
                change = _CHANGES.get(mask & sum(_CHANGES))
                # Its rename follows too soon to land between the two, and counts for both.
                if change and not name.endswith(".tmp"):
                    self._steps.put(f"{change} {os.path.relpath(self._watched[watch], DISK)}/{name}")
        os.close(self._inotify)


def _directories():
    """All but the data directories, which change by themselves, and git's inner ones."""
    for path, children, files in os.walk(DISK):
        is_data = any(name.endswith(".db") for name in files)
        if is_data or path.endswith(".git"):
            children.clear()
        if not is_data:
            yield path
