"""The comparison by information ratio: the tests of the Sharpe ratio, on returns less the benchmark's."""

import numpy as np
import pandas as pd

from blresearch.backtest.workers import one_blas_thread
from blresearch.errors import ConfigError
from blresearch.inference.benchmark import trackers
from blresearch.inference.differences import differences
from blresearch.inference.series import block_starts
from blresearch.inference.trials import TESTS, Trials, among, rows_of, tested, untested
from blresearch.results import Record
from blresearch.results.measures import annualised, sharpe_ratio

ACTIVE_COLUMNS = {
    "baseline": "str",
    "benchmark": "str",
    **dict.fromkeys(["active_return", "tracking_error", "information_ratio"], "float64"),
    **dict.fromkeys([f"information_ratio_{part}" for part in TESTS], "float64"),
    **dict.fromkeys([f"benchmark_{part}" for part in TESTS], "float64"),
    **dict.fromkeys([f"information_ratio_{third}" for third in (1, 2, 3)], "float64"),
    **dict.fromkeys(["deflated_information_ratio", "mcs_pvalue"], "float64"),
    "in_confidence_set": "bool",
    "same_as": "str",
    "ruined": "bool",
    **dict.fromkeys(["spa_pvalue", "overfitting_probability"], "float64"),
    "trials": "int64",
    "bars": "int64",
    "level": "float64",
}
"""The columns and their types. docs/inference.md gives their meanings."""


def active_figures(active: pd.DataFrame, periods: float) -> pd.DataFrame:
    """The annual active return, tracking error and information ratio of each column of active returns."""
    mean, deviation = annualised(active.mean(), active.std(), periods)
    ratio = sharpe_ratio(mean, deviation)
    return pd.DataFrame({"active_return": mean, "tracking_error": deviation, "information_ratio": ratio})


def compare_active(record: Record, baseline: str, level: float, seed: int) -> pd.DataFrame:
    """Each information ratio against zero, which is the benchmark's own, and against the baseline's."""
    active, periods = record.active_returns, record.periods_per_year
    if active.isna().all(axis=None):
        raise ConfigError(
            "This study has no benchmark, so there is no information ratio. Add a strategy such as "
            "Hold(MarketCap()), or give the Study a benchmark."
        )
    trials = Trials(record, baseline, level)
    table = active_figures(active, periods).join(trials.table).assign(benchmark=record.summary().benchmark)
    passive = trackers(record)
    table.loc[passive, "information_ratio"] = np.nan
    active = active * ~active.columns.isin(passive)
    starts = block_starts(len(active), 3)
    for third, (start, stop) in enumerate(zip(starts, [*starts[1:], len(active)], strict=True), 1):
        table[f"information_ratio_{third}"] = active_figures(
            active.iloc[start:stop], periods
        ).information_ratio
    table.loc[table.ruined, table.columns.str.startswith("information_ratio")] = np.nan
    # If the benchmark is a strategy that was ruined, the active returns end there.
    bars = active[trials.alive].count()
    measured = active[bars.index[bars > 1]].dropna()
    risky = measured.columns[table.information_ratio[measured.columns].notna()]
    # To hold the benchmark is no attempt to beat it.
    attempts = len(risky) + len(trials.distinct) - len(trials.alive)
    table, parts = table.assign(trials=attempts, bars=len(measured)), []
    if len(risky):
        with one_blas_thread():
            parts = [
                _against(measured[risky], 0 * measured[risky[0]], "benchmark", periods, level, seed),
                untested(
                    _against(measured, active[baseline], "information_ratio", periods, level, seed), baseline
                ),
                among(measured[risky], attempts, baseline, seed),
            ]
        parts[-1] = parts[-1].rename(columns={"deflated_sharpe": "deflated_information_ratio"})
    return trials.completed(table, parts, ACTIVE_COLUMNS)


def _against(
    active: pd.DataFrame, other: pd.Series, prefix: str, periods: float, level: float, seed: int
) -> pd.DataFrame:
    """The tests against one series, on the bars that it has. Without active risk, a ratio counts as zero."""
    other = other.reindex(active.index).dropna()
    if len(other) < 2:
        return pd.DataFrame(index=active.columns)
    found = differences(rows_of(active.loc[other.index]), other.to_numpy(), riskless=0.0)[0]
    return pd.DataFrame(tested(prefix, found, np.sqrt(periods), level, seed), active.columns)
