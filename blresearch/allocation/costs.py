"""Costs as the optimiser charges them."""

from typing import NamedTuple

import numpy as np

from blresearch.allocation.solvers.region import Distance, Region
from blresearch.core.arrays import Array
from blresearch.costs import CostRates


class Costs(NamedTuple):
    """What trading and holding cost on one date, a year, as shares of wealth.

    The caller spreads the one-off costs of a trade over the years for which the position is held.
    """

    trading: Array | None = None
    """Each asset's charge on |w − h|, where h are the holdings."""
    impact: Array | None = None
    """Each asset's charge on |w − h|^1.5."""
    borrow: Array | None = None
    """Each asset's fee on a short position."""
    financing: float = 0.0
    """The spread over cash on borrowed money."""

    @classmethod
    def of(cls, rates: CostRates, trades_a_year: float) -> "Costs":
        """A date's rates, if a trade's costs come `trades_a_year` times. With none, trades count as free."""
        if not trades_a_year:
            return cls(None, None, rates.borrow, rates.financing)
        impact = None if rates.impact is None else trades_a_year * rates.impact
        return cls(trades_a_year * rates.linear, impact, rates.borrow, rates.financing)

    def charged_on(self, region: Region, held: Array) -> Region:
        """The region with those of the costs that can arise in it."""
        trading, impact, borrow = (
            None if each is None or not np.count_nonzero(each) else each for each in self[:3]
        )
        if trading is not None or impact is not None:
            distance = region.trading or Distance(held)
            region = region._replace(trading=distance._replace(costs=trading, impact=impact))
        if borrow is not None and np.count_nonzero(region.lower < 0):
            # A short position is (|w| − w) / 2.
            distance = region.gross or Distance(np.zeros(len(held)))
            region = region._replace(gross=distance._replace(costs=borrow / 2), carry=-borrow / 2)
        if self.financing and region.most[0] > max(region.least[0], 1):
            region = region._replace(financing=self.financing)
        return region
