"""The comparison table."""

import numpy as np
import pandas as pd

from blresearch.arrays import Array
from blresearch.backtest.workers import one_blas_thread
from blresearch.inference.costs import break_even_bps
from blresearch.inference.deflation import expected_best, probability_above, shape
from blresearch.inference.differences import MIN_BARS, differences
from blresearch.inference.inputs import check_level, check_whole
from blresearch.inference.multiple import adjusted_pvalues, confidence_set, sharpe_losses, superior_ability
from blresearch.inference.overfitting import overfitting_probability
from blresearch.inference.periods import baseline_of, performance, subperiods
from blresearch.inference.series import originals
from blresearch.results import Record

_TESTS = ("difference", "low", "high", "pvalue", "pvalue_adjusted")
COLUMNS = {
    "baseline": "str",
    **dict.fromkeys(["sharpe", *(f"sharpe_{part}" for part in _TESTS)], "float64"),
    **dict.fromkeys(["certainty_equivalent", *(f"ce_{part}" for part in _TESTS)], "float64"),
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
    record: Record, baseline: str | None = None, *, level: float = 0.95, seed: int = 0
) -> pd.DataFrame:
    """Each strategy against the baseline, with allowance for how many were tried. Figures are annual.

    `level` is the coverage of the intervals and of the confidence set. What cannot be computed is NaN:
    the tests of a ruined strategy, the Sharpe ratio of one without risk, any test of under 24 bars.
    """
    check_level(level)
    check_whole("seed", seed, 0)
    name, excess, summary = baseline_of(record, baseline), record.excess_returns, record.summary()
    table = performance(record, excess).assign(baseline=name, ruined=summary.ruined.notna(), level=level)
    # The baseline goes first, so that its copies are named after it.
    names = excess.columns[np.argsort(excess.columns != name, kind="stable")]
    original = pd.Series(names[originals(excess[names].fillna(0.0).to_numpy().T)], names)
    tried = names[original == names]
    alive = tried[~table.ruined[tried]]
    table = table.assign(same_as=original.where(original != names), trials=len(tried))
    table["bars"] = excess[name].count()
    periods = subperiods(record, name).pivot(index="strategy", columns="period", values="sharpe_difference")
    table = table.join(periods.add_prefix("sharpe_difference_").where(~table.ruined, axis=0))
    if len(alive) and len(excess) > 1:
        with one_blas_thread():
            parts = [
                _against(record, excess[alive], excess[name], level, seed),
                _against_benchmark(record, table.sharpe[alive], summary.benchmark, seed),
                _among(excess[alive[table.sharpe[alive].notna()]], len(tried), name, seed),
                _break_even(record, alive, name),
            ]
        found = pd.concat(parts, axis=1).reindex(original).set_axis(names)
        table = table.join(found)
    table = table.reindex(columns=list(COLUMNS))
    for column in ("spa_pvalue", "overfitting_probability", "benchmark"):
        table[column] = next(iter(table[column].dropna()), np.nan)
    table["in_confidence_set"] = table.mcs_pvalue >= round(1 - level, 12)
    return table.astype(COLUMNS)


def _rows(frame: pd.DataFrame) -> Array:
    return np.ascontiguousarray(frame.to_numpy().T)


def _against(
    record: Record, excess: pd.DataFrame, baseline: pd.Series, level: float, seed: int
) -> pd.DataFrame:
    """The differences from one series, over the bars until its ruin."""
    periods, bars = record.periods_per_year, baseline.count()
    columns: dict[str, Array] = {}
    if bars > 1:
        measures = differences(
            _rows(excess.iloc[:bars]), baseline.to_numpy()[:bars], record.manifest["study"]["risk_aversion"]
        )
        for prefix, scale, found in zip(("sharpe", "ce"), (np.sqrt(periods), periods), measures, strict=True):
            sizes = (scale * each for each in (found.estimate, *found.interval(level)))
            values = (*sizes, found.pvalue, adjusted_pvalues(found, seed))
            columns |= {f"{prefix}_{part}": each for part, each in zip(_TESTS, values, strict=True)}
    table = pd.DataFrame(columns, excess.columns)
    # The baseline is level with itself, and that is no test.
    table.loc[table.index == baseline.name, [column for column in table if "pvalue" in column]] = np.nan
    return table


def _against_benchmark(record: Record, sharpe: pd.Series, labels: pd.Series, seed: int) -> pd.DataFrame:
    """Against the study's `benchmark`; else its first `Hold`; else the best strategy's own benchmark."""
    excess, outlines = record.excess_returns, record.manifest["strategies"]
    holds = [name for name in record.strategies if outlines[name]["kind"] == "Hold"]
    name = next((each for each in [record.manifest["study"]["benchmark"], *holds] if each in excess), None)
    best = sharpe.fillna(-np.inf).idxmax()
    if name is not None:
        benchmark = excess[name].dropna().to_numpy()
    else:
        rows, name = record.table("returns", best), labels[best]
        benchmark = (rows.benchmark_return - rows["return"] + rows.excess_return).dropna().to_numpy()
    if len(benchmark) < len(excess):
        return pd.DataFrame(index=sharpe.index)
    found = differences(_rows(excess[sharpe.index]), benchmark)[0]
    columns = {
        "benchmark": name,
        "benchmark_sharpe_difference": np.sqrt(record.periods_per_year) * found.estimate,
        "benchmark_pvalue_adjusted": adjusted_pvalues(found, seed),
    }
    return pd.DataFrame(columns, sharpe.index)


def _among(excess: pd.DataFrame, trials: int, baseline: str, seed: int) -> pd.DataFrame:
    """The figures that weigh all the strategies together."""
    table = pd.DataFrame(index=excess.columns)
    if table.index.empty or len(excess) < MIN_BARS:
        return table
    returns = _rows(excess)
    moments = shape(returns)
    # A ruined strategy counts as a trial, but the ratio of its short life says nothing of their spread.
    hurdle = expected_best(trials, float(np.var(moments[0], ddof=1)) if len(returns) > 1 else 0.0)
    table["probabilistic_sharpe"] = probability_above(0.0, *moments)
    table["deflated_sharpe"] = probability_above(hurdle, *moments)
    losses = sharpe_losses(returns)
    table["mcs_pvalue"] = confidence_set(losses, seed)
    if baseline in excess:
        table["spa_pvalue"] = superior_ability(losses, losses[excess.columns.get_loc(baseline)], seed)
    if len(returns) > 1:
        table["overfitting_probability"] = overfitting_probability(returns)
    return table


def _break_even(record: Record, names: pd.Index, baseline: str) -> pd.DataFrame:
    if baseline not in names:
        return pd.DataFrame(index=names)
    excess, cost, turnover = (
        _rows(each[names]) for each in (record.excess_returns, record.wide("cost"), record.wide("turnover"))
    )
    return pd.DataFrame(
        {"break_even_cost_bps": break_even_bps(excess, cost, turnover, names.get_loc(baseline))}, names
    )
