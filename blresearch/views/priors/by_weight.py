"""Benchmarks that need no covariance."""

from functools import cached_property
from typing import Annotated, Any

import numpy as np
import pandas as pd
from pydantic import Field

from blresearch.arrays import Array
from blresearch.assets import Assets
from blresearch.components import AssetValues, component
from blresearch.context import DecisionContext
from blresearch.data.market import Panel
from blresearch.data.reading import TableInput, load_table
from blresearch.errors import DataError
from blresearch.views.priors.base import BenchmarkRule, Portfolio


@component
class EqualWeight(BenchmarkRule):
    """The same weight for each eligible asset."""

    def portfolio(self, context: DecisionContext) -> Portfolio:
        return self.fully_invested(context.assets, self._sizes(context))

    def _sizes(self, context: DecisionContext) -> Array:
        return np.ones(len(context.assets))


@component
class MarketCap(BenchmarkRule):
    """Weights in proportion to the caps known on each date. An asset with no cap yet gets none."""

    def first_row(self, panel: Panel) -> int:
        if panel.caps is not None:
            for row, (caps, tradable) in enumerate(zip(panel.caps, panel.tradable, strict=True)):
                if 2 * np.count_nonzero(caps[tradable] > 0) > np.count_nonzero(tradable):
                    return row
        raise DataError(
            "MarketCap needs dated market caps for most assets, and this market lacks them. "
            "Give the market caps=, or use RiskParity() or FixedWeights({...}) in its place."
        )

    def portfolio(self, context: DecisionContext) -> Portfolio:
        return self.fully_invested(context.assets, self._sizes(context))

    def _sizes(self, context: DecisionContext) -> Array:
        latest = context.history.latest_caps
        assert latest is not None
        caps = latest[context.assets]
        unknown = caps != caps
        if np.count_nonzero(unknown):
            caps[unknown] = 0.0
            for name in context.names(unknown):
                context.note("no_cap", name, "No cap is known yet, so its benchmark weight is zero.")
        return caps


@component
class FixedWeights(BenchmarkRule):
    """Stated weights, scaled to sum to 1 over the eligible assets. Assets left out get none.

    `weights` is a dict or Series by asset; or a table of date by asset, as a frame or a file, whose
    latest row holds on each date.
    """

    weights: Annotated[AssetValues | TableInput, Field(union_mode="left_to_right")]

    @cached_property
    def _schedule(self) -> pd.DataFrame:
        if isinstance(self.weights, dict):
            return pd.DataFrame([self.weights], index=pd.DatetimeIndex(["1000-01-01"]))
        return load_table(self.weights, "the fixed weights").dropna(how="all")

    def first_row(self, panel: Panel) -> int:
        dates, weights = self._aligned(panel.assets)
        for row, latest in enumerate(dates.searchsorted(panel.days, "right") - 1):
            if latest >= 0 and (weights[latest, panel.tradable[row]] > 0).any():
                return row
        raise DataError(
            "No asset with a fixed weight is ever eligible. Check the weights' dates and the windows."
        )

    def portfolio(self, context: DecisionContext) -> Portfolio:
        return self.fully_invested(context.assets, self._sizes(context))

    def _sizes(self, context: DecisionContext) -> Array:
        history = context.history
        dates, weights = history.remember(self, lambda: self._aligned(history.assets))
        stated = weights[dates.searchsorted(history.day, "right") - 1]
        sizes = stated[context.assets]
        # Each leg is scaled on its own: scaling what is left of a long-short portfolio would lever it.
        for leg, whole in ((sizes > 0, stated[stated > 0]), (sizes < 0, stated[stated < 0])):
            if np.count_nonzero(leg) not in (0, len(whole)):
                sizes[leg] *= whole.sum() / sizes[leg].sum()
        return sizes

    def _aligned(self, assets: Assets) -> tuple[Any, Array]:
        weights = np.zeros((len(self._schedule), len(assets)))
        weights[:, assets.locate(self._schedule.columns, "the fixed weights")] = self._schedule.fillna(0.0)
        if (weights.sum(axis=1) <= 0).any():
            raise DataError(
                "Fixed weights are scaled to sum to 1, so their sum must be above zero on every date."
            )
        return self._schedule.index.to_numpy(), weights
