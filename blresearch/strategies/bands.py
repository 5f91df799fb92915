"""Rebalancing bands: trading only when the holdings have drifted far enough from the targets."""

from dataclasses import field

import numpy as np

from blresearch.allocation.solvers.feasible_set import SLACK
from blresearch.core.arrays import Array
from blresearch.core.assets import Assets
from blresearch.core.components import AssetValues, Positive, component
from blresearch.core.units import check_decimal
from blresearch.strategies.base import Allocator, Decision, Inputs, Models, RunContext, Strategy

Band = Positive | AssetValues
BAND = "band"
"""What binds a decision that a band holds back."""


@component
class Banded(Strategy):
    """A strategy that may wait for its holdings to drift before it trades.

    Parameters
    ----------
    band
        Trade only when some weight is further than this from its target, as a share of wealth: 0.03 is three
        points. The whole portfolio then goes back to its targets. A dict gives each asset its own band, and
        one that it leaves out never causes a trade. Under limits on trading, the distance is measured from
        the targets that it would have without them.
    """

    band: Band | None = field(default=None, kw_only=True)

    def allocator(self, run: RunContext, models: Models) -> Allocator:
        inner = self.start(run, models)
        return inner if self.band is None else WithinBand(inner, self.band, run.assets)


class WithinBand(Allocator):
    """Keeps the holdings while each is within its band of what `inner` wants."""

    needs_holdings = True
    wrapped: Allocator

    def __init__(self, inner: Allocator, band: float | dict[str, float], assets: Assets) -> None:
        self.wrapped, self.needs_risk = inner, inner.needs_risk
        self._bands = (
            assets.vector(band, "band", np.inf) if isinstance(band, dict) else np.full(len(assets), band)
        )
        check_decimal("band", self._bands)

    def decide(self, inputs: Inputs) -> Decision:
        holdings = inputs.holdings
        assert holdings is not None
        decision, held = self.wrapped.decide(inputs), holdings.weights
        if decision.weights is None or not held.any():
            return decision
        # What has left the universe must be sold, however small it is.
        leavers = np.setdiff1d(np.flatnonzero(held), np.union1d(decision.assets, holdings.frozen))
        if len(leavers) or self._is_outside(decision, held, decision.weights):
            return decision
        # A limit on trading may keep each step within the band, however far there is to go.
        targets = self.wrapped.unlimited_targets(decision)
        if targets is None or self._is_outside(decision, held, targets):
            return decision
        return decision._replace(weights=None, binding=BAND, frictionless=None)

    def _is_outside(self, decision: Decision, held: Array, targets: Array) -> bool:
        # A limit on a trade's size can put a weight exactly on its band, where rounding must not decide.
        return bool((np.abs(held[decision.assets] - targets) > self._bands[decision.assets] + SLACK).any())
