"""Forecasts from an asset's own past mean. An asset without the whole lookback gets no view."""

from blresearch.components import component
from blresearch.data.market import History
from blresearch.errors import ConfigError
from blresearch.spans import EXPANDING, Offset, Span, Window, default_window, to_bars
from blresearch.views.forecasts.base import BuiltInForecaster
from blresearch.views.forecasts.views import Views


@component
class HistoricalMean(BuiltInForecaster):
    """The annualised mean excess return over `window`: by default 3 years of daily bars, else 5."""

    window: Window | None = None

    def warmup(self, periods_per_year: float) -> int:
        fixed = None if self.window == EXPANDING else self.window
        return to_bars(fixed or default_window(periods_per_year), periods_per_year)

    def views(self, history: History) -> Views:
        bars = self.warmup(history.periods_per_year)
        if self.window != EXPANDING:
            return Views(history.mean(bars))
        mean = history.mean_since_listing()
        mean[history.age < bars] = float("nan")
        return Views(mean)


@component
class Momentum(BuiltInForecaster):
    """The annualised mean excess return over the last `lookback`, without the latest `skip`."""

    lookback: Span = "12m"
    skip: Offset = "1m"

    def warmup(self, periods_per_year: float) -> int:
        bars = to_bars(self.lookback, periods_per_year)
        if to_bars(self.skip, periods_per_year) >= bars:
            raise ConfigError(
                f"{type(self).__name__} skips {self.skip}, which leaves nothing of its lookback of "
                f"{self.lookback}. Lengthen lookback, or set skip=0."
            )
        return bars

    def views(self, history: History) -> Views:
        return Views(history.mean(self.warmup(history.periods_per_year), history.bars(self.skip)))


@component
class Reversal(Momentum):
    """Minus the annualised mean excess return over the last `lookback`, without the latest `skip`."""

    lookback: Span = "1m"
    skip: Offset = 0

    def views(self, history: History) -> Views:
        return Views(-super().views(history).values)
