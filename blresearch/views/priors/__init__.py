"""Benchmarks: the portfolios that a prior is reverse-optimised from, and that `Hold` holds."""

from blresearch.views.priors.base import (
    AnyBenchmark,
    BenchmarkRule,
    Portfolio,
    PortfolioRule,
    as_rule,
    covering,
    is_benchmark,
)
from blresearch.views.priors.benchmarks import (
    Cash,
    EqualWeight,
    Fitted,
    FixedWeights,
    InverseVolatility,
    Levered,
    MarketCap,
    RiskParity,
)

__all__ = [
    "AnyBenchmark",
    "BenchmarkRule",
    "Cash",
    "EqualWeight",
    "Fitted",
    "FixedWeights",
    "InverseVolatility",
    "Levered",
    "MarketCap",
    "Portfolio",
    "PortfolioRule",
    "RiskParity",
    "as_rule",
    "covering",
    "is_benchmark",
]
