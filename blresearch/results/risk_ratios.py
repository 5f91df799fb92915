"""Realised over claimed risk: whether a strategy's risk model, and so its limits on risk, can be believed."""

import numpy as np
import pandas as pd
import pyarrow as pa

from blresearch.arrays import Array
from blresearch.backtest.record import BacktestRecord
from blresearch.results.run import Run
from blresearch.results.schemas import from_rows

FAR_FROM_ONE = "Realised over claimed risk, where it is far from 1"
_FAR = 1.15
_NO_RISK = 1e-6  # A strategy that holds its benchmark claims a tracking error of rounding.


def risk_by_period(run: Run, backtest: BacktestRecord) -> dict[str, tuple[Array, Array]]:
    """The claimed and the realised "volatility" for each decision; and "tracking_error", with a benchmark."""
    net, benchmark = backtest.account.returns, backtest.benchmark_returns

    def realised(returns: Array) -> Array:
        # Around zero, not the period's mean, so that a holding period of one bar has a figure too.
        variances = run.by_period(np.add, returns**2) / run.by_period(np.add, np.ones(len(returns)))
        volatilities = np.full(len(backtest.weights), np.nan)
        volatilities[: len(variances)] = np.sqrt(run.panel.periods_per_year * variances)
        return volatilities

    excess = net - run.panel.cash[run.first : run.first + len(net)]
    pairs = {"volatility": (backtest.claimed_volatility, realised(excess))}
    if backtest.claimed_tracking_error is not None and benchmark is not None:
        pairs["tracking_error"] = (
            backtest.claimed_tracking_error,
            realised(net[: len(benchmark)] - benchmark[: len(net)]),
        )
    return pairs


def risk_ratios(run: Run, name: str, backtest: BacktestRecord) -> pa.Table:
    """Root mean squares over the holding periods for which the strategy claimed some risk."""
    row: dict[str, object] = {"strategy": name}
    for kind, pair in risk_by_period(run, backtest).items():
        if (known := (pair[0] > _NO_RISK) & np.isfinite(pair[1])).any():
            claimed, realised = (float(np.sqrt(np.mean(each[known] ** 2))) for each in pair)
            row |= {
                f"claimed_{kind}": claimed,
                f"realised_{kind}": realised,
                f"{kind}_ratio": realised / claimed,
            }
    return from_rows("risk_ratios", [row])


def far_from_one(ratios: pd.DataFrame, bars: int) -> pd.DataFrame:
    """The strategies with a ratio that is 15% or more from 1, and too far for chance in so many bars."""
    distances = np.abs(np.log(ratios[["volatility_ratio", "tracking_error_ratio"]].clip(lower=1e-9)))
    # A sample volatility of n normal returns has a relative error of 1 / √(2n).
    return ratios[(distances > max(np.log(_FAR), 2 / np.sqrt(2 * max(bars, 1)))).any(axis=1)]
