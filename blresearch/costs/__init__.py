"""One model of costs, which the ledger charges and the optimiser anticipates."""

from blresearch.costs.impact import MarketImpact
from blresearch.costs.model import CostModel, CostRates, kept_share
from blresearch.costs.rates import BasisPoints, basis_points, dated_rates

__all__ = [
    "BasisPoints",
    "CostModel",
    "CostRates",
    "MarketImpact",
    "basis_points",
    "dated_rates",
    "kept_share",
]
