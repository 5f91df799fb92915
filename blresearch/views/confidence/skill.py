"""From the past returns of models' tilts to the risk that each deserves. docs/confidence.md has the method.

A tilt is a long-short portfolio with a claimed annual volatility of at most 1. A stake θ on it is a pull
(see `posterior`), so the best stake on a lone tilt is its Sharpe ratio over its volatility.
"""

from typing import NamedTuple

import daqp
import numpy as np

from blresearch.arrays import Array, Positions

# Before any record: even odds that no model works, and otherwise any share of them, in five equal steps.
_WORKING_SHARES = np.array([0.0, 0.1, 0.3, 0.5, 0.7, 0.9])
_LOG_PRIOR = np.log([0.5, 0.1, 0.1, 0.1, 0.1, 0.1])
# A model that works has a net Sharpe ratio of 0.5 ± 1/3, which weighs as much as nine years of record.
_USUAL_SHARPE, _PRIOR_YEARS = 0.5, 9.0
# The chance of working is 1/4 before any record. Luck alone often lifts it a little, so that earns nothing.
_HURDLE = 1 / 3
# The half-life, in years, of the recent volatility. Much less is mostly noise on monthly bars.
_RECENT_YEARS = 1.0
# Copies differ by rounding alone.
_COPY = 1 - 1e-9
# This power of a correlation is 0.85 at 0.99 and 0.01 at 0.75: it tells near-copies from mere relatives.
_NEAR_COPY_POWER = 16
_TINY = 1e-300


class Stretch(NamedTuple):
    """Some consecutive holding periods. Arrays are period by model, and zero where a model had no tilt."""

    bars: Positions
    """The length of each period."""
    claimed: Array
    """The annual variance that the covariance gave the tilt."""
    earned: Array
    """The tilt's excess return."""
    net: Array
    """`earned`, less what the prior expected and the cost of trading."""
    by_bar: Array
    """Bar by model: the tilt's excess return."""


class Verdict(NamedTuple):
    """The models that have earned a stake."""

    models: Positions
    sharpes: Array
    """The net Sharpe ratio to count on."""
    volatilities: Array
    years: Array
    correlations: Array


class Tally:
    """Running sums of each model's record, in which a year counts half after `half_life` years."""

    def __init__(self, models: int, periods_per_year: float, half_life: float = np.inf) -> None:
        self._periods_per_year, self._half_life = periods_per_year, half_life
        self._lengths = np.zeros((2, models))
        self._sums = np.zeros((6, models))
        self._pairs = np.zeros((2, models, models))
        self._recent = np.zeros((2, models))

    def add(self, stretch: Stretch) -> None:
        """Extend the record."""
        bars, claimed, earned, net, by_bar = stretch
        years, active, squares = len(by_bar) / self._periods_per_year, np.sign(claimed), by_bar * by_bar
        length = bars[:, None]
        sums = np.add.reduce([active * length, active, claimed * length, earned, earned * earned, net], 1)
        pairs = np.array([by_bar.T @ by_bar, squares.T @ active.repeat(bars, 0)])
        if self._half_life < np.inf:
            kept = 0.5 ** (years / self._half_life)
            self._sums *= kept
            self._pairs *= kept
        self._lengths += sums[:2]
        self._sums += sums
        self._pairs += pairs
        self._recent *= 0.5 ** (years / _RECENT_YEARS)
        self._recent += (sums[0], pairs[0].diagonal())

    def judge(self, min_bars: int, min_periods: int) -> Verdict | None:
        """Which of the models with this much record deserve a stake, if any do."""
        lengths, sums, pairs, recent = self._lengths, self._sums, self._pairs, self._recent
        seasoned = (lengths[0] >= min_bars) & (lengths[1] >= min_periods) & (sums[1] > 1e-9)
        models = seasoned.nonzero()[0]
        if len(models) < len(seasoned):
            if not len(models):
                return None
            sums, pairs, recent = sums[:, models], pairs[:, models[:, None], models], recent[:, models]
        (bars, periods, claimed, earned, squares, net), (products, overlaps) = sums, pairs
        years, mean_square = bars / self._periods_per_year, earned * earned
        # The largest of three: bars give the most precise figure, periods catch stale prices, and the
        # claimed one keeps a quiet spell from passing for skill.
        realised = np.maximum(products.diagonal() - mean_square / bars, squares - mean_square / periods)
        variances = np.maximum(realised / years, claimed / bars)
        sharpes = net / (years * np.sqrt(variances))
        if sharpes.max() <= 0:
            return None
        # Each pair is compared on the bars that both were active, so a late start does not hide a likeness.
        correlations = products / np.sqrt(overlaps * overlaps.T + _TINY)
        correlations.flat[:: len(models) + 1] = 1.0
        expected = expected_sharpes(sharpes, years, correlations)
        kept = (expected > 0).nonzero()[0]
        if not len(kept):
            return None
        variances = np.maximum(variances, recent[1] * self._periods_per_year / (recent[0] + _TINY))
        return Verdict(
            models[kept], expected[kept], np.sqrt(variances[kept]), years[kept], correlations[kept][:, kept]
        )


def expected_sharpes(sharpes: Array, years: Array, correlations: Array) -> Array:
    """The Sharpe ratio to count on for each model, given those measured. Only one above zero counts.

    The share of models that work is learnt from them all: a lucky one among many failures is doubted.
    """
    weight = years + _PRIOR_YEARS
    if_working = (years * sharpes + _PRIOR_YEARS * _USUAL_SHARPE) / weight
    evidence = (
        weight * if_working**2 - np.log(weight) + (np.log(_PRIOR_YEARS) - _PRIOR_YEARS * _USUAL_SHARPE**2)
    )
    # The likelihood of working over that of not. Past the limit it is certain, and would soon overflow.
    working = np.exp(np.minimum(evidence / 2, 100))[:, None] * _WORKING_SHARES
    likelihoods = working + (1 - _WORKING_SHARES)
    shares = _shares(correlations)
    independent = shares / (correlations**2 @ shares)
    logs = _LOG_PRIOR + independent @ np.log(likelihoods)
    beliefs = np.exp(logs - logs.max())
    chances = (working / likelihoods) @ beliefs / np.add.reduce(beliefs)
    return np.minimum(np.maximum(chances - _HURDLE, 0) / (1 - _HURDLE) * if_working, sharpes)


def stakes(verdict: Verdict, present: Positions) -> tuple[Array, Array]:
    """The stakes on the verdict's models at positions `present`, and the part of one model that each is."""
    _, sharpes, volatilities, years, correlations = verdict
    sharpes, volatilities, size = sharpes[present], volatilities[present], len(present)
    if size <= 1:
        return sharpes / volatilities, np.ones(size)
    # A negative correlation earns no credit: two models could otherwise justify any leverage on each other.
    correlations = np.maximum(correlations.take(present, 0).take(present, 1), 0)
    shares = _shares(correlations)
    # The ridge fades as the record grows, so alike models are averaged until it can tell them apart.
    # Correlations from unequal records can be inconsistent; the ridge then also makes up for that.
    lowest = np.linalg.eigvalsh(correlations * np.sqrt(shares * shares[:, None]))[0] if size > 2 else 0
    ridge = (_PRIOR_YEARS / years[present] - min(lowest, 0)) / shares
    mix = daqp.solve(
        correlations + np.diag(ridge),
        -sharpes,
        np.empty((0, size)),
        np.full(size, 1e30),
        np.zeros(size),
        primal_tol=1e-14,
    )[0]
    mix[mix < 1e-13] = 0.0
    # The ridge sets the proportions only: the Sharpe ratios are shrunk already.
    return mix * (mix @ sharpes / (mix @ correlations @ mix + _TINY)) / volatilities, shares


def _shares(correlations: Array) -> Array:
    """The part of one model that each counts as: 1/n for n copies, and about that for near-copies."""
    exact = 1 / np.add.reduce(correlations > _COPY)
    return exact / (correlations**_NEAR_COPY_POWER @ exact)
