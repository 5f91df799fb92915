"""Which of a table's forecasts hold on a date, and what they say about the market's assets."""

from typing import Any

import numpy as np
import pandas as pd

from blresearch.arrays import Array, Mask, Positions
from blresearch.assets import Assets
from blresearch.data.market import History, Panel
from blresearch.data.market.calendar import known_dates
from blresearch.data.reading import names
from blresearch.spans import is_daily, split, to_bars
from blresearch.views.forecasts.baskets import Baskets
from blresearch.views.forecasts.columns import Reading
from blresearch.views.forecasts.conventions import locate_known
from blresearch.views.forecasts.records import Records
from blresearch.views.forecasts.statements import category_names
from blresearch.views.forecasts.views import Views


def years_in(span: int | str, periods_per_year: float) -> float:
    """A span's length, not rounded to whole bars."""
    if isinstance(span, int):
        return span / periods_per_year
    count, unit = split(span)
    return (
        count / {"d": periods_per_year if is_daily(periods_per_year) else 252, "w": 52, "m": 12, "y": 1}[unit]
    )


def years_of(records: Records, horizon: int | str | None, periods_per_year: float) -> float | Array:
    """The time over which the values are earned: one for all, or one for each cell."""
    lengths = np.array([years_in(span, periods_per_year) for span in (*records.spans, horizon or "1y")])
    return float(lengths[-1]) if records.horizons is None else lengths[records.horizons]


def is_fresh(made: Any, span: int | str, history: History) -> Mask:
    """Whether forecasts `made` on these days are younger than `span`. Age counts from their first bar."""
    periods, days = history.periods_per_year, history.market.days[: history.row + 1]
    if is_daily(periods) and isinstance(span, str):
        count, unit = split(span)
        months = count * {"m": 1, "y": 12}.get(unit, 0)
        if months >= 1 and months % 1 == 0:  # Months differ in their number of bars.
            return np.asarray(pd.DatetimeIndex(made) + pd.DateOffset(months=int(months)) > history.date)
    before_the_market = np.maximum((days[0] - made) / np.timedelta64(1, "D"), 0) * periods / 365.25
    age = history.row - days.searchsorted(made) + np.floor(before_the_market + 0.15)
    return age < to_bars(span, periods)


def _left_out(known: Mask) -> Mask:
    """Date by view: the date is a new edition of the one before, and leaves this view out.

    An edition restates at least two, and a quarter, of the earlier date's forecasts, or blanks a full row.
    Staggered updates do neither.
    """
    before, after = known[:-1], known[1:]
    restated, count = np.count_nonzero(before & after, axis=1), np.count_nonzero(before, axis=1)
    edition = (restated >= np.maximum(2, count / 4)) | (~after.any(axis=1) & (2 * count > known.shape[1]))
    return np.vstack([np.zeros_like(known[:1]), before & ~after & edition[:, None]])


class Lookup:
    """One model's records, matched to a market's assets."""

    def __init__(self, records: Records, reading: Reading, panel: Panel, what: str) -> None:
        self.reading, self.records, self.count = reading, records, len(panel.assets)
        self.days = known_dates(records.values.index, panel.dates, panel.periods_per_year).to_numpy()
        """The day from which each row may be used."""
        self.values = records.values.to_numpy()
        self.years = np.broadcast_to(
            years_of(records, reading.horizon, panel.periods_per_year), self.values.shape
        )
        self.positions, self.outside = self._locate(panel, what)
        news = ~np.isnan(self.values)
        timed = reading.horizon or reading.max_age or records.spans or records.expiries is not None
        if not timed:
            news |= _left_out(news)
        rows = np.arange(len(self.days), dtype=np.int32)[:, None]
        self.latest = np.maximum.accumulate(np.where(news, rows, np.int32(0)), axis=0)
        """Date by view: the row that last stated or withdrew it."""

    def _locate(self, panel: Panel, what: str) -> tuple[Positions, tuple[str, ...]]:
        """The position of each name: among the assets, after them if it is a category's label, or -1."""
        records, assets = self.records, panel.assets
        labels = records.values.columns if records.baskets is None else records.baskets.labels
        spelt, known = names.respell(labels, assets.names), category_names(panel.category_labels)
        self.categories = [name for name in spelt if name not in assets and name in known]
        if not self.categories:
            return locate_known(spelt, assets, what)
        return locate_known(spelt, Assets([*assets.names, *self.categories]), what)

    def views(self, history: History) -> Views | None:
        row = int(self.days.searchsorted(history.day, "right")) - 1
        if row < 0:
            return None
        rows, columns = self._live(row, history)
        picks, inside = self._picks(rows, columns, history)
        cells, records = (rows[inside], columns[inside]), self.records
        if not inside.any():
            return None
        years = self.years[cells]
        values = self.values[cells] / years
        if self.reading.units == "total":
            cash = history.past.cash_rates[-1]
            values -= cash if picks is None else cash * picks.sum(axis=1)

        def placed(own: Array) -> Array:
            if picks is not None:
                return own
            spread = np.full(self.count, np.nan)
            spread[self.positions[cells[1]]] = own
            return spread

        variances = None if records.variances is None else records.variances[cells] / years**2
        confidences = None if records.confidences is None else records.confidences[cells]
        return Views(
            placed(values),
            picks,
            () if picks is None else tuple(records.values.columns[cells[1]]),
            None if variances is None else placed(variances),
            None if confidences is None else placed(confidences),
            over_prior=self.reading.units == "alpha",
        )

    def _live(self, row: int, history: History) -> tuple[Positions, Positions]:
        """The cells that hold today: each view's latest, unless its time is up."""
        records, reading, rows = self.records, self.reading, self.latest[row].astype(np.intp)
        columns = np.flatnonzero(~np.isnan(self.values[rows, np.arange(len(rows))]))
        rows = rows[columns]
        distinct, which = np.unique(rows, return_inverse=True)
        made = self.days[distinct]
        live = is_fresh(made, reading.max_age or reading.horizon or "1y", history)[which]
        if records.horizons is not None and reading.max_age is None:
            for code, span in enumerate(records.spans):
                own = records.horizons[rows, columns] == code
                live[own] = is_fresh(made, span, history)[which[own]]
        if records.expiries is not None:
            last = records.expiries[rows, columns]
            live = np.where(np.isnat(last), live, (history.day <= last) & (live | (reading.max_age is None)))
        return rows[live], columns[live]

    def _picks(self, rows: Positions, columns: Positions, history: History) -> tuple[Array | None, Mask]:
        """Which cells name only what the market has, and their portfolios unless each is one asset."""
        baskets = self.records.baskets
        if baskets is None and not self.categories:
            return None, self.positions[columns] >= 0
        # The last column takes what is outside the market.
        picks = np.zeros((len(rows), self.count + len(self.categories) + 1))
        if baskets is None:
            picks[np.arange(len(rows)), self.positions[columns]] = 1
        else:
            cells = rows * self.values.shape[1] + columns
            starts, stops = baskets.cells.searchsorted(cells), baskets.cells.searchsorted(cells, "right")
            for pick, start, stop in zip(picks, starts, stops, strict=True):
                pick[self.positions[baskets.assets[start:stop]]] = baskets.weights[start:stop]
        inside, market = picks[:, -1] == 0, Baskets.of_market(history) if self.categories else None
        for label, held in zip(self.categories, picks[:, self.count : -1].T, strict=True):
            if market is None or (weights := market.weights({label: 1.0})) is None:
                inside &= held == 0
            else:
                picks[:, : self.count] += np.outer(held, weights)
        return picks[inside, : self.count], inside
