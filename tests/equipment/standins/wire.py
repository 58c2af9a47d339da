"""Just enough HTTP for the stand-in programs. Importing http.server would double their start-up time."""

import json
import os
import socket
import threading


def log(line):
    os.write(2, f"{line}\n".encode(errors="replace"))


def die(reason):
    log(f"fatal: {reason}")
    os._exit(1)


def switch(name, default=None):
    """The number in the variable STANDIN_<name>."""
    value = os.environ.get(f"STANDIN_{name}")
    return float(value) if value else default


def background(function, *args):
    threading.Thread(target=function, args=args, daemon=True).start()


def read_head(stream):
    """The words of a request or status line, and the headers after it."""
    words = stream.readline().decode("latin-1").split()
    headers = {}
    while line := stream.readline().decode("latin-1").strip():
        name, _, value = line.partition(":")
        headers[name.lower()] = value.strip()
    return words, headers


class Exchange:
    """One request, and the ways to answer it."""

    def __init__(self, connection):
        self._connection = connection
        with connection.makefile("rb") as stream:
            (method, target, _), self.headers = read_head(stream)
            body = stream.read(int(self.headers.get("content-length", 0)))
        self.route = f"{method} {target.partition('?')[0]}"
        self.body = json.loads(body) if body else {}

    def reply(self, status, content):
        kind, text = ("text/html", content) if isinstance(content, str) else ("application/json", json.dumps(content))
        self._send(status, f"Content-Type: {kind}\r\nContent-Length: {len(text.encode())}", text)

    def stream(self):
        """Open an event stream, and hold it until the client hangs up."""
        self._send(200, "Content-Type: text/event-stream", "event: endpoint\ndata: /messages/\n\n")
        while self._connection.recv(1024):
            pass

    def _send(self, status, headers, text):
        self._connection.sendall(f"HTTP/1.1 {status} -\r\n{headers}\r\nConnection: close\r\n\r\n{text}".encode())


class Server:
    def __init__(self, port, handle):
        self._handle = handle
        self._listener = socket.create_server((os.environ.get("STANDIN_BIND", ""), port), backlog=256)
        background(self._accept)

    def close(self):
        self._listener.shutdown(socket.SHUT_RDWR)

    def _accept(self):
        try:
            while True:
                background(self._answer, self._listener.accept()[0])
        except OSError:
            return

    def _answer(self, connection):
        with connection:
            try:
                self._handle(Exchange(connection))
            except (OSError, ValueError):
                return
