"""The errors that blresearch raises. Each message names the cause and a remedy."""

from collections.abc import Iterable
from difflib import get_close_matches
from typing import Any


class Error(Exception):
    """Base of every error that blresearch raises on purpose."""

    result: Any = None
    """When some strategies of a study fail, the `Result` of those that finished."""


class ConfigError(Error, ValueError):
    """A setting is unknown, out of range or would have no effect."""


class DataError(Error, ValueError):
    """Market data or a table cannot be used as it is."""


class EstimationError(Error):
    """A covariance, prior or posterior does not exist for these inputs."""


class ForecasterError(Error):
    """A forecaster raised, or returned something that is not a forecast."""


class InfeasibleError(Error):
    """No portfolio meets the constraints."""


class StorageError(Error):
    """A run folder or cache cannot be read or written safely."""


def listing(names: Iterable[object], most: int = 6) -> str:
    """Names for a message, cut short when there are many."""
    quoted = [repr(str(name)) for name in names]
    rest = f" and {len(quoted) - most} more" if len(quoted) > most else ""
    return ", ".join(quoted[:most]) + rest


def suggestion(word: object, choices: Iterable[object]) -> str:
    """A sentence that offers the closest choice, or else lists the choices."""
    known = {str(choice).casefold(): str(choice) for choice in choices}
    close = get_close_matches(str(word).casefold(), known, n=1)
    if close:
        return f"Did you mean {known[close[0]]!r}?"
    return f"Choose from {listing(known.values(), most=16)}." if known else "There are none to choose from."
