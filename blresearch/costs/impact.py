"""Market impact by the square-root law, from each asset's recent volatility and traded value."""

from dataclasses import dataclass

import numpy as np

from blresearch.arrays import Array
from blresearch.data.market import Panel
from blresearch.errors import DataError
from blresearch.spans import is_daily, to_bars

_WINDOW = "3m"
_FEWEST_BARS = 12  # In the window of volatility, however coarse the bars.
_FEWEST_RETURNS = 5
_TRADING_DAYS = 252
# An asset that lacks a figure is taken to be as hard to trade as the worst tenth of those that have one.
_CAUTION = 0.1


@dataclass(frozen=True)
class MarketImpact:
    """Trading the share z of wealth costs `scale` · σ · √(capital / V) · |z|^1.5 of wealth.

    σ is the asset's daily volatility and V its usual daily traded value. See Boyd and others (2017),
    "Multi-Period Trading via Convex Optimization", section 2.3.
    """

    scale: float

    def coefficients(self, panel: Panel, row: int, traded_value: Array) -> Array:
        """Each asset's coefficient on |z|^1.5, given its daily traded value as a share of capital."""
        return self.scale * daily_volatility(panel, row) / np.sqrt(traded_value)

    def first_row(self, panel: Panel) -> int:
        """The first row on which any asset has a volatility."""
        rows = range(len(panel.days))
        return next((row for row in rows if panel.age[row].max() >= _FEWEST_RETURNS), len(rows))


def daily_volatility(panel: Panel, row: int) -> Array:
    """The root mean square of each asset's excess returns in the window that ends on `row`, for one day."""
    bars = max(to_bars(_WINDOW, panel.periods_per_year), _FEWEST_BARS)
    window = panel.excess[max(row + 1 - bars, 0) : row + 1]
    counts = np.minimum(panel.age[row], len(window))
    squares = np.einsum("ij,ij->j", window, window)
    young = np.flatnonzero((counts < len(window)) & (counts > 0))
    own = np.arange(len(window), 0, -1)[:, None] <= counts[young]
    squares[young] = np.square(window[:, young]).sum(axis=0, where=own)
    volatility = np.sqrt(squares / np.maximum(counts, 1) / _days_in_a_bar(panel))
    known = counts >= min(_FEWEST_RETURNS, max(counts.max(), 1))
    if known.all() or not known.any():
        return volatility
    return np.where(known, volatility, np.quantile(volatility[known], 1 - _CAUTION))


def usual_traded_value(panel: Panel, row: int) -> Array:
    """Each asset's mean daily traded value over three months. Blanks are left out, and zeros count."""
    assert panel.volumes is not None
    window = panel.volumes[max(row + 1 - to_bars(_WINDOW, panel.periods_per_year), 0) : row + 1]
    traded = np.where(panel.priced[row] | panel.observed[row], window.sum(axis=0), 0).astype(float) / len(
        window
    )
    holed = np.flatnonzero(np.isnan(traded))
    some = window[:, holed]
    traded[holed] = np.nansum(some, axis=0) / np.maximum(np.count_nonzero(some == some, axis=0), 1)
    known = traded > 0
    if not known.any() and not panel.priced[row].any():  # Nothing can trade, so any figure will do.
        return np.ones(len(traded))
    if not known.any():
        raise DataError(
            f"No asset has a volume in the three months to {panel.day(row)}, so the cost of trading is not "
            "known. Update the volumes, or end the study earlier."
        )
    if not known.all():
        traded[~known] = np.quantile(traded[known], _CAUTION)
    return traded / _days_in_a_bar(panel)


def first_volume(panel: Panel) -> int:
    """The first row on which most of the universe has a volume."""
    assert panel.volumes is not None
    for row, (volumes, tradable) in enumerate(zip(panel.volumes, panel.tradable, strict=True)):
        if 2 * np.count_nonzero(volumes[tradable] > 0) > np.count_nonzero(tradable):
            return row
    raise DataError("capital needs volumes for most assets, and on no date does the market have them.")


def _days_in_a_bar(panel: Panel) -> float:
    return 1.0 if is_daily(panel.periods_per_year) else _TRADING_DAYS / panel.periods_per_year
