"""From the models' skill to the stake that each deserves in the blend.

A stake is a multiple of a model's paper portfolio. The best stake on a lone model is its Sharpe ratio over
its volatility, which gives an unconstrained strategy that Sharpe ratio over δ in active risk.
"""

from typing import Any, NamedTuple

import daqp
import numpy as np

from blresearch.arrays import Array, Positions

# Copies differ by rounding alone.
_COPY = 1 - 1e-9
# This power of a correlation is 0.85 at 0.99 and 0.01 at 0.75: it tells near-copies from mere relatives.
_NEAR_COPY_POWER = 16
# Added to each model's variance, so that alike models are averaged and not played off against each other.
_RIDGE = 0.3
# A blend below the first Sharpe ratio is not worth leaving the prior for. From the second, it counts in full.
_WORTH_HOLDING = (0.1, 0.2)
# No blend is sized for a higher Sharpe ratio than this, which is 36% of active risk at the default δ. The
# loss from a wrong estimate grows with the square of the size, and the highest are the least likely to last.
_LARGEST_SIZE = 0.9


class Skill(NamedTuple):
    """What the record says of some models' paper portfolios."""

    models: Positions
    sharpes: Array
    """The annual Sharpe ratio before costs to count on."""
    volatilities: Array
    correlations: Array
    """The best estimate, which is precise enough to tell models apart."""
    realised: Array
    """The correlations of the payoffs: noisy pair by pair, but right about the risk of a blend."""


class Mix(NamedTuple):
    """The models that are in the blend."""

    models: Positions
    stakes: Array
    volatilities: Array
    size: float
    """The blend's volatility."""
    fraction: float
    """`size` over the best size for its expected Sharpe ratio: 1, unless that is very high."""
    persistence: float
    """The blend's correlation from one decision to the next."""


def best_mix(skill: Skill, present: Positions, persistence: Array, costs: Array) -> Mix | None:
    """The blend of the models at the places `present` in `skill`, if it is worth holding.

    The other arrays cover all models. `costs` are those of trading into each paper portfolio, spread over one
    holding period and stated by the year.
    """
    if not len(present):
        return None
    models, sharpes, volatilities = skill.models[present], skill.sharpes[present], skill.volatilities[present]
    correlations, realised = (matrix[present[:, None], present] for matrix in skill[3:])
    persistence = persistence[models].clip(0, 1)
    # When a trade takes several periods to pay for itself, a forecast that fades sooner counts for less
    # (Gârleanu and Pedersen, 2013). This sets the proportions only: the optimiser pays the costs.
    payback = costs[models] / (volatilities * sharpes.max())
    risks = _proportions(correlations, sharpes / (1 + payback * (1 - persistence)))
    contributions = risks * (correlations @ risks)
    variance = max(np.add.reduce(contributions), risks @ realised @ risks)
    sharpe = float(risks @ sharpes / variance**0.5)
    sharpe *= ramp(sharpe, *_WORTH_HOLDING)
    if not sharpe:
        return None
    size = min(sharpe, _LARGEST_SIZE)
    held, stakes = risks > 0, risks * (size / variance**0.5) / volatilities
    lasting = float(contributions @ persistence / np.add.reduce(contributions))
    return Mix(models[held], stakes[held], volatilities[held], size, size / sharpe, lasting)


def _proportions(correlations: Array, sharpes: Array) -> Array:
    """The risks, none below zero and the largest 1, that give the best Sharpe ratio under the ridge."""
    size = len(sharpes)
    if size == 1:
        return np.ones(1)
    shares = model_shares(correlations)
    # Correlations from unequal records can be inconsistent, and the ridge then also makes up for that.
    lowest = np.linalg.eigvalsh(correlations * np.sqrt(shares * shares[:, None]))[0] if size > 2 else 0
    risks = daqp.solve(
        correlations + np.diag((_RIDGE - min(lowest, 0)) / shares),
        -sharpes / sharpes.max(),
        np.empty((0, size)),
        np.full(size, 1e30),
        np.zeros(size),
        primal_tol=1e-14,
    )[0]
    return np.where(risks > 1e-13, risks / risks.max(), 0.0)


def model_shares(correlations: Array) -> Array:
    """The part of one model that each counts as: 1/n for n copies, and about that for near-copies."""
    exact = 1 / np.add.reduce(correlations > _COPY)
    return exact / (correlations**_NEAR_COPY_POWER @ exact)


def ramp(values: Any, low: float, high: float) -> Any:
    """0 up to `low` and 1 from `high`, with a straight line between, so that no threshold forces a trade."""
    return np.minimum(np.maximum((values - low) / (high - low), 0.0), 1.0)
