"""Waiting for holding periods to end."""

from collections import deque
from typing import Generic, NamedTuple, TypeVar

from blresearch.context import DecisionContext
from blresearch.core.arrays import Array
from blresearch.market import History

T = TypeVar("T")


class Period(NamedTuple):
    """The excess returns of all of the market's assets from one trade to the next."""

    returns: Array
    """Compounded."""
    bars: Array
    """Bar by asset."""


class Periods(Generic[T]):
    """Keeps what was decided on each date until the return that it earned is known.

    A decision earns from its own trade to the next decision's trade, so with a lag its result is not
    yet known at the next decision.
    """

    def __init__(self, lag: int) -> None:
        self._lag = lag
        self._open: deque[tuple[int, T]] = deque()

    def ended(self, context: DecisionContext) -> list[tuple[T, Period]]:
        """Each period that has newly ended, after the record that it was opened with."""
        history, ended = context.history, []
        while self._open:
            stop = (self._open[1][0] if len(self._open) > 1 else history.row) + self._lag
            if stop > history.row:
                break
            row, record = self._open.popleft()
            start = row + self._lag
            ended.append((record, context.shared(_period, history, start, stop)))
        return ended

    def open(self, row: int, record: T) -> None:
        """Start the period of the decision on `row`. Call it for every date, after that date's `ended`."""
        self._open.append((row, record))


def _period(history: History, start: int, stop: int) -> Period:
    bars = history.window(history.row - start)[: stop - start]
    return Period(bars[0] if len(bars) == 1 else history.period_excess(start, stop), bars)
