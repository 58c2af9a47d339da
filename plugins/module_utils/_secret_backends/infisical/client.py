"""Calls to Infisical's REST API, with a timeout on each and no repeat of one that is unsafe to repeat."""

from __future__ import annotations

import json
import re
import ssl
import time
from collections.abc import Callable, Mapping
from contextlib import suppress
from functools import cache
from http.client import HTTPException
from threading import Lock
from typing import Any, TypeVar
from urllib.error import HTTPError, URLError
from urllib.parse import urlencode, urlsplit
from urllib.request import HTTPRedirectHandler, HTTPSHandler, OpenerDirector, ProxyHandler, Request, build_opener

from ..._base.errors import BrainError
from ..._base.redact import Redactor
from ..interface import ReplyLost, Waiter

T = TypeVar("T")
Json = dict[str, Any]
TIMEOUT = 30.0
RETRY_PAUSES = (0.2, 1.0, 3.0)
# Rate limits are counted per minute and per source address, so other runs can use up several windows in a row.
LONGEST_RATE_WAIT = 300.0
# A read may go to a replica, which is usually less than a second behind.
REPLICA_PAUSES = (0.1, 0.3, 0.6, 1.0, 3.0)
LOGIN = "/api/v1/auth/universal-auth/login"
_LARGEST_REPLY = 64 * 2**20


class ApiError(BrainError):
    """Infisical answered with an error. `name` and `reason` are its `error` and `message` fields."""

    def __init__(self, doing: str, status: int, name: str, reason: str) -> None:
        advice = " Get a new operator token." if name == "TokenError" else ""
        super().__init__(f"Could not {doing}: Infisical answered {status} {name}: {reason.rstrip('.')}.{advice}")
        self.status, self.name, self.reason = status, name, reason


class NoSuchRoute(BrainError):
    """The server is too old for the request, or is not Infisical."""


class _NoRedirects(HTTPRedirectHandler):
    """urllib would carry the bearer token to wherever a redirect points."""

    def redirect_request(self, *_: object, **__: object) -> None:
        return None


@cache
def _opener(plain: bool) -> OpenerDirector:
    # Plain HTTP is for loopback alone, where a proxy would see the token.
    transport = ProxyHandler({}) if plain else HTTPSHandler(context=ssl.create_default_context())
    return build_opener(_NoRedirects, transport)


class Client:
    """One caller's session: `operator_auth` holds a `token`, or a `client_id` and a `client_secret` to get one with."""

    def __init__(self, url: str, operator_auth: Mapping[str, str]) -> None:
        self.url = url
        self._operator_auth = {key: value.strip() for key, value in operator_auth.items()}
        self.redactor = Redactor(self._operator_auth.values())
        self._token = self._operator_auth.get("token", "")
        self._refusal: ApiError | None = None
        self._login_lock, self._waiter = Lock(), Waiter(time.sleep)
        if not re.fullmatch(r"[!-~]*", self._token):
            raise BrainError("The Infisical token holds spaces or other characters that no token has.")

    def call(self, doing: str, method: str, path: str, data: Json | None = None, *, once: bool = False) -> Json:
        """`data` is the query of a GET, or else the body. A call made `once` raises ReplyLost and is not repeated."""
        return self._send(doing, method, path, data or {}, self.log_in(), () if once else RETRY_PAUSES)

    def find(self, doing: str, path: str, query: Json | None = None) -> Json | None:
        """Get something that may not exist."""
        return self._unless_missing(doing, "GET", path, query)

    def discard(self, doing: str, method: str, path: str) -> None:
        """Remove something that may be gone already."""
        self._unless_missing(doing, method, path)

    def once_visible(self, attempt: Callable[[], T], is_visible: Callable[[T], object] = lambda _: True) -> T:
        """Repeat a call that depends on a write which has just been made, while the server seems not to know of it."""
        for pause in REPLICA_PAUSES:
            try:
                if is_visible(result := attempt()):
                    return result
            except ApiError as error:
                if error.status != 404 and "does not have universal auth" not in error.reason:
                    raise
            self._waiter.wait(pause, "Infisical to show a change")
        return attempt()

    def _unless_missing(self, doing: str, method: str, path: str, data: Json | None = None) -> Json | None:
        try:
            return self.call(doing, method, path, data)
        except ApiError as error:
            if error.status != 404:
                raise
            return None

    def log_in(self) -> str:
        """The bearer token. A refusal is remembered and never retried, since three of them lock an identity out."""
        with self._login_lock:
            if self._refusal:
                raise self._refusal
            if not self._token:
                self._token = self._fetch_token()
                self.redactor.add(self._token)
            return self._token

    def _fetch_token(self) -> str:
        body = {
            "clientId": self._operator_auth.get("client_id"),
            "clientSecret": self._operator_auth.get("client_secret"),
        }
        if not all(body.values()):
            raise BrainError(f"No login for {self.url}: give a token, or a client id and a client secret.")
        try:
            return str(self._send(f"log in to {self.url}", "POST", LOGIN, body, "", RETRY_PAUSES[:1])["accessToken"])
        except ApiError as error:
            if "Invalid credentials" in error.reason:
                error.args = (
                    f"{error} Check that the client id is the one under Universal Auth, not the identity's own id, "
                    "and that the URL is that of the organisation's region or server.",
                )
            self._refusal = error
            raise

    def _send(self, doing: str, method: str, path: str, data: Json, token: str, pauses: tuple[float, ...]) -> Json:
        retries, waited = iter(pauses), 0.0
        while True:
            try:
                status, retry_after, reply = self._exchange(doing, method, path, data, token)
            except (OSError, HTTPException) as error:
                cause = error.reason if isinstance(error, URLError) else error
                problem = self.redactor.scrub(f"Could not {doing}: no answer from {self.url} ({cause}).")
                if isinstance(cause, ssl.SSLCertVerificationError):
                    raise BrainError(f"{problem} For a private authority, set SSL_CERT_FILE.") from None
            else:
                if status == 200:
                    return reply
                failure = self._failure(doing, status, reply)
                if status == 429:
                    wait = _rate_wait(retry_after, failure)
                    waited += wait
                    if waited < LONGEST_RATE_WAIT:
                        self._waiter.wait(wait, "Infisical's per-minute rate limit")
                        continue
                if status < 500:
                    raise failure
                problem = str(failure)
            if (pause := next(retries, None)) is None:
                raise BrainError(problem) if pauses else ReplyLost(problem)
            self._waiter.wait(pause, "Infisical to answer")

    def _exchange(self, doing: str, method: str, path: str, data: Json, token: str) -> tuple[int, str, Json]:
        headers = {"Accept": "application/json", "User-Agent": "binabik.brain"}
        if token:
            headers["Authorization"] = f"Bearer {token}"
        if method == "GET":
            request = Request(self.url + path + (f"?{urlencode(data)}" if data else ""), headers=headers)
        else:
            headers["Content-Type"] = "application/json"
            request = Request(self.url + path, json.dumps(data).encode(), headers, method=method)
        try:
            response = _opener(urlsplit(self.url).scheme == "http").open(request, timeout=TIMEOUT)
        except HTTPError as error:
            response = error
        with response:
            status, text = response.status, response.read(_LARGEST_REPLY)
            if response.length and len(text) < _LARGEST_REPLY:
                raise HTTPException("the reply was cut short")
        try:
            reply = json.loads(text)
        except ValueError:
            reply = None
        if not isinstance(reply, dict) and status != 429 and status < 500:
            raise BrainError(
                f"Could not {doing}: {self.url} answered {status}, but not as Infisical's API does. "
                "The url must be the server's own address, such as https://eu.infisical.com."
            )
        return status, response.headers.get("Retry-After", ""), reply if isinstance(reply, dict) else {}

    def _failure(self, doing: str, status: int, reply: Json) -> BrainError:
        message = reply.get("message", "no reason given")
        if isinstance(message, list):
            message = "; ".join(f"{'.'.join(map(str, one.get('path', [])))}: {one.get('message')}" for one in message)
        reason = self.redactor.scrub(str(message))[:500]
        if status == 404 and reason.startswith("Route "):
            return NoSuchRoute(f"Could not {doing}: {reason}. Check the url, or upgrade the server at {self.url}.")
        return ApiError(doing, status, self.redactor.scrub(str(reply.get("error", "error"))), reason)


def _rate_wait(retry_after: str, failure: BrainError) -> float:
    seconds = re.fullmatch(r"(\d+)", retry_after) or re.search(r"(\d+) second", str(failure))
    return max(float(seconds[1]), RETRY_PAUSES[0]) if seconds else 10.0


def create(client: Client, doing: str, path: str, body: Json, exists: Callable[[], object]) -> None:
    """Create something that the server keeps unique. If a first try worked unheard, the repeat is refused."""
    try:
        client.call(doing, "POST", path, body)
    except ApiError as error:
        with suppress(ApiError):
            if error.status == 400 and exists():
                return
        raise
