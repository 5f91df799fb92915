"""Forecasts and signals that fit the coming returns better than any honest one does."""

from collections.abc import Iterator

import numpy as np

from blresearch.backtest.plan import Plan
from blresearch.backtest.stores import Store
from blresearch.core.arrays import Positions
from blresearch.core.spans import to_bars
from blresearch.results.skill import ForecastHistory, ForecastScores, ForwardReturns
from blresearch.views.forecasts.views import Views

_MONTH = 1 / 12


def too_good(plan: Plan, store: Store) -> Iterator[tuple[str, int | None, str]]:
    """For each suspect: its name, its number if it is a model, and the evidence."""
    panel, rows = plan.panel, plan.setup.rows
    outcomes = dict(_outcomes(plan))

    def evidence_against(forecasts: list[Views | None]) -> str | None:
        bets = ForecastScores(
            ForecastHistory(forecasts, panel.tradable[rows]), 1 / plan.setup.trading.holding_years
        )
        return _evidence(bets, outcomes)

    for number, name in enumerate(plan.setup.names):
        made = store.forecasts.get(number, {})
        if evidence := evidence_against([made.get(row) for row in rows.tolist()]):
            yield name, number, evidence
    for name, values in panel.signals.items():
        by_asset = panel.signal_columns[name].equals(panel.assets.index)
        tables = [values[rows]] if by_asset else [column[:, None] for column in values[rows].T]
        for table in tables:
            spread = np.broadcast_to(table, (len(rows), len(panel.assets)))
            if evidence := evidence_against([Views(each) for each in spread]):
                yield f"signal {name!r}", None, evidence
                break


def _outcomes(plan: Plan) -> Iterator[tuple[str, ForwardReturns]]:
    """For several stretches: each asset's return after each date, and the years by which an IC is judged."""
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
        yield name, ForwardReturns(np.where(panel.tradable[rows], returns, np.nan), years)


def _evidence(bets: ForecastScores, outcomes: dict[str, ForwardReturns]) -> str | None:
    for stretch, returns in outcomes.items():
        for part in bets.skill(returns).parts.values():
            if bets.too_good(part, returns.years):
                direction = "across assets" if part.kind == "selection" else "through time"
                return (
                    f"Its rank correlation {direction} with the returns of {stretch} is "
                    f"{part.mean.value:.2f}, which is too good to be true. Check that each value is dated by "
                    "when it was known."
                )
    return None
