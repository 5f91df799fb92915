"""The one way in which users' objects are run: forecasters, risk models, benchmarks and policies.

A strategy's settings keep the object as it was given. Before a run it is wrapped in an `Adapter`, which has
the interface of the built-in classes of its kind, so that no other code asks whose object it has.
"""

import copy
from collections.abc import Hashable, Iterator
from contextlib import contextmanager
from dataclasses import FrozenInstanceError
from typing import Any, ClassVar, Self, TypeVar

from blresearch.core.components import component, is_component, label
from blresearch.core.errors import ConfigError, Error, EstimationError
from blresearch.core.spans import to_bars
from blresearch.market import History, Panel
from blresearch.market.panel import row_after

T = TypeVar("T")


@component
class Adapter:
    """Base of the classes that present a user's `own` object as one of ours. They go by its name."""

    own: Any
    method: ClassVar[str]
    """The one method of its protocol."""
    failed: ClassVar[str]
    """How the message of a failure starts. It may hold {name} and {date}."""
    failure: ClassVar[type[Error]] = EstimationError

    @property
    def name(self) -> str:
        return label(self.own)

    def warmup(self, periods_per_year: float) -> int:
        """The bars of returns that must pass before the first call."""
        return stated_warmup(self.own, periods_per_year)

    def first_row(self, panel: Panel) -> int:
        return row_after(panel, self.warmup(panel.periods_per_year))

    def keeps_state(self) -> bool:
        """Whether the user's object may remember earlier dates, as any that is not frozen may."""
        return not is_component(self.own)

    def fresh(self) -> Self:
        """This adapter, around a copy of the user's object if that may keep state."""
        return fresh_copy(self, self.name) if self.keeps_state() else self

    @contextmanager
    def answer(self, history: History, *arguments: object, owner: Hashable = None) -> Iterator[Any]:
        """What the user's method returns, given a history that holds no later row.

        Read the answer inside the block: an error there, as in the method, then names the user's object.
        Equal adapters share one `history.memo`, unless each gives an `owner` for it.
        """
        try:
            yield getattr(self.own, self.method)(history.sealed(owner or self), *arguments)
        except Exception as error:
            what = self.failed.format(name=self.name, date=history.date)
            raise self.failure(f"{what} {cause_of(error)}") from error


def implements(value: object, method: str) -> bool:
    """Whether `value` is an instance with the one method of a protocol."""
    return not isinstance(value, type) and callable(getattr(value, method, None))


@contextmanager
def reported_as(kind: type[Error], what: str) -> Iterator[None]:
    """Turn whatever a user's code raises into one of our errors, which starts with `what`."""
    try:
        yield
    except Exception as error:
        raise kind(f"{what} {cause_of(error)}") from error


def cause_of(error: Exception) -> str:
    """What went wrong in a user's code, in words."""
    cause = str(error) if isinstance(error, Error) else f"{type(error).__name__}: {error}"
    if isinstance(error, FrozenInstanceError):
        cause += ". A component is frozen: keep fitted models in history.memo, or leave @component off."
    return cause


def stated_warmup(own: object, periods_per_year: float, default: int | str = 0) -> int:
    """The bars of history that a user's object asks for with its attribute `warmup`."""
    warmup = getattr(own, "warmup", None) or default
    if not isinstance(warmup, int | str):
        raise ConfigError(f"The warmup of {label(own)} must be a span, such as warmup = '12m'.")
    return to_bars(warmup, periods_per_year)


def fresh_copy(own: T, name: str, kind: type[Error] = ConfigError) -> T:
    """A copy of a user's object that may keep state, so that one run never starts from the end of another."""
    with reported_as(kind, f"{name} cannot be copied. Make it a frozen @component."):
        return copy.deepcopy(own)
