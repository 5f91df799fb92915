"""Costs as users give them, and as the optimiser charges them."""

from typing import NamedTuple

import numpy as np

from blresearch.allocation.solvers.region import Distance, Region
from blresearch.arrays import Array
from blresearch.assets import Assets
from blresearch.errors import ConfigError


def basis_points(assets: Assets, name: str, bps: float | dict[str, float]) -> Array:
    """A rate for each asset, in decimals, from the setting `name`."""
    values = assets.vector(bps, name) if isinstance(bps, dict) else np.full(len(assets), bps)
    if (values < 0).any() or (name == "cost_bps" and (values >= 1e4).any()):
        raise ConfigError(f"{name} is in basis points, from 0 to below 10,000.")
    if 0 < values.max() < 0.01:
        raise ConfigError(f"{name} is in basis points: write {values.max() * 1e4:g} for {values.max():g}.")
    return values / 1e4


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

    def charged_on(self, region: Region, held: Array) -> Region:
        """The region with those of the costs that can arise in it."""
        trading, impact, borrow = (each if each is not None and each.any() else None for each in self[:3])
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
