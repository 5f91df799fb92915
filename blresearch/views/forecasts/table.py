"""`ForecastTable`: forecasts that were made elsewhere."""

import dataclasses
from collections.abc import Hashable, Mapping
from dataclasses import field
from functools import cached_property
from typing import Annotated, NamedTuple

import pandas as pd
from pydantic import BeforeValidator

from blresearch.core.components import Share, component
from blresearch.core.errors import ConfigError, DataError, listing, suggestion
from blresearch.core.spans import Span, to_bars
from blresearch.core.units import check_decimal
from blresearch.io import File, TableInput, names, read
from blresearch.io.file import Names, OptionError, version_of
from blresearch.io.forecast_columns import SCHEMA, ForecastSettings, Role, Units
from blresearch.io.forecast_rows import ForecastRows, read_forecasts
from blresearch.market import Event, History
from blresearch.market.bars import dates_of
from blresearch.market.panel import Panel
from blresearch.views.forecasts.base import BuiltInForecaster
from blresearch.views.forecasts.schedule import SHORTEST_HISTORY, Schedule
from blresearch.views.forecasts.subjective import ListsViews
from blresearch.views.forecasts.views import Views

_MOST_CASH = 0.5
_FOR_A_FRAME = " For a frame, give date= and asset= as in columns={'date': ...}, and mend the rest in pandas."


def _by_word(scale: object) -> object:
    return {str(word): share for word, share in scale.items()} if isinstance(scale, Mapping) else scale


class _Contents(NamedTuple):
    """A table as read: each model's rows, under None if it names no models."""

    version: Hashable
    models: Mapping[str | None, ForecastRows]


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
        The time over which a value is earned, and for which it holds, such as "1m", for rows that state
        none. By default a year.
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
        Columns to pass over. One that has no role and is not a note is otherwise an error, or an event if it
        has numbers and a model's values are plainly headed, as "value" or "forecast".
    stated
        Whether it is a sheet, whose views count from the start, or a model's table, which by default must
        earn its confidence. By default the headings say, and it is an error if they could be either's.
    convictions
        The confidence, from 0 to 1, that each word stands for. By default "very low" is 0.1, "low" 0.25,
        "medium" 0.5, "high" 0.75, "very high" 0.9 and "certain" 1.
    columns
        The heading of the column that plays a role, such as `{"model": "algorithm", "value": "y_hat"}`.
        Several headings for "value" make a model of each.
    annualised
        Whether the values are annual rates whatever their horizon, as ten-year assumptions are.
    geometric
        Whether the values are compound returns. Half the variance of the last 5 years (3 on daily bars) is
        then added to give the mean. An asset with under a year of history has no view.
    complete
        Whether each date lists all the forecasts that hold, and so ends those that it leaves out. By
        default it does in a model's table with no horizon, expiry or `max_age`, unless the first date that
        leaves any out has a single forecast, or under a quarter as many as the date before.
    cash
        With `units="total"`, the publisher's own return on cash, which is taken off in place of the market's
        rate: an annual decimal, or the name of the row that gives it. By default, any row named "Cash".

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
    columns: dict[Role, Names] | None = field(default=None, kw_only=True)
    annualised: bool | None = field(default=None, kw_only=True)
    geometric: bool | None = field(default=None, kw_only=True)
    complete: bool | None = field(default=None, kw_only=True)
    cash: float | str | None = field(default=None, kw_only=True)

    def __post_init__(self) -> None:
        stated = self.table.percent if isinstance(self.table, File) else None
        if None not in (stated, self.percent) and stated != self.percent:
            raise ConfigError("percent is both true and false. Give it once.")
        if self.geometric and self.units == "alpha":
            raise ConfigError("geometric is for whole returns, and not for alphas. Leave out one of them.")
        if self.cash is not None and self.units != "total":
            raise ConfigError('cash is what is taken off total returns. Give units="total", or leave it out.')
        check_decimal("cash", None if isinstance(self.cash, str) else self.cash, _MOST_CASH)
        for role, headings in (self.columns or {}).items():
            if len(headings) != 1 and (role != "value" or not headings):
                raise ConfigError(f"columns needs one heading for {role!r}.")

    def separate_models(self) -> list[BuiltInForecaster]:
        everything = self._models()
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
        return any(rows.stated for rows in self._models().values())

    def history_bars(self, periods_per_year: float) -> int:
        return to_bars(SHORTEST_HISTORY, periods_per_year) if self.geometric else 0

    def views(self, history: History) -> Views | None:
        schedule = history.prepared(self, lambda panel: Schedule(self._rows(), self._settings, panel))
        return schedule.views(history)

    def first_row(self, panel: Panel) -> int:
        """The first bar on which the table has a view. The models of a sheet do not wait for each other."""
        whole = self.model is None or self.is_stated()
        parts = list(self._models().values()) if whole else [self._rows()]
        if (first := min(Schedule(rows, self._settings, panel).first_bar for rows in parts)) < len(
            panel.days
        ):
            return first
        dated = dates_of(
            pd.DataFrame(index=parts[0].dates.append([rows.dates for rows in parts]).sort_values())
        )
        raise DataError(
            f"No forecast in {parts[0].what} holds on any bar: they are dated {dated}, and the market runs "
            f"from {panel.day(0)} to {panel.day(-1)}. Check the dates, horizon and max_age."
        )

    def events(self, panel: Panel) -> list[Event]:
        rows, found = self._rows(), []
        schedule = Schedule(rows, self._settings, panel)
        if outside := schedule.outside:
            detail = (
                f"Dropped the forecasts in {rows.what} for {len(outside):,} names outside the market: "
                f"{listing(outside)}."
            )
            found.append(Event(None, "forecasts_outside_market", None, detail))
        if rows.unused:
            detail = (
                f"The forecasts in {rows.what} are those under {rows.labels['value']!r}, and the numbers "
                f"under {listing(rows.unused)} are not used. To say so, give ignore={rows.unused!r}."
            )
            found.append(Event(None, "unused_columns", None, detail))
        if schedule.staggered:
            detail = (
                f"The dates of {rows.what} update a few forecasts each, so the others hold for up to a year. "
                "To say so, give complete=False. If each date lists all that hold, give complete=True."
            )
            found.append(Event(None, "staggered_forecasts", None, detail))
        if rows.stated and schedule.late:
            detail = (
                f"{schedule.late} of the views in {rows.what} are dated after the last bar, {panel.day(-1)}, "
                "and are not used. To act on them, bring the prices up to date, or date them on that bar."
            )
            found.append(Event(None, "views_after_last_bar", None, detail))
        return found

    @property
    def _settings(self) -> ForecastSettings:
        return ForecastSettings(*(getattr(self, name) for name in ForecastSettings._fields))

    @cached_property
    def _kept(self) -> dict[str, _Contents]:
        """The table as last read, shared by the forecasters of its models."""
        return {}

    def _models(self) -> Mapping[str | None, ForecastRows]:
        """Each model's rows, read again if the table has changed."""
        kept = self._kept
        version = () if kept and "_is_part" in self.__dict__ else version_of(self.table)
        # A worker on another machine has the contents but not the file.
        if not kept or (version and kept["contents"].version != version):
            try:
                kept["contents"] = _Contents(version, self._read())
            except OptionError as error:
                raise error.advising("" if isinstance(self.table, File) else _FOR_A_FRAME) from None
        models = kept["contents"].models
        if self.model is not None and self.model not in models:
            hint = suggestion(self.model, filter(None, models))
            raise DataError(f"There is no model {self.model!r} in the forecast table. {hint}")
        return models

    def _rows(self) -> ForecastRows:
        """The rows of the one model that this forecaster stands for."""
        models = self._models()
        if self.model is None and len(models) > 1:
            raise ConfigError(f"The table holds the models {listing(models)}. Choose one with model=.")
        return next(iter(models.values())) if self.model is None else models[self.model]

    def _read(self) -> dict[str | None, ForecastRows]:
        chosen = {str(role): headings for role, headings in (self.columns or {}).items()}
        options = {"percent": self.percent, "date": chosen.pop("date", [None])[0]}
        table = read(self.table, SCHEMA, **{name: each for name, each in options.items() if each is not None})
        table = table.without(self.ignore)
        if table.options.column:
            chosen.setdefault("value", (table.options.column,))
        named = chosen.keys() & {"model", "value"} or names.known(table.cells.columns, SCHEMA.roles["model"])
        if self.model and self.model in list(table.cells.columns) and not named:  # A column for each model.
            return {
                self.model: read_forecasts(table, chosen | {"value": (self.model,)}, self._settings)[None]
            }
        return read_forecasts(table, chosen, self._settings)
