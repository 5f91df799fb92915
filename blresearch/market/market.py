"""`Market`: labelled inputs, checked and aligned once."""

import datetime
from collections.abc import Hashable, Iterable, Mapping
from dataclasses import fields
from functools import cached_property
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from blresearch.core.errors import DataError, within
from blresearch.io.dates import to_days
from blresearch.io.file import File, Options, Readable
from blresearch.market import checks
from blresearch.market.building import MarketSettings, MarketTables, build_panel
from blresearch.market.history import History
from blresearch.market.panel import Currencies, Event
from blresearch.market.sizes import MoneyUnit, VolumeUnit


def _origin(prices: object, returns: object) -> str:
    """The file that the prices or returns came from, in words. Nothing, if they came from a frame."""
    name, given = ("Prices", prices) if returns is None else ("Returns", returns)
    path = given.path if isinstance(given, File) else given
    return f"{name} from {Path(path).name}" if isinstance(path, str | Path) else ""


def _conversion(currencies: Currencies) -> str:
    """The base currency and the hedges, in words."""
    ratios = {
        hedge
        for code, hedge in zip(currencies.codes, currencies.hedge, strict=True)
        if code != currencies.base
    }
    hedged = (
        "unhedged"
        if not any(ratios)
        else "hedged in part"
        if len(ratios) > 1
        else f"{max(ratios):.0%} hedged"
    )
    return f"Converted to {currencies.base}, {hedged}"


class Market:
    """Prices or returns, with the cash rate, caps, volumes, signals and categories that go with them.

    Each table is a frame, a path or a `File`. Row t of each is what was known at the close of t.

    Parameters
    ----------
    prices, returns
        Adjusted prices, or simple total returns in decimals, by date and asset. Give one of them.
    caps
        Dated market caps, in any one unit. Between reports they move with prices. For a limit on
        ownership they must be in the currency of the study's `capital`.
    volumes
        The value traded in each bar, in the currency of the study's `capital`. Finer rows are summed.
    volumes_in
        "shares" multiplies the volumes by the prices, and "value" says that they are money. It is needed
        when they look like counts of shares. In several currencies, it also takes the words of `caps_in`.
    currencies, base_currency
        The currency of each asset's prices or returns, such as "USD" or "GBp" for pence, and the one that
        everything is converted to. Give one code, a dict or Series by asset, or a table.
    fx
        Exchange rates: a table, or a dict of series and pegs. Each is named as a pair, and "EURUSD" is
        dollars for a euro. Pairs are inverted and chained as needed.
    hedge
        The share of foreign positions that is sold forward, from 0 to 1: one number, or by currency or asset.
    foreign_cash_rates
        The annual cash rate of each hedged currency: a table, or a dict of numbers and series.
    caps_in
        "quoted" if caps are in the unit of each asset's prices, "whole" if in pounds where those are in
        pence, or "base" if they are converted already. By default they are in each asset's own currency.
    cash_rate, cash_returns
        An annual rate, earned for the calendar time after its date; or returns per bar. A number or a
        series. Cash earns nothing by default.
    signals
        Tables by name, for forecasters: by asset, or with columns of their own, such as factors.
    categories
        Labels by name, such as sectors. Each is a dict or Series by asset, or a table with or without dates.
    category_aliases
        Labels to rename, as in `{"Industries": "Industrials"}`.
    members
        Who is in the universe when: a table of True and False, dated lists, or start and end dates.
    delisting_returns
        The last return of an asset whose prices stop: one number, one for each asset, or a dated table.
    caps_lag, signal_lag
        The span from a value's date to its publication. For signals, one span or one for each name.
    signal_max_age
        The span for which a published value holds, for all signals or by name. By default an asset's
        value lasts twice as long as its recent updates were apart.
    start, end, assets
        The part of the prices or returns to keep.
    periods_per_year
        Bars in a year. By default it comes from the dates.
    max_gap
        The most bars without a price for which a position is kept: 5 if daily, else 1. Then it turns into
        cash. If trading resumes within two years, its holder still bears the move. By default an asset that
        has had a gap before may shut for two weeks. One that is valued rarely is held between valuations.
    staggered_closes
        Whether daily prices close at different times of day, so that risk is measured over several days.
        By default that is so from the date on which past returns show it.
    unsmooth
        Assets whose appraised returns are smoothed. Risk models undo that, and the ledger does not.
    skip_checks
        Kinds of event to leave out, and refusals to lift: "units" accepts values that look like the wrong
        unit, "currencies" assets in several currencies, and "unpriced_members" members that have no prices.
        "sparse_prices" also treats an asset that is valued rarely as delisted between its valuations.
        "stale_price" also accepts prices that stand still for long, which otherwise count as missing.
        "thin_rows" keeps as bars the rows on which most assets have no price, and "stale_exchange_rate" lets
        a rate stand for over 25 days.
    description
        A line about the data, for the summary and the report.
    events
        What a source found in the data, to list before the market's own events.

    Examples
    --------
    >>> import blresearch as bl
    >>> import pandas as pd
    >>> dates = pd.date_range("2024-01-31", periods=3, freq="ME")
    >>> prices = pd.DataFrame({"A": [100, 110, 121], "B": [50, 40, 50]}, dates)
    >>> caps = pd.DataFrame({"A": [2e9], "B": [1e9]}, dates[:1])
    >>> market = bl.Market(prices, caps=caps, categories={"sector": {"A": "Energy", "B": "Utilities"}})
    >>> (market.caps.iloc[-1] / 1e9).round(2).tolist()
    [2.42, 1.0]
    >>> market.history().category("sector").iloc[-1].tolist()
    ['Energy', 'Utilities']
    """

    def __init__(
        self,
        prices: Readable | None = None,
        *,
        returns: Readable | None = None,
        caps: Readable | None = None,
        volumes: Readable | None = None,
        volumes_in: VolumeUnit | None = None,
        currencies: Readable | Mapping[str, str] | None = None,
        base_currency: str | None = None,
        fx: Readable | Mapping[str, Readable | float] | None = None,
        hedge: Mapping[str, float] | pd.Series | float = 0.0,
        foreign_cash_rates: Readable | Mapping[str, Readable | float] | None = None,
        caps_in: MoneyUnit | None = None,
        cash_rate: Readable | float | None = None,
        cash_returns: Readable | float | None = None,
        signals: Mapping[str, Readable] | None = None,
        categories: Mapping[str, Readable | Mapping[str, str]] | None = None,
        category_aliases: Mapping[str, str] | None = None,
        members: Readable | None = None,
        delisting_returns: Readable | Mapping[str, float] | float | None = None,
        caps_lag: int | str = 0,
        signal_lag: int | str | Mapping[str, int | str] = 0,
        signal_max_age: int | str | Mapping[str, int | str] | None = None,
        start: str | int | datetime.date | None = None,
        end: str | int | datetime.date | None = None,
        assets: Iterable[Hashable] | None = None,
        periods_per_year: float | None = None,
        max_gap: int | None = None,
        staggered_closes: bool | None = None,
        unsmooth: Iterable[Hashable] = (),
        skip_checks: Iterable[str] = (),
        description: str = "",
        events: Iterable[Event] = (),
    ) -> None:
        given: dict[str, Any] = locals() | {"category_aliases": category_aliases or {}}
        with within("Market", instead_of="MarketSettings"):
            settings = MarketSettings(**{each.name: given[each.name] for each in fields(MarketSettings)})
        tables = MarketTables._make(given[name] for name in MarketTables._fields)
        self.description = description or _origin(prices, returns)
        self.panel, noted = build_panel(tables, settings)
        if self.panel.currencies is not None:
            self.description = ". ".join(
                filter(None, [self.description.rstrip("."), _conversion(self.panel.currencies)])
            )
        self._skipped, self._given_events, self._noted = settings.skip_checks, tuple(events), tuple(noted)

    @cached_property
    def events(self) -> list[Event]:
        """What the source and the data checks found."""
        found = chain(self._noted, checks.inspect(self.panel))
        kept = checks.bounded(each for each in found if each.kind not in self._skipped)
        return [*self._given_events, *kept]

    def history(self, date: str | int | datetime.date | None = None) -> History:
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
        values = np.where(panel.observed, panel.returns[:], np.nan)
        return pd.DataFrame(values, self.dates, self.assets, copy=False).iloc[panel.first_return :]

    @property
    def cash_returns(self) -> pd.Series:
        """A copy of the cash return per bar."""
        return pd.Series(self.panel.cash, self.dates, name="cash", copy=True).iloc[self.panel.first_return :]

    @property
    def caps(self) -> pd.DataFrame | None:
        """A copy of the caps as published by each date; None if there are none."""
        return self._copy(self.panel.caps)

    @property
    def volumes(self) -> pd.DataFrame | None:
        """A copy of the value traded in each bar; None if there are no volumes."""
        return self._copy(self.panel.volumes)

    @property
    def exchange_rates(self) -> pd.DataFrame | None:
        """By asset, the worth of one quoted unit in the base currency; None if nothing was converted."""
        return self._copy(self.panel.exchange_rates)

    def _copy(self, values: np.ndarray | None) -> pd.DataFrame | None:
        return (
            None
            if values is None
            else pd.DataFrame(values.astype(float), self.dates, self.assets, copy=False)
        )

    def __repr__(self) -> str:
        panel = self.panel
        parts = [
            f"{len(panel.assets):,} asset{'s' * (len(panel.assets) > 1)}",
            f"{len(panel.dates):,} bars from {panel.day(0)} to {panel.day(-1)} ({panel.periods_per_year:g} "
            f"a year)",
            f"cash {panel.cash_rates[panel.first_return :].mean():.2%} a year",
            "no caps" if panel.caps is None else "caps",
        ]
        if panel.volumes is not None:
            parts.append("volumes")
        if panel.categories:
            parts.append(f"categories {list(panel.categories)}")
        if panel.signals:
            parts.append(f"signals {list(panel.signals)}")
        return f"<Market: {', '.join(parts)}{'. ' * bool(self.description)}{self.description}>"
