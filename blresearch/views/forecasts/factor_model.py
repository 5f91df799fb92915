"""Expected returns from exposures to factors."""

from functools import partial
from typing import Annotated, Any

import numpy as np
import pandas as pd
from pydantic import Field

from blresearch.core.arrays import Array
from blresearch.core.components import AssetValues, component
from blresearch.core.errors import ConfigError, DataError, listing
from blresearch.core.spans import EXPANDING, Span, Window, default_window, to_bars
from blresearch.core.units import check_decimal
from blresearch.io import TableInput, read_returns
from blresearch.io.file import kept_until_changed
from blresearch.market import History, Panel
from blresearch.views.forecasts.base import BuiltInForecaster
from blresearch.views.forecasts.views import Views

_PERIODS = {52: "W", 12: "M", 4: "Q", 1: "Y"}
_CASH = "rf"
_COVERAGE = 0.9  # Of the window's bars. Vendors keep slightly different holidays.


@component
class FactorModel(BuiltInForecaster):
    """Each asset's betas times the factors' annual premia. It may stand as the prior.

    With neither `factors` nor `signal` it is the CAPM: on the cap-weighted market if there are caps, and
    else on the average asset.

    Parameters
    ----------
    factors : DataFrame, path or File, optional
        The factors' excess returns per bar, date by factor. A column named RF is left out.
    signal : str, optional
        In place of `factors`, the signal of the market that holds them.
    premia : float or dict, optional
        The annual excess return of the one factor, or of each by name, as decimals.
    window : span, optional
        The time over which betas are measured: by default 3 years of daily bars, and 5 of coarser ones.
    premium_window : span or "expanding"
        Without `premia`, they are the factors' means over this time.
    min_history : span, optional
        An asset this old gets betas from the returns that it has. By default it needs the whole window.

    References
    ----------
    Sharpe (1964), "Capital Asset Prices"; Ross (1976), "The Arbitrage Theory of Capital Asset Pricing".

    Examples
    --------
    >>> import blresearch as bl
    >>> market = bl.Simulated(assets=4, years=8, frequency="monthly").load()
    >>> bool(bl.FactorModel(premia=0.05).forecast(market.history()).between(0, 0.1).all())
    True
    """

    factors: TableInput | None = None
    signal: str | None = None
    premia: Annotated[float | AssetValues | None, Field(union_mode="left_to_right")] = None
    window: Span | None = None
    premium_window: Window = EXPANDING
    min_history: Span | None = None

    def __post_init__(self) -> None:
        if self.factors is not None and self.signal is not None:
            raise ConfigError("give factors or signal, not both.")
        if self.premia is not None and self.premium_window != EXPANDING:
            raise ConfigError("give premia or premium_window, not both.")
        premia = list(self.premia.values()) if isinstance(self.premia, dict) else self.premia
        check_decimal("each of premia", premia)

    def _bars(self, periods_per_year: float) -> int:
        return to_bars(self.window or default_window(periods_per_year), periods_per_year)

    def history_bars(self, periods_per_year: float) -> int:
        return to_bars(self.min_history or self._bars(periods_per_year), periods_per_year)

    def first_row(self, panel: Panel) -> int:
        known = ~np.isnan(self._returns(History(panel, len(panel.days) - 1))[0]).any(axis=1)
        if not known.any():
            raise DataError("The factor returns share no date with the market. Check their dates.")
        return int(known.argmax()) + self.history_bars(panel.periods_per_year) - 1

    def views(self, history: History) -> Views:
        factors, names = self._returns(history)
        window, fewest = (
            history.window(self._bars(history.periods_per_year)),
            self.history_bars(history.periods_per_year),
        )
        if fewest < len(names) + 2:
            raise ConfigError(f"{len(names)} factors need more than {fewest} bars. Lengthen the window.")
        premia, ages = self._premia(factors, names, history), np.minimum(history.age, len(window))
        values = np.full(len(ages), np.nan)
        for age in np.unique(ages[ages >= fewest]):
            known = ~np.isnan(factors[-age:].sum(axis=1))
            if known.mean() < _COVERAGE:
                raise DataError(
                    f"The factors have returns on only {known.sum()} of the last {age} bars. Give them "
                    "for the whole study, at least as often as the market's bars."
                )
            centred = np.where(known[:, None], factors[-age:] - factors[-age:][known].mean(axis=0), 0.0)
            # The betas times the premia are one weighted sum of each asset's returns.
            expected = np.linalg.lstsq(centred.T, premia)[0] @ window[-age:]
            values[ages == age] = expected[ages == age]
        return Views(values)

    def _premia(self, factors: Array, names: list[str], history: History) -> Array:
        if self.premia is None:
            first = 0 if self.premium_window == EXPANDING else -history.bars(self.premium_window)
            return history.periods_per_year * np.nanmean(factors[first:], axis=0)
        given = self.premia if isinstance(self.premia, dict) else {names[0]: self.premia}
        if set(given) != set(names):
            raise ConfigError(f"premia must give a number for each of the factors, {listing(names)}.")
        return np.array([given[name] for name in names])

    def _returns(self, history: History) -> tuple[Array, list[str]]:
        """Each factor's return on every bar so far, NaN where unknown, and the factors' names."""
        values: Any
        if self.signal is not None:
            values, columns = history.past.signal(self.signal)
        elif self.factors is not None:
            values, columns = self._on_bars(history), self._table(history).columns
        else:
            return _market_returns(history)[:, None], ["market"]
        kept = [str(name).casefold() != _CASH for name in columns]
        return values[:, kept], [str(name) for name in columns[kept]]

    def _table(self, history: History) -> pd.DataFrame:
        read = partial(kept_until_changed, self, [self.factors], lambda: read_returns(self.factors))
        return history.remember(("factor returns", self), read)

    def _on_bars(self, history: History) -> Array:
        """Coarse bars take the returns of their week, month, quarter or year, compounded if finer."""
        dates, period = history.past.dates, _PERIODS.get(int(history.periods_per_year))
        given = self._table(history)
        if period is None:
            return given.reindex(dates).to_numpy()
        table: Any = history.remember(
            self, lambda: (1 + given).groupby(given.index.to_period(period)).prod(min_count=1) - 1
        )
        return table.reindex(dates.to_period(period)).to_numpy()


def _market_returns(history: History) -> Array:
    """The excess return on each bar of the assets that were tradable on the one before, at their caps."""
    past = history.past
    known = history.memo.get("market returns", np.array([np.nan]))
    if len(known) <= history.row:
        rows = slice(len(known) - 1, history.row)
        weights = past.tradable[rows] * (1.0 if past.caps is None else np.nan_to_num(past.caps[rows]))
        totals = weights.sum(axis=1)
        fresh = np.vecdot(weights, past.excess[len(known) :]) / np.where(totals > 0, totals, np.nan)
        known = history.memo["market returns"] = np.concatenate([known, fresh])
    return known[: history.row + 1]
