"""Blending all sources' views into the prior, and the effect of each stated view on the posterior."""

from collections.abc import Mapping, Sequence

import numpy as np

from blresearch.core.arrays import Array, Mask
from blresearch.core.errors import EstimationError, listing
from blresearch.risk.covariance import Covariance
from blresearch.views.confidence import Blender
from blresearch.views.picks import Picks
from blresearch.views.posterior import ContradictionError, Evidence, Update
from blresearch.views.priors.equilibrium import Prior
from blresearch.views.resolve import ResolvedView, ViewSet

_RANKING_CONFIDENCE = 0.5
# Certain rankings may repeat each other, which leaves their multipliers open. This picks the smallest.
_RIDGE = 1e-13


def blend(
    prior: Prior, sources: Sequence[ViewSet | None], blender: Blender
) -> tuple[Update, Sequence[float], tuple[ResolvedView, ...]]:
    """The update from all sources, each one's confidence, and each stated view with what it did.

    The rule weighs the models, and stated views that it must see together. Every other stated view joins the
    update as a source of its own, so that its tilt is exact, and is then added back into its model's.
    """
    stated = {source: each for source, each in enumerate(sources) if each and each.stated_views}
    if not stated:
        return *blender(sources, prior), ()
    sets, apart = list(sources), []
    for source, each in stated.items():
        share, ruled = blender.share(source, prior.tau), [True] * len(each.stated_views)
        for row, view in enumerate(each.stated_views):
            own = own_confidence(view, share, prior)
            if view.gaps is not None or (own is not None and len(each.stated_views) > 1):
                ruled[row], own = False, _RANKING_CONFIDENCE if own is None else own
                apart.append(view._replace(source=source, confidence=own))
        sets[source] = each.only(ruled)
    update, shares = blender(sets, prior)
    if apart:
        update = _with_views(update, prior, apart)
    tilts, mean = update.tilts[: len(sets)], prior.mean + update.shift

    def blended(view: ResolvedView, tilt: Array) -> ResolvedView:
        before, after = view.under(prior.mean), view.under(mean)
        return view._replace(gaps=None, prior=before, posterior=after, tilt=tilt / prior.risk_aversion)

    found = [
        blended(view._replace(source=source, confidence=shares[source]), tilt)
        for source, each in enumerate(sets)
        if each and each.stated_views
        for view, tilt in zip(each.stated_views, _split(tilts[source], each.picks), strict=True)
    ]
    if not apart:
        return update, shares, tuple(found)
    for view, tilt in zip(apart, update.tilts[len(sets) :], strict=True):
        found.append(blended(view, tilt))
        tilts[view.source] += tilt
    update.tilts, confidences = tilts, list(shares)
    for source in stated:
        confidences[source] = float(np.mean([each.confidence for each in found if each.source == source]))
    return update, confidences, tuple(sorted(found, key=lambda each: each.source))


def own_confidence(view: ResolvedView, share: float | None, prior: Prior) -> float | None:
    """τp'Σp / (τp'Σp + ω): from the view's own ω or confidence, or else the rule's `share`."""
    statement = view.statement
    if statement.variance == statement.variance:
        doubt = prior.tau * float(prior.risk.quadratic(view.portfolio))
        return doubt / (doubt + statement.variance) if statement.variance else 1.0
    return statement.confidence if statement.confidence == statement.confidence else share


def _with_views(base: Update, prior: Prior, views: Sequence[ResolvedView]) -> Update:
    """`base` conditioned on more views, each with its confidence, and each as one more source."""
    first, evidence = len(base.tilts), list(base.evidence)
    heard = {source: view for source, view in enumerate(views, first) if view.confidence > 0}
    if points := {source: view for source, view in heard.items() if view.gaps is None}:
        picks = Picks(prior.risk, weights=np.array([view.portfolio for view in points.values()]))
        surprises = np.array([view.stated - view.offset for view in points.values()]) - picks.of(prior.mean)
        odds = 1 / np.array([view.confidence for view in points.values()]) - 1
        evidence.append(Evidence(tuple(points), picks, surprises, odds * picks.variances))
    try:
        update = Update(prior, first + len(views), base.trusted, evidence)
        if binding := _binding_rankings(heard, prior, update):
            update = Update(prior, first + len(views), base.trusted, [*evidence, *binding])
    except ContradictionError as error:
        named = [views[source - first].statement.title for source, _ in error.views if source >= first]
        others = " and the other certain views" if len(named) < len(error.views) else ""
        raise EstimationError(
            f"These certain views contradict each other, or the covariance: {listing(named)}{others}. "
            "Drop one, or give them a confidence below 1."
        ) from None
    return update


def _binding_rankings(views: Mapping[int, ResolvedView], prior: Prior, rest: Update) -> list[Evidence]:
    """For each ranking among `views` that binds, given the `rest`, one ordinary view with the same effect.

    A ranking is the view Aμ ≥ 0, where each row of A is one place less the next. Its error has the covariance
    AΣA' times the odds against it. So a certain ranking gives the mean nearest to the prior, under Σ⁻¹, that
    obeys it; a confidence c moves the share c of the way there; and a mean that obeys it does not move.

    The multipliers λ ≥ 0 minimise λ'(AMA' + Ω)λ/2 + λ'Am, where m and M are the mean and uncertainty that
    the other views leave. The view that the portfolio A'λ returns nothing then has a multiplier of one.
    """
    risk, rankings = (
        prior.risk,
        {source: view.gaps for source, view in views.items() if view.gaps is not None},
    )
    if not rankings:
        return []
    gaps = np.vstack(list(rankings.values()))
    slack = gaps @ (prior.mean + rest.shift)
    if (slack >= 0).all():
        return []
    from scipy.linalg import block_diag
    from scipy.optimize import nnls

    odds = {source: (1 - views[source].confidence) / views[source].confidence for source in rankings}
    noise = block_diag(*(odds[source] * own @ (risk @ own.T) for source, own in rankings.items()))
    values, vectors = np.linalg.eigh(rest.uncertainty_of(gaps) + noise)
    roots = np.sqrt(np.maximum(values, _RIDGE * max(values[-1], risk.variances.mean())))
    multipliers = nnls((vectors * roots).T, -(slack @ vectors) / roots, maxiter=30 * len(slack))[0]
    ends, evidence = np.cumsum(list(map(len, rankings.values()))), []
    for source, own in zip(rankings, np.split(multipliers, ends[:-1]), strict=True):
        if own.any():
            picks = Picks(risk, weights=(own @ rankings[source] / own.sum())[None])
            evidence.append(Evidence((source,), picks, -picks.of(prior.mean), odds[source] * picks.variances))
    return evidence


def _split(tilt: Array, picks: Picks) -> Array:
    """A tilt that a rule gave to several views together, as a multiple of each one's portfolio."""
    portfolios = picks.dense()
    if len(portfolios) < 2:
        return tilt[None]
    parts = np.linalg.lstsq(portfolios.T, tilt)[0][:, None] * portfolios
    return parts + (tilt - parts.sum(axis=0)) / len(parts)  # Trusted models leave a part that is no view's.


def plugged_in(views: ViewSet, mean: Array, risk: Covariance) -> tuple[Array, Mask]:
    """The smallest change to `mean` that makes the views hold, and the assets that they speak of."""
    weights, surprise = views.picks.weights, views.surprise(mean)
    if weights is None:
        return views.picks.spread(surprise), views.picks.spread(np.ones(len(surprise))) > 0
    shift, others, rankings = np.zeros(len(mean)), [], []
    for row, view in enumerate(views.stated_views):
        if view.statement.kind != "return":
            others.append(row)
        if view.statement.kind == "factor":
            betas = risk @ view.portfolio / views.picks.variances[row]
            shift += betas * surprise[row]
        if view.gaps is not None:
            rankings.append(view.gaps)
    if others:
        weights, surprise = np.delete(weights, others, axis=0), np.delete(surprise, others)
    covered = (shift != 0) | weights.any(axis=0)
    if len(weights):
        shift += np.linalg.lstsq(weights, surprise - weights @ shift)[0]
    if rankings:
        from scipy.optimize import nnls

        gaps = np.vstack(rankings)
        shift += nnls(gaps.T, -(mean + shift))[0] @ gaps
        covered |= gaps.any(axis=0)
    return shift, covered
