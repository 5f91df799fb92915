"""Differences in Sharpe ratio and certainty equivalent, with Ledoit and Wolf's (2008) standard errors.

Both measures are functions of a pair's first two moments, so one prewhitening serves the two.
Arrays are series by bar, and figures are per bar.
"""

import math
from statistics import NormalDist
from typing import NamedTuple

import numpy as np

from blresearch.core.arrays import Array, Positions
from blresearch.market.clocks import overlapping
from blresearch.results.measures import NO_RISK, certainty_equivalent, sharpe_ratio

# Solvers that reach one portfolio by different routes leave returns that differ by less than this.
SAME = 1e-9
# With fewer bars, four moments and their autoregression leave too little to estimate a variance from.
MIN_BARS = 24
_LARGEST_ROOT = 0.97
_CHUNK_CELLS = 100_000  # Pairs are worked on together, in batches that stay in the processor's cache.
NOISE_BLOCKS = 500
# An error that rests on two cosines takes Student's 95% quantile of 4.30, where the normal one is 1.96.
_SLOW_COSINES, _SLOW_WIDENING = 2, (4.30 / 1.96) ** 2


class Differences(NamedTuple):
    """One measure, per bar, for each of several series less a baseline."""

    estimate: Array
    error: Array
    """The standard error; zero if the two series cannot differ in this measure."""
    noise: Array
    """Series by block of bars: the prewhitened terms whose sum is the error of the estimate."""
    freedom: Array
    """The degrees of freedom of the standard error."""

    @property
    def statistic(self) -> Array:
        return self.estimate / np.maximum(self.error, SAME / 1e3)

    @property
    def z_score(self) -> Array:
        """The size of a normal deviate that is as rare as `statistic` is under Student's t (Wallace 1959)."""
        return self._shrinkage * np.sqrt(self.freedom * np.log1p(self.statistic**2 / self.freedom))

    @property
    def _shrinkage(self) -> Array:
        return (8 * self.freedom + 1) / (8 * self.freedom + 3)

    @property
    def pvalue(self) -> Array:
        """Two-sided."""
        return 2 * normal_cdf(-self.z_score)

    def interval(self, level: float) -> tuple[Array, Array]:
        """The differences that `pvalue` would not reject at 1 − `level`."""
        score = critical_value(level) / self._shrinkage
        margin = np.sqrt(self.freedom * np.expm1(score**2 / self.freedom)) * self.error
        return self.estimate - margin, self.estimate + margin


def differences(
    returns: Array,
    baseline: Array,
    risk_aversion: float = 0.0,
    prewhiten: bool = True,
    riskless: float = np.nan,
    overlap: int = 1,
) -> tuple[Differences, Differences]:
    """The differences in Sharpe ratio, and in certainty equivalent. Too few bars give NaN errors.

    `riskless` is the ratio that a series without risk is taken to have. Deviations are those of sums over
    `overlap` bars.
    """
    size = max(_CHUNK_CELLS // len(baseline), 1)
    parts = [
        _differences(returns[start : start + size], baseline, risk_aversion, prewhiten, riskless, overlap)
        for start in range(0, len(returns), size)
    ]
    fields = [np.concatenate(each) for each in zip(*parts, strict=True)]
    sharpe, equivalent = (Differences._make(field[:, at] for field in fields) for at in range(2))
    return sharpe, equivalent


def _differences(
    returns: Array, baseline: Array, risk_aversion: float, prewhiten: bool, riskless: float, overlap: int
) -> Differences:
    """Both measures at once: each field is series by measure."""
    series = np.vstack([baseline, returns])
    mean, deviation, sums = standardised(overlapping(series.T, overlap).T)
    scores = sums if overlap == 1 else np.nan_to_num(sharpe_ratio(series - mean[:, None], deviation[:, None]))
    sharpe, equivalent = sharpe_ratio(mean, deviation), certainty_equivalent(mean, deviation, risk_aversion)
    levels = np.column_stack([np.nan_to_num(sharpe, nan=riskless), equivalent])
    estimate = levels[1:] - levels[0]
    if len(baseline) < MIN_BARS:
        unknown = np.full(estimate.shape, np.nan)
        return Differences(estimate, unknown, np.zeros((*estimate.shape, 1)), unknown)
    # The bandwidth and the cap on the roots depend on units. In its own deviations, a series has none.
    moments = np.stack([scores, sums**2 - np.mean(sums**2, axis=1, keepdims=True)], axis=1)
    stretch = np.sqrt(len(baseline) / (len(baseline) - 1))  # The delta method's variances have divisor T.
    of_sharpe = [np.full(len(mean), stretch), -np.nan_to_num(sharpe) / 2 * stretch**3]
    slopes = np.array([of_sharpe, [deviation, equivalent - mean]]).transpose(2, 0, 1)
    pairs = np.concatenate([moments[1:], np.broadcast_to(moments[0], moments[1:].shape)], axis=1)
    gradients = np.concatenate([slopes[1:], np.broadcast_to(-slopes[0], slopes[1:].shape)], axis=2)
    freedom = _degrees_of_freedom(gradients @ pairs)
    if prewhiten:
        pairs, recolour = _prewhiten(pairs)
        gradients = gradients @ recolour
    noise = gradients @ pairs
    # Two close strategies' own moments say little of how their difference is autocorrelated.
    bandwidth = np.maximum(_bandwidth(pairs), _bandwidth(noise[:, :1]))
    variance = _long_run_variance(noise, bandwidth)
    variance[:, 1] += _slow_volatility(slopes[:, 1, 1:] * moments[:, 1])
    error = np.sqrt(variance / len(baseline))
    same = (np.abs(estimate) <= SAME) & (error <= SAME)
    estimate[same] = error[same] = noise[same] = 0.0
    error[np.isnan(estimate)] = np.nan
    return Differences(estimate, error, block_sums(noise, NOISE_BLOCKS), freedom)


def _slow_volatility(terms: Array) -> Array:
    """What spells of high and low volatility add to the long-run variance of a certainty equivalent's lead.

    `terms` are each series' squared deviations times their price, the baseline's first. Spells that last for
    years hardly show in a first autocorrelation, so the kernel misses them. They show in the slowest cosines.
    """
    gaps = terms[1:] - terms[0]
    return np.maximum(_SLOW_WIDENING * cosine_variance(gaps, _SLOW_COSINES) - gaps.var(axis=1), 0)


def cosine_variance(terms: Array, count: int) -> Array:
    """Each series' long-run variance from its `count` slowest cosines, with as many degrees of freedom.

    This is the equal-weighted cosine estimator of Lazarus, Lewis, Stock and Watson (2018).
    """
    bars = terms.shape[-1]
    cosines = np.cos(np.pi / bars * np.outer(np.arange(bars) + 0.5, np.arange(1, count + 1)))
    return 2 / bars * np.mean((terms @ cosines) ** 2, axis=-1)


def _degrees_of_freedom(terms: Array) -> Array:
    """Satterthwaite's, for a long-run variance that rests on an estimated first autocorrelation.

    That estimate, ρ, has a variance of (1 − ρ²)/n, where n is the number of bars if they are alike. n is far
    less if the risk comes in a few spells, as it does for a strategy that holds its prior for years. The
    long-run variance is then like a chi-squared with (n/2)(1 − ρ)/(1 + ρ) degrees of freedom. The
    autoregression's four coefficients come off n first, and a negative ρ counts as zero.
    """
    squares = terms**2
    total = np.maximum(squares.sum(axis=-1), 1e-150)
    memory = np.clip(np.vecdot(terms[..., 1:], terms[..., :-1]) / total, 0, _LARGEST_ROOT)
    bars = total**2 / np.maximum(np.vecdot(squares[..., 1:], squares[..., :-1]), 1e-300)
    return np.maximum((np.minimum(bars, terms.shape[-1]) - 4) / 2 * (1 - memory) / (1 + memory), 1)


def _prewhiten(series: Array) -> tuple[Array, Array]:
    """The residuals of a VAR(1), and (I − A)⁻¹, which turns their long-run variance into the series'."""
    past, present = series[..., :-1], series[..., 1:]
    # The pseudo-inverse, as a pair of equal or riskless series makes the regression singular.
    fitted = present @ past.mT @ np.linalg.pinv(past @ past.mT, rtol=1e-12, hermitian=True)
    left, values, right = np.linalg.svd(fitted)
    capped = left * np.minimum(values, _LARGEST_ROOT)[:, None] @ right
    return present - capped @ past, np.linalg.inv(np.eye(4) - capped)


def _bandwidth(series: Array) -> Array:
    """Andrews' (1991) bandwidth for the quadratic-spectral kernel, from an AR(1) of each moment."""
    past, present = series[..., :-1], series[..., 1:]
    cross = np.vecdot(past, present)
    slope = np.clip(cross / np.maximum(np.vecdot(past, past), 1e-300), -_LARGEST_ROOT, _LARGEST_ROOT)
    weight = (np.vecdot(present, present) - slope * cross) ** 2 / (1 - slope) ** 4
    alpha = np.sum(weight * 4 * slope**2 / (1 - slope) ** 4, axis=1) / np.maximum(weight.sum(axis=1), 1e-300)
    return np.maximum(1.3221 * (alpha * series.shape[-1]) ** 0.2, 1e-6)


def _long_run_variance(noise: Array, bandwidth: Array) -> Array:
    """The kernel-weighted sum of all the autocovariances, with the small-sample factor T/(T − 4)."""
    bars = noise.shape[-1]
    padded = min(odd << ((2 * bars - 1) // odd).bit_length() for odd in (1, 3, 5, 9))  # Quick for the FFT.
    spectrum = np.fft.rfft(noise, padded)
    products = np.fft.irfft(spectrum.real**2 + spectrum.imag**2, padded)[..., :bars]
    x = 1.2 * np.pi * np.arange(1, bars) / bandwidth[:, None, None]
    kernel = 3 / x**2 * (np.sin(x) / x - np.cos(x))
    return np.maximum(products[..., 0] + 2 * np.vecdot(kernel, products[..., 1:]), 0) / (bars - 4)


def normal_cdf(values: Array) -> Array:
    """The standard normal distribution function. Importing SciPy's would take longer than a comparison."""
    return np.vectorize(math.erfc, otypes=[float])(-np.asarray(values) / math.sqrt(2)) / 2


def normal_quantile(probability: float) -> float:
    """The inverse of `normal_cdf`."""
    return NormalDist().inv_cdf(probability)


def critical_value(level: float) -> float:
    """The half-width, in standard errors, of a normal interval that covers `level`."""
    return normal_quantile((1 + level) / 2)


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
