"""`ForecastTable`: forecasts that were made elsewhere."""

import dataclasses
from collections.abc import Hashable, Mapping
from functools import cached_property
from typing import Annotated, Any

import numpy as np
import pandas as pd
from pydantic import BeforeValidator

from blresearch.components import Share, component
from blresearch.data.market import Event, History
from blresearch.data.market.panel import Panel
from blresearch.data.market.period import dates_of
from blresearch.data.reading import File, TableInput
from blresearch.data.reading.file import Names, version_of
from blresearch.data.reading.loading import open_table
from blresearch.data.reading.table import Table
from blresearch.errors import ConfigError, DataError, listing, suggestion
from blresearch.spans import Span
from blresearch.views.forecasts.agenda import Agenda
from blresearch.views.forecasts.base import BuiltInForecaster
from blresearch.views.forecasts.columns import Reading, without
from blresearch.views.forecasts.conventions import Units, check_not_demeaned
from blresearch.views.forecasts.lookup import Lookup, years_in, years_of
from blresearch.views.forecasts.records import check_units, read_records
from blresearch.views.forecasts.sheet import Row, Sheet, find_labels, is_sheet, read_sheet
from blresearch.views.forecasts.stated import ListsViews
from blresearch.views.forecasts.views import Views

_WHAT = "the forecast table"


def _by_word(scale: Any) -> Any:
    return {str(word): share for word, share in scale.items()} if isinstance(scale, Mapping) else scale


@dataclasses.dataclass(frozen=True)
class _Contents:
    """A table as read: each model's records or, if it is a `sheet`, each model's rows of it."""

    version: Hashable
    what: str
    models: Mapping[str | None, Any]
    unit_stated: bool = True
    sheet: Sheet | None = None


@component
class ForecastTable(ListsViews, BuiltInForecaster):
    """A model's forecasts or a committee's sheet of views, from a frame or a file, dated by when made.

    A model's table is wide, date by asset, or long, with the columns date, asset and value. A long one may
    add model, horizon and expires; standard_error, variance or confidence; and versus, or view and weight.

    A sheet has a row for each view, and may add name, author and conviction. Its views may be typed as
    "Equities - Bonds", "EEM > SPY > EFA" or "inflation surprise", and its values as "150bp" or "2% to 4%".
    Each forecast or view holds until it is restated, expires or reaches its horizon.

    Parameters
    ----------
    table
        The forecasts, as decimals unless a cell or a heading says % or bp.
    horizon
        The time over which a value is earned, such as "1m", for rows that state none. Without it, values
        are annual rates, and a date that restates the one before also ends the forecasts that it leaves out.
    units
        Returns over cash; returns from which the cash rate is taken off; or returns on top of the prior.
        They are excess returns by default, but a table that averages zero across its assets must say.
    max_age
        The age at which a forecast ends, in place of its horizon.
    percent
        Whether a bare 6 means 6%. By default it does not, and values that look like percent are an error.
    model
        The one model to use, of a table that has several.
    ignore
        Columns to pass over. One that is not understood and might change a view is otherwise an error.
    stated
        Whether it is a sheet, whose views count from the start, or a model's table, which by default must
        earn its confidence. Convictions, names, authors, expiries, ranges or rankings make it a sheet.
    convictions
        The confidence, from 0 to 1, that each word stands for. By default "very low" is 0.1, "low" 0.25,
        "medium" 0.5, "high" 0.75, "very high" 0.9 and "certain" 1.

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
    stated: bool | None = None
    convictions: Annotated[dict[str, Share], BeforeValidator(_by_word)] | None = None

    def __post_init__(self) -> None:
        stated = self.table.percent if isinstance(self.table, File) else None
        if None not in (stated, self.percent) and stated != self.percent:
            raise ConfigError("percent is both true and false. Give it once.")

    def separate_models(self) -> list[BuiltInForecaster]:
        everything = self._contents().models
        if self.model is not None or None in everything:
            return [self]
        parts: list[BuiltInForecaster] = []
        for model in everything:
            name = (
                model if self.name is None else self.name if len(everything) == 1 else f"{self.name}: {model}"
            )
            parts.append(dataclasses.replace(self, model=model, name=name))
            # Checking the whole table for changes once for each part would cost the square of their number.
            parts[-1].__dict__.update(_kept=self._kept, _is_part=True)
        return parts

    def is_stated(self) -> bool:
        contents = self._contents()
        if contents.sheet is not None:
            return True
        own = contents.models.values() if self.model is None else [contents.models[self.model]]
        return self.stated is None and all(records.states_certainty for records in own)

    def views(self, history: History) -> Views | None:
        return history.remember(self, lambda: self._matched(history.market, self.model)).views(history)

    def first_row(self, panel: Panel) -> int:
        """The first bar on which the table has a view. The models of a sheet do not wait for each other."""
        contents = self._contents()
        whole = self.model is None or contents.sheet is not None
        firsts, days = [], []
        for model in contents.models if whole else [self.model]:
            matched = self._matched(panel, model)
            rows = np.unique(panel.days.searchsorted(matched.days))
            live = (
                row for row in rows[rows < len(panel.days)].tolist() if matched.views(History(panel, row))
            )
            firsts.append(next(live, len(panel.days)))
            days += list(matched.days)
        if min(firsts) < len(panel.days):
            return min(firsts)
        dated = dates_of(pd.DataFrame(index=pd.DatetimeIndex(sorted(days))))
        whose = "" if whole else f" of the model {self.model!r}"
        raise DataError(
            f"No forecast{whose} in {contents.what} holds on any bar: they are dated "
            f"{dated}, and the market runs from {panel.day(0)} to {panel.day(-1)}. "
            "Check the dates, horizon and max_age."
        )

    def events(self, panel: Panel) -> list[Event]:
        matched, what, found = self._matched(panel, self.model), self._contents().what, []
        if isinstance(matched, Lookup) and (outside := matched.outside):
            detail = (
                f"Dropped the forecasts in {what} for {len(outside):,} names outside the market: "
                f"{listing(outside)}."
            )
            found.append(Event(None, "forecasts_outside_market", None, detail))
        if isinstance(matched, Agenda) and (late := np.count_nonzero(matched.days > panel.days[-1])):
            detail = (
                f"{late} of the views in {what} are dated after the last bar, {panel.day(-1)}, and are "
                "not used. To act on them, bring the prices up to date, or date them on that bar."
            )
            found.append(Event(None, "views_after_last_bar", None, detail))
        return found

    @property
    def _reading(self) -> Reading:
        return Reading(self.horizon, self.units, self.max_age)

    @cached_property
    def _kept(self) -> dict[str, _Contents]:
        """The table as last read, shared by the forecasters of its models."""
        return {}

    def _contents(self) -> _Contents:
        kept = self._kept
        version = () if kept and "_is_part" in self.__dict__ else version_of(self.table)
        # A worker on another machine has the contents but not the file.
        if not kept or (version and kept["contents"].version != version):
            kept["contents"] = self._read(version)
        contents = kept["contents"]
        if self.model is not None and self.model not in contents.models:
            hint = suggestion(self.model, filter(None, contents.models))
            raise DataError(f"There is no model {self.model!r} in {contents.what}. {hint}")
        return contents

    def _read(self, version: Hashable) -> _Contents:
        source, labels = self.table, None
        if isinstance(source, File) and self.percent is not None:  # It decides how a workbook is read.
            source = dataclasses.replace(source, percent=self.percent)
        table = open_table(source, _WHAT)
        table = table if self.percent is None else table.using(percent=self.percent)
        if isinstance(table, Table):
            table = without(table, self.ignore)
            labels = None if self.stated is False else find_labels(table)
        elif self.ignore:
            raise ConfigError("ignore names columns of one table, and this is a folder. Leave it out.")
        if self.convictions is not None and not {"confidence", "probability"} & set(labels or ()):
            raise ConfigError(
                f"convictions needs a sheet with a column of them, and {table.what} is not one."
            )
        if (
            isinstance(table, Table)
            and labels
            and (self.stated or self.convictions or is_sheet(table, labels))
        ):
            sheet = read_sheet(table, labels, self._reading, self.convictions)
            models: dict[str | None, list[Row]] = {}
            for row in sorted(sheet.rows, key=lambda row: row.model):
                models.setdefault(row.model or None, []).append(row)
            return _Contents(version, table.what, models, sheet=sheet)
        if self.stated:
            raise DataError(
                f"A sheet has a row for each view. Give {table.what} the columns date, view and value."
            )
        return _Contents(version, table.what, *read_records(table, self._reading))

    def _matched(self, panel: Panel, model: str | None) -> Lookup | Agenda:
        """One model's part of the table, checked and matched to a market."""
        contents, periods = self._contents(), panel.periods_per_year
        if model is None and len(contents.models) > 1:
            raise ConfigError(
                f"The table holds the models {listing(contents.models)}. Choose one with model=."
            )
        own = next(iter(contents.models.values())) if model is None else contents.models[model]
        if contents.sheet is not None:
            self._check_horizon({row.horizon for row in own if not row.closed}, periods)
            return Agenda(contents.sheet, own, self._reading, panel)
        self._check_horizon(own.spans_in_use(), periods)
        years = years_of(own, self.horizon, periods)
        check_units(own, years, contents.what, guess=not contents.unit_stated)
        if self.units is None and own.baskets is None:
            whose = contents.what if model is None else f"the model {model!r} of {contents.what}"
            check_not_demeaned(own.values.to_numpy() / years, whose)
        return Lookup(own, self._reading, panel, contents.what)

    def _check_horizon(self, spans: set[Any], periods_per_year: float) -> None:
        """The setting serves the rows that state no horizon. If every row does, it must agree with them."""
        if self.horizon is None or None in spans:
            return
        for span in sorted(spans):
            if abs(years_in(span, periods_per_year) / years_in(self.horizon, periods_per_year) - 1) > 0.1:
                raise DataError(
                    f"A horizon in {self._contents().what} is {span!r}, and the setting is {self.horizon!r}. "
                    "Leave the setting out, or list the column in ignore=."
                )
