"""One model's views on one date, as arrays."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import numpy as np

from blresearch.core.arrays import Array, Mask, Positions
from blresearch.core.assets import Assets
from blresearch.io.phrases import Terms
from blresearch.risk.covariance import Covariance
from blresearch.views.forecasts.statements import Statement
from blresearch.views.picks import Picks
from blresearch.views.posterior import certain_tilt
from blresearch.views.priors.equilibrium import Prior


@dataclass(slots=True)
class Views:
    """Views over all of the market's assets, as annualised excess returns."""

    values: Array
    """One for each asset, NaN where there is no view; or, with `picks`, one for each of its rows."""
    picks: Array | None = None
    """The portfolios that the views are about, view by asset."""
    labels: tuple[str, ...] = ()
    """A name for each row of `picks`. A view keeps its name from date to date."""
    variances: Array | None = None
    """Each view's own ω; NaN where it has none."""
    confidences: Array | None = None
    """Each view's own confidence, from 0 to 1; NaN where it has none."""
    over_prior: bool = False
    """The values are Q − PΠ, what is expected on top of the prior, and not Q."""
    elastic: bool = False
    """If a portfolio holds an ineligible asset, scale up the rest of that leg; do not drop the view."""
    statements: Sequence[Statement] = ()
    """The views as a person stated them, if one did. A strategy then works from these, and not the arrays,
    in which whatever depends on its benchmark, prior or risk model is NaN."""
    outside: str = ""
    """A note on the names outside the market that a user's model gave forecasts for."""

    @classmethod
    def of_statements(cls, statements: Sequence[Statement], values: Array, picks: Array) -> "Views":
        """Views with the names and the certainty of `statements`."""
        variances, confidences = (
            [each.variance for each in statements],
            [each.confidence for each in statements],
        )
        labels = tuple(each.title for each in statements)
        return cls(values, picks, labels, _unless_blank(variances), _unless_blank(confidences))

    def by_asset(self) -> "Views":
        """The same views with a value for each asset, if each is on one asset of its own."""
        assert self.picks is not None
        rows, assets = self.picks.nonzero()
        if len(np.unique(assets)) < len(self.values) or len(rows) > len(self.values):
            return self
        spread = np.full((3, self.picks.shape[1]), np.nan)
        own = (self.values, self.variances, self.confidences)
        for full, given in zip(spread, own, strict=True):
            full[assets] = np.nan if given is None else given
        variances, confidences = (None if own[at] is None else spread[at] for at in (1, 2))
        return replace(
            self, values=spread[0], picks=None, labels=(), variances=variances, confidences=confidences
        )

    def among(
        self, assets: Positions, risk: Covariance, halted: Mask | None = None
    ) -> tuple["ViewSet | None", Positions]:
        """The views that eligible `assets` can express, less the `halted`, and which `values` are left."""
        values = self.values
        if self.picks is not None:
            rows, weights = self.portfolios(assets if halted is None else assets[~halted])
            if halted is not None:
                weights, trading = np.zeros((len(rows), len(assets))), weights
                weights[:, ~halted] = trading
            picks = Picks(risk, weights=weights)
        elif len(assets) == len(values) and halted is None:
            rows = (values == values).nonzero()[0]
            picks = Picks(risk, rows)
        else:
            stated = (values == values)[assets]
            present = (stated if halted is None else stated & ~halted).nonzero()[0]
            rows, picks = assets[present], Picks(risk, present)
        if len(rows) == len(values):
            return (ViewSet(self, rows, picks, values) if len(rows) else None), _NONE
        dropped = values == values
        dropped[rows] = False
        return (ViewSet(self, rows, picks, values[rows]) if len(rows) else None), dropped.nonzero()[0]

    def portfolios(self, assets: Positions) -> tuple[Positions, Array]:
        """The rows of `picks` that eligible `assets` can express, and their weights on those assets."""
        assert self.picks is not None
        weights, usable = _restrict(self.picks, assets, self.elastic)
        rows = np.flatnonzero(usable & ~np.isnan(self.values))
        return rows, weights[rows]


_NONE: Positions = np.empty(0, np.intp)


def stack(
    statements: Sequence[Statement],
    assets: Assets,
    weigh: Callable[[Terms], Array | None] | None = None,
    over_prior: bool = False,
) -> Views:
    """Statements as one model's views. `weigh` gives the weights of portfolios that name categories."""
    values, picks = np.full(len(statements), np.nan), np.zeros((len(statements), len(assets)))
    for row, statement in enumerate(statements):
        terms = statement.subjects[0]
        if statement.kind == "return" and all(name in assets for name in terms):
            picks[row, assets.locate(terms, f"the view on {statement.name}")] = list(terms.values())
            values[row] = statement.value
        elif statement.kind == "return" and weigh is not None and (weights := weigh(terms)) is not None:
            picks[row], values[row] = weights, statement.value
    return replace(
        Views.of_statements(statements, values, picks), over_prior=over_prior, statements=statements
    )


def _unless_blank(values: list[float]) -> Array | None:
    return np.array(values) if any(value == value for value in values) else None


def _restrict(weights: Array, assets: Positions, elastic: bool) -> tuple[Array, Mask]:
    inside = weights[:, assets]
    if not elastic:
        return inside, np.count_nonzero(inside, axis=1) == np.count_nonzero(weights, axis=1)
    usable = np.ones(len(weights), bool)
    for sign in (1, -1):
        whole, left = (np.maximum(sign * part, 0).sum(axis=1) for part in (weights, inside))
        usable &= (left > 0) | (whole == 0)
        inside = np.where(sign * inside > 0, inside * (whole / np.where(left > 0, left, 1))[:, None], inside)
    return inside, usable


@dataclass(slots=True, eq=False)
class ViewSet:
    """The part of a model's `Views` that holds on the eligible assets, under their covariance."""

    origin: Views
    rows: Positions
    """Which of the origin's values these are: assets of the market, or rows of its `picks`."""
    picks: Picks
    values: Array

    def surprise(self, prior: Array) -> Array:
        """Q − PΠ."""
        return self.values if self.origin.over_prior else self.values - self.picks.of(prior)

    def certain_tilt(self, prior: Prior) -> Array:
        """Σ⁻¹(μ − Π) were these views certain. Call it through `prior.cache.shared` to solve it once."""
        return certain_tilt(prior.cache, self.picks, self.surprise(prior.mean))

    def only(self, kept: Mask) -> "ViewSet":
        """Some of these views."""
        return ViewSet(self.origin, self.rows[kept], self.picks.only(kept), self.values[kept])

    def label(self, row: int, assets: list[str]) -> str:
        """The name of one view, given the names of all of the market's assets."""
        return (assets if self.origin.picks is None else self.origin.labels)[self.rows[row]]
