"""Giving each source of views its confidence, under the rule that applies to it."""

from collections.abc import Sequence

import numpy as np

from blresearch.context import DecisionContext, Trading
from blresearch.core.errors import EstimationError, listing
from blresearch.views.confidence.base import Confidence, EarlyPrior, Learner, Weigher
from blresearch.views.confidence.fixed import HeLitterman
from blresearch.views.confidence.track_record import TrackRecord
from blresearch.views.forecasts.views import Views
from blresearch.views.posterior import ContradictionError, Evidence, Trust, Update
from blresearch.views.priors.equilibrium import Prior
from blresearch.views.resolve import ViewSet


def rules_for(rule: Confidence | None, stated: Sequence[bool]) -> list[Confidence]:
    """Each source's rule: the strategy's, or else the default for a stated view or for a model."""
    for_views, for_models = rule or HeLitterman(), rule or TrackRecord()
    return [for_views if is_stated else for_models for is_stated in stated]


class Blender:
    """Blends views into the prior, date after date. A view's own uncertainty overrides the rule."""

    def __init__(
        self,
        rule: Confidence | None,
        names: Sequence[str],
        stated: Sequence[bool],
        assets: list[str],
        trading: Trading | None = None,
    ) -> None:
        self._names, self._assets = names, assets
        self._rules = rules = rules_for(rule, stated)
        distinct = list(dict.fromkeys(rules))
        self._weighers: list[Weigher] = [each.start(names, stated, trading) for each in distinct]
        self._rule_of = [distinct.index(each) for each in rules]
        self.learners = {at: each for at, each in enumerate(self._weighers) if isinstance(each, Learner)}

    def share(self, source: int, tau: float) -> float | None:
        """The confidence that a source's rule gives every view, if there is such a number."""
        return self._rules[source].share(tau)

    @property
    def cost_multiple(self) -> float | None:
        """After weighing: `Learner.cost_multiple`, if any model has earned a place in a learnt blend."""
        return next(iter(self.learners.values())).cost_multiple if self.learners else None

    def learn(self, forecasts: Sequence[Views | None], prior: EarlyPrior, context: DecisionContext) -> None:
        """Show the rules that learn one date's forecasts from each source."""
        for number, learner in self.learners.items():
            ruled = zip(forecasts, self._rule_of, strict=True)
            own = {
                at: views for at, (views, rule) in enumerate(ruled) if rule == number and views is not None
            }
            learner.learn(own, prior, context)

    def __call__(self, sets: Sequence[ViewSet | None], prior: Prior) -> tuple[Update, Sequence[float]]:
        """The update from today's views, by source, and each source's confidence; NaN if it has no views.

        For a diagonal Ω, a source's confidence is the average over its views of τp'Σp / (τp'Σp + ω).
        """
        confidence = [0.0] * len(sets)
        evidence: list[Evidence] = []
        trusted: list[Trust] = []
        ruled: list[dict[int, ViewSet]] = [{} for _ in self._weighers]
        for source, views in enumerate(sets):
            if views is None:
                confidence[source] = np.nan
            elif views.variances is not None or views.confidences is not None:
                views = _take_own(source, views, prior, evidence)
            if views is not None:
                ruled[self._rule_of[source]][source] = views
        for number, weigher in enumerate(self._weighers):
            for term in weigher(ruled[number], prior):
                if isinstance(term, Trust):
                    trusted.append(term)
                    confidence[term.source] = term.confidence
                else:
                    evidence.append(term)
        for piece in evidence:
            shares = _shares(piece) if piece.confidence is None else [piece.confidence] * len(piece.sources)
            for source, share in zip(piece.sources, shares, strict=False):
                confidence[source] = share
        try:
            update = Update(prior, len(sets), trusted, evidence)
        except ContradictionError as error:
            raise EstimationError(self._contradiction(sets, error.views)) from None
        return update, confidence

    def _contradiction(self, sets: Sequence[ViewSet | None], clashing: list[tuple[int, int]]) -> str:
        names = []
        for source, row in clashing:
            views = sets[source]
            assert views is not None
            model, view = self._names[source], views.label(row, self._assets)
            names.append(model if view in model else f"{model}: {view}")
        return (
            f"These certain views contradict each other, or the covariance: {listing(names)}. "
            "Drop one, or give them a confidence below 1."
        )


def _shares(piece: Evidence) -> list[float]:
    """The confidence of each of its sources."""
    variances, noise = piece.picks.variances, piece.noise
    shares = variances / np.maximum(variances + (noise if noise.ndim == 1 else noise.diagonal()), 1e-300)
    return shares.tolist() if len(piece.sources) > 1 else [shares.mean()]


def _take_own(source: int, views: ViewSet, prior: Prior, evidence: list[Evidence]) -> ViewSet | None:
    """Move the views that state their own uncertainty into `evidence`, and return the others."""
    noise = np.full(len(views.rows), np.nan)
    if views.variances is not None:
        noise = views.variances[views.rows] / prior.tau
    if views.confidences is not None:
        shares = views.confidences[views.rows]
        odds = np.divide(1 - shares, shares, np.ones(len(shares)), where=shares != 0)
        noise = np.where(np.isnan(shares), noise, np.where(shares == 0, np.inf, odds * views.picks.variances))
    own = ~np.isnan(noise)
    if (mine := views.only(own)) is not None:
        evidence.append(Evidence((source,), mine.picks, mine.surprise(prior.mean), noise[own]))
    return views.only(~own)
