"""`ForecastTable`: forecasts that were made elsewhere."""

import dataclasses
from functools import cached_property
from typing import Any

import numpy as np

from blresearch.components import component
from blresearch.data.market import History
from blresearch.data.market.panel import Panel
from blresearch.data.market.period import dates_of
from blresearch.data.reading import File, TableInput
from blresearch.data.reading.file import Names, version_of
from blresearch.data.reading.loading import open_table
from blresearch.data.reading.table import Table
from blresearch.errors import ConfigError, DataError, listing, suggestion
from blresearch.spans import Span
from blresearch.views.forecasts.base import BuiltInForecaster
from blresearch.views.forecasts.columns import without
from blresearch.views.forecasts.conventions import Units, check_not_demeaned
from blresearch.views.forecasts.lookup import Lookup, Terms, years_in, years_of
from blresearch.views.forecasts.records import Records, check_units, read_records
from blresearch.views.forecasts.views import Views

_WHAT = "the forecast table"


@component
class ForecastTable(BuiltInForecaster):
    """Forecasts from a frame or a file, each dated by when it was made.

    A wide table is date by asset. A long one has the columns date, asset and value, and may add model,
    horizon and expires; standard_error, variance or confidence; and versus (relative views) or view and
    weight (baskets). Each forecast holds until it is restated, expires or reaches its horizon.

    Parameters
    ----------
    table : DataFrame, path or File
        The forecasts, as decimals unless a cell or a heading says % or bp.
    horizon : span, optional
        The time over which a value is earned, such as "1m", for rows that state none. Without it, values
        are annual rates, and a date that restates the one before also ends the forecasts that it leaves out.
    units : {"excess", "total", "alpha"}, optional
        Returns over cash; returns from which the cash rate is taken off; or returns on top of the prior.
        They are excess returns by default, but a table that averages zero across its assets must say.
    max_age : span, optional
        The age at which a forecast ends, in place of its horizon.
    percent : bool, optional
        Whether a bare 6 means 6%. By default it does not, and values that look like percent are an error.
    model : str, optional
        The one model to use, of a table that has several.
    ignore : list of str
        Columns to pass over. One that is not understood and might change a view is otherwise an error.
    name : str, optional
        Its label in the result tables.

    Examples
    --------
    >>> import blresearch as bl
    >>> import pandas as pd
    >>> market = bl.Simulated(assets=3, years=2, frequency="monthly").load()
    >>> rows = pd.DataFrame({"date": [market.dates[-2]], "asset": ["S1"], "value": ["150bp"]})
    >>> print(bl.ForecastTable(rows, horizon="3m").forecast(market.history())["S1"])
    0.06
    """

    table: TableInput
    horizon: Span | None = None
    units: Units | None = None
    max_age: Span | None = None
    percent: bool | None = None
    model: str | None = None
    ignore: Names = ()

    def __post_init__(self) -> None:
        stated = self.table.percent if isinstance(self.table, File) else None
        if None not in (stated, self.percent) and stated != self.percent:
            raise ConfigError("percent is both true and false. Give it once.")

    def models(self) -> list[BuiltInForecaster]:
        everything = self._records()
        if self.model is not None or None in everything:
            return [self]
        parts: list[BuiltInForecaster] = []
        for model in everything:
            name = (
                model if self.name is None else self.name if len(everything) == 1 else f"{self.name}: {model}"
            )
            parts.append(dataclasses.replace(self, model=model, name=name))
            parts[-1].__dict__["_kept"] = self._kept
        return parts

    def views(self, history: History) -> Views | None:
        return history.remember(self, lambda: self._lookup(history)).views(history)

    def first_row(self, panel: Panel) -> int:
        """The first bar on which the table has a view."""
        if (models := self.models())[0] is not self:
            return min(model.first_row(panel) for model in models if isinstance(model, ForecastTable))
        lookup = self._lookup(History(panel, 0))
        rows = np.unique(panel.days.searchsorted(lookup.days))
        for row in rows[rows < len(panel.days)].tolist():
            if lookup.views(History(panel, row)) is not None:
                return row
        whose = "" if self.model is None else f" of the model {self.model!r}"
        raise DataError(
            f"No forecast{whose} in {self._kept['what']} holds on any bar: they are dated "
            f"{dates_of(lookup.records.values)}, and the market runs from {panel.day(0)} to {panel.day(-1)}. "
            "Check the dates, horizon and max_age."
        )

    @cached_property
    def _kept(self) -> dict[str, Any]:
        """The table as last read, shared by the forecasters of its models."""
        return {}

    def _records(self) -> dict[str | None, Records]:
        # A worker on another machine has the records but not the file.
        kept, version = self._kept, version_of(self.table) or self._kept.get("version")
        if not kept or kept["version"] != version:
            table = open_table(self.table, _WHAT)
            table = table if self.percent is None else table.using(percent=self.percent)
            if self.ignore and not isinstance(table, Table):
                raise ConfigError("ignore names columns of one table, and this is a folder. Leave it out.")
            table = without(table, self.ignore) if isinstance(table, Table) else table
            records, stated = read_records(table, self.horizon)
            kept.update(version=version, records=records, stated=stated, what=table.what)
        if self.model is not None and self.model not in kept["records"]:
            hint = suggestion(self.model, filter(None, kept["records"]))
            raise DataError(f"There is no model {self.model!r} in {kept['what']}. {hint}")
        return kept["records"]

    def _lookup(self, history: History) -> Lookup:
        everything, what = self._records(), self._kept["what"]
        if self.model is None and len(everything) > 1:
            raise ConfigError(f"The table holds the models {listing(everything)}. Choose one with model=.")
        records = next(iter(everything.values())) if self.model is None else everything[self.model]
        self._check_horizon(records, history.periods_per_year)
        years = years_of(records, self.horizon, history.periods_per_year)
        check_units(records, years, what, guess=not self._kept["stated"])
        if self.units is None and records.baskets is None and records.confidences is None:
            whose = what if self.model is None else f"the model {self.model!r} of {what}"
            check_not_demeaned(records.values.to_numpy() / years, whose)
        return Lookup(records, Terms(self.horizon, self.units, self.max_age), history, what)

    def _check_horizon(self, records: Records, periods_per_year: float) -> None:
        """The setting serves the rows that state no horizon. If every row does, it must agree with them."""
        if self.horizon is None or records.horizons is None:
            return
        codes = np.unique(records.horizons[records.values.notna().to_numpy()])
        for span in (records.spans[code] for code in codes) if codes.min(initial=0) >= 0 else ():
            if abs(years_in(span, periods_per_year) / years_in(self.horizon, periods_per_year) - 1) > 0.1:
                raise DataError(
                    f"A horizon in {self._kept['what']} is {span!r}, and the setting is {self.horizon!r}. "
                    "Leave the setting out, or list the column in ignore=."
                )
