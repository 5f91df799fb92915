"""Tests that allow for how many strategies were tried."""

import warnings

import numpy as np

from blresearch.arrays import Array
from blresearch.inference.differences import Differences
from blresearch.inference.series import block_sums, originals, standardised
from blresearch.results.measures import sharpe_ratio

_DRAWS = 4999
_CHUNK_CELLS = 1_000_000
_ARCH_DRAWS = 1000
_ARCH_BLOCKS = 250
_ARCH_RUN = 2  # The mean number of blocks that are drawn together.
# arch's time for a confidence set grows with the square of its size.
MOST_IN_CONFIDENCE_SET = 1000


def adjusted_pvalues(found: Differences, seed: int) -> Array:
    """Romano and Wolf's stepdown p-values, two-sided, from one studentised bootstrap of all the series."""
    adjusted = found.pvalue
    tested = np.flatnonzero(found.error > 0)
    if len(tested) < 2:
        return adjusted
    sizes = np.abs(found.statistic)
    order = tested[np.argsort(sizes[tested], kind="stable")]
    noise = standardised(found.noise[order])[2]
    squares, blocks = noise**2, noise.shape[1]
    random, exceeded = np.random.default_rng(seed), np.zeros(len(order))
    step = max(_CHUNK_CELLS // max(blocks, len(order)), 1)
    for done in range(0, _DRAWS, step):
        counts = _counts(random, min(step, _DRAWS - done), blocks)
        sums = counts @ noise.T
        # A series that differs from the baseline on a few bars has no variance in the draws that miss them.
        # Without a floor, its huge statistic there would hide every other series' real difference.
        drawn = np.abs(sums) / np.sqrt(np.maximum(counts @ squares.T - sums**2 / blocks, blocks / 2))
        exceeded += np.count_nonzero(np.maximum.accumulate(drawn, axis=1) >= sizes[order], axis=0)
    stepwise = np.maximum((exceeded + 1) / (_DRAWS + 1), adjusted[order])
    adjusted[order] = np.maximum.accumulate(stepwise[::-1])[::-1]
    return adjusted


def _counts(random: np.random.Generator, draws: int, blocks: int) -> Array:
    """Draw by block: how often each block is taken."""
    taken = random.integers(blocks, size=(draws, blocks)) + blocks * np.arange(draws)[:, None]
    return np.bincount(taken.ravel(), minlength=draws * blocks).reshape(draws, blocks).astype(float)


def sharpe_losses(returns: Array) -> Array:
    """Losses for arch, series by block of bars.

    The mean of a series' losses is minus its Sharpe ratio, and it varies from sample to sample as that does.
    """
    mean, deviation, scores = standardised(returns)
    sharpe, bars = sharpe_ratio(mean, deviation)[:, None], returns.shape[1]
    terms = block_sums(scores - sharpe / 2 * (scores**2 - 1 + 1 / bars), _ARCH_BLOCKS)
    # arch's bootstrap understates an autocorrelated variance, and then rejects too often. So the differences
    # are prewhitened, by one coefficient for all, which keeps their correlations.
    apart = terms - terms.mean(axis=0)
    slope = np.clip(np.sum(apart[:, 1:] * apart[:, :-1]) / max(np.sum(apart**2), 1e-300), 0, 0.9)
    white = (terms - slope * np.roll(terms, 1, axis=1)) / (1 - slope)
    return -sharpe - white * terms.shape[1] / bars


def confidence_set(losses: Array, seed: int) -> Array:
    """Each series' p-value for the model confidence set (Hansen, Lunde and Nason 2011)."""
    first = originals(losses)
    distinct = np.unique(first)
    entrants = distinct[np.argsort(losses[distinct].mean(axis=1), kind="stable")][:MOST_IN_CONFIDENCE_SET]
    pvalues = np.full(len(losses), np.nan)
    pvalues[entrants] = 1.0
    if len(entrants) > 1:
        from arch.bootstrap import MCS

        test = MCS(losses[entrants].T, 0.05, _ARCH_DRAWS, _ARCH_RUN, method="max", seed=seed)
        with warnings.catch_warnings():
            # arch warns when a series equals the mean of the others, and goes on correctly.
            warnings.simplefilter("ignore", RuntimeWarning)
            test.compute()
        pvalues[entrants[test.pvalues.index]] = test.pvalues["Pvalue"]
    return pvalues[first]


def superior_ability(losses: Array, baseline: Array, seed: int) -> float:
    """Hansen's (2005) consistent p-value for "no series is better than the baseline"."""
    extra = losses - baseline
    spread = extra.std(axis=1)
    differs = spread > 1e-8
    if not differs.any():
        return np.nan
    from arch.bootstrap import SPA

    # Studentised once, as in Hansen's paper. arch would do it again in each draw, at many times the cost.
    scaled = (extra[differs] / spread[differs, None]).T
    test = SPA(np.zeros(len(scaled)), scaled, _ARCH_RUN, _ARCH_DRAWS, studentize=False, seed=seed)
    test.compute()
    # Hansen's statistic stops at zero, so a baseline that leads the sample is never rejected.
    return float(test.pvalues["consistent"]) if scaled.mean(axis=0).min() < 0 else 1.0
