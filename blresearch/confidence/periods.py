"""Waiting for holding periods to end."""

from collections import deque
from typing import Generic, TypeVar

from blresearch.market import Moment
from blresearch.numerics import Array

T = TypeVar("T")


class Periods(Generic[T]):
    """Keeps what was decided on each date until the return that it earned is known.

    A decision earns from its own trade to the next decision's trade, so with a lag its result is not
    yet known at the next decision.
    """

    def __init__(self, lag: int) -> None:
        self._lag = lag
        self._open: deque[tuple[int, T]] = deque()

    def ended(self, moment: Moment) -> list[tuple[T, Array, float]]:
        """For each period that has newly ended: its record, every asset's excess return, and its years."""
        history, ended = moment.history, []
        while self._open:
            stop = (self._open[1][0] if len(self._open) > 1 else history.row) + self._lag
            if stop > history.row:
                break
            row, record = self._open.popleft()
            start = row + self._lag
            returns = moment.shared(("period", start, stop), history.period_excess, start, stop)
            ended.append((record, returns, (stop - start) / history.periods_per_year))
        return ended

    def open(self, moment: Moment, record: T) -> None:
        """Start today's period. Call it on every date, after `ended`."""
        self._open.append((moment.history.row, record))
