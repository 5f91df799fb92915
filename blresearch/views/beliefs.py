"""What a strategy believes on one date, and the one place where a prior and views become that."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from blresearch.allocation import Scenarios
from blresearch.core.arrays import Array
from blresearch.core.errors import Error
from blresearch.risk.covariance import Covariance, DenseCovariance
from blresearch.views.confidence import Blender
from blresearch.views.effects import blend
from blresearch.views.posterior import Update
from blresearch.views.priors.equilibrium import Prior
from blresearch.views.resolve import ResolvedView, ViewSet


class Beliefs(NamedTuple):
    """Annual expected excess returns and their covariance. The later fields come from a posterior."""

    mean: Array
    risk: Covariance
    risk_aversion: float
    prior: Array | None = None
    """Π."""
    anchor: Array | None = None
    """The unconstrained portfolio under the prior alone."""
    tilts: Array | None = None
    """What each source of views adds to the anchor, source by asset."""
    ideal: Array | None = None
    """The unconstrained portfolio: the anchor and all the tilts."""
    confidence: Sequence[float] | None = None
    """For each source, the share of the way that its views move the prior; NaN if it has none today."""
    tau: float = np.nan
    update: Update | None = None
    views: Sequence[ResolvedView] = ()
    """Each stated view that holds today, with its own tilt."""
    cost_multiple: float | None = None
    """The share of a trade's cost that one period of the learnt tilt must repay; None without such a tilt."""
    scenarios: Scenarios | None = None
    """One bar's excess returns with their probabilities, for CVaR. By default, the window's."""
    unmet: Error | None = None
    """Why the views could not be met. The beliefs are then the prior's, and no trade may rest on them."""


def posterior(
    prior: Prior,
    views: Sequence[ViewSet | None],
    blender: Blender,
    predictive_years: float | None = None,
    risk: Covariance | None = None,
) -> Beliefs:
    """Blend each source's `views` into the prior, with the confidence that `blender` gives it.

    The covariance is Σ or, with `predictive_years` h, Σ + h·M, where M is the uncertainty of the mean.
    Σ is the prior's, unless that only shapes its uncertainty and `risk` is given.
    """
    update, confidence, effects = blend(prior, views, blender)
    risk, delta = prior.risk if risk is None else risk, prior.risk_aversion
    anchor, tilts, tilt = prior.weights, update.tilts / delta, update.tilt / delta
    if predictive_years is not None:
        narrow = risk
        risk = DenseCovariance(risk.dense().matrix + predictive_years * prior.tau * update.uncertainty())
        anchor = risk.solve(narrow @ anchor)
    if risk is not prior.risk:
        parts = risk.solve(prior.risk @ np.vstack([tilts, *(each.tilt for each in effects)]).T).T
        tilts, own = parts[: len(tilts)], parts[len(tilts) :]
        tilt, effects = (
            tilts.sum(axis=0),
            tuple(each._replace(tilt=part) for each, part in zip(effects, own, strict=True)),
        )
    mean = prior.mean + update.shift
    mean.flags.writeable = False
    return Beliefs(
        mean,
        risk,
        delta,
        prior.mean,
        anchor,
        tilts,
        anchor + tilt,
        confidence,
        prior.tau,
        update,
        effects,
        blender.cost_multiple,
    )
