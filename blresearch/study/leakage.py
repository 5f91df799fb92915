"""Forecasts and signals that fit the coming returns better than any honest one does."""

from collections.abc import Iterator

import numpy as np
import pandas as pd

from blresearch.arrays import Array, Positions
from blresearch.backtest.plan import Plan
from blresearch.backtest.stores import Store
from blresearch.spans import to_bars
from blresearch.views.information import Mean
from blresearch.views.ranks import Ordering, cosines

_MONTH = 1 / 12
_FEWEST = 6


def too_good(plan: Plan, store: Store) -> Iterator[tuple[str, int | None, str]]:
    """For each suspect: its name, its number if it is a model, and the evidence."""
    panel, rows = plan.panel, plan.setup.rows
    outcomes = list(_outcomes(plan))
    for number, name in enumerate(plan.setup.names):
        if evidence := _evidence(_bets(plan, store, number), outcomes):
            yield name, number, evidence
    for name, values in panel.signals.items():
        by_asset = panel.signal_columns[name].equals(panel.assets.index)
        tables = [values[rows]] if by_asset else [column[:, None] for column in values[rows].T]
        for table in tables:
            if evidence := _evidence(np.where(panel.tradable[rows], table, np.nan), outcomes):
                yield f"signal {name!r}", None, evidence
                break


def _outcomes(plan: Plan) -> Iterator[tuple[str, float, Array]]:
    """For several stretches: the years by which an IC is judged, and each asset's return after each date."""
    panel, rows, lag = plan.panel, plan.setup.rows, plan.setup.trading.lag
    last = len(panel.days) - 1
    following = np.append(rows[1:], last)
    quarter, year = (to_bars(span, panel.periods_per_year) for span in ("3m", "1y"))
    stretches: dict[str, tuple[Positions, Positions, float]] = {
        "the next bar": (rows, rows + 1, _MONTH),
        "the holding period": (rows + lag, following + lag, _MONTH),
        "the bar after the trade": (rows + lag, rows + lag + 1, _MONTH),
        "the next quarter": (rows, rows + quarter, 0.25),
        "the next year": (rows, rows + year, 1.0),
    }
    for name, (starts, stops, years) in stretches.items():
        returns, reached = np.full((len(rows), len(panel.assets)), np.nan), 0
        for at in np.flatnonzero((starts < stops) & (stops <= last)):
            if starts[at] >= reached:  # Overlapping stretches would pass for more evidence than they are.
                returns[at], reached = panel.period_excess(starts[at], stops[at]), stops[at]
        yield name, years, np.where(panel.tradable[rows], returns, np.nan)


def _bets(plan: Plan, store: Store, model: int) -> Array:
    """A model's views as calendar date by asset. A view on a portfolio is spread over its holdings."""
    bets = np.full((len(plan.setup.rows), len(plan.panel.assets)), np.nan)
    for bet, row in zip(bets, plan.setup.rows.tolist(), strict=True):
        views = store.forecasts.get(model, {}).get(row)
        if views is not None and views.picks is None:
            bet[:] = views.values
        elif views is not None and views.picks is not None:
            bet[:] = np.where(views.picks.any(axis=0), np.nan_to_num(views.values) @ views.picks, np.nan)
    return bets


def _evidence(values: Array, outcomes: list[tuple[str, float, Array]]) -> str | None:
    for stretch, years, returns in outcomes:
        known = ~np.isnan(values) & ~np.isnan(returns)
        forecast, realised = (pd.DataFrame(np.where(known, each, np.nan)) for each in (values, returns))
        across = _correlations(forecast, realised)
        timing = _correlations(*(each.mean(axis=1).to_frame().T for each in (forecast, realised)))
        tests = []
        if len(across) >= _FEWEST:
            tests.append(("across assets", across.mean(), across.std(ddof=1) / np.sqrt(len(across))))
        if (dates := int(np.count_nonzero(known.any(axis=1)))) >= _FEWEST and len(timing):
            tests.append(("through time", timing[0], 1 / np.sqrt(dates - 1)))
        for direction, correlation, error in tests:
            if Mean(correlation, error, dates).too_good(years):
                return (
                    f"Its rank correlation {direction} with the returns of {stretch} is {correlation:.2f}, "
                    "which is too good to be true. Check that each value is dated by when it was known."
                )
    return None


def _correlations(first: pd.DataFrame, second: pd.DataFrame) -> Array:
    """The rank correlation within each row, where there is one."""
    found = cosines(*(Ordering(each.to_numpy()).ranks() for each in (first, second)))
    return found[~np.isnan(found)]
