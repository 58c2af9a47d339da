"""Let stand-in brains reach an emulator that listens on the host's loopback, without opening it to any network.

Every brain mounts <shared>/recoveries. The stand-in looks there for a socket named after the port in a loopback URL.
"""

import os
import socket
import socketserver
import threading
from contextlib import contextmanager, suppress
from pathlib import Path
from urllib.parse import urlsplit


@contextmanager
def relay(shared, target):
    """`target` is the emulator's port, or its URL."""
    port = target if isinstance(target, int) else urlsplit(target).port

    class Forward(socketserver.BaseRequestHandler):
        def handle(self):
            with suppress(OSError), socket.create_connection(("127.0.0.1", port)) as upstream:
                threading.Thread(target=_pump, args=(self.request, upstream), daemon=True).start()
                _pump(upstream, self.request)

    path = Path(shared, "recoveries", f"loopback-{port}.sock")
    path.parent.mkdir(parents=True, exist_ok=True)
    path.unlink(missing_ok=True)
    # A socket's path must be short, which the directory's may not be.
    directory = os.open(path.parent, os.O_RDONLY)
    try:
        server = socketserver.ThreadingUnixStreamServer(f"/proc/self/fd/{directory}/{path.name}", Forward)
    finally:
        os.close(directory)
    server.daemon_threads = True
    with server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        try:
            yield
        finally:
            server.shutdown()
            path.unlink(missing_ok=True)


def _pump(source, sink):
    with suppress(OSError):
        while data := source.recv(65536):
            sink.sendall(data)
        sink.shutdown(socket.SHUT_WR)
