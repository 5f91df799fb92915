"""Rankings, which say that expected returns are in an order, and not what they are.

A ranking is the view Aμ ≥ 0, where each row of A is one place less the next. Its error has the covariance
AΣA' times the odds against it. So a certain ranking gives the mean nearest to the prior, under Σ⁻¹, that
obeys it; a confidence c moves the share c of the way there; and a mean that obeys it does not move.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from blresearch.arrays import Array
from blresearch.risk.covariance import Covariance
from blresearch.views.picks import Picks
from blresearch.views.posterior import Evidence, Update

# Certain rankings may repeat each other, which leaves their multipliers open. This picks the smallest.
_RIDGE = 1e-13


class Order(NamedTuple):
    """One ranking on one date."""

    source: int
    gaps: Array
    """A: each place's portfolio less the next one's."""
    confidence: float


def as_evidence(orders: Sequence[Order], risk: Covariance, prior: Array, rest: Update) -> list[Evidence]:
    """For each ranking that binds, given the `rest` of the views, one ordinary view with the same effect.

    The multipliers λ ≥ 0 minimise λ'(AMA' + Ω)λ/2 + λ'Am, where m and M are the mean and uncertainty that
    the other views leave. The view that the portfolio A'λ returns nothing then has a multiplier of one.
    """
    heard = {number: order for number, order in enumerate(orders) if order.confidence > 0}
    if not heard:
        return []
    gaps = np.vstack([order.gaps for order in heard.values()])
    slack = gaps @ (prior + rest.shift)
    if (slack >= 0).all():
        return []
    from scipy.linalg import block_diag
    from scipy.optimize import nnls

    odds = {number: (1 - order.confidence) / order.confidence for number, order in heard.items()}
    noise = block_diag(
        *(odds[number] * order.gaps @ (risk @ order.gaps.T) for number, order in heard.items())
    )
    values, vectors = np.linalg.eigh(rest.uncertainty_of(gaps) + noise)
    floor = _RIDGE * max(values[-1], risk.variances.mean())
    roots = np.sqrt(np.maximum(values, floor))
    multipliers = nnls((vectors * roots).T, -(slack @ vectors) / roots, maxiter=30 * len(slack))[0]
    ends = np.cumsum([len(order.gaps) for order in heard.values()])
    evidence = []
    for (number, order), own in zip(heard.items(), np.split(multipliers, ends[:-1]), strict=True):
        if own.any():
            picks = Picks(risk, weights=(own @ order.gaps / own.sum())[None])
            evidence.append(
                Evidence((order.source,), picks, -picks.of(prior), odds[number] * picks.variances)
            )
    return evidence
