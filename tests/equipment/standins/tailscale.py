"""A fake of tailscaled's LocalAPI, written from Tailscale's source and never compared with a running daemon.

It needs only the standard library, so the file can be copied to a host and run there:

    python3 tailscale.py SOCKET [--state FILE]

FILE holds the fields of Node as JSON. It is read before each request and written after each change.
"""

import argparse
import contextlib
import dataclasses
import hashlib
import json
import pwd
import socket
import socketserver
import struct
import threading
from http.server import BaseHTTPRequestHandler
from pathlib import Path

_TCP_KEYS = {"HTTPS": bool, "HTTP": bool, "TCPForward": str, "TerminateTLS": str, "ProxyProtocol": int}
_HANDLER_KEYS = {"Proxy": str, "Path": str, "Text": str, "Redirect": str, "AcceptAppCaps": list}


@dataclasses.dataclass
class Node:
    name: str = "host"
    tailnet: str = "example.ts.net"
    # A loopback address, so that whatever dials or binds it stays on this machine.
    address: str = "127.100.0.1"
    state: str = "Running"
    # How many more status requests are answered with "Starting".
    starting_for: int = 0
    netmap: bool = True
    https: bool = True
    locked: bool = False
    operator: str = ""
    sudoers: list = dataclasses.field(default_factory=list)
    # Treat every caller as this account, for tests that cannot change their own.
    caller: str | None = None
    # MagicDNS short name to address, or to the node's fields, such as {"TailscaleIPs": [...], "Online": False}.
    peers: dict = dataclasses.field(default_factory=dict)
    config: dict | None = None
    # Each of these is merged into the config by "another client" just before one write.
    races: list = dataclasses.field(default_factory=list)
    # Top-level config keys that a newer daemon would know.
    newer_keys: list = dataclasses.field(default_factory=list)
    writes: int = 0

    @property
    def dns_name(self):
        return f"{self.name}.{self.tailnet}"

    @property
    def etag(self):
        return hashlib.sha256(json.dumps(self.config, sort_keys=True).encode()).hexdigest()

    @property
    def has_netmap(self):
        return self.netmap and self.state == "Running" and not self.starting_for

    def status(self, with_peers):
        state, mapped = "Starting" if self.starting_for else self.state, self.has_netmap
        self.starting_for = max(0, self.starting_for - 1)
        me = {**self._describe(self.name, self.address), "CapMap": {"https": None} if self.https else None}
        peers = {f"nodekey:{name}": self._describe(name, peer) for name, peer in self.peers.items()}
        tailnet = {"Name": self.tailnet, "MagicDNSSuffix": self.tailnet, "MagicDNSEnabled": True}
        return {
            "Version": "1.103.0-fake",
            "BackendState": state,
            "Health": None,
            "Self": me if mapped else {"HostName": self.name, "DNSName": "", "TailscaleIPs": None, "Online": False},
            "TailscaleIPs": [self.address] if mapped else None,
            "MagicDNSSuffix": self.tailnet if mapped else "",
            "CurrentTailnet": tailnet if mapped else None,
            "CertDomains": [self.dns_name] if mapped and self.https else None,
            "Peer": peers if mapped and with_peers and peers else None,
        }

    def set_serve_config(self, user, body, etag):
        if user not in ("root", self.operator):
            return 403, "serve config denied"
        try:
            config = _decode(json.loads(body) or {}, self.newer_keys)
        except (ValueError, TypeError, AttributeError) as error:
            return 500, {"error": f"decoding config: {error}"}
        if _serves_files(config) and user not in ("root", *self.sudoers):
            return (
                401,
                "must be root, or be an operator and able to run 'sudo tailscale' to serve a path or Unix socket",
            )
        if self.locked:
            return 500, {"error": "updating config: can't reconfigure tailscaled; config file is locked"}
        if not self.has_netmap:
            return 500, {"error": "updating config: netMap is nil"}
        if self.races:
            current, theirs = self.config or {}, self.races.pop(0)
            self.config = {**current, **{key: {**current.get(key, {}), **value} for key, value in theirs.items()}}
        if etag and etag != self.etag:
            return 412, "etag mismatch"
        if conflict := _conflict(self.config or {}, config):
            return 500, {"error": f"updating config: {conflict}"}
        self.config = config
        self.writes += 1
        return 200, ""

    def prefs(self):
        return {"WantRunning": self.state != "Stopped", **({"OperatorUser": self.operator} if self.operator else {})}

    def edit_prefs(self, user, body):
        if user not in ("root", self.operator):
            return 403, "prefs write access denied"
        try:
            edit = dict(json.loads(body))
        except (ValueError, TypeError) as error:
            return 400, str(error)
        if self.locked:
            return 400, {"Error": "can't reconfigure tailscaled; config file is locked"}
        if edit.get("OperatorUserSet"):
            self.operator = edit.get("OperatorUser", "")
            self.writes += 1
        return 200, self.prefs()

    def _describe(self, name, peer):
        fields = peer if isinstance(peer, dict) else {"TailscaleIPs": [peer]}
        # The machine's own host name differs from its MagicDNS name, and is not unique.
        return {"ID": name, "HostName": "ubuntu", "DNSName": f"{name}.{self.tailnet}.", "Online": True, **fields}


def _decode(config, newer_keys):
    """What Go's decoder keeps: known keys that are not empty. A value of the wrong type is an error."""

    def section(key):
        return (config.get(key) or {}).items()

    if bad := [port for port, _ in section("TCP") if not 0 <= int(port) <= 65535]:
        raise ValueError(f"cannot unmarshal number {bad[0]} into uint16")
    decoded = {
        "TCP": {port: _fields(entry, _TCP_KEYS) for port, entry in section("TCP")},
        "Web": {
            site: {"Handlers": {path: _fields(to, _HANDLER_KEYS) for path, to in (web.get("Handlers") or {}).items()}}
            for site, web in section("Web")
        },
        "Foreground": {session: _decode(nested, newer_keys) for session, nested in section("Foreground")},
        **{key: config.get(key) for key in ("AllowFunnel", "Services", *newer_keys)},
    }
    return {key: value for key, value in decoded.items() if value}


def _fields(entry, types):
    kept = {key: value for key, value in entry.items() if key in types and value}
    if wrong := [key for key, value in kept.items() if not isinstance(value, types[key])]:
        raise TypeError(f"cannot unmarshal {wrong[0]}")
    return kept


def _serves_files(config):
    handlers = [handler for web in config.get("Web", {}).values() for handler in web["Handlers"].values()]
    here = any("Path" in handler or handler.get("Proxy", "").startswith("unix:") for handler in handlers)
    return here or any(map(_serves_files, config.get("Foreground", {}).values()))


def _conflict(old, new):
    def kind(entry):
        return next((key for key in ("HTTPS", "HTTP", "TerminateTLS") if entry.get(key)), "TCP")

    for port, entry in new.get("TCP", {}).items():
        if any(port in session.get("TCP", {}) for session in old.get("Foreground", {}).values()):
            return f"foreground listener already exists for port {port}"
        if (before := old.get("TCP", {}).get(port)) and kind(before) != kind(entry):
            return f"want to serve {kind(entry)}, but port {port} is already serving {kind(before)}"
    return None


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"

    def _serve(self):
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        with self.server.transaction() as node:
            self.server.requests.append(f"{self.command} {self.path}")
            status, content = self._route(node, body)
            etag = node.etag
        data = (content if isinstance(content, str) else json.dumps(content)).encode()
        self.send_response(status)
        self.send_header("Content-Type", "text/plain" if isinstance(content, str) else "application/json")
        self.send_header("Content-Length", str(len(data)))
        if (self.command, self.path, status) == ("GET", "/localapi/v0/serve-config", 200):
            self.send_header("Etag", etag)
        self.end_headers()
        # A client may hang up as soon as it has the headers.
        with contextlib.suppress(ConnectionError):
            self.wfile.write(data)

    do_GET = do_POST = do_PATCH = do_PUT = do_DELETE = _serve

    def _route(self, node, body):
        from_browser = self.headers.get("Origin") or self.headers.get("Referer")
        if from_browser or self.headers.get("Host", "") not in ("", "local-tailscaled.sock"):
            return 403, "invalid localapi request"
        path, _, query = self.path.partition("?")
        match self.command, path.removeprefix("/localapi/v0/"):
            case "GET", "status":
                return 200, node.status("peers=false" not in query)
            case "GET", "serve-config":
                return 200, node.config
            case "POST", "serve-config":
                return node.set_serve_config(node.caller or self._caller(), body, self.headers.get("If-Match"))
            case "GET", "prefs":
                return 200, node.prefs()
            case "PATCH", "prefs":
                return node.edit_prefs(node.caller or self._caller(), body)
            case _, "status" | "serve-config" | "prefs":
                return 405, "method not allowed"
        return 404, "404 page not found"

    def _caller(self):
        _, uid, _ = struct.unpack("3i", self.connection.getsockopt(socket.SOL_SOCKET, socket.SO_PEERCRED, 12))
        return pwd.getpwuid(uid).pw_name

    def log_message(self, *_):
        pass


class FakeTailscale(socketserver.ThreadingUnixStreamServer):
    """Serves in a thread for the length of a `with` block. Read and change `node` freely between requests."""

    daemon_threads = True

    def __init__(self, path, node=None, state_file=None):
        self.path, self.node, self.requests = str(path), node or Node(), []
        self._state_file, self._lock = state_file, threading.Lock()
        Path(path).parent.mkdir(parents=True, exist_ok=True)
        Path(path).unlink(missing_ok=True)
        super().__init__(self.path, _Handler)
        Path(path).chmod(0o666)

    def __enter__(self):
        threading.Thread(target=self.serve_forever, args=(0.02,), daemon=True).start()
        return self

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()

    @contextlib.contextmanager
    def transaction(self):
        with self._lock:
            if self._state_file and self._state_file.exists():
                self.node = Node(**json.loads(self._state_file.read_text()))
            before = dataclasses.asdict(self.node)
            yield self.node
            if self._state_file and (after := dataclasses.asdict(self.node)) != before:
                self._state_file.write_text(json.dumps(after, indent=2))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description="A fake of tailscaled's LocalAPI.")
    parser.add_argument("socket")
    parser.add_argument("--state", type=Path)
    arguments = parser.parse_args()
    FakeTailscale(arguments.socket, state_file=arguments.state).serve_forever()
