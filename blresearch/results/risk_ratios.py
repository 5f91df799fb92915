"""Realised over claimed risk: whether a strategy's risk model, and so its limits on risk, can be believed."""

from typing import TypeVar

import numpy as np
import pandas as pd
import pyarrow as pa

from blresearch.backtest.record import BacktestRecord
from blresearch.core.arrays import Array
from blresearch.results.measures import volatility
from blresearch.results.performance import fitted
from blresearch.results.run import Run
from blresearch.results.schemas import from_rows

NO_CLAIM = 1e-6  # A strategy that holds its benchmark claims a tracking error of rounding.
_Risk = TypeVar("_Risk", float, pd.Series)


def risk_by_period(run: Run, backtest: BacktestRecord) -> dict[str, Array]:
    """The columns of `diagnostics` on risk: what each decision claimed, and what followed it."""
    net, periods = backtest.account.returns, run.panel.periods_per_year
    bars = run.by_period(np.add, np.ones(len(net)))

    def annualised(deviations: Array, divisors: Array) -> Array:
        variances = run.by_period(np.add, deviations**2) / np.where(divisors > 0, divisors, np.nan)
        return fitted(np.sqrt(periods * variances), len(backtest.weights))

    columns = {"rms_excess_return": annualised(net - run.panel.cash[run.first : run.first + len(net)], bars)}
    for kind, (claims, returns) in _claims_and_returns(backtest).items():
        means = np.repeat(run.by_period(np.add, returns) / bars, bars.astype(int))
        columns |= {f"claimed_{kind}": claims, f"realised_{kind}": annualised(returns - means, bars - 1)}
        if kind == "tracking_error":
            columns["rms_active_return"] = annualised(returns, bars)
    return columns


def risk_ratios(run: Run, name: str, backtest: BacktestRecord) -> pa.Table:
    """The whole history's realised risk, beside the root mean square of its holding periods' claims."""
    row = dict[str, object](strategy=name)
    for kind, (claims, returns) in _claims_and_returns(backtest).items():
        claims = claims[: len(run.by_period(np.add, returns))]
        claims = claims[np.isfinite(claims)]
        if len(claims) and (claimed := np.sqrt(np.mean(claims**2))) > NO_CLAIM:
            row |= ratio_columns(kind, claimed, volatility(returns, run.panel.periods_per_year))
    return from_rows("risk_ratios", [row])


def _claims_and_returns(backtest: BacktestRecord) -> dict[str, tuple[Array, Array]]:
    """For each kind of risk that was claimed: each decision's claim, and the returns that it was about."""
    net, benchmark = backtest.account.returns, backtest.benchmark_returns
    pairs = {"volatility": (backtest.claimed_volatility, net)}
    if backtest.claimed_tracking_error is not None and benchmark is not None:
        pairs["tracking_error"] = (backtest.claimed_tracking_error, net - fitted(benchmark, len(net)))
    return pairs


def ratio_columns(kind: str, claimed: _Risk, realised: _Risk) -> dict[str, _Risk]:
    """The three columns of one kind of risk."""
    return {f"claimed_{kind}": claimed, f"realised_{kind}": realised, f"{kind}_ratio": realised / claimed}
