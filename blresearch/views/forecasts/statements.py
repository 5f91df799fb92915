"""A view as a person stated it, before any strategy has given its categories or factors a meaning."""

from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd

from blresearch.core.assets import Assets
from blresearch.core.errors import DataError, listing, suggestion
from blresearch.io.phrases import Kind, Terms

CategoryLabels = Mapping[str, Sequence[str]]
"""The labels of each of a market's categories, such as {"sector": ("Energy", "Banks")}."""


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


def category_names(labels: CategoryLabels) -> dict[str, list[tuple[str, int]]]:
    """The categories and codes that each name may stand for. "sector:Energy" names one category's label."""
    found: dict[str, list[tuple[str, int]]] = {}
    for category, own in labels.items():
        for code, label in enumerate(own):
            for name in (label, f"{category}:{label}"):
                found.setdefault(name, []).append((category, code))
    return found


def check_names(statements: Iterable[Statement], assets: Assets, labels: CategoryLabels) -> None:
    """Refuse a view that names what is neither an asset nor a label of a category."""
    categories = category_names(labels)
    for statement in statements:
        subjects = [statement.betas or {}] if statement.kind == "factor" else statement.subjects
        named = [name for terms in subjects for name in terms]
        if unknown := [name for name in named if name not in assets and name not in categories]:
            known = [*assets.names, *(each for own in labels.values() for each in own)]
            hint = suggestion(unknown[0], known) + (
                "" if labels else " For a group of assets, give categories=."
            )
            raise DataError(f"Unknown assets in the view on {statement.name}: {listing(unknown)}. {hint}")
