"""What the sources that download share: the cache folder, and retrying a service that is busy or down."""

import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from time import sleep
from typing import TypeVar

import platformdirs
import tenacity

from blresearch.core.errors import StorageError

T = TypeVar("T")
_ATTEMPTS = 5


def cache_folder(source: str) -> Path:
    """The folder of one source, under `BLRESEARCH_CACHE` or else the user's cache folder."""
    chosen = os.environ.get("BLRESEARCH_CACHE")
    root = Path(chosen).expanduser().absolute() if chosen else platformdirs.user_cache_path("blresearch")
    return root / source


@contextmanager
def writing(folder: Path) -> Iterator[None]:
    """Say in plain words why the block could not write to a folder of the cache."""
    try:
        yield
    except OSError as error:
        raise StorageError(
            f"Cannot write to the cache in {folder}: {error.strerror or error}. "
            "Set BLRESEARCH_CACHE to a folder that has room and that you may write to."
        ) from None


class Outage(Exception):
    """The service failed in a way that may pass. The text says how, as a clause."""

    first_wait = 1.0


class RateLimit(Outage):
    """The service asked for fewer requests."""

    first_wait = 4.0


def with_retries(request: Callable[[], T]) -> T:
    """Call `request`, doubling the wait after each `Outage`: 15 s in all, or 60 s for a `RateLimit`."""
    return tenacity.Retrying(
        retry=tenacity.retry_if_exception_type(Outage),
        stop=tenacity.stop_after_attempt(_ATTEMPTS),
        wait=_wait,
        sleep=sleep,
        reraise=True,
    )(request)


def _wait(state: tenacity.RetryCallState) -> float:
    failure = state.outcome.exception() if state.outcome else None
    return getattr(failure, "first_wait", 0.0) * 2 ** (state.attempt_number - 1)
