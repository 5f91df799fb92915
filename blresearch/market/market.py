"""`Market`: labelled inputs, checked and aligned once."""

from collections.abc import Iterable, Mapping
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from blresearch.assets import Assets
from blresearch.errors import DataError
from blresearch.market.bars import find_bars, infer_periods_per_year
from blresearch.market.events import Event
from blresearch.market.history import History
from blresearch.market.listings import compound_into_bars, follow_listings
from blresearch.market.panel import Panel
from blresearch.numerics import Array
from blresearch.reading.frames import dated_frame
from blresearch.spans import is_daily


class Market:
    """Prices or returns, with the cash rate, caps, signals and membership that go with them."""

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
        periods_per_year: float | None = None,
        max_gap: int | None = None,
        description: str = "",
        events: Iterable[Event] = (),
    ) -> None:
        if (prices is None) == (returns is None):
            raise DataError("Give a market either prices= or returns=.")
        are_prices = returns is None
        frame = dated_frame(prices, "prices") if are_prices else dated_frame(returns, "returns")
        assets = Assets(frame.columns)
        values = np.ascontiguousarray(frame.to_numpy())
        bars = find_bars(frame.index, ~np.isnan(values))
        dates = frame.index[bars]
        if not bars.all():
            values = values[bars] if are_prices else compound_into_bars(values, bars)
        periods = periods_per_year or infer_periods_per_year(dates)
        if max_gap is None:
            max_gap = 5 if is_daily(periods) else 0
        listings = follow_listings(values, are_prices, max_gap)

        def as_of(table: Any, what: str) -> Array:
            dated = dated_frame(table, what).ffill().reindex(dates, method="ffill")
            aligned = np.full(values.shape, np.nan)
            aligned[:, assets.locate(dated.columns, what)] = dated.to_numpy()
            return aligned

        if cash_returns is not None:
            cash = dated_frame(cash_returns, "cash_returns").iloc[:, 0].reindex(dates).to_numpy()
        elif isinstance(cash_rate, pd.Series):
            rates = cash_rate.dropna().reindex(dates, method="ffill").to_numpy()
            cash = np.concatenate([rates[:1], rates[:-1]]) / periods
        else:
            cash = np.full(len(dates), (cash_rate or 0.0) / periods)
        self.description = description
        self._given_events = tuple(events)
        self.panel = Panel(
            dates=dates,
            assets=assets,
            periods_per_year=periods,
            first_return=int(are_prices),
            excess=np.where(listings.observed, listings.returns - cash[:, None], 0.0),
            cash=cash,
            tradable=listings.priced
            if members is None
            else listings.priced & (as_of(members, "members") > 0),
            caps=None if caps is None else as_of(caps, "caps"),
            signals={name: as_of(table, f"signal {name!r}") for name, table in (signals or {}).items()},
            signal_columns=dict.fromkeys(signals or {}, assets.index),
            **listings._asdict(),
        )

    @cached_property
    def events(self) -> list[Event]:
        """What the source and the data checks found."""
        return list(self._given_events)

    def history(self, date: Any = None) -> History:
        """What a forecaster sees on `date`, by default the last one."""
        dates = self.panel.dates
        row = len(dates) - 1 if date is None else int(dates.searchsorted(pd.Timestamp(date), "right")) - 1
        if row < 0:
            raise DataError(f"The market starts on {self.panel.day(0)}, after {date}.")
        return History(self.panel, row).sealed(None)
