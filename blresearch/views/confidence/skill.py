"""From the payoffs of portfolios to the Sharpe ratio that each can be counted on for, and to their best mix.

A hierarchical Bayesian filter. The models are drawn from one *population*, which says what share of them
work, and how well. The population is itself learnt from all of them: a lucky model among many failures is
doubted, and many weak models lend each other credit. docs/track-record.md has the formulas.
"""

import itertools

import daqp
import numpy as np
from scipy.linalg.lapack import dsyev

from blresearch.core.arrays import Array, Mask

# A population is the typical Sharpe ratio of a model that works, and the share of models that do.
_TYPICAL_SHARPES = (0.3, 0.6, 1.2, 2.4)
_WORKING_SHARES = (0.05, 0.3, 0.9)
_LOSING_SHARE = 0.1  # Of the models that do not work. The others have no skill.
# Before its record, the blend's Sharpe ratio follows Student's t with two degrees of freedom, whose long
# tails let a strong record count in full.
_BLEND_CENTRE, _BLEND_SCALE = 0.15, 0.2
# How many times a year skill is drawn afresh, and how many times it ends for each unit of Sharpe ratio: the
# more that an edge pays, the sooner it is competed away.
_REDRAW_RATE, _ENDING_RATE = 0.015, 0.03
PRIOR_OBSERVATIONS = 6
"""A variance starts at the one that was expected, with the weight of this many observations."""
# Added to each model's variance, so that alike models are averaged and not played off against each other.
_RIDGE = 0.3
# This power of a correlation is 0.85 at 0.99 and 0.01 at 0.75: it tells near-copies from mere relatives.
_NEAR_COPY_POWER = 16
_LEAST_VARIANCE = 1e-4  # Stale prices give payoffs of zero.
_COPY = 1 - 1e-9  # Copies differ by rounding alone.
_TINY = 1e-300

# The grid of annual Sharpe ratios, before costs, on which beliefs are held: −2.6 to 7, and densest near 0.
_SHARPES = 0.2 * np.sinh(0.25 * np.arange(-13, 18))
_NO_SKILL = int(np.abs(_SHARPES).argmin())
_HAZARDS = _ENDING_RATE * _SHARPES.clip(0)


def _normalised(odds: Array) -> Array:
    return odds / np.add.reduce(odds, -1, keepdims=True)


def _on_grid(density: Array) -> Array:
    """The probability of each Sharpe ratio of the grid, from a density there."""
    return _normalised(density * np.gradient(_SHARPES))


def _populations() -> tuple[Array, Array]:
    """For each population: the probability of each Sharpe ratio, and the logarithm of its own prior odds."""
    chances, odds = [], []
    for typical, share in itertools.product(_TYPICAL_SHARPES, _WORKING_SHARES):
        maxwell = _SHARPES**2 * np.exp(-1.5 * (_SHARPES / typical) ** 2)
        failing = _LOSING_SHARE * _on_grid(maxwell * (_SHARPES < 0)) + (1 - _LOSING_SHARE) * (_SHARPES == 0)
        chances.append(share * _on_grid(maxwell * (_SHARPES > 0)) + (1 - share) * failing)
        odds.append(1 / typical)
    return np.array(chances), np.log(odds)


_POPULATIONS, _LOG_ODDS = _populations()


class SkillFilter:
    """The belief about the Sharpe ratio of each of some series of payoffs.

    Parameters
    ----------
    prior_sharpes
        For each model, the Sharpe ratio that is expected of it, or NaN if it is drawn from the population.
    prior_years
        Those ratios are as precise as ones that were measured over this many years.
    half_life
        The age, in years, at which a result counts half.
    blends
        How many blends of models follow the models in the series. Each is judged alone.
    """

    def __init__(
        self, prior_sharpes: Array, prior_years: float, half_life: float = np.inf, blends: int = 0
    ) -> None:
        # Series by population by Sharpe ratio. A series with a prior of its own has it in every population.
        self._models = len(prior_sharpes)
        priors = np.tile(_POPULATIONS, (self._models + blends, 1, 1))
        for model in np.flatnonzero(~np.isnan(prior_sharpes)):
            priors[model] = _on_grid(np.exp(-prior_years * (_SHARPES - prior_sharpes[model]) ** 2 / 2))
        priors[self._models :] = _on_grid((1 + ((_SHARPES - _BLEND_CENTRE) / _BLEND_SCALE) ** 2 / 2) ** -1.5)
        self._priors, self._half_life = priors, half_life
        self._beliefs, self._log_likelihoods = priors.copy(), np.zeros(priors.shape[:2])
        self._sums = np.zeros((4, len(priors)))  # Of the payoffs, their annual squares, years and periods.
        self.volatilities = np.ones(len(priors))
        """The annual volatility of each series' payoffs, which was meant to be about 1."""

    def add(self, payoffs: Array, held: Mask, years: Array) -> None:
        """Take in some periods, whose lengths are `years`. The other arrays are period by series."""
        self._forget(np.add.reduce(years))
        earned, length = np.add.reduce(payoffs), years.dot(held)
        self._sums += (earned, (1 / years).dot(payoffs**2), length, np.add.reduce(held))
        self.volatilities = _volatilities(*self._sums)

        # Over T years, payoffs of unit volatility and Sharpe ratio s sum to a normal: mean sT and variance T.
        logs = _SHARPES * ((earned / self.volatilities)[:, None] - _SHARPES * length[:, None] / 2)
        likelihoods = np.exp(np.minimum(np.maximum(logs, -300), 300))
        evidence = np.vecdot(self._beliefs, likelihoods[:, None])
        self._log_likelihoods += np.log(evidence)

        # Bayes's rule, and then skill may end or be drawn afresh. It changes only while a model has views, so
        # one that starts late starts as the others did.
        elapsed = length[:, None]
        lasting, kept = likelihoods * np.exp(elapsed * -_HAZARDS), np.exp(elapsed * -_REDRAW_RATE)
        beliefs = self._beliefs * lasting[:, None]
        beliefs[..., _NO_SKILL] += np.vecdot(self._beliefs, (likelihoods - lasting)[:, None])
        self._beliefs = beliefs * (kept / evidence)[..., None] + (1 - kept)[..., None] * self._priors

    def _forget(self, years: float) -> None:
        if self._half_life < np.inf:
            kept = 0.5 ** (years / self._half_life)
            self._beliefs = _normalised(self._beliefs**kept * self._priors ** (1 - kept))
            self._log_likelihoods *= kept
            self._sums *= kept

    def sharpes(self, shares: Array | float = 1.0) -> Array:
        """The posterior mean of each series' Sharpe ratio.

        `shares` are those of `model_shares`, so that copies are not independent evidence of the population.
        """
        logs = _LOG_ODDS + np.add.reduce(shares * self._log_likelihoods[: self._models].T, 1)
        return (self._beliefs @ _SHARPES).dot(_normalised(np.exp(logs - np.maximum.reduce(logs))))


def _volatilities(earned: Array, squares: Array, years: Array, periods: Array) -> Array:
    """From the sums of a record: the sample variance, averaged with the expected one of 1."""
    freedom = np.maximum(periods - 1, _TINY)
    measured = np.maximum((squares - earned**2 / (years + _TINY)) / np.maximum(freedom, 1), _LEAST_VARIANCE)
    weight = freedom / (freedom + PRIOR_OBSERVATIONS)
    # Below 1 the average is geometric, or a well-hedged portfolio would seem risky for decades.
    return np.sqrt(np.where(measured > 1, 1 + weight * (measured - 1), measured**weight))


def model_shares(correlations: Array) -> Array:
    """The part of one model that each counts as: 1/n for n copies, and about that for near-copies."""
    exact = 1 / np.add.reduce(correlations > _COPY)
    return exact / (correlations**_NEAR_COPY_POWER @ exact)


def best_mix(sharpes: Array, correlations: Array) -> Array:
    """The risk to put on each model, none below zero, for the best Sharpe ratio under the ridge.

    The `sharpes` are all positive. The risks are scaled so that the mix has a volatility of 1.
    """
    size = len(sharpes)
    if size == 1:
        return np.ones(1)
    shares = model_shares(correlations)
    # Correlations from unequal records can be inconsistent, and the ridge then also makes up for that.
    lowest = dsyev(correlations * np.sqrt(shares * shares[:, None]), compute_v=0)[0][0]
    risks = daqp.solve(
        correlations + np.diag((_RIDGE - min(lowest, 0)) / shares),
        -sharpes / sharpes.max(),
        np.empty((0, size)),
        np.full(size, 1e30),
        np.zeros(size),
        primal_tol=1e-14,
    )[0]
    risks = np.where(risks > 1e-13, risks, 0.0)
    return risks / np.sqrt(risks.dot(correlations).dot(risks))
