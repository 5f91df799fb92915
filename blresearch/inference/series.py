"""Small facts about return series. Arrays are series by bar, and figures are per bar."""

import math
from statistics import NormalDist
from typing import Any

import numpy as np

from blresearch.arrays import Array, Positions
from blresearch.results.measures import NO_RISK

# Solvers that reach one portfolio by different routes leave returns that differ by less than this.
SAME = 1e-9


def normal_cdf(values: Any) -> Array:
    """The standard normal distribution function. Importing SciPy's would take longer than a comparison."""
    return np.vectorize(math.erfc, otypes=[float])(-np.asarray(values) / math.sqrt(2)) / 2


def normal_quantile(probability: float) -> float:
    """The inverse of `normal_cdf`."""
    return NormalDist().inv_cdf(probability)


def standardised(returns: Array) -> tuple[Array, Array, Array]:
    """Each series' mean, its standard deviation, and its values in deviations from the mean.

    Those values are zero for a series without risk.
    """
    mean, deviation = returns.mean(axis=1), returns.std(axis=1, ddof=1)
    scores = returns - mean[:, None]
    scores /= np.where(deviation > NO_RISK, deviation, np.inf)[:, None]
    return mean, deviation, scores


def block_starts(bars: int, blocks: int) -> Positions:
    """The first bar of each of at most `blocks` runs of nearly equal length."""
    blocks = min(blocks, bars)
    return np.arange(blocks) * bars // blocks


def block_sums(values: Array, blocks: int) -> Array:
    """Each series summed over those runs."""
    return np.add.reduceat(values, block_starts(values.shape[-1], blocks), axis=-1)


def originals(values: Array) -> Positions:
    """For each series, the position of the first one that equals it."""
    # Equal series have close projections, so only neighbours in that order need a full comparison.
    direction = np.cos(np.arange(values.shape[1]) ** 2.0) / values.shape[1]
    keys = values @ direction
    first = np.arange(len(values))
    for row in range(1, len(values)):
        near = np.flatnonzero((np.abs(keys[:row] - keys[row]) <= SAME) & (first[:row] == np.arange(row)))
        first[row] = next((other for other in near if np.abs(values[other] - values[row]).max() <= SAME), row)
    return first
