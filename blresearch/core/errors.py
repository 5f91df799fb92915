"""The errors that blresearch raises. Each message names the cause and a remedy."""

import copy
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from difflib import get_close_matches
from typing import Any, Self


class Error(Exception):
    """Base of every error that blresearch raises on purpose."""

    result: Any = None
    """When some strategies of a study fail, the `Result` of those that finished."""
    places: tuple[str, ...] = ()
    """Where it happened, from the outside in, such as a file and then a strategy. They lead the message."""
    advice: str = ""
    """What a caller knows to add after the message."""

    def __str__(self) -> str:
        return ": ".join([*self.places, super().__str__()]) + self.advice

    def at(self, place: str, instead_of: str | None = None) -> Self:
        """This error as seen from further out. An inner place that users do not know can be left out."""
        return self._with(places=(place, *(each for each in self.places if each != instead_of)))

    def advising(self, advice: str) -> Self:
        """This error with more text at its end, such as a further remedy."""
        return self._with(advice=self.advice + advice)

    def _with(self, **changes: object) -> Self:
        other = copy.copy(self)
        vars(other).update(changes)
        other.__cause__ = self.__cause__
        return other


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


@contextmanager
def within(place: str, instead_of: str | None = None) -> Iterator[None]:
    """Name `place` in any of our errors from this block. See `Error.at`."""
    try:
        yield
    except Error as error:
        raise error.at(place, instead_of) from error.__cause__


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
