"""Tests that allow for how many strategies were tried. Arrays are series by bar, and figures are per bar."""

from functools import lru_cache

import numpy as np
from numpy.typing import ArrayLike, NDArray

from blresearch.analysis.inference.differences import (
    Differences,
    block_sums,
    normal_cdf,
    normal_quantile,
    originals,
    standardised,
)
from blresearch.core.arrays import Array, Positions
from blresearch.results.measures import NO_RISK, sharpe_ratio

_DRAWS = 4999
_CHUNK_CELLS = 1_000_000
# The confidence set and the test of superior ability resample blocks of bars, in runs of two on average.
_MEAN_DRAWS = 1000
_LOSS_BLOCKS = 250
_RESTART = 1 / 2
# On 24 bars they reject a true null two to three times as often as they should.
MIN_BARS_FOR_LOSSES = 60
# The time for a confidence set grows with the square of its size.
MOST_IN_CONFIDENCE_SET = 1000
_SPLIT_BLOCKS = 16
_SPLIT_CELLS = 200_000


def adjusted_pvalues(found: Differences, seed: int, earlier: Array | None = None) -> Array:
    """Romano and Wolf's stepdown p-values, two-sided, from one studentised bootstrap of all the series.

    `earlier` is the noise of further trials, which count at every step.
    """
    adjusted = found.pvalue
    tested = np.flatnonzero(found.error > 0)
    earlier = found.noise[:0] if earlier is None else earlier
    if not len(tested) or len(tested) + len(earlier) < 2:
        return adjusted
    sizes = found.z_score
    order = tested[np.argsort(sizes[tested], kind="stable")]
    noise = standardised(np.vstack([earlier, found.noise[order]]))[2]
    squares, blocks = noise**2, noise.shape[1]
    every_count, exceeded = _resampled(blocks, seed), np.zeros(len(order))
    step = max(_CHUNK_CELLS // max(blocks, len(noise)), 1)
    for done in range(0, _DRAWS, step):
        counts = every_count[done : done + step].astype(float)
        sums = counts @ noise.T
        # A series that differs from the baseline on a few bars has no variance in the draws that miss them.
        # Without a floor, its huge statistic there would hide every other series' real difference.
        drawn = np.abs(sums) / np.sqrt(np.maximum(counts @ squares.T - sums**2 / blocks, blocks / 2))
        largest = np.maximum.accumulate(drawn, axis=1)[:, len(earlier) :]
        exceeded += np.count_nonzero(largest >= sizes[order], axis=0)
    stepwise = np.maximum((exceeded + 1) / (_DRAWS + 1), adjusted[order])
    adjusted[order] = np.maximum.accumulate(stepwise[::-1])[::-1]
    return adjusted


@lru_cache(maxsize=1)  # Every measure of a comparison uses the same draws.
def _resampled(blocks: int, seed: int) -> NDArray[np.uint8]:
    """Draw by block: how often an ordinary bootstrap takes each block."""
    return _counts(np.random.default_rng(seed).integers(blocks, size=(_DRAWS, blocks)))


def _counts(taken: Positions) -> NDArray[np.uint8]:
    """Draw by block: how often each block is among those `taken` in each draw."""
    draws, blocks = taken.shape
    taken = taken + blocks * np.arange(draws)[:, None]
    return np.bincount(taken.ravel(), minlength=draws * blocks).reshape(draws, blocks).astype(np.uint8)


def sharpe_losses(returns: Array) -> Array:
    """Losses, as series by block of bars.

    The mean of a series' losses is minus its Sharpe ratio, and it varies from sample to sample as that does.
    """
    mean, deviation, scores = standardised(returns)
    sharpe, bars = sharpe_ratio(mean, deviation)[:, None], returns.shape[1]
    terms = block_sums(scores - sharpe / 2 * (scores**2 - 1 + 1 / bars), _LOSS_BLOCKS)
    # The bootstrap understates an autocorrelated variance, and then rejects too often. So the differences
    # are prewhitened, by one coefficient for all, which keeps their correlations.
    apart = terms - terms.mean(axis=0)
    slope = np.clip(np.sum(apart[:, 1:] * apart[:, :-1]) / max(np.sum(apart**2), 1e-300), 0, 0.9)
    white = (terms - slope * np.roll(terms, 1, axis=1)) / (1 - slope)
    return -sharpe - white * terms.shape[1] / bars


def confidence_set(losses: Array, seed: int) -> Array:
    """Each series' p-value for the model confidence set (Hansen, Lunde and Nason 2011), by their T max."""
    first = originals(losses)
    distinct = np.unique(first)
    entrants = distinct[np.argsort(losses[distinct].mean(axis=1), kind="stable")][:MOST_IN_CONFIDENCE_SET]
    pvalues = np.full(len(losses), np.nan)
    pvalues[entrants] = 1.0
    means, errors = losses[entrants].mean(axis=1), _errors_of_means(losses[entrants], seed)
    pvalue = 0.0
    while len(entrants) > 1 and pvalue < 1:
        errors -= errors.mean(axis=0)
        deviations = np.maximum(np.sqrt(np.vecdot(errors, errors) / _MEAN_DRAWS), np.finfo(float).eps)
        statistics = (means - means.mean()) / deviations
        worst = statistics.argmax()
        pvalue = max(pvalue, (errors > statistics[worst] * deviations[:, None]).any(axis=0).mean())
        pvalues[entrants[worst]] = pvalue
        for each in (entrants, means, errors):
            each[worst] = each[-1]
        entrants, means, errors = entrants[:-1], means[:-1], errors[:-1]
    return pvalues[first]


def superior_ability(losses: Array, baseline: Array, seed: int) -> float:
    """Hansen's (2005) consistent p-value for "no series is better than the baseline"."""
    gains = baseline - losses
    spread = gains.std(axis=1)
    differs = spread > 1e-8
    if not differs.any():
        return np.nan
    gains = gains[differs] / spread[differs, None]
    means, errors = gains.mean(axis=1), _errors_of_means(gains, seed)
    if means.max() <= 0:  # The statistic stops at zero, so a baseline that leads is never rejected.
        return 1.0
    # A series that is clearly worse keeps its mean in the draws, so that it cannot inflate the p-value.
    clearly_worse = means < -np.sqrt(2 * np.log(np.log(gains.shape[1])) * _variance_of_means(gains))
    return float(np.mean((errors + (means * clearly_worse)[:, None]).max(axis=0) > means.max()))


def _errors_of_means(series: Array, seed: int) -> Array:
    """Series by draw: the mean of a bootstrap sample, less the mean."""
    size = series.shape[1]
    return (series - series.mean(axis=1, keepdims=True)) @ _resampled_in_runs(size, seed).T / size


@lru_cache(maxsize=1)
def _resampled_in_runs(size: int, seed: int) -> NDArray[np.uint8]:
    """Draw by block: how often a stationary bootstrap (Politis and Romano 1994) takes each block."""
    random = np.random.default_rng(seed)
    draws = [(random.integers(size, size=size), random.random(size)) for _ in range(_MEAN_DRAWS)]
    starts, chances = map(np.array, zip(*draws, strict=True))
    positions = np.arange(size)
    restarts = np.maximum.accumulate(np.where(chances > _RESTART, 0, positions), axis=1)
    return _counts((np.take_along_axis(starts, restarts, axis=1) + positions - restarts) % size)


def _variance_of_means(series: Array) -> Array:
    """The variance of each series' mean under that bootstrap, in closed form."""
    size, centred = series.shape[1], series - series.mean(axis=1, keepdims=True)
    lags = np.abs(np.subtract.outer(np.arange(size), np.arange(size)))
    kernel = (1 - lags / size) * (1 - _RESTART) ** lags + lags / size * (1 - _RESTART) ** (size - lags)
    return np.vecdot(centred @ kernel, centred) / size**2


def overfitting_probability(returns: Array) -> float:
    """How often the best Sharpe ratio in one half of the bars is below the median in the other half.

    This is the probability of backtest overfitting (Bailey, Borwein, López de Prado and Zhu). The halves are
    all the ways to take 8 of 16 runs of bars. To be exactly the median counts as one half, so that noise
    gives 0.5 with an odd number of series too.
    """
    sums = np.stack([block_sums(each, _SPLIT_BLOCKS).T for each in (returns, returns**2)])
    bars = block_sums(np.ones(returns.shape[1]), _SPLIT_BLOCKS)
    # Each split once: the half with the first block, and its complement.
    subsets = np.arange(1, 2**_SPLIT_BLOCKS, 2)
    halves = (
        subsets[np.bitwise_count(subsets) == _SPLIT_BLOCKS // 2, None] >> np.arange(_SPLIT_BLOCKS) & 1
    ).astype(float)
    below = 0.0
    for chunk in np.array_split(halves, 1 + len(halves) * len(returns) // _SPLIT_CELLS):
        one, other = (_sharpe(half @ sums, (half @ bars)[:, None]) for half in (chunk, 1 - chunk))
        below += _below_median(one, other) + _below_median(other, one)
    return below / (2 * len(halves))


def _sharpe(sums: Array, bars: Array) -> Array:
    mean = sums[0] / bars
    return mean / np.sqrt(np.maximum(sums[1] / bars - mean**2, NO_RISK**2))


def _below_median(chosen_on: Array, judged_on: Array) -> float:
    pick = np.take_along_axis(judged_on, chosen_on.argmax(axis=1, keepdims=True), axis=1)
    return float(np.heaviside(np.sign(judged_on - pick).sum(axis=1), 0.5).sum())


def deflated(returns: Array, trials: int, earlier: ArrayLike = ()) -> Array:
    """Each series' deflated Sharpe ratio (Bailey and López de Prado 2014), as one of so many `trials`.

    `earlier` are the ratios of any of those trials whose returns are not given.
    """
    moments = shape(returns)
    ratios = np.append(moments[0], earlier)
    variance = float(np.var(ratios, ddof=1)) if len(ratios) > 1 else 0.0
    return probability_above(expected_best(trials, variance), *moments)


def probability_above(hurdle: float, sharpe: Array, bars: int, skewness: Array, kurtosis: Array) -> Array:
    """The confidence that the true Sharpe ratio exceeds `hurdle`. Both are per bar; normal kurtosis is 3."""
    variance = np.maximum(1 - skewness * sharpe + (kurtosis - 1) / 4 * sharpe**2, 1e-300)
    return normal_cdf((sharpe - hurdle) * np.sqrt((bars - 1) / variance))


def expected_best(trials: int, variance: float) -> float:
    """The highest Sharpe ratio to expect from `trials` strategies without skill, whose ratios so vary."""
    if trials < 2:
        return 0.0
    first, second = normal_quantile(1 - 1 / trials), normal_quantile(1 - 1 / (trials * np.e))
    return float(np.sqrt(variance) * ((1 - np.euler_gamma) * first + np.euler_gamma * second))


def shape(returns: Array) -> tuple[Array, int, Array, Array]:
    """Each series' Sharpe ratio per bar, the number of bars, and each series' skewness and kurtosis."""
    mean, deviation, scores = standardised(returns)
    bars, squares = returns.shape[1], scores**2
    variance = 1 - 1 / bars  # Of the scores, with divisor T.
    skewness = np.vecdot(squares, scores) / bars / variance**1.5
    return sharpe_ratio(mean, deviation), bars, skewness, np.vecdot(squares, squares) / bars / variance**2
