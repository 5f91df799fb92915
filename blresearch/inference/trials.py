"""What the comparisons by Sharpe ratio and by information ratio have in common."""

from collections.abc import Hashable, Iterable, Mapping

import numpy as np
import pandas as pd

from blresearch.arrays import Array
from blresearch.errors import ConfigError, suggestion
from blresearch.inference.deflation import expected_best, probability_above, shape
from blresearch.inference.differences import MIN_BARS, Differences
from blresearch.inference.multiple import adjusted_pvalues, confidence_set, sharpe_losses, superior_ability
from blresearch.inference.overfitting import overfitting_probability
from blresearch.inference.series import originals
from blresearch.results import Record

METRICS = ("sharpe", "information_ratio")
TESTS = ("difference", "low", "high", "pvalue", "pvalue_adjusted")


def check_metric(metric: str) -> str:
    """`metric`, if strategies can be compared by it."""
    if metric not in METRICS:
        raise ConfigError(f"Strategies cannot be compared by {metric!r}. {suggestion(metric, METRICS)}")
    return metric


class Trials:
    """The distinct strategies of a run. Only they are tested, and each copy gets its original's figures."""

    def __init__(self, record: Record, baseline: str, level: float) -> None:
        excess, ruined = record.excess_returns, record.summary().ruined.notna()
        # The baseline goes first, so that its copies are named after it.
        names = excess.columns[np.argsort(excess.columns != baseline, kind="stable")]
        self._original = pd.Series(names[originals(excess[names].fillna(0.0).to_numpy().T)], names)
        self.distinct = names[self._original == names]
        self.alive = self.distinct[~ruined[self.distinct]]
        self.table = pd.DataFrame({"ruined": ruined}).assign(
            baseline=baseline,
            level=level,
            same_as=self._original.where(self._original != names),
            trials=len(self.distinct),
            bars=excess[baseline].count(),
        )
        """The columns that describe the trials, with a row for each strategy."""

    def completed(
        self,
        table: pd.DataFrame,
        parts: list[pd.DataFrame],
        columns: Mapping[str, str],
        shared: Iterable[str] = (),
    ) -> pd.DataFrame:
        """`table` with the results in `parts`, as `columns`. The `shared` ones hold for the whole study."""
        if parts:
            table = table.join(
                pd.concat(parts, axis=1).reindex(self._original).set_axis(self._original.index)
            )
        table = table.reindex(columns=list(columns))
        for column in ("spa_pvalue", "overfitting_probability", *shared):
            table[column] = next(iter(table[column].dropna()), np.nan)
        table["in_confidence_set"] = table.mcs_pvalue >= round(1 - table.level.iloc[0], 12)
        return table.astype(columns)


def rows_of(frame: pd.DataFrame) -> Array:
    """A frame of date by series as an array of series by bar."""
    return np.ascontiguousarray(frame.to_numpy().T)


def tested(prefix: str, found: Differences, scale: float, level: float, seed: int) -> dict[str, Array]:
    """The columns of one test. `scale` makes its figures annual."""
    sizes = (scale * each for each in (found.estimate, *found.interval(level)))
    values = (*sizes, found.pvalue, adjusted_pvalues(found, seed))
    return {f"{prefix}_{part}": each for part, each in zip(TESTS, values, strict=True)}


def untested(table: pd.DataFrame, baseline: Hashable) -> pd.DataFrame:
    """`table` with no p-values for the baseline, which is level with itself."""
    table.loc[table.index == baseline, [column for column in table if "pvalue" in column]] = np.nan
    return table


def among(excess: pd.DataFrame, trials: int, baseline: str, seed: int) -> pd.DataFrame:
    """The figures that weigh all the strategies together."""
    table = pd.DataFrame(index=excess.columns)
    if table.index.empty or len(excess) < MIN_BARS:
        return table
    returns = rows_of(excess)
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
