"""Benchmarks: the portfolios that a prior is reverse-optimised from, and that `Hold` holds."""

from blresearch.views.priors.base import BenchmarkRule, Portfolio, PortfolioRule, covering
from blresearch.views.priors.by_risk import InverseVolatility, Levered, RiskParity
from blresearch.views.priors.by_weight import Cash, EqualWeight, FixedWeights, MarketCap
from blresearch.views.priors.users import AnyBenchmark, Fitted, as_rule, is_benchmark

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
