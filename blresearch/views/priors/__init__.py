"""Benchmarks: the portfolios that a prior is reverse-optimised from, and that `Hold` holds."""

from blresearch.views.priors.base import AnyBenchmark, Benchmark
from blresearch.views.priors.by_risk import InverseVolatility, RiskParity
from blresearch.views.priors.by_weight import EqualWeight, FixedWeights, MarketCap

__all__ = [
    "AnyBenchmark",
    "Benchmark",
    "EqualWeight",
    "FixedWeights",
    "InverseVolatility",
    "MarketCap",
    "RiskParity",
]
