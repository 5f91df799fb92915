"""What a backtest keeps of a factor model, whose exposures are too large to keep themselves."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from blresearch.arrays import Array, Positions
from blresearch.context import DecisionContext
from blresearch.data.market import Panel
from blresearch.risk.covariance import FactoredCovariance, has_named_factors
from blresearch.risk.factors.exposures import factor_returns


class FactorRecord(NamedTuple):
    """One strategy's bets on factors. Arrays are decision by factor, and NaN before a factor began."""

    names: list[str]
    exposures: Array
    benchmark_exposures: Array
    returns: Array
    """Each factor's return over the holding period."""
    variances: Array
    """Each factor's part of the active variance."""
    specific_variances: Array
    """By decision, as is `active_returns`."""
    active_returns: Array
    """What the active weights earned over the holding period, before costs."""


class FactorJournal:
    """Notes the factor bets of strategies that share a risk model. No decision reads what it holds.

    `benchmarks` gives each strategy's benchmark as a column of the targets, or None for cash.
    """

    def __init__(self, panel: Panel, trades: Positions, benchmarks: Sequence[int | None]) -> None:
        self._panel, last = panel, len(panel.days) - 1
        self._bounds = np.minimum(np.append(trades, last), last).tolist()
        # Cash is a row of zeros after the last column.
        self._benchmarks = [-1 if column is None else column for column in benchmarks]
        self._places: dict[str, int] = {}
        self._dates: dict[int, tuple[list[int], Array, Array]] = {}

    def add(self, number: int, context: DecisionContext, targets: Array) -> None:
        """Note a decision, whose `targets` are participant by asset, if its covariance has factors."""
        if not has_named_factors(covered := context.estimate):
            return
        start, stop = self._bounds[number : number + 2]
        moves = self._panel.period_excess(start, stop) if start < stop else np.full(targets.shape[1], np.nan)
        held = np.asarray(targets.any(axis=0))
        held[context.assets] = True
        assets = np.flatnonzero(held)
        risk = context.including(assets).risk
        assert isinstance(risk, FactoredCovariance)

        weights = np.vstack([targets[:, assets], np.zeros(len(assets))])
        exposures, count = weights @ risk.exposures, len(self._benchmarks)
        own, benchmark = exposures[:count], exposures[self._benchmarks]
        active, bets = weights[:count] - weights[self._benchmarks], own - benchmark
        earned = np.broadcast_to(factor_returns(covered, moves[context.assets]), own.shape)
        self._dates[number] = (
            [self._places.setdefault(name, len(self._places)) for name in risk.factors],
            np.array([own, benchmark, earned, bets * (bets @ risk.factor_covariance)]),
            np.array([active**2 @ risk.specific, active @ moves[assets]]),
        )

    def record(self, strategy: int) -> FactorRecord | None:
        """The record of the strategy in a column, or None without a factor model."""
        if not self._dates:
            return None
        count = len(self._bounds) - 1
        by_factor, totals = np.full((4, count, len(self._places)), np.nan), np.zeros((2, count))
        for number, (places, factors, sums) in self._dates.items():
            by_factor[:, number, places], totals[:, number] = factors[:, strategy], sums[:, strategy]
        return FactorRecord(list(self._places), *by_factor, *totals)
