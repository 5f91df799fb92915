"""Markets whose assets close at different times of day: how they are recognised, and their returns.

An asset that closes early follows the others' moves of the day before, and they do not follow its own. Daily
covariances miss that part. Sums over several days hold nearly all of it (Newey and West, 1987).
"""

from typing import TypeVar

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from blresearch.core.arrays import Array, Mask

OVERLAP = 10
"""The daily bars in each sum. It counts nine tenths of a move that comes a day late."""

_REVIEW = 63  # The bars from one look at the evidence to the next.
_MOST_PAIRED = 24  # Up to this many assets, each is set against each other. Above it, against their average.
_LEAST_LEAD = 0.1  # A correlation. A long history proves smaller ones among assets on one exchange too.
_ERRORS = 3.5  # Many pairs are tested again and again, so an ordinary threshold would be passed.
_ASSETS_PER_WITNESS = 20  # One stale stock among hundreds does not make a second clock.
_FEWEST_SUMS = 10  # That do not overlap. A shorter history takes shorter sums.
_CHUNK_CELLS = 100_000  # What fits the CPU's cache.

_Returns = TypeVar("_Returns", Array, pd.Series, pd.DataFrame)
_Single = NDArray[np.float32]


def first_staggered_row(excess: Array, priced: Mask) -> int:
    """The first row by which some daily closes are known to lead others; the number of rows if none is.

    A pair shows it when one's correlation with the other's day before is above 0.1 by 3.5 standard errors,
    and above the reverse correlation by 0.1. A market that trends as a whole fails the second test.
    """
    reviews, size = (len(excess) - 1) // _REVIEW, excess.shape[1]
    step, before = max(_CHUNK_CELLS // (_REVIEW * size), 1), np.float32(0)
    for first in range(0, reviews, step):
        rows = slice(first * _REVIEW + 1, min(first + step, reviews) * _REVIEW + 1)
        returns = np.multiply(excess[rows], priced[rows], dtype=np.float32).reshape(-1, _REVIEW, size)
        sums = before + _evidence(returns).cumsum(axis=2)
        (lead, squares, pairs), before = sums, sums[:, :, -1:]
        floor = _LEAST_LEAD * pairs
        clear = (lead - _ERRORS * np.sqrt(np.maximum(squares, pairs)) > floor) & (lead - lead[::-1] > floor)
        witnesses = clear.any(axis=2).sum(axis=2).max(axis=0)
        enough = witnesses >= np.maximum(pairs[0].any(axis=1).sum(axis=1) // _ASSETS_PER_WITNESS, 1)
        if enough.any():
            return (first + int(enough.argmax()) + 1) * _REVIEW
    return len(excess)


def _evidence(returns: _Single) -> _Single:
    """The sums of lagged products, of their squares, and their number, from review by bar by asset.

    Each is direction by review by reference by asset. The reference leads in the first direction.
    """
    own = others = _standardised(returns)
    if own.shape[2] > _MOST_PAIRED:
        others = _standardised(own @ np.ones((own.shape[2], 1), np.float32))
    powers = (others, own), (others**2, own**2), (np.sign(others**2), np.sign(own**2))
    return np.array([[x[:, :-1].mT @ y[:, 1:], x[:, 1:].mT @ y[:, :-1]] for x, y in powers])


def _standardised(returns: _Single) -> _Single:
    """In units of each review's root mean square, so that no crash or bad tick outweighs the others."""
    squares = np.einsum("rti,rti->ri", returns, returns)[:, None]
    return returns * np.sqrt(_REVIEW / (squares + np.float32(1e-20)))


def overlapping(returns: _Returns, overlap: int) -> _Returns:
    """Returns with the same mean, whose variances per bar are those of sums over `overlap` bars.

    Each deviation from the mean becomes the scaled sum of the last `overlap` of them. The first bars take the
    last ones for their past, so that every bar counts equally. NaN stays NaN.
    """
    if overlap == 1:
        return returns
    if isinstance(returns, pd.DataFrame):
        return returns.apply(overlapping, args=(overlap,))
    if isinstance(returns, pd.Series):
        known = returns.dropna()
        return pd.Series(overlapping(known.to_numpy(), overlap), known.index).reindex(returns.index)
    count = len(returns)
    if (overlap := min(overlap, count // _FEWEST_SUMS)) < 2:
        return returns
    mean = returns.mean(axis=0)
    sums = moving_sums(np.concatenate([returns[1 - overlap :], returns]) - mean, overlap)[overlap - 1 :]
    # The mean takes `overlap` bars' variance out of the sums, where a sample variance allows for one.
    return mean + sums * np.sqrt((count - 1) / (count - overlap))


def moving_sums(returns: Array, overlap: int) -> Array:
    """On each bar, the sum of the last `overlap` returns, over √overlap."""
    sums = returns.cumsum(axis=0)
    sums[overlap:] = sums[overlap:] - sums[:-overlap]
    return sums / np.sqrt(overlap)


def redundancy(overlap: int) -> float:
    """How many overlapping sums tell as much about a variance as one independent return does."""
    return (2 * overlap**2 + 1) / (3 * overlap)
