"""`Market`: labelled inputs, checked and aligned once."""

from collections.abc import Iterable, Mapping
from functools import cached_property
from itertools import chain
from typing import Any

import numpy as np
import pandas as pd

from blresearch.arrays import Array
from blresearch.assets import Assets
from blresearch.data.market import cash, checks
from blresearch.data.market.bars import find_bars, infer_periods_per_year, one_row_a_period
from blresearch.data.market.calendar import Calendar
from blresearch.data.market.events import Event
from blresearch.data.market.history import History
from blresearch.data.market.inputs import Aligner
from blresearch.data.market.listings import compound_into_bars, follow_listings
from blresearch.data.market.panel import Panel
from blresearch.data.market.period import dates_of, within
from blresearch.data.market.settings import MarketSettings
from blresearch.data.reading import layout, units
from blresearch.data.reading.dates import to_days
from blresearch.data.reading.file import Options
from blresearch.data.reading.loading import load
from blresearch.errors import ConfigError, DataError, suggestion
from blresearch.spans import is_daily, to_bars


class Market:
    """Prices or returns, with the cash rate, caps, signals and membership that go with them.

    Each table is a frame, a path or a `File`. Row t of each is what was known at the close of t.

    Parameters
    ----------
    prices, returns
        Adjusted prices, or simple total returns in decimals, by date and asset. Give one of them.
    caps
        Dated market caps, in any one unit.
    cash_rate, cash_returns
        An annual rate, earned after its date; or returns per bar. A number or a series. Cash earns
        nothing by default.
    signals
        Tables by name, for forecasters: by asset, or with columns of their own, such as factors.
    members
        Who is in the universe when: a table of True and False, dated lists, or start and end dates.
    delisting_returns
        The last return of an asset whose prices stop: one number, one for each asset, or a dated table.
    caps_lag, signal_lag
        The span from a value's date to its publication. For signals, one span or one for each name.
    start, end, assets
        The part of the prices or returns to keep.
    periods_per_year
        Bars in a year. By default it comes from the dates.
    max_gap
        The most bars without a price that are a halt and not a delisting: 5 if daily, else 0.
    skip_checks
        Kinds of event to leave out, and "units" to accept values that look like the wrong unit.
    """

    def __init__(
        self,
        prices: Any = None,
        *,
        returns: Any = None,
        caps: Any = None,
        cash_rate: Any = None,
        cash_returns: Any = None,
        signals: Mapping[str, Any] | None = None,
        members: Any = None,
        delisting_returns: Any = None,
        caps_lag: int | str = 0,
        signal_lag: int | str | Mapping[str, int | str] = 0,
        start: Any = None,
        end: Any = None,
        assets: Iterable[Any] | None = None,
        periods_per_year: float | None = None,
        max_gap: int | None = None,
        skip_checks: Iterable[str] = (),
        description: str = "",
        events: Iterable[Event] = (),
    ) -> None:
        given: dict[str, Any] = {
            "caps_lag": caps_lag,
            "signal_lag": signal_lag,
            "start": start,
            "end": end,
            "assets": assets,
            "periods_per_year": periods_per_year,
            "max_gap": max_gap,
            "skip_checks": skip_checks,
        }
        try:
            settings = MarketSettings(**given)
        except ConfigError as error:
            raise ConfigError(str(error).replace("MarketSettings", "Market", 1)) from None
        if not isinstance(signals, Mapping | None):
            raise ConfigError('Give signals as a dict of tables by name, such as signals={"yield": frame}.')
        signals = {str(name): table for name, table in (signals or {}).items()}
        if (prices is None) == (returns is None):
            raise DataError("Give a market either prices= or returns=.")
        if cash_rate is not None and cash_returns is not None:
            raise ConfigError("Give cash_rate (annual) or cash_returns (per bar), not both.")
        if settings.caps_lag and caps is None:
            raise ConfigError("caps_lag has no effect without caps=. Give caps, or leave it out.")
        lags = _signal_lags(settings.signal_lag, list(signals))

        are_prices, guess = returns is None, "units" not in settings.skip_checks
        values, aligner = _bars(prices if are_prices else returns, are_prices, settings)
        calendar, periods = aligner.calendar, aligner.calendar.periods_per_year
        gap = (
            (5 if is_daily(periods) else 0)
            if settings.max_gap is None
            else min(settings.max_gap, len(values))
        )
        listings = follow_listings(values, are_prices, gap, calendar.first_return)
        del values
        if delisting_returns is not None:
            listings.returns[listings.delisted] = aligner.delisting_returns(
                delisting_returns, listings.delisted, gap
            )
        if cash_returns is not None:
            interest = cash.from_returns(cash_returns, calendar, guess)
        else:
            interest = cash.from_rate(0.0 if cash_rate is None else cash_rate, calendar, guess)
        excess = listings.returns
        if interest.any():
            excess = np.zeros(excess.shape)
            np.subtract(listings.returns, interest[:, None], out=excess, where=listings.observed)
        joined = {
            name: aligner.signal(name, table, to_bars(lags[name], periods)) for name, table in signals.items()
        }

        self.description = description
        self._skipped = settings.skip_checks
        self.panel = Panel(
            dates=calendar.dates,
            assets=aligner.assets,
            periods_per_year=periods,
            first_return=calendar.first_return,
            excess=excess,
            cash=interest,
            tradable=listings.priced if members is None else listings.priced & aligner.members(members),
            caps=None if caps is None else aligner.caps(caps, to_bars(settings.caps_lag, periods)),
            signals={name: signal for name, (signal, _) in joined.items()},
            signal_columns={name: columns for name, (_, columns) in joined.items()},
            **listings._asdict(),
        )
        self.panel.map(lambda _, array: array.setflags(write=False), 0)
        self._given_events, self._noted = tuple(events), tuple(calendar.events)

    @cached_property
    def events(self) -> list[Event]:
        """What the source and the data checks found."""
        found = chain(self._noted, checks.inspect(self.panel))
        return [
            *self._given_events,
            *checks.bounded(each for each in found if each.kind not in self._skipped),
        ]

    def history(self, date: Any = None) -> History:
        """What a forecaster sees on `date`, by default the last one. A month or year means its last day."""
        dates = self.panel.dates
        day = dates[-1] if date is None else to_days([date], Options(), "history()")[0][0]
        if pd.isna(day):
            raise DataError(f"{date!r} is not a date. Write one like '2024-01-31'.")
        row = int(dates.searchsorted(day, "right")) - 1
        if row < 0:
            raise DataError(f"The market starts on {self.panel.day(0)}, after {date}.")
        return History(self.panel, row).sealed(None)

    @property
    def dates(self) -> pd.DatetimeIndex:
        """The date of each bar."""
        return self.panel.dates.copy()

    @property
    def assets(self) -> pd.Index:
        """The assets' labels."""
        return self.panel.assets.index.copy()

    @property
    def periods_per_year(self) -> float:
        """The number of bars in a year."""
        return self.panel.periods_per_year

    @property
    def returns(self) -> pd.DataFrame:
        """A copy of the total returns per bar; NaN where an asset was not listed."""
        panel = self.panel
        values = np.where(panel.observed, panel.returns, np.nan)
        return pd.DataFrame(values, self.dates, self.assets, copy=False).iloc[panel.first_return :]

    @property
    def cash_returns(self) -> pd.Series:
        """A copy of the cash return per bar."""
        return pd.Series(self.panel.cash, self.dates, name="cash", copy=True).iloc[self.panel.first_return :]

    @property
    def caps(self) -> pd.DataFrame | None:
        """A copy of the caps as published by each date; None if there are none."""
        caps = self.panel.caps
        return None if caps is None else pd.DataFrame(caps, self.dates, self.assets, copy=True)

    def __repr__(self) -> str:
        panel = self.panel
        parts = [
            f"{len(panel.assets):,} asset{'s' * (len(panel.assets) > 1)}",
            f"{len(panel.dates):,} bars from {panel.day(0)} to {panel.day(-1)} ({panel.periods_per_year:g} "
            f"a year)",
            f"cash {panel.cash[panel.first_return :].mean() * panel.periods_per_year:.2%} a year",
            "no caps" if panel.caps is None else "caps",
        ]
        if panel.signals:
            parts.append(f"signals {list(panel.signals)}")
        return f"<Market: {', '.join(parts)}{'. ' * bool(self.description)}{self.description}>"


def _signal_lags(lag: Any, signals: list[str]) -> dict[str, int | str]:
    if lag and not signals:
        raise ConfigError("signal_lag has no effect without signals=. Give signals, or leave it out.")
    if not isinstance(lag, dict):
        return dict.fromkeys(signals, lag)
    for name in lag.keys() - signals:
        raise ConfigError(f"signal_lag names {name!r}, which is not a signal. {suggestion(name, signals)}")
    return {name: lag.get(name, 0) for name in signals}


def _bars(source: Any, are_prices: bool, settings: MarketSettings) -> tuple[Array, Aligner]:
    """The selected prices or returns, checked, on the rows that are bars."""
    role = layout.PRICES if are_prices else layout.RETURNS
    whole, what, stated = load(source, f"the {role.name}", role)
    guess = not stated and "units" not in settings.skip_checks
    start, end = settings.start, settings.end
    frame = within(whole, start, end)
    if settings.assets is not None:
        frame = frame.iloc[:, layout.chosen(frame.columns, settings.assets, what)]
    frame = one_row_a_period(frame, what)
    values = frame.to_numpy()
    quoted = values == values
    bars = find_bars(frame.index, quoted)
    first, dropped = int(bars.argmax()) if len(bars) else 0, frame.index[~bars & quoted.any(axis=1)]
    # The empty row that pct_change leaves on top is the date of the first price.
    opening = not are_prices and first > 0
    if opening:
        bars[first - 1] = True
    dates = frame.index[bars].copy(deep=True)
    if len(dates) < 2:
        period = f" Its dates run from {dates_of(whole)}."
        remedy = f"{period} Widen start and end." if start or end else " Give a longer history."
        raise DataError(
            f"A market needs two dates or more with values, and {what} give {len(dates)}.{remedy}"
        )
    periods = settings.periods_per_year or infer_periods_per_year(dates)
    if are_prices:
        units.check_prices(frame, what, guess)
    else:
        units.check_returns(frame, what, periods, guess)
    if not bars.all():
        values = values[bars] if are_prices else compound_into_bars(values, bars)
    calendar = Calendar(dates, periods, int(are_prices or opening))
    if len(dropped):
        detail = (
            f"{len(dropped):,} rows, the first of them here, are not bars, as most assets have no price on "
            f"them. Their moves count in the next bar."
        )
        calendar.note(dropped[0], "dropped_rows", None, detail)
    assets = Assets(frame.columns)
    aligner = Aligner(calendar, assets, assets if settings.assets is None else Assets(whole.columns))
    return np.ascontiguousarray(values), aligner
