"""A model's views through time, as tables that can be set against the returns that followed."""

from collections.abc import Hashable, Sequence
from typing import NamedTuple

import numpy as np

from blresearch.core.arrays import Array, Mask, Positions
from blresearch.views.forecasts.views import Views

_NO_NET_WEIGHT = 1e-9


class _Legs(NamedTuple):
    """The holdings of the views' portfolios, as one list."""

    dates: Positions
    views: Positions
    assets: Positions
    weights: Array


class Calls:
    """One model's `forecasts`, one for each date, on the assets in that date's row of `universe`.

    If it only ever forecasts single assets, its views are the market's assets. Otherwise a view is known
    from date to date by its name.
    """

    def __init__(self, forecasts: Sequence[Views | None], universe: Mask) -> None:
        self._shape, self._legs = universe.shape, None
        self.over_prior = np.array([views is not None and views.over_prior for views in forecasts], bool)
        """For each date, whether the values are on top of the prior."""
        if all(views is None or views.picks is None for views in forecasts):
            blank = np.full(universe.shape[1], np.nan)
            values = np.array([blank if views is None else views.values for views in forecasts])
            self.values: Array = np.where(universe, values.reshape(universe.shape), np.nan)
            """Date by view; NaN where there is none."""
        else:
            self.values, self._legs = _of_portfolios(forecasts, universe)

    @property
    def on_assets(self) -> bool:
        """Whether the views are the market's assets."""
        return self._legs is None

    @property
    def breadth(self) -> float:
        """The number of pairs of assets in a typical view, and at least 1."""
        if self._legs is None:
            return 1.0
        return max(len(self._legs.assets) / (np.isfinite(self.values).sum() or 1) / 2, 1.0)

    def net_weights(self) -> Array:
        """Date by view: the sum of its portfolio's weights. It is zero for a long-short view, or for none."""
        if self._legs is None:
            return 1.0 * ~np.isnan(self.values)
        net = self.of(np.ones(self._shape))
        return np.where(np.abs(net) > _NO_NET_WEIGHT, net, 0.0)

    def of(self, by_asset: Array) -> Array:
        """P times a table of date by asset: date by view, with NaN where there is no view."""
        if (legs := self._legs) is not None:
            cells = legs.dates * self.values.shape[1] + legs.views
            totals = np.bincount(cells, legs.weights * by_asset[legs.dates, legs.assets], self.values.size)
            by_asset = totals.reshape(self.values.shape).astype(float, copy=False)
        return np.where(np.isnan(self.values), np.nan, by_asset)

    def spread(self, by_view: Array) -> Array:
        """P' times a table of date by view, in which NaN counts as zero."""
        by_view = np.nan_to_num(by_view)
        if (legs := self._legs) is None:
            return by_view
        cells, size = legs.dates * self._shape[1] + legs.assets, self._shape[0] * self._shape[1]
        totals = np.bincount(cells, legs.weights * by_view[legs.dates, legs.views], size)
        return totals.reshape(self._shape).astype(float, copy=False)


def _of_portfolios(forecasts: Sequence[Views | None], universe: Mask) -> tuple[Array, _Legs]:
    columns: dict[tuple[Hashable, int], int] = {}
    stated, legs = [], []
    for date, (views, members) in enumerate(zip(forecasts, universe, strict=True)):
        if views is None:
            continue
        names: Sequence[Hashable]
        if views.picks is None:
            rows = assets = np.flatnonzero(members & ~np.isnan(views.values))
            which, weights, names = np.arange(len(rows)), np.ones(len(rows)), rows.tolist()
        else:
            eligible = np.flatnonzero(members)
            rows, portfolios = views.portfolios(eligible)
            which, held = np.nonzero(portfolios)
            assets, weights, names = eligible[held], portfolios[which, held], [views.labels[n] for n in rows]
        repeats: dict[Hashable, int] = {}
        places = np.empty(len(rows), np.intp)
        for at, name in enumerate(names):
            repeats[name] = repeats.get(name, 0) + 1
            places[at] = columns.setdefault((name, repeats[name]), len(columns))
        stated.append((date, places, views.values[rows]))
        legs.append((np.full(len(which), date), places[which], assets, weights))
    values = np.full((len(universe), max(len(columns), 1)), np.nan)
    for date, places, own in stated:
        values[date, places] = own
    return values, _Legs(*(np.concatenate(column) for column in zip(*legs, strict=True)))
