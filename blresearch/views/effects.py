"""Stated views on their way into the posterior, and what each of them did to it."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from blresearch.arrays import Array, Mask
from blresearch.errors import EstimationError, listing
from blresearch.risk.covariance import Covariance
from blresearch.views.confidence import Blender
from blresearch.views.forecasts.statements import Statement
from blresearch.views.forecasts.views import ViewSet
from blresearch.views.picks import Picks
from blresearch.views.posterior import ContradictionError, Evidence, Update
from blresearch.views.priors.equilibrium import Prior
from blresearch.views.rankings import Order, as_evidence
from blresearch.views.resolve import Resolved, StatedSet

_RANKING_CONFIDENCE = 0.5


class ViewEffect(NamedTuple):
    """One stated view on one date. Figures are annual, and arrays follow the date's assets.

    They are expected returns or, for a view on risk, its volatility or correlation.
    """

    source: int
    """The place of its model among the strategy's."""
    statement: Statement
    portfolio: Array
    """What it is about. For a ranking, the first place less the last; for a factor, what mimics it."""
    stated: float
    """NaN for a ranking."""
    prior: float
    posterior: float
    confidence: float
    tilt: Array
    """What it adds to the unconstrained weights. The tilts of a model's views sum to the model's."""
    offset: float = 0.0
    """What turns the return of `portfolio` into the terms of the figures above. Only a factor has one."""
    partner: Array | None = None
    """For a correlation, the second portfolio."""

    @property
    def size(self) -> float:
        """How much of its portfolio the tilt adds."""
        return float(self.tilt @ self.portfolio / (self.portfolio @ self.portfolio))


def blend(
    prior: Prior, sources: Sequence[ViewSet | StatedSet | None], blender: Blender
) -> tuple[Update, Sequence[float], tuple[ViewEffect, ...]]:
    """The update from all sources, each one's confidence, and the effect of each stated view.

    The rule weighs the models, and stated views that it must see together. Every other stated view joins the
    update as a source of its own, so that its tilt is exact, and is then added back into its model's.
    """
    if StatedSet not in map(type, sources):
        return *blender(sources, prior), ()  # type: ignore[arg-type]
    stated = {at: each for at, each in enumerate(sources) if isinstance(each, StatedSet)}
    sets: list[Any] = list(sources)
    ruled: dict[int, list[Resolved]] = {}
    apart: list[tuple[int, Resolved, float]] = []
    for source, each in stated.items():
        share, ruled[source] = blender.share(source, prior.tau), []
        for view in each.views:
            own = own_confidence(view, share, prior)
            if view.gaps is None and (own is None or len(each.views) == 1):
                ruled[source].append(view)
            else:
                apart.append((source, view, _RANKING_CONFIDENCE if own is None else own))
        sets[source] = each.as_view_set(ruled[source], prior.risk)
    update, shares = blender(sets, prior)
    if apart:
        update = _with_views(update, prior, apart)
    tilts, mean = update.tilts[: len(sets)], prior.mean + update.shift

    def effect(source: int, view: Resolved, confidence: float, tilt: Array) -> ViewEffect:
        before, after = (float(view.portfolio @ each) + view.offset for each in (prior.mean, mean))
        tilt = tilt / prior.risk_aversion
        return ViewEffect(
            source, view.statement, view.portfolio, view.stated, before, after, confidence, tilt, view.offset
        )

    effects = [
        effect(source, view, shares[source], tilt)
        for source, views in ruled.items()
        for view, tilt in zip(views, _split(tilts[source], views), strict=False)
    ]
    if not apart:
        return update, shares, tuple(effects)
    for (source, view, confidence), tilt in zip(apart, update.tilts[len(sets) :], strict=True):
        effects.append(effect(source, view, confidence, tilt))
        tilts[source] += tilt
    update.tilts, confidences = tilts, list(shares)
    for source in stated:
        confidences[source] = float(np.mean([each.confidence for each in effects if each.source == source]))
    return update, confidences, tuple(sorted(effects, key=lambda each: each.source))


def own_confidence(view: Resolved, share: float | None, prior: Prior) -> float | None:
    """τp'Σp / (τp'Σp + ω): from the view's own ω or confidence, or else the rule's `share`."""
    statement = view.statement
    if statement.variance == statement.variance:
        doubt = prior.tau * float(prior.risk.quadratic(view.portfolio))
        return doubt / (doubt + statement.variance) if statement.variance else 1.0
    return statement.confidence if statement.confidence == statement.confidence else share


def _with_views(base: Update, prior: Prior, views: Sequence[tuple[int, Resolved, float]]) -> Update:
    """`base` conditioned on more views, each with its confidence, and each as one more source."""
    first = len(base.tilts)
    numbered = [(first + at, view, confidence) for at, (_, view, confidence) in enumerate(views)]
    orders = [Order(at, view.gaps, share) for at, view, share in numbered if view.gaps is not None]
    evidence = list(base.evidence)
    if points := [each for each in numbered if each[1].gaps is None and each[2] > 0]:
        places, heard, shares = zip(*points, strict=True)
        picks = Picks(prior.risk, weights=np.array([view.portfolio for view in heard]))
        surprises = np.array([view.stated - view.offset for view in heard]) - picks.of(prior.mean)
        evidence.append(Evidence(places, picks, surprises, (1 / np.array(shares) - 1) * picks.variances))
    try:
        update = Update(prior, first + len(views), base.trusted, evidence)
        if binding := as_evidence(orders, prior.risk, prior.mean, update):
            update = Update(prior, first + len(views), base.trusted, [*evidence, *binding])
    except ContradictionError as error:
        named = [views[source - first][1].statement.title for source, _ in error.views if source >= first]
        others = " and the other certain views" if len(named) < len(error.views) else ""
        raise EstimationError(
            f"These certain views contradict each other, or the covariance: {listing(named)}{others}. "
            "Drop one, or give them a confidence below 1."
        ) from None
    return update


def _split(tilt: Array, views: Sequence[Resolved]) -> Array:
    """A tilt that a rule gave to several views together, as a multiple of each one's portfolio."""
    if len(views) < 2:
        return tilt[None]
    portfolios = np.array([view.portfolio for view in views])
    parts = np.linalg.lstsq(portfolios.T, tilt)[0][:, None] * portfolios
    return parts + (tilt - parts.sum(axis=0)) / len(views)  # Trusted models leave a part that is no view's.


def plugged_in(stated: StatedSet, mean: Array, risk: Covariance) -> tuple[Array, Mask]:
    """The smallest change to `mean` that makes the views hold, and the assets that they speak of."""
    from scipy.optimize import nnls

    shift = np.zeros(len(mean))
    returns = [view for view in stated.views if view.statement.kind == "return"]
    for view in (view for view in stated.views if view.statement.kind == "factor"):
        betas = risk @ view.portfolio / risk.quadratic(view.portfolio)
        shift += betas * (view.stated - view.offset - view.portfolio @ mean)
    covered = shift != 0
    if returns:
        weights = np.array([view.portfolio for view in returns])
        shift += np.linalg.lstsq(weights, [view.stated for view in returns] - weights @ (mean + shift))[0]
        covered |= weights.any(axis=0)
    if rankings := [view.gaps for view in stated.views if view.gaps is not None]:
        gaps = np.vstack(rankings)
        shift += nnls(gaps.T, -(mean + shift))[0] @ gaps
        covered |= gaps.any(axis=0)
    return shift, covered
