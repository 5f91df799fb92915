"""Which of a table's forecasts hold on a date, and what they say about the market's assets."""

from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from blresearch.arrays import Array, Mask, Positions
from blresearch.assets import Assets
from blresearch.data.market import History
from blresearch.data.market.bars import month_ends
from blresearch.data.reading import names
from blresearch.errors import DataError
from blresearch.spans import is_daily, split, to_bars
from blresearch.views.forecasts.conventions import Units, locate_known
from blresearch.views.forecasts.records import Records
from blresearch.views.forecasts.views import Views


class Terms(NamedTuple):
    """The settings of a `ForecastTable` that say how its values are read, and how long they last."""

    horizon: int | str | None
    units: Units | None
    max_age: int | str | None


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
    periods, days = history.periods_per_year, history.past.days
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

    def __init__(self, records: Records, terms: Terms, history: History, what: str) -> None:
        self.terms, self.records, self.count = terms, records, len(history.assets)
        self.days, self.values = records.values.index.to_numpy(), records.values.to_numpy()
        self.years = np.broadcast_to(
            years_of(records, terms.horizon, history.periods_per_year), self.values.shape
        )
        self.stated = records.states_certainty
        self.positions, self.outside = self._locate(history.assets, what)
        news = ~np.isnan(self.values)
        timed = terms.horizon or terms.max_age or records.spans or records.expiries is not None
        if not timed and not (self.stated and records.confidences is not None):
            news |= _left_out(news)
        rows = np.arange(len(self.days), dtype=np.int32)[:, None]
        self.latest = np.maximum.accumulate(np.where(news, rows, np.int32(0)), axis=0)
        """Date by view: the row that last stated or withdrew it."""

    def _locate(self, assets: Assets, what: str) -> tuple[Positions, tuple[str, ...]]:
        """Among typed views, an unknown name is a slip of the hand and not a wider universe."""
        records = self.records
        labels = records.values.columns if records.baskets is None else records.baskets.labels
        spelt = names.respell(labels, assets.names)
        if self.stated and records.confidences is not None:
            return assets.locate(spelt, what), ()
        return locate_known(spelt, assets, what)

    def views(self, history: History) -> Views | None:
        row = int(self.days.searchsorted(history.day, "right")) - 1
        if row < 0:
            return None
        rows, columns = self._live(row, history)
        picks, inside = self._picks(rows, columns)
        cells, records = (rows[inside], columns[inside]), self.records
        if not inside.any():
            self._refuse_near_miss(row, history)
            return None
        years = self.years[cells]
        values = self.values[cells] / years
        if self.terms.units == "total":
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
        if self.stated:
            confidences = np.full(len(values), np.nan) if confidences is None else confidences
            blank = np.isnan(confidences) & (True if variances is None else np.isnan(variances))
            confidences = np.where(blank, 0.5, confidences)
        return Views(
            placed(values),
            picks,
            () if picks is None else tuple(records.values.columns[cells[1]]),
            None if variances is None else placed(variances),
            None if confidences is None else placed(confidences),
            over_prior=self.terms.units == "alpha",
        )

    def _live(self, row: int, history: History) -> tuple[Positions, Positions]:
        """The cells that hold today: each view's latest, unless its time is up."""
        records, terms, rows = self.records, self.terms, self.latest[row].astype(np.intp)
        columns = np.flatnonzero(~np.isnan(self.values[rows, np.arange(len(rows))]))
        rows = rows[columns]
        distinct, which = np.unique(rows, return_inverse=True)
        made = self.days[distinct]
        live = is_fresh(made, terms.max_age or terms.horizon or "1y", history)[which]
        if records.horizons is not None and terms.max_age is None:
            for code, span in enumerate(records.spans):
                own = records.horizons[rows, columns] == code
                live[own] = is_fresh(made, span, history)[which[own]]
        if records.expiries is not None:
            last = records.expiries[rows, columns]
            live = np.where(np.isnat(last), live, (history.day <= last) & (live | (terms.max_age is None)))
        return rows[live], columns[live]

    def _refuse_near_miss(self, row: int, history: History) -> None:
        """Calendar month-ends on bars of last trading days would lose a forecast in three, unseen."""
        if self.terms.max_age is not None or history.periods_per_year > 12:
            return
        month_end = month_ends(pd.DatetimeIndex([history.date]), history.periods_per_year)[0]
        if month_end in self.days[row + 1 : row + 2] and self.records.values.index.is_month_end.all():
            raise DataError(
                f"A forecast is dated {month_end:%Y-%m-%d}, just after the month's bar on "
                f"{history.date:%Y-%m-%d}, which would have none. If each was known at the month's last "
                'close, give it that date. If not, let the one before stand, as with max_age="2m".'
            )

    def _picks(self, rows: Positions, columns: Positions) -> tuple[Array | None, Mask]:
        """Which of these cells name only assets of the market, and their portfolios if they are baskets."""
        baskets = self.records.baskets
        if baskets is None:
            return None, self.positions[columns] >= 0
        cells = rows * self.values.shape[1] + columns
        picks = np.zeros((len(cells), self.count + 1))  # The last column takes what is outside the market.
        starts, stops = baskets.cells.searchsorted(cells), baskets.cells.searchsorted(cells, "right")
        for pick, start, stop in zip(picks, starts, stops, strict=True):
            pick[self.positions[baskets.assets[start:stop]]] = baskets.weights[start:stop]
        inside = picks[:, -1] == 0
        return picks[inside, :-1], inside
