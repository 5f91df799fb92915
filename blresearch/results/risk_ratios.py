"""Realised over claimed risk: whether a strategy's risk model, and so its limits on risk, can be believed."""

from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
import pyarrow as pa

from blresearch.arrays import Array
from blresearch.backtest.record import BacktestRecord
from blresearch.results.measures import volatility
from blresearch.results.performance import fitted
from blresearch.results.run import Run
from blresearch.results.schemas import from_rows

if TYPE_CHECKING:
    from blresearch.results.record import Record

NOTABLE = "Realised over claimed risk, where it is far from 1 or a limit was exceeded"
_DECIMALS = {"volatility": 3, "tracking_error": 4}
"""The kinds of risk, and the decimals to which each is shown."""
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
    """The whole history's realised risk, beside the root mean square of its holding periods' claims."""
    net, row = backtest.account.returns, dict[str, object](strategy=name)
    returns = {"volatility": net, "tracking_error": net - fitted(backtest.benchmark_returns, len(net))}
    for kind, (claims, by_period) in risk_by_period(run, backtest).items():
        claims = claims[np.isfinite(claims) & np.isfinite(by_period)]
        if len(claims) and (claimed := np.sqrt(np.mean(claims**2))) > _NO_RISK:
            row |= _columns(kind, claimed, volatility(returns[kind], run.panel.periods_per_year))
    return from_rows("risk_ratios", [row])


def risk_table(record: "Record") -> pd.DataFrame:
    """By strategy: the table `risk_ratios`, the limits on risk, and the benchmark that they refer to."""
    summary, study = record.summary(), record.manifest["study"]
    table = record.table("risk_ratios").set_index("strategy")
    if table.empty or (table.realised_volatility - summary.volatility).abs().max() > 1e-12:
        table = _restated(record).reindex(columns=table.columns)
    for limit in (f"max_{kind}" for kind in _DECIMALS):
        limits = {name: _constraints(settings).get(limit) for name, settings in study["strategies"].items()}
        table[limit] = pd.Series(limits, dtype=float)
    # Limits and claims refer to a strategy's own benchmark, even if the study measures it against another.
    own = pd.Series({name: outline["benchmark"] for name, outline in record.manifest["strategies"].items()})
    alike = (table.realised_tracking_error - summary.tracking_error).abs() < 1e-12
    names = summary.benchmark.where(alike, own).where(table.realised_tracking_error.notna())
    return table.assign(benchmark=names)


def breaches(table: pd.DataFrame) -> dict[str, pd.Series]:
    """For each kind of risk, which strategies of a `risk_table` are over their limit, as shown."""
    return {
        kind: table[f"realised_{kind}"].round(decimals) > table[f"max_{kind}"].round(decimals)
        for kind, decimals in _DECIMALS.items()
    }


def notable(table: pd.DataFrame, bars: int) -> pd.DataFrame:
    """The strategies of a `risk_table` that exceeded a limit, or that have a ratio 15% or more from 1.

    In a short study a ratio must also be two standard errors from 1.
    """
    distances = np.abs(np.log(table[[f"{kind}_ratio" for kind in _DECIMALS]].clip(lower=1e-9)))
    # A sample volatility of n normal returns has a relative error of 1 / √(2n).
    far = (distances > max(np.log(_FAR), 2 / np.sqrt(2 * max(bars, 1)))).any(axis=1)
    return table[far | pd.DataFrame(breaches(table)).any(axis=1)]


def _restated(record: "Record") -> pd.DataFrame:
    """The figures of a folder that lacks them, or that stored root mean squares as the realised risk."""
    summary = record.summary()
    columns: dict[str, pd.Series] = {}
    for kind in _DECIMALS:
        claims, by_period = (record.wide(f"{part}_{kind}", "diagnostics") for part in ("claimed", "realised"))
        claimed = np.sqrt((claims.where(by_period.notna()) ** 2).mean())
        known = claimed > _NO_RISK
        # Such a folder has the returns of a strategy's own benchmark only if the study has none.
        if kind == "volatility" or record.manifest["study"]["benchmark"] is None:
            columns |= _columns(kind, claimed.where(known), summary[kind].where(known))
    return pd.DataFrame(columns)


def _columns(kind: str, claimed: Any, realised: Any) -> dict[str, Any]:
    return {f"claimed_{kind}": claimed, f"realised_{kind}": realised, f"{kind}_ratio": realised / claimed}


def _constraints(settings: dict[str, Any]) -> dict[str, Any]:
    """Those of a strategy as the manifest describes it, or of the strategy that it resamples."""
    inner = settings["strategy"] if settings.get("kind") == "Resampled" else settings
    constraints = inner.get("constraints")
    return constraints if isinstance(constraints, dict) and constraints.get("kind") == "Constraints" else {}
