"""The probability of backtest overfitting (Bailey, Borwein, López de Prado and Zhu)."""

import numpy as np

from blresearch.arrays import Array
from blresearch.inference.series import block_sums
from blresearch.results.measures import NO_RISK

_BLOCKS = 16
_CHUNK_CELLS = 200_000


def overfitting_probability(returns: Array) -> float:
    """How often the best Sharpe ratio in one half of the bars is below the median in the other half.

    `returns` is series by bar. The halves are all the ways to take 8 of 16 runs of bars. To be exactly the
    median counts as one half, so that noise gives 0.5 with an odd number of series too.
    """
    sums = np.stack([block_sums(each, _BLOCKS).T for each in (returns, returns**2)])
    bars = block_sums(np.ones(returns.shape[1]), _BLOCKS)
    # Each split once: the half with the first block, and its complement.
    subsets = np.arange(1, 2**_BLOCKS, 2)
    halves = (subsets[np.bitwise_count(subsets) == _BLOCKS // 2, None] >> np.arange(_BLOCKS) & 1).astype(
        float
    )
    below = 0.0
    for chunk in np.array_split(halves, 1 + len(halves) * len(returns) // _CHUNK_CELLS):
        one, other = (_sharpe(half @ sums, (half @ bars)[:, None]) for half in (chunk, 1 - chunk))
        below += _below_median(one, other) + _below_median(other, one)
    return below / (2 * len(halves))


def _sharpe(sums: Array, bars: Array) -> Array:
    mean = sums[0] / bars
    return mean / np.sqrt(np.maximum(sums[1] / bars - mean**2, NO_RISK**2))


def _below_median(chosen_on: Array, judged_on: Array) -> float:
    pick = np.take_along_axis(judged_on, chosen_on.argmax(axis=1, keepdims=True), axis=1)
    return float(np.heaviside(np.sign(judged_on - pick).sum(axis=1), 0.5).sum())
