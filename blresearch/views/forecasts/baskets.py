"""Portfolios that name assets and categories, as weights on one date's assets."""

from collections.abc import Mapping, Sequence
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from blresearch.core.arrays import Array, Mask, Positions
from blresearch.core.assets import Assets
from blresearch.core.errors import DataError, listing
from blresearch.io.phrases import Terms
from blresearch.market import History

CategoryLabels = Mapping[str, Sequence[str]]
"""The labels of each of a market's categories, such as {"sector": ("Energy", "Banks")}."""
Categories = Mapping[str, tuple[NDArray[np.number], Sequence[str]]]
"""For each category: every asset's code, -1 where unknown, and the labels that the codes stand for."""
CASH = ("Cash", "cash")
"""What a view calls cash, unless an asset or a category has the name. CASH in capitals is a ticker."""


def category_names(labels: CategoryLabels) -> dict[str, list[tuple[str, int]]]:
    """The categories and codes that each name may stand for. "sector:Energy" names one category's label."""
    found: dict[str, list[tuple[str, int]]] = {}
    for category, own in labels.items():
        for code, label in enumerate(own):
            for name in (label, f"{category}:{label}"):
                found.setdefault(name, []).append((category, code))
    return found


class Baskets:
    """Weights on `assets`, which are positions among `market`'s. Those that are not `open` take no views.

    A category's label stands for its open assets in proportion to `sizes`, or equally if they have none.
    Cash earns no excess return, and so has no weight. The categories are given, or are those of a
    history's last date.
    """

    def __init__(
        self,
        market: Assets,
        assets: Positions,
        sizes: Array | None,
        categories: Categories | History,
        closed: Mask | None = None,
    ) -> None:
        self.market, self.assets, self._sizes, self._source = market, assets, sizes, categories
        self.open: Mask = np.ones(len(assets), bool) if closed is None else ~closed
        self._places = np.full(len(market), -1)
        self._places[assets[self.open]] = self.open.nonzero()[0]

    @classmethod
    def of_market(cls, history: History) -> "Baskets":
        """Over all of a market's assets, with no benchmark: a category's tradable assets at their caps."""
        caps = 1.0 if history.latest_caps is None else np.nan_to_num(history.latest_caps)
        return cls(
            history.assets, np.arange(len(history.assets)), np.where(history.tradable, caps, 0.0), history
        )

    def weights(self, terms: Terms) -> Array | None:
        """None if the portfolio names an asset that is not open, or a category with no such asset."""
        weights, labels = np.zeros(len(self.assets)), []
        for name, weight in terms.items():
            if (position := self.market.position(name)) is None:
                labels += [name] * (weight != 0 and (name not in CASH or name in self._labels))
            elif (place := self._places[position]) >= 0:
                weights[place] = weight
            elif weight:
                return None
        for label in labels:
            if (basket := self._basket(label)) is None:
                return None
            weights += terms[label] * basket
        # A category less its only member is nothing at all.
        return None if labels and np.abs(weights).max() < 1e-12 * max(map(abs, terms.values())) else weights

    def closed_among(self, subjects: Sequence[Terms]) -> list[str]:
        """The assets named in `subjects` that take no views."""
        named = list(dict.fromkeys(name for terms in subjects for name in terms if name in self.market))
        return [
            name
            for name, at in zip(named, self.market.locate(named, "a view"), strict=True)
            if self._places[at] < 0
        ]

    @cached_property
    def _categories(self) -> Categories:
        if isinstance(history := self._source, History):
            return {name: history.latest_category(name) for name in history.past.categories}
        return history

    @cached_property
    def _labels(self) -> dict[str, list[tuple[str, int]]]:
        return category_names({name: labels for name, (_, labels) in self._categories.items()})

    def _basket(self, label: str) -> Array | None:
        meanings = self._labels.get(label, [])
        members = [self._categories[name][0][self.assets] == code for name, code in meanings]
        if any((each != members[0]).any() for each in members):
            spelt = [f"{name}:{label}" for name, _ in meanings]
            raise DataError(f"{label!r} is a label of several categories. Write one of {listing(spelt)}.")
        if not members or not (inside := members[0] & self.open).any():
            return None
        held = np.zeros(len(inside)) if self._sizes is None else inside * np.maximum(self._sizes, 0)
        return held / held.sum() if held.any() else inside / inside.sum()
