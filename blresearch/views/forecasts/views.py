"""What a model or a person gives on one date: `Views` over the whole market, and the statements behind them.

They depend on no strategy. `views.resolve` turns them into the `ViewSet` that a posterior takes.
"""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
import pandas as pd

from blresearch.core.arrays import Array, Positions
from blresearch.core.assets import Assets
from blresearch.core.errors import DataError, listing, suggestion
from blresearch.io.phrases import Kind, Terms
from blresearch.views.forecasts.baskets import CASH, Baskets, CategoryLabels, category_names


class Statement(NamedTuple):
    """One stated view. Its numbers are annual decimals, and NaN where it gives none."""

    kind: Kind
    name: str
    subjects: Sequence[Terms]
    """One portfolio; two for a correlation; those of a ranking, best first; or a factor's name."""
    value: float = np.nan
    variance: float = np.nan
    confidence: float = np.nan
    low: float = np.nan
    high: float = np.nan
    author: str | None = None
    made: pd.Timestamp | None = None
    """The date of its row in a sheet."""
    betas: Terms | None = None
    """The assets' betas to a factor, if they were given."""
    window: int | str | None = None
    """The span over which to estimate them, if that was given."""
    typed: str = ""
    """Its row in a sheet, in its author's own words and units."""

    @property
    def words(self) -> str:
        """It as its author gave it, such as "Equities - Bonds: 4% to 8% over 1y, medium conviction"."""
        if self.typed or self.kind == "ranking":
            return self.typed or self.subject
        figures = [self.value] if np.isnan(self.low) else [self.low, self.high]
        if self.kind == "correlation":
            return f"{self.subject}: {self.value:g}"
        return f"{self.subject}: " + " to ".join(f"{100 * each:.4g}%" for each in figures)

    @property
    def subject(self) -> str:
        """What it is about, in words."""
        return describe(self.kind, self.subjects)

    @property
    def about_risk(self) -> bool:
        """Whether it is on a volatility or a correlation, and not on means."""
        return self.kind in ("volatility", "correlation")

    @property
    def title(self) -> str:
        """Its name and its author, which together tell it from the other views of its sheet."""
        return self.name if self.author is None else f"{self.name} ({self.author})"


def describe(kind: Kind, subjects: Sequence[Terms]) -> str:
    """What a view is about, such as "Equity - Bonds", "EEM > SPY" or "volatility of SPY"."""
    parts = [_portfolio(terms) for terms in subjects]
    if kind in ("volatility", "correlation"):
        return f"{kind} of {' and '.join(parts)}"
    return " > ".join(parts if len(parts) <= 8 else [*parts[:6], "...", parts[-1]])


def _portfolio(weights: Terms) -> str:
    terms = [
        f"{'-' if weight < 0 else '+'} {'' if abs(weight) == 1 else f'{abs(weight):.3g} '}{asset}"
        for asset, weight in sorted(weights.items(), key=lambda item: (item[1] < 0, item[0]))
        if weight
    ]
    shown = terms if len(terms) <= 6 else [*terms[:5], f"and {len(terms) - 5} more"]
    return " ".join(shown).removeprefix("+ ")


def needs_entropy_pooling(statement: Statement) -> str:
    """Why a strategy that moves only the means cannot take a view on risk."""
    named = "" if statement.name == statement.subject else f" {statement.name!r}"
    return (
        f"The view{named} on the {statement.subject} is about risk, and only views on means can be blended "
        "here. Use the strategy EntropyPooling or, for one date, entropy_pooling."
    )


def check_names(statements: Iterable[Statement], assets: Assets, labels: CategoryLabels) -> None:
    """Refuse a view that names what is neither an asset, a label of a category, nor cash beside those."""
    categories = category_names(labels)
    cash = {name for name in CASH if name not in assets and name not in categories}
    for statement in statements:
        subjects = [statement.betas or {}] if statement.kind == "factor" else statement.subjects
        if statement.kind != "ranking" and any(terms and terms.keys() <= cash for terms in subjects):
            raise DataError(
                f"The view on {statement.name} is about cash alone, which has no risk and no excess return. "
                'Set it against something, as in {"Bonds": 1, "Cash": -1}.'
            )
        named = [name for terms in subjects for name in terms if name not in cash]
        if unknown := [name for name in named if name not in assets and name not in categories]:
            known = [*assets.names, *(each for own in labels.values() for each in own)]
            hint = suggestion(unknown[0], known) + (
                "" if labels else " For a group of assets, give categories=."
            )
            raise DataError(f"Unknown assets in the view on {statement.name}: {listing(unknown)}. {hint}")


class Importances(NamedTuple):
    """How much each feature moves the forecasts of one fit."""

    row: int
    """The bar on which it was fitted."""
    features: tuple[str, ...]
    shares: Array
    """They sum to 1, or are all zero if the forecasts are constant."""
    member: str = ""
    """The fitted model's name within a blend, if it is in one."""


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
    importances: tuple[Importances, ...] = ()
    """Those of the fitted models behind the views."""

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

    def by_statement(self) -> tuple[tuple[str, ...], Array | None, Array | None]:
        """`labels_and_errors` of the statements. They are at hand, unless the arrays are by asset."""
        if self.labels:
            return self.labels, self.variances, self.confidences
        return labels_and_errors(self.statements)

    def portfolios(self, assets: Positions) -> tuple[Positions, Array]:
        """The rows of `picks` that eligible `assets` can express, and their weights on those assets."""
        assert self.picks is not None
        weights = self.picks[:, assets]
        if self.elastic:
            usable = np.ones(len(weights), bool)
            for sign in (1, -1):
                whole, left = (np.maximum(sign * part, 0).sum(axis=1) for part in (self.picks, weights))
                usable &= (left > 0) | (whole == 0)
                scales = whole / np.where(left > 0, left, 1)
                weights = np.where(sign * weights > 0, weights * scales[:, None], weights)
        else:
            usable = np.count_nonzero(weights, axis=1) == np.count_nonzero(self.picks, axis=1)
        rows = np.flatnonzero(usable & ~np.isnan(self.values))
        return rows, weights[rows]


def stack(
    statements: Sequence[Statement], assets: Assets, baskets: Baskets | None = None, over_prior: bool = False
) -> Views:
    """Statements as one model's views. `baskets` give the weights of portfolios that name categories."""
    values, picks = np.full(len(statements), np.nan), np.zeros((len(statements), len(assets)))
    for row, statement in enumerate(statements):
        terms = statement.subjects[0]
        if statement.kind == "return" and all(name in assets for name in terms):
            picks[row, assets.locate(terms, f"the view on {statement.name}")] = list(terms.values())
            values[row] = statement.value
        elif statement.kind == "return" and baskets and (weights := baskets.weights(terms)) is not None:
            picks[row], values[row] = weights, statement.value
    return Views(values, picks, *labels_and_errors(statements), over_prior, statements=statements)


def labels_and_errors(statements: Sequence[Statement]) -> tuple[tuple[str, ...], Array | None, Array | None]:
    """The statements' titles, variances and confidences. Numbers that none of them gives are None."""
    variances, confidences = [each.variance for each in statements], [each.confidence for each in statements]
    return (
        tuple([each.title for each in statements]),
        None if all(map(math.isnan, variances)) else np.array(variances),
        None if all(map(math.isnan, confidences)) else np.array(confidences),
    )
