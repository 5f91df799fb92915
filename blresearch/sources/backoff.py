"""Waiting out a service that is busy or down."""

import time
from collections.abc import Callable
from typing import TypeVar

import tenacity

T = TypeVar("T")
_ATTEMPTS = 5


class Outage(Exception):
    """The service failed in a way that may pass. The text says how, as a clause."""

    first_wait = 1.0


class RateLimit(Outage):
    """The service asked for fewer requests."""

    first_wait = 4.0


def patiently(request: Callable[[], T]) -> T:
    """Call `request`, doubling the wait after each `Outage`: 15 s in all, or 60 s for a `RateLimit`."""
    return tenacity.Retrying(
        retry=tenacity.retry_if_exception_type(Outage),
        stop=tenacity.stop_after_attempt(_ATTEMPTS),
        wait=_wait,
        sleep=pause,
        reraise=True,
    )(request)


def pause(seconds: float) -> None:
    """Sleep between two attempts."""
    time.sleep(seconds)


def _wait(state: tenacity.RetryCallState) -> float:
    failure = state.outcome.exception() if state.outcome else None
    return getattr(failure, "first_wait", 0.0) * 2 ** (state.attempt_number - 1)
