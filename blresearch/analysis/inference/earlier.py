"""The strategies of earlier runs, as further trials of this one's tests."""

import numpy as np
import pandas as pd

from blresearch.analysis.inference.differences import NOISE_BLOCKS, block_starts, originals, standardised
from blresearch.core.arrays import Array
from blresearch.results import Record
from blresearch.results.measures import NO_RISK
from blresearch.results.strategy_tables import NO_CLAIM


class EarlierTrials:
    """Those of `record.earlier` that are new. One that repeats another on the dates they share is not.

    With `active`, they are judged by their returns over their benchmarks, and to hold that is no trial.
    """

    def __init__(self, record: Record, active: bool = False) -> None:
        self._dates, self._active = record.returns.index, active
        self._runs: list[tuple[Record, pd.DataFrame]] = []
        self.count = 0
        seen = [self._judged(record)]
        for run in record.earlier:
            returns = self._judged(run)
            returns = returns.loc[:, returns.std() > NO_CLAIM] if active else returns
            for other in (returns.iloc[:, :0], *seen):
                returns = _unlike(returns, other)
            seen.append(returns)
            self.count += returns.shape[1]
            alive = returns.loc[:, run.summary().ruined[returns.columns].isna()]
            if len(alive) > 1:
                self._runs.append((run, alive.loc[:, alive.std() > NO_RISK].dropna(axis=1)))
        ratios = [each.mean() / each.std() * np.sqrt(run.periods_per_year) for run, each in self._runs]
        self.ratios: Array = np.concatenate([[], *ratios]) / np.sqrt(record.periods_per_year)
        """The Sharpe or information ratios of the survivors, per bar of this run."""

    def _judged(self, run: Record) -> pd.DataFrame:
        return run.active_returns if self._active else run.excess_returns

    def noise(self, against: str | None) -> Array:
        """Trial by block of this run's bars: the terms whose sum is the error of its lead.

        The lead is over its run's strategy of the name `against`, or else that run's baseline; with None,
        it is over zero. Bars beyond this run's dates are dealt out among the blocks, where they weaken the
        correlation with its strategies by as much as they should. So is all of a run that shares under a
        quarter of the blocks, which are too few to resample.
        """
        dates = self._dates[1:]  # The noise of a difference is prewhitened, which takes its first bar.
        starts = dates[block_starts(len(dates), NOISE_BLOCKS)]
        parts = [np.empty((0, len(starts)))]
        for run, returns in self._runs:
            terms = standardised(returns.to_numpy().T)[2]
            if against is not None:
                name = against if against in run.strategies else run.manifest["study"]["baseline"]
                terms -= standardised(self._judged(run)[[name]].fillna(0.0).to_numpy().T)[2]
            blocks = starts.searchsorted(returns.index, "right") - 1
            outside = (blocks < 0) | (returns.index > dates[-1])
            outside |= len(np.unique(blocks[~outside])) < len(starts) / 4
            blocks[outside] = np.arange(outside.sum()) % len(starts)
            sums = np.zeros((len(starts), len(terms)))
            np.add.at(sums, blocks, terms.T)
            parts.append(sums.T)
        return np.vstack(parts)


def _unlike(returns: pd.DataFrame, other: pd.DataFrame) -> pd.DataFrame:
    """The columns that repeat neither one of `other` nor each other, on the dates that the frames share."""
    shared = pd.concat([other, returns], axis=1, join="inner").fillna(0.0)
    if len(shared) < len(returns) / 2:
        return returns
    first = originals(shared.to_numpy().T) == np.arange(shared.shape[1])
    return returns.loc[:, first[other.shape[1] :]]
