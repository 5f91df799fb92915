"""The comparison table."""

import numpy as np
import pandas as pd

from blresearch.arrays import Array
from blresearch.backtest.workers import one_blas_thread
from blresearch.inference.active import compare_active
from blresearch.inference.benchmark import benchmark_strategy, leading_metric
from blresearch.inference.costs import break_even_bps
from blresearch.inference.differences import differences
from blresearch.inference.inputs import check_level, check_whole
from blresearch.inference.multiple import adjusted_pvalues
from blresearch.inference.periods import baseline_of, performance, subperiods
from blresearch.inference.trials import TESTS, Trials, among, check_metric, rows_of, tested, untested
from blresearch.results import Record

COLUMNS = {
    "baseline": "str",
    **dict.fromkeys(["sharpe", *(f"sharpe_{part}" for part in TESTS)], "float64"),
    **dict.fromkeys(["certainty_equivalent", *(f"ce_{part}" for part in TESTS)], "float64"),
    **dict.fromkeys(["probabilistic_sharpe", "deflated_sharpe", "mcs_pvalue"], "float64"),
    "in_confidence_set": "bool",
    **dict.fromkeys(["break_even_cost_bps", *(f"sharpe_difference_{n}" for n in (1, 2, 3))], "float64"),
    "benchmark": "str",
    **dict.fromkeys(["benchmark_sharpe_difference", "benchmark_pvalue_adjusted"], "float64"),
    "same_as": "str",
    "ruined": "bool",
    **dict.fromkeys(["spa_pvalue", "overfitting_probability"], "float64"),
    "trials": "int64",
    "bars": "int64",
    "level": "float64",
}
"""The columns and their types. docs/inference.md gives their meanings."""


def compare(
    record: Record,
    baseline: str | None = None,
    *,
    metric: str = "sharpe",
    level: float = 0.95,
    seed: int = 0,
) -> pd.DataFrame:
    """Each strategy against the baseline, with allowance for how many were tried. Figures are annual.

    `Result.compare` gives the meaning of the arguments. What cannot be computed is NaN: the tests of a ruined
    strategy, the ratio of one without risk, and any test of under 24 bars.
    """
    check_metric(metric)
    check_level(level)
    check_whole("seed", seed, 0)
    by = _by_sharpe_ratio if metric == "sharpe" else compare_active
    return by(record, baseline_of(record, baseline), level, seed)


def active_comparison(record: Record, baseline: str, metric: str | None = None) -> pd.DataFrame | None:
    """The comparison by information ratio, if `metric`, or else the mandate, says that it leads."""
    metric = leading_metric(record) if metric is None else check_metric(metric)
    return None if metric == "sharpe" else compare(record, baseline, metric=metric)


def _by_sharpe_ratio(record: Record, name: str, level: float, seed: int) -> pd.DataFrame:
    excess, summary = record.excess_returns, record.summary()
    trials = Trials(record, name, level)
    table, alive = performance(record, excess).join(trials.table), trials.alive
    periods = subperiods(record, name).pivot(index="strategy", columns="period", values="sharpe_difference")
    table = table.join(periods.add_prefix("sharpe_difference_").where(~table.ruined, axis=0))
    parts = []
    if len(alive) and len(excess) > 1:
        with one_blas_thread():
            parts = [
                _against(record, excess[alive], excess[name], level, seed),
                _against_benchmark(record, table.sharpe[alive], summary.benchmark, seed),
                among(excess[alive[table.sharpe[alive].notna()]], len(trials.distinct), name, seed),
                _break_even(record, alive, name),
            ]
    return trials.completed(table, parts, COLUMNS, shared=("benchmark",))


def _against(
    record: Record, excess: pd.DataFrame, baseline: pd.Series, level: float, seed: int
) -> pd.DataFrame:
    """The differences from one series, over the bars until its ruin."""
    periods, bars = record.periods_per_year, baseline.count()
    columns: dict[str, Array] = {}
    if bars > 1:
        measures = differences(
            rows_of(excess.iloc[:bars]), baseline.to_numpy()[:bars], record.manifest["study"]["risk_aversion"]
        )
        for prefix, scale, found in zip(("sharpe", "ce"), (np.sqrt(periods), periods), measures, strict=True):
            columns |= tested(prefix, found, scale, level, seed)
    return untested(pd.DataFrame(columns, excess.columns), baseline.name)


def _against_benchmark(record: Record, sharpe: pd.Series, labels: pd.Series, seed: int) -> pd.DataFrame:
    """Against the study's `benchmark`; else its first `Hold`; else the best strategy's own benchmark."""
    excess, name = record.excess_returns, benchmark_strategy(record)
    best = sharpe.fillna(-np.inf).idxmax()
    if name is not None:
        benchmark = excess[name].dropna().to_numpy()
    else:
        rows, name = record.table("returns", best), labels[best]
        benchmark = (rows.benchmark_return - rows["return"] + rows.excess_return).dropna().to_numpy()
    if len(benchmark) < len(excess):
        return pd.DataFrame(index=sharpe.index)
    found = differences(rows_of(excess[sharpe.index]), benchmark)[0]
    columns = {
        "benchmark": name,
        "benchmark_sharpe_difference": np.sqrt(record.periods_per_year) * found.estimate,
        "benchmark_pvalue_adjusted": adjusted_pvalues(found, seed),
    }
    return pd.DataFrame(columns, sharpe.index)


def _break_even(record: Record, names: pd.Index, baseline: str) -> pd.DataFrame:
    if baseline not in names:
        return pd.DataFrame(index=names)
    excess, cost, turnover = (
        rows_of(each[names]) for each in (record.excess_returns, record.wide("cost"), record.wide("turnover"))
    )
    return pd.DataFrame(
        {"break_even_cost_bps": break_even_bps(excess, cost, turnover, names.get_loc(baseline))}, names
    )
