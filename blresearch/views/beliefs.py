"""What a strategy believes on one date, and the one place where a prior and views become that."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from blresearch.arrays import Array
from blresearch.risk.covariance import Covariance, DenseCovariance
from blresearch.views.confidence import Blender
from blresearch.views.forecasts.views import ViewSet
from blresearch.views.posterior import Update
from blresearch.views.priors.equilibrium import Prior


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


def posterior(
    prior: Prior, views: Sequence[ViewSet | None], blender: Blender, predictive_years: float | None = None
) -> Beliefs:
    """Blend each source's `views` into the prior, with the confidence that `blender` gives it.

    The covariance is Σ or, with `predictive_years` h, Σ + h·M, where M is the uncertainty of the mean.
    """
    update, confidence = blender(views, prior)
    risk, delta = prior.risk, prior.risk_aversion
    anchor, tilts, tilt = prior.weights, update.tilts / delta, update.tilt / delta
    if predictive_years is not None:
        risk = DenseCovariance(risk.dense().matrix + predictive_years * prior.tau * update.uncertainty())
        parts = risk.solve(prior.risk @ np.vstack([anchor, tilts]).T).T
        anchor, tilts, tilt = parts[0], parts[1:], parts[1:].sum(axis=0)
    mean = prior.mean + update.shift
    mean.flags.writeable = False
    return Beliefs(mean, risk, delta, prior.mean, anchor, tilts, anchor + tilt, confidence, prior.tau, update)
