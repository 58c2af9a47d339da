"""One call to Google: its timeout, what is worth waiting for, and its errors in our words."""

from __future__ import annotations

import random
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import Any

from ..._base.errors import BrainError
from ..._base.redact import Redactor
from ..interface import ReplyLost, Waiter

TIMEOUT = 30.0
# Seconds of waiting. Google says that a policy change may take over seven minutes to arrive.
PROPAGATION = 480.0
# A new account usually shows within a minute. Until then Google answers as it does to a lack of permission.
_ACCOUNT_LAG = 180.0
_OUTAGE = 7.0
_QUOTA = 1800.0
# A longer RetryInfo marks a hard limit: Google asks for a day's wait when a project has all the accounts it may have.
_LONGEST_QUOTA_WINDOW = 120.0
_UNCERTAIN = {"UNAVAILABLE", "DEADLINE_EXCEEDED", "INTERNAL", "UNKNOWN", "CANCELLED"}


class GoogleError(BrainError):
    def __init__(self, doing: str, code: str, message: str, details: list[Any]) -> None:
        super().__init__(f"Could not {doing}: Google answered {code}: {message}")
        self.code = code
        self.message = message
        self.details = details

    @property
    def retry_after(self) -> float | None:
        delays = [detail.retry_delay.ToTimedelta() for detail in self.details if hasattr(detail, "retry_delay")]
        return delays[0].total_seconds() if delays else None

    @property
    def constraints(self) -> set[str]:
        """The organisation policies that refused the call. Messages are no guide: unrelated refusals share them."""
        names = {getattr(each, "type", "") for detail in self.details for each in getattr(detail, "violations", ())}
        for detail in self.details:
            names.update(getattr(detail, "metadata", {}).get("customConstraints", "").split(","))
        return {name.strip() for name in names if "constraints/" in name}


def not_visible_yet(error: GoogleError) -> bool:
    """How Google answers for an account that was made a moment ago."""
    return error.code in ("NOT_FOUND", "PERMISSION_DENIED")


def pauses(total: float) -> Iterator[float]:
    """Growing, jittered pauses that add up to about `total` seconds."""
    pause = 0.25
    while total > 0:
        yield pause * random.uniform(0.5, 1.5)
        total -= pause
        pause = min(2 * pause, 16.0)


@dataclass
class Caller:
    redactor: Redactor = field(default_factory=Redactor)
    waiter: Waiter = field(default_factory=Waiter)

    def call(
        self,
        doing: str,
        method: Callable[..., Any],
        request: object,
        *,
        repeatable: bool = True,
        lag: Callable[[GoogleError], bool] | None = None,
    ) -> Any:
        """Call an SDK method, waiting out outages, the per-minute quota and the errors that `lag` accepts."""
        outage, propagation, quota = pauses(_OUTAGE), pauses(_ACCOUNT_LAG), _QUOTA
        while True:
            try:
                return self._once(doing, method, request)
            except GoogleError as error:
                if error.code in _UNCERTAIN and not repeatable:
                    raise ReplyLost(f"{error}. The call may have taken effect.") from error
                if error.code in _UNCERTAIN:
                    pause, awaited = next(outage, None), "Google to answer"
                elif error.code == "RESOURCE_EXHAUSTED" and quota > 0:
                    pause, awaited = _quota_pause(error), "Google's per-minute quota"
                    quota -= pause or 0
                elif lag and lag(error):
                    pause, awaited = next(propagation, None), "Google to show a new account (up to 3 minutes)"
                else:
                    raise
                if pause is None:
                    raise
                self.waiter.wait(pause, awaited)

    def find(self, doing: str, method: Callable[..., Any], request: object) -> Any:
        """Like `call`, but None for something that does not exist."""
        try:
            return self.call(doing, method, request)
        except GoogleError as error:
            if error.code == "NOT_FOUND":
                return None
            raise

    def pages(self, doing: str, method: Callable[..., Any], request: dict[str, Any], items: str) -> list[Any]:
        """The SDK's own pager would fetch later pages outside our retries."""
        found: list[Any] = []
        token = ""
        while True:
            page = self.call(doing, method, {**request, "page_token": token})
            found += getattr(page, items)
            if not (token := page.next_page_token):
                return found

    def _once(self, doing: str, method: Callable[..., Any], request: object) -> Any:
        from google.api_core.exceptions import GoogleAPICallError

        try:
            return method(request=request, retry=None, timeout=TIMEOUT)
        except GoogleAPICallError as error:
            code = error.grpc_status_code.name if error.grpc_status_code else "UNKNOWN"
            message = self.redactor.scrub(error.message)
            if code == "UNAUTHENTICATED":
                message += " (an operator's token lasts about an hour: gcloud auth print-access-token gives a new one)"
            raise GoogleError(doing, code, message, list(error.details or ())) from None


def _quota_pause(error: GoogleError) -> float | None:
    wait = error.retry_after
    if wait is None:
        return None if error.message.startswith("Maximum number") else random.uniform(10, 20)
    return max(wait, 1.0) * random.uniform(1, 1.1) if wait <= _LONGEST_QUOTA_WINDOW else None
