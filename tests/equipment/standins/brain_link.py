"""The stand-in brain's event stream to one MCP server."""

import re
import socket
import threading
import time

from .wire import background, log, read_head, switch

_URL = re.compile(r"http://(?P<host>[^/:]+)(?::(?P<port>\d+))?(?P<path>/.*)?")
_CONNECT_TIMEOUT = 2


class Link:
    def __init__(self, name, url, header):
        self.name, self.url, self._header = name, url, header
        self.open = False
        # What readiness says. As in the real brain, it hides a vanished server and a rejected memory token.
        self.shown_attached = False
        self.tried = threading.Event()
        background(self._keep_attached)

    def _keep_attached(self):
        if delay := switch("ATTACH_DELAY"):
            self.tried.set()
            time.sleep(delay)
        while True:
            try:
                self._attach()
            except (OSError, IndexError) as error:
                log(f"mcp_server_connect_failed server={self.name} error={error}")
            self.open = False
            self.tried.set()
            time.sleep(switch("RETRY", 30))

    def _attach(self):
        url = _URL.fullmatch(self.url)
        if not url or switch("NEVER_ATTACH"):
            raise OSError(f"cannot connect to {self.url}")
        # A name given as bytes spares the import of the IDNA codec.
        address = (url["host"].encode(), int(url["port"] or 80))
        with socket.create_connection(address, _CONNECT_TIMEOUT) as connection, connection.makefile("rb") as stream:
            lines = [f"GET {url['path'] or '/'} HTTP/1.1", f"Host: {url['host']}", self._header]
            connection.sendall("\r\n".join([*filter(None, lines), "", ""]).encode())
            connection.settimeout(None)
            status = read_head(stream)[0][1]
            if status == "401":
                self.shown_attached |= self.name == "memory"
                raise OSError("401 Unauthorized")
            if status != "200":
                raise OSError(f"HTTP {status}")
            self.open = self.shown_attached = True
            log(f"mcp_server_connected server={self.name}")
            self.tried.set()
            while stream.readline():
                pass
