"""The contract of a covariance estimator."""

from abc import ABC, abstractmethod
from dataclasses import field

from blresearch.components import component
from blresearch.errors import ConfigError
from blresearch.risk.covariance import Risk
from blresearch.risk.moments import Moments
from blresearch.spans import EXPANDING, Span, Window, default_window, to_bars

_FEWEST_BARS = 3


@component
class Estimator(ABC):
    """Estimates an annualised covariance from a window of excess returns.

    `window` defaults to 3 years of daily bars or 5 of coarser ones. An asset is eligible once it has the
    whole window, or `min_history`. An "expanding" window asks for the default window as its minimum.
    """

    window: Window | None = None
    min_history: Span | None = field(default=None, kw_only=True)

    @abstractmethod
    def estimate(self, moments: Moments, periods_per_year: float) -> Risk:
        """The covariance of a complete window."""

    def decay(self, periods_per_year: float) -> float:
        """The weight of each bar relative to the next."""
        return 1.0

    def longest(self, periods_per_year: float) -> int | None:
        """The window in bars; None if it expands."""
        if self.window == EXPANDING:
            return None
        return to_bars(self.window or default_window(periods_per_year), periods_per_year)

    def shortest(self, periods_per_year: float) -> int:
        """The number of returns that makes an asset eligible."""
        longest = self.longest(periods_per_year)
        bars = to_bars(self.min_history or longest or default_window(periods_per_year), periods_per_year)
        if longest is not None and bars > longest:
            raise ConfigError(f"min_history is {bars} bars, longer than the window of {longest}. Shorten it.")
        if bars < _FEWEST_BARS:
            raise ConfigError(
                f"A covariance needs {_FEWEST_BARS} bars or more, not {bars}. Use a longer window."
            )
        return bars
