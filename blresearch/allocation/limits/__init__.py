"""The terms of a mandate. A new limit is a `Term`, listed here, and its setting in `Constraints`.

In their formulas w are the weights, b the benchmark's and h the holdings.
"""

from blresearch.allocation.limits import discrete, risk, sums, trading, weights
from blresearch.allocation.limits.base import Term

TERMS: tuple[type[Term], ...] = (
    weights.LongOnly,
    weights.MinWeights,
    weights.MaxWeights,
    weights.MaxBenchmarkDeviation,
    weights.OwnershipLimit,
    trading.ParticipationRateLimit,
    trading.MaxTrades,
    discrete.MaxAssets,
    discrete.MinPositions,
    discrete.MinTrades,
    sums.Budget,
    sums.GroupLimit,
    sums.ExposureLimit,
    trading.LeverageLimit,
    trading.TurnoverLimit,
    risk.TrackingErrorLimit,
    risk.VolatilityLimit,
    risk.CvarLimit,
)
"""In the order in which `binding` names them, and in which they are met when some must give way."""
