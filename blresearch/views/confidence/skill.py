"""From the payoffs of models' paper portfolios to the Sharpe ratio that each can be counted on for.

A hierarchical Bayesian filter. Each model's skill is zero or positive, and may change. The models are drawn
from one *population*, which says what share of them work, how well, and for how long. The population is
itself learnt from all of them: a lucky model among many failures is doubted, and many weak models lend each
other credit. docs/track-record.md has the formulas.
"""

import itertools

import numpy as np

from blresearch.arrays import Array
from blresearch.views.confidence.mix import Skill, model_shares, ramp
from blresearch.views.confidence.paper import Payoffs, overlapping_correlations

# The levels of skill, as the annual Sharpe ratio before costs of independent bets on _USUAL_BREADTH assets.
_SKILLS = np.array([0, 0.15, 0.3, 0.45, 0.65, 0.9, 1.2, 1.6, 2.1, 2.8, 3.8, 5.2, 7.0])
_USUAL_BREADTH = 30
# With a fixed information coefficient the power would be 1/2, but wide universes have lower coefficients.
_BREADTH_POWER = 0.25
# The populations: the typical skill of a model that works, the share of models that do, and how many times a
# year a model's skill is drawn afresh, each with its prior odds. In one more population, no model ever works.
_TYPICAL_SKILLS = {0.3: 3.0, 0.6: 4.0, 1.2: 2.0, 2.4: 0.5}
_WORKING_SHARES = {0.01: 1.0, 0.04: 1.0, 0.15: 3.0, 0.5: 4.0, 0.9: 4.0}
_CHANGE_RATES = {0.003: 3.0, 0.2: 1.0}
_NOTHING_WORKS = 0.4
# A model counts for nothing below the first probability, and in full above the second: that any of the models
# works, which starts at 0.6, and that this one does.
_ANY_WORKS, _IT_WORKS = (0.6, 0.8), (0.1, 0.4)
# The variance of payoffs starts at the market model's, with the weight of this many periods. A lower one is
# believed more slowly, so that a quiet spell does not pass for skill.
_PRIOR_PERIODS, _PRIOR_PERIODS_IF_QUIET = 3, 12
# Up to this multiple of the market model's variance may be chance. The rest comes from common factors.
_UNLESS_FACTORS = 1.5
_YOUNG_YEARS = 3.1
_RECENT_YEARS = 3.0
_TINY = 1e-300


def _populations() -> tuple[Array, Array, Array]:
    """For each population: the chance of each level of skill, its rate of change, and its own log chance."""
    useless = np.eye(len(_SKILLS))[0]
    levels, rates, odds = [useless], [0.0], []
    for typical, share, rate in itertools.product(_TYPICAL_SKILLS, _WORKING_SHARES, _CHANGE_RATES):
        maxwell = _SKILLS**2 * np.exp(-1.5 * (_SKILLS / typical) ** 2) * np.gradient(_SKILLS)
        levels.append((1 - share) * useless + share * maxwell / maxwell.sum())
        rates.append(rate)
        odds.append(_TYPICAL_SKILLS[typical] * _WORKING_SHARES[share] * _CHANGE_RATES[rate])
    chances = [_NOTHING_WORKS, *((1 - _NOTHING_WORKS) * np.array(odds) / sum(odds))]
    return np.array(levels), np.array(rates)[:, None], np.log(chances)


_LEVELS, _RATES, _LOG_PRIOR = _populations()
_ONES = np.ones(len(_SKILLS))


class SkillFilter:
    """The belief about each model's skill, in which a result counts half after `half_life` years."""

    def __init__(self, models: int, half_life: float = np.inf) -> None:
        self._half_life = half_life
        self._beliefs = np.tile(_LEVELS, (models, 1, 1))  # Model by population by level.
        self._log_likelihoods = np.zeros((models, len(_LEVELS)))
        self._units, self._variances = np.ones((2, models))
        # Sums of the raw payoffs and of the exposures, over the whole record and over its recent part.
        self._whole, self._recent = np.zeros((2, 2, models))
        # Sums of the steadied payoffs, of the periods, and of the degrees of freedom of the residuals.
        self._sums = np.zeros((3, models))
        # Over the periods that two models share: their residuals' products and squares, and the periods.
        self._pairs = np.zeros((3, models, models))
        self.years = np.zeros(models)
        """How long each model has had views."""
        self.periods = np.zeros(models)
        """How many of each model's holding periods have ended."""

    def add(self, payoffs: Payoffs, breadth: Array) -> None:
        """Take in some consecutive periods. `breadth` is the number of assets that each model holds."""
        years, active = np.add.reduce(payoffs.years), np.sign(payoffs.exposures)
        raw, earned, exposure, periods = np.add.reduce([*payoffs[:3], active], 1)
        self._fade(years)
        self.years += payoffs.years @ active
        self.periods += periods
        self._whole += (raw, exposure)
        self._recent += (raw, exposure)
        total = self._whole[1] + _TINY
        self._sums += (earned, periods, periods - exposure / total)
        residuals = payoffs.steadied - self._sums[0] / total * payoffs.exposures
        self._pairs += (residuals.T @ residuals, (residuals**2).T @ active, active.T @ active)

        count, freedom = self._sums[1:]
        measured = self._pairs[0].diagonal() * count / (total * freedom + _TINY)
        self._variances = np.where(
            measured > 1,
            (freedom * measured + _PRIOR_PERIODS) / (freedom + _PRIOR_PERIODS),
            np.maximum(measured, 1e-12) ** (freedom / (freedom + _PRIOR_PERIODS_IF_QUIET)),
        )
        # A variance from few periods may well be too low.
        self._variances *= (freedom + _PRIOR_PERIODS) / (freedom + _PRIOR_PERIODS - 2)
        # Payoffs that vary more than independent bets would are a few bets on factors, with less breadth.
        # So a level of skill is a return, and gives them a lower Sharpe ratio.
        self._units = (breadth / _USUAL_BREADTH) ** _BREADTH_POWER * np.sqrt(np.minimum(self._variances, 1))
        # A young record is weighed afresh each time, or its first results would count for ever as if their
        # variance had been known.
        if (young := self.years <= _YOUNG_YEARS).any():
            self._beliefs[young], self._log_likelihoods[young] = _LEVELS, 0.0
            earned, exposure = np.where(young, (self._sums[0], self._whole[1]), (earned, exposure))
        # Factors trend for years, which passes for skill, so their part of the variance counts twice.
        noise = self._variances + np.maximum(self._variances - _UNLESS_FACTORS, 0)
        returns = self._units[:, None] * _SKILLS
        logs = returns * (earned[:, None] - returns * exposure[:, None] / 2) / noise[:, None]
        self._beliefs *= np.exp(logs.clip(-300, 300))[:, None]
        likelihoods = self._beliefs @ _ONES
        self._log_likelihoods += np.log(likelihoods)
        changed = -np.expm1(-years * _RATES)
        self._beliefs *= (1 - changed) / likelihoods[..., None]
        self._beliefs += changed * _LEVELS

    def _fade(self, years: float) -> None:
        self._recent *= 0.5 ** (years / _RECENT_YEARS)
        if self._half_life < np.inf:
            kept = 0.5 ** (years / self._half_life)
            self._beliefs = self._beliefs**kept * _LEVELS ** (1 - kept)
            self._beliefs /= (self._beliefs @ _ONES)[..., None]
            for sums in (self._log_likelihoods, self._whole, self._recent, self._sums, self._pairs):
                sums *= kept

    def judge(self, likeness: Array, min_years: float, min_periods: int) -> Skill | None:
        """The models with this much record that have shown skill, if any have.

        `likeness` holds the correlations of their portfolios under the market model.
        """
        realised = overlapping_correlations(self._pairs[0], self._pairs[1])
        # Models that ride the same factor are more alike than the market model knows. Their payoffs show it,
        # and are believed less two standard errors.
        correlations = np.maximum(likeness, realised - 2 / np.sqrt(self._pairs[2] + _TINY)).clip(0, 1)
        shares = model_shares(correlations)
        independent = shares / (correlations**2 @ shares)
        logs = _LOG_PRIOR + independent @ self._log_likelihoods
        any_works = 1 - _normalised(logs)[0]
        # Alike models are not independent evidence about the population, but a model's own record counts in
        # full towards its own skill.
        populations = _normalised(logs + (1 - independent / shares)[:, None] * self._log_likelihoods)
        beliefs = np.vecmat(populations, self._beliefs)
        expected = self._units * (beliefs @ _SKILLS)

        credit = ramp(any_works, *_ANY_WORKS) * ramp(1 - beliefs[:, 0], *_IT_WORKS)
        # No model is counted on for more than it has really earned, over its whole record or of late.
        earned = np.maximum(*(raw / (exposure + _TINY) for raw, exposure in (self._whole, self._recent)))
        returns = np.minimum(credit * expected, earned)
        models = ((returns > 0) & (self.years >= min_years) & (self.periods >= min_periods)).nonzero()[0]
        if not len(models):
            return None
        volatilities, pairs = np.sqrt(self._variances[models]), (models[:, None], models)
        return Skill(
            models, returns[models] / volatilities, volatilities, correlations[pairs], realised[pairs]
        )


def _normalised(logs: Array) -> Array:
    """Probabilities along the last axis, from their logarithms up to a constant."""
    odds = np.exp(logs - np.maximum.reduce(logs, -1, keepdims=True))
    return odds / np.add.reduce(odds, -1, keepdims=True)
