"""The emulator's HTTP server on loopback, with switches for plans, server generations and faults."""

import json
import re
import secrets
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qsl, unquote, urlsplit

from tests.equipment.emulators.infisical import identities, projects, raw_secrets  # noqa: F401 (they add the routes)
from tests.equipment.emulators.infisical.model import (
    ClientSecret,
    Failure,
    MachineIdentity,
    Project,
    StoredSecret,
    UniversalAuth,
    new_id,
)
from tests.equipment.emulators.infisical.routing import Call, resolve

_READ_ONLY_POSTS = ("/login", "/search")


class InfisicalEmulator:
    """One organisation, with an operator who administers it. Use it as a context manager.

    `plan` is `free` (five identities, no custom roles), `unlicensed` (no cap, no custom roles) or `paid`. A `new`
    server has retired privileges for new projects, and voids a revoked secret's tokens; an `old` one has done neither.
    """

    def __init__(self, plan="paid", generation="new"):
        self.plan, self.generation = plan, generation
        self.organisation = new_id()
        self.operator = MachineIdentity("operator", "admin", auth=UniversalAuth())
        self.operator.auth.secrets.append(ClientSecret(secrets.token_hex(32)))
        self.identities = {self.operator.id: self.operator}
        self.projects = {}
        self.tokens = {}
        self.token = self.issue_token(self.operator, self.operator.auth.secrets[0])
        self.requests = []  # (method, path, status)
        self.failed_logins = 0
        self.refuses_privileges = False
        # Reads that miss each new identity, login method or client secret, as on a replica that is behind.
        self.replica_lag = 0
        self.reshape = lambda reply: reply
        self._faults = []
        self._lock = threading.RLock()
        self._http = _Server(("127.0.0.1", 0), _Handler)
        self._http.emulator = self
        self.url = f"http://127.0.0.1:{self._http.server_port}"

    def __enter__(self):
        threading.Thread(target=self._http.serve_forever, args=(0.02,), daemon=True).start()
        return self

    def __exit__(self, *_):
        self._http.shutdown()
        self._http.server_close()

    def add_project(self, slug, predates_upgrade=False, **details):
        project = Project(slug, predates_upgrade if self.generation == "new" else None, **details)
        project.members[self.operator.id] = [{"role": "admin", "isTemporary": False}]
        self.projects[project.id] = project
        return project

    def add_identity(self, name, **details):
        identity = MachineIdentity(name, **details)
        self.identities[identity.id] = identity
        return identity

    def put(self, slug, name, value, environment="prod", folder="/"):
        """Write a secret as a person would in the web app."""
        secret = self.project(slug).secrets.setdefault((environment, folder, name), StoredSecret(value, version=0))
        secret.value, secret.version = value, secret.version + 1

    def value(self, slug, name, environment="prod"):
        return getattr(self.project(slug).secrets.get((environment, "/", name)), "value", None)

    def project(self, slug):
        return next((project for project in self.projects.values() if project.slug == slug), None)

    def identity(self, name):
        (identity,) = (one for one in self.identities.values() if one.name == name)
        return identity

    def lagging(self, thing):
        thing.misses = self.replica_lag
        return thing

    def replicated(self, thing):
        """The thing, or None if this read misses it."""
        if getattr(thing, "misses", 0):
            thing.misses -= 1
            return None
        return thing

    def issue_token(self, identity, secret):
        token = f"emulated.{secrets.token_urlsafe(24)}"
        self.tokens[token] = identity, secret
        return token

    @property
    def writes(self):
        """The requests that changed something."""
        return [
            (method, path)
            for method, path, status in self.requests
            if status == 200 and method != "GET" and not path.endswith(_READ_ONLY_POSTS)
        ]

    def inject(self, fault, pattern="", times=1, skip=0):
        """Disturb the requests whose "METHOD /path" matches, after letting `skip` of them by.

        `fault` is `lose reply` (the request takes effect), `lose request`, a function to call first, or a ready
        answer as (status, headers, body).
        """
        self._faults.append({"fault": fault, "pattern": pattern, "times": times, "skip": skip})

    def rate_limit(self, pattern="", times=1, seconds=0, header=True):
        body = {"statusCode": 429, "error": "RateLimitExceeded", "message": f"Please try again in {seconds} seconds"}
        self.inject((429, {"Retry-After": str(seconds)} if header else {}, json.dumps(body)), pattern, times)

    def answer(self, method, target, headers, body):
        """The status, headers and text of the reply, or None to hang up."""
        url = urlsplit(target)
        with self._lock:
            fault = self._next_fault(f"{method} {url.path}")
            if callable(fault):
                fault()
            elif fault and fault != "lose reply":
                self.requests.append((method, url.path, None))
                return None if fault == "lose request" else fault
            try:
                status, reply = 200, self.reshape(self._dispatch(method, url, headers, body))
            except Failure as failure:
                status = failure.status
                reply = {"reqId": "req-1", "statusCode": status, "message": failure.message, "error": failure.name}
            self.requests.append((method, url.path, status))
            return None if fault == "lose reply" else (status, {"Content-Type": "application/json"}, json.dumps(reply))

    def _next_fault(self, request):
        for entry in self._faults:
            if entry["times"] and re.search(entry["pattern"], request):
                entry["skip"] -= 1
                if entry["skip"] < 0:
                    entry["times"] -= 1
                    return entry["fault"]
        return None

    def _dispatch(self, method, url, headers, body):
        handler, arguments = resolve(method, url.path)
        if method != "GET" and "json" in headers.get("Content-Type", "") and not body:
            raise Failure(400, "Body cannot be empty when content-type is set to 'application/json'")
        data = dict(parse_qsl(url.query)) if method == "GET" else json.loads(body or "{}")
        caller = None if handler is identities.log_in else self._caller(headers.get("Authorization", ""))
        return handler(Call(self, caller, data), *map(unquote, arguments))

    def _caller(self, authorization):
        identity, secret = self.tokens.get(authorization.removeprefix("Bearer "), (None, None))
        if not identity or identity.id not in self.identities or (secret.revoked and self.generation == "new"):
            raise Failure(403, "The provided access token is malformed or has expired", "TokenError")
        return identity


class _Server(ThreadingHTTPServer):
    request_queue_size = 128


class _Handler(BaseHTTPRequestHandler):
    def _serve(self):
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        if reply := self.server.emulator.answer(self.command, self.path, self.headers, body):
            status, headers, text = reply
            self.send_response(status)
            for name, value in {"Content-Length": str(len(text.encode())), **headers}.items():
                self.send_header(name, value)
            self.end_headers()
            self.wfile.write(text.encode())

    do_GET = do_POST = do_PATCH = do_DELETE = _serve

    def log_message(self, *_):
        pass
