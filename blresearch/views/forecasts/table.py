"""`ForecastTable`: forecasts that were made elsewhere."""

import dataclasses
import re
from collections.abc import Hashable
from functools import cached_property
from typing import Any, Literal

import numpy as np
import pandas as pd

from blresearch.arrays import Array, Mask, Positions
from blresearch.assets import Assets
from blresearch.components import component
from blresearch.components.identity import digest
from blresearch.data.market import History
from blresearch.data.market.bars import month_ends
from blresearch.data.market.panel import Panel
from blresearch.data.market.period import dates_of
from blresearch.data.reading import File, TableInput, names
from blresearch.data.reading.loading import open_table
from blresearch.errors import ConfigError, DataError, listing, suggestion
from blresearch.spans import Span, is_daily, split, to_bars
from blresearch.views.forecasts.base import Forecaster
from blresearch.views.forecasts.records import Records, check_units, read_records
from blresearch.views.forecasts.views import Views

_WHAT = "the forecast table"


@component
class ForecastTable(Forecaster):
    """Forecasts from a frame or a file, each dated by when it was made.

    A wide table is date by asset. A long one has the columns date, asset and value, and may add model;
    standard_error, variance or confidence; and versus (relative views) or view and weight (baskets).
    """

    table: TableInput
    horizon: Span = "1y"
    """The time over which a value is earned. Leave it at a year for annualised values."""
    units: Literal["excess", "total"] = "excess"
    """Total returns have the latest cash return taken off."""
    max_age: Span | None = None
    """The age at which a forecast goes stale; until then it fills the gaps of later dates.

    By default a gap is no view: each date replaces the one before, and lasts one horizon at most.
    """
    percent: bool | None = None
    """Whether a bare 6 means 6%. By default it does not, and values that look like percent are an error."""
    model: str | None = None
    """The one model to use, of a table that has several."""

    def __post_init__(self) -> None:
        stated = self.table.percent if isinstance(self.table, File) else None
        if None not in (stated, self.percent) and stated != self.percent:
            raise ConfigError("percent is both true and false. Give it once.")

    def models(self) -> list[Forecaster]:
        everything = self._records()
        if self.model is not None or None in everything:
            return [self]
        parts: list[Forecaster] = []
        for model in everything:
            name = (
                model if self.name is None else self.name if len(everything) == 1 else f"{self.name}: {model}"
            )
            parts.append(dataclasses.replace(self, model=model, name=name))
            parts[-1].__dict__["_kept"] = self._kept
        return parts

    def views(self, history: History) -> Views | None:
        return history.remember(self, lambda: _Lookup(self, self._own(history), history.assets)).views(
            history
        )

    def first_row(self, panel: Panel) -> int:
        """The first bar on which the table has a view."""
        if (models := self.models())[0] is not self:
            return min(model.first_row(panel) for model in models if isinstance(model, ForecastTable))
        records = self._own(History(panel, 0))
        lookup = _Lookup(self, records, panel.assets)
        rows = np.unique(panel.days.searchsorted(lookup.days))
        for row in rows[rows < len(panel.days)].tolist():
            if lookup.views(History(panel, row)) is not None:
                return row
        whose = "" if self.model is None else f" of the model {self.model!r}"
        raise DataError(
            f"No forecast{whose} in {self._kept['what']} holds on any bar: they are dated "
            f"{dates_of(records.values)}, and the market runs from {panel.day(0)} to {panel.day(-1)}. "
            "Check the dates, horizon and max_age."
        )

    @cached_property
    def _kept(self) -> dict[str, Any]:
        """The table as last read, shared by the forecasters of its models."""
        return {}

    def _version(self) -> Hashable:
        if not isinstance(self.table, File):
            return digest(self.table)
        path = self.table.path
        # A worker on another machine has the records but not the file.
        files = sorted(path.iterdir()) if path.is_dir() else [path] if path.exists() else []
        return tuple((file.stat().st_mtime_ns, file.stat().st_size) for file in files) or self._kept.get(
            "version"
        )

    def _records(self) -> dict[str | None, Records]:
        kept, version = self._kept, self._version()
        if not kept or kept["version"] != version:
            table = open_table(self.table, _WHAT)
            records, stated = read_records(
                table if self.percent is None else table.using(percent=self.percent)
            )
            kept.update(version=version, records=records, stated=stated, what=table.what)
        if self.model is not None and self.model not in kept["records"]:
            hint = suggestion(self.model, filter(None, kept["records"]))
            raise DataError(f"There is no model {self.model!r} in {kept['what']}. {hint}")
        return kept["records"]

    def _own(self, history: History) -> Records:
        everything = self._records()
        if self.model is None and len(everything) > 1:
            raise ConfigError(f"The table holds the models {listing(everything)}. Choose one with model=.")
        records = next(iter(everything.values())) if self.model is None else everything[self.model]
        years = _years(self.horizon, history.periods_per_year)
        self._check_horizon(records.horizon, history.periods_per_year)
        check_units(records, years, self._kept["what"], guess=not self._kept["stated"])
        return records

    def _check_horizon(self, stated: str, periods_per_year: float) -> None:
        """A column of horizons must not be overruled by the default."""
        if span := re.fullmatch(r"([1-9]\d*)[ -]?([dwmy])(?:ay|eek|onth|o|ear|r)?s?", stated.lower()):
            own = span[1] + span[2]
            if abs(_years(own, periods_per_year) / _years(self.horizon, periods_per_year) - 1) < 0.1:
                return
            remedy = f'Give horizon="{own}", or drop the column if the values are not over that time.'
        elif stated and self.horizon == "1y":
            remedy = 'Give it as a span, such as horizon="1m", or "12m" for a year.'
        else:
            return
        raise DataError(
            f"The horizon in {self._kept['what']} is {stated!r}, and the setting {self.horizon!r}. {remedy}"
        )


def _years(span: int | str, periods_per_year: float) -> float:
    """A span's length, not rounded to whole bars."""
    if isinstance(span, int):
        return span / periods_per_year
    count, unit = split(span)
    return (
        count / {"d": periods_per_year if is_daily(periods_per_year) else 252, "w": 52, "m": 12, "y": 1}[unit]
    )


class _Lookup:
    """One model's records, matched to a market's assets."""

    def __init__(self, table: ForecastTable, records: Records, assets: Assets) -> None:
        self.table, self.records, self.count = table, records, len(assets)
        self.days, self.values = records.values.index.to_numpy(), records.values.to_numpy()
        labels = records.values.columns if records.baskets is None else records.baskets.labels
        self.positions = assets.locate(names.respell(labels, assets.names), _WHAT)
        self.latest = None
        if table.max_age is not None:
            rows = np.arange(len(self.days), dtype=np.int32)[:, None]
            self.latest = np.maximum.accumulate(np.where(np.isnan(self.values), np.int32(0), rows), axis=0)

    def views(self, history: History) -> Views | None:
        row = int(self.days.searchsorted(history.day, "right")) - 1
        if row < 0:
            return None
        rows = np.full(self.values.shape[1], row) if self.latest is None else self.latest[row].astype(np.intp)
        distinct, which = np.unique(rows, return_inverse=True)
        known = ~np.isnan(self.values[rows, np.arange(len(rows))])
        columns = np.flatnonzero(known & self._fresh(self.days[distinct], history)[which])
        if not len(columns):
            self._refuse_near_miss(row, history)
            return None
        cells, records = (rows[columns], columns), self.records
        years = _years(self.table.horizon, history.periods_per_year)
        picks = self._picks(*cells)
        values = self.values[cells] / years
        if self.table.units == "total":
            cash = history.past.cash[-1] * history.periods_per_year
            values -= cash if picks is None else cash * picks.sum(axis=1)

        def placed(own: Array) -> Array:
            if picks is not None:
                return own
            spread = np.full(self.count, np.nan)
            spread[self.positions[columns]] = own
            return spread

        return Views(
            placed(values),
            picks,
            () if picks is None else tuple(records.values.columns[columns]),
            None if records.variances is None else placed(records.variances[cells] / years**2),
            None if records.confidences is None else placed(records.confidences[cells]),
        )

    def _refuse_near_miss(self, row: int, history: History) -> None:
        """Calendar month-ends on bars of last trading days would lose a forecast in three, unseen."""
        if self.table.max_age is not None or history.periods_per_year > 12:
            return
        month_end = month_ends(pd.DatetimeIndex([history.date]), history.periods_per_year)[0]
        if month_end in self.days[row + 1 : row + 2] and self.records.values.index.is_month_end.all():
            raise DataError(
                f"A forecast is dated {month_end:%Y-%m-%d}, just after the month's bar on "
                f"{history.date:%Y-%m-%d}, which would have none. If each was known at the month's last "
                'close, give it that date. If not, let the one before stand, as with max_age="2m".'
            )

    def _fresh(self, made: Any, history: History) -> Mask:
        """Age counts from the first bar on which a forecast could be used."""
        span, periods, days = (
            self.table.max_age or self.table.horizon,
            history.periods_per_year,
            history.past.days,
        )
        if is_daily(periods) and isinstance(span, str):
            count, unit = split(span)
            months = count * {"m": 1, "y": 12}.get(unit, 0)
            if months >= 1 and months % 1 == 0:  # Months differ in their number of bars.
                return np.asarray(pd.DatetimeIndex(made) + pd.DateOffset(months=int(months)) > history.date)
        before_the_market = np.maximum((days[0] - made) / np.timedelta64(1, "D"), 0) * periods / 365.25
        return history.row - days.searchsorted(made) + np.floor(before_the_market + 0.15) < to_bars(
            span, periods
        )

    def _picks(self, rows: Positions, columns: Positions) -> Array | None:
        baskets = self.records.baskets
        if baskets is None:
            return None
        cells = rows * self.values.shape[1] + columns
        picks = np.zeros((len(cells), self.count))
        starts, stops = baskets.cells.searchsorted(cells), baskets.cells.searchsorted(cells, "right")
        for pick, start, stop in zip(picks, starts, stops, strict=True):
            pick[self.positions[baskets.assets[start:stop]]] = baskets.weights[start:stop]
        return picks
