"""Market impact by the square-root law, from each asset's recent volatility and traded value."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from blresearch.core.arrays import Array, Mask
from blresearch.core.errors import DataError
from blresearch.core.spans import is_daily, to_bars
from blresearch.market import Panel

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


def usual_traded_value(panel: Panel, row: int) -> tuple[Array, Mask]:
    """Each asset's mean daily traded value over three months, and whether its volumes there are all zero.

    Blanks are left out, and zeros count. An asset with no trade in those months still gets a value above
    zero, by which a trade that must be made is costed: its mean since it last traded, or the value of the
    worst tenth of the others if that is lower.
    """
    assert panel.volumes is not None
    window = panel.volumes[max(row + 1 - to_bars(_WINDOW, panel.periods_per_year), 0) : row + 1]
    listed = panel.priced[row] | panel.observed[row]
    traded = np.where(listed, window.sum(axis=0), 0).astype(float) / len(window)
    holed = np.flatnonzero(np.isnan(traded))
    some = window[:, holed]
    traded[holed] = np.nansum(some, axis=0) / np.maximum(np.count_nonzero(some == some, axis=0), 1)
    known = traded > 0
    if not known.any() and not panel.priced[row].any():  # Nothing can trade, so any figure will do.
        return np.ones(len(traded)), known
    if not known.any():
        raise DataError(
            f"No asset has a volume in the three months to {panel.day(row)}, so the cost of trading is not "
            "known. Update the volumes, or end the study earlier."
        )
    stopped = np.zeros(len(traded), bool)
    if not known.all():
        traded[~known] = np.quantile(traded[known], _CAUTION)
        quiet = np.flatnonzero(listed & ~known)
        stopped[quiet] = (window[:, quiet] == 0).any(axis=0)
        traded[quiet] = np.fmin(traded[quiet], _since_last_trade(panel.volumes[: row + 1, quiet]))
    return traded / _days_in_a_bar(panel), stopped


def _since_last_trade(volumes: NDArray[np.float32]) -> Array:
    """Each column's mean from its last value above zero, without the blanks; NaN if it has no such value."""
    latest = volumes[::-1]
    ago, columns = (latest > 0).argmax(axis=0), np.arange(volumes.shape[1])
    zeros = np.count_nonzero((latest == 0) & (np.arange(len(latest))[:, None] < ago), axis=0)
    return np.where(latest[ago, columns] > 0, latest[ago, columns] / (1 + zeros), np.nan)


def first_volume(panel: Panel) -> int:
    """The first row on which most of the universe has a volume."""
    assert panel.volumes is not None
    for row, (volumes, tradable) in enumerate(zip(panel.volumes, panel.tradable, strict=True)):
        if 2 * np.count_nonzero(volumes[tradable] > 0) > np.count_nonzero(tradable):
            return row
    raise DataError("capital needs volumes for most assets, and on no date does the market have them.")


def _days_in_a_bar(panel: Panel) -> float:
    return 1.0 if is_daily(panel.periods_per_year) else _TRADING_DAYS / panel.periods_per_year
