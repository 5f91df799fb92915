"""A market from a list of Yahoo Finance tickers."""

from pathlib import Path
from typing import Annotated, Any

import pandas as pd
from pydantic import Field, PlainValidator, StringConstraints

from blresearch.components import Day, component
from blresearch.components.fields import last_day
from blresearch.data.market import Event, Market
from blresearch.data.market.period import check_period, dates_of, within
from blresearch.data.reading import TableInput
from blresearch.data.sources.base import Source
from blresearch.data.sources.universe import read_universe, tickers_or_path
from blresearch.data.sources.yahoo_fetch import Fetcher, Item
from blresearch.data.sources.yahoo_units import adjusted_shares, bill_yield, major_unit
from blresearch.errors import ConfigError, DataError, listing

_BILL = "^IRX"
_DOLLAR = "USD"
# Longer than any holiday weekend, or than exchanges in different time zones can be apart.
_NOTABLE = pd.Timedelta(days=5)
_OTHER_PRIORS = "Use the prior RiskParity or FixedWeights in place of MarketCap."


@component
class Yahoo(Source):
    """Daily prices adjusted for splits and dividends, in one currency, with dated caps and a cash rate.

    Each ticker's whole history is downloaded once and cached, so a rerun needs no network.
    """

    tickers: Annotated[tuple[str, ...] | Path, PlainValidator(tickers_or_path)]
    """Yahoo symbols, or the path of a .txt or .csv list of them."""
    start: Day | None = None
    end: Day | None = None
    currency: Annotated[str, StringConstraints(to_upper=True, pattern="^[A-Za-z]{3}$")] = _DOLLAR
    """The currency that prices and caps are converted to, unhedged."""
    cash_rate: Annotated[float | TableInput | None, Field(union_mode="left_to_right")] = None
    """An annual rate, or a table of them. By default the yield of the 13-week US bill."""
    caps: bool = True
    """Download the share counts of stocks, to give them dated caps."""
    max_gap: Annotated[int, Field(ge=0)] | None = None
    """As in `Market`. Raise it for exchanges that close for more than a week."""
    skip_checks: tuple[str, ...] = ()
    """As in `Market`."""
    refresh: bool = False
    """Download again what is in the cache."""

    def __post_init__(self) -> None:
        check_period(self.start, self.end)
        if self.currency != _DOLLAR and self.cash_rate is None:
            raise ConfigError(
                f"Yahoo's bill rate is for dollars, not {self.currency}. "
                "Give cash_rate as a number, such as 0.02, or as a file of rates."
            )

    def load(self) -> Market:
        symbols, fetcher = self._obtain()
        end, events = self._last_day(fetcher), fetcher.events
        prices, caps = {}, {}
        per_dollar = {code: _quotes(fetcher, f"{code}=X") for code in self._currencies(symbols, fetcher)}
        for code, rates in per_dollar.items():
            events += _gaps(within(rates[rates > 0], self.start, end), code, end)
        for symbol in symbols:
            record = fetcher.records[Item("prices", symbol)]
            bars = _usable(within(record.table, self.start, end), symbol, events)
            factor = self._conversion(record.currency, bars.index, per_dollar)
            if factor.hasnans:
                detail = f"It is left out until Yahoo has a rate from {record.currency} to {self.currency}."
                events.append(Event(bars.index[0], "no_exchange_rate", symbol, detail))
            prices[symbol] = bars["adjusted"] * factor
            if (counts := fetcher.records.get(Item("shares", symbol))) and len(counts.table):
                shares = adjusted_shares(counts.table["shares"], record.table["split"])
                caps[symbol] = bars["close"] * factor * shares.reindex(bars.index, method="ffill")
        table = pd.concat(prices, axis=1, sort=True).dropna(how="all")
        table, cash_rate = self._with_cash(table, fetcher)
        table = self._with_prices(table, fetcher)
        sizes = pd.concat(caps, axis=1, sort=True) if caps else pd.DataFrame()
        sizes = sizes.reindex(table.index).dropna(axis=1, how="all")
        if self.caps:
            events += _missing_caps(table, sizes)
        fetched = min(record.fetched for record in fetcher.records.values())[:10]
        return Market(
            table,
            caps=None if sizes.empty else sizes,
            cash_rate=cash_rate,
            max_gap=self.max_gap,
            skip_checks=self.skip_checks,
            description=f"Yahoo Finance: adjusted daily prices in {self.currency}, downloaded {fetched}",
            events=events,
        )

    def fetch(self) -> list[str]:
        """Put everything that `load` needs in the cache, and return a line about each symbol."""
        _, fetcher = self._obtain()
        lines = []
        for (kind, symbol), record in fetcher.records.items():
            if kind == "prices":
                counts = fetcher.records.get(Item("shares", symbol))
                since = (
                    f", caps from {counts.table.index[0]:%Y-%m-%d}" if counts and len(counts.table) else ""
                )
                lines.append(
                    f"{symbol}: {dates_of(record.table['adjusted'].dropna())}, {record.currency}{since}"
                )
        return lines

    def _obtain(self) -> tuple[tuple[str, ...], Fetcher]:
        symbols = read_universe(self.tickers) if isinstance(self.tickers, Path) else self.tickers
        fetcher = Fetcher(last_day(self.end) if self.end else None, self.refresh)
        bill = [_BILL] if self.cash_rate is None else []
        prices = [Item("prices", symbol) for symbol in (*symbols, *bill)]
        # What else is needed depends on the prices. Where those are cached, it can join the same queue.
        fetcher.read(prices)
        cached = tuple(symbol for symbol in symbols if Item("prices", symbol) in fetcher.records)
        fetcher.obtain(prices + self._companions(cached, fetcher))
        fetcher.obtain(self._companions(symbols, fetcher))
        return symbols, fetcher

    def _companions(self, symbols: tuple[str, ...], fetcher: Fetcher) -> list[Item]:
        """The exchange rates and share counts that go with these prices."""
        rates = [Item("prices", f"{code}=X") for code in self._currencies(symbols, fetcher)]
        # A fund's size is not the market value of its asset class, so only stocks get caps.
        stocks = [each for each in symbols if fetcher.records[Item("prices", each)].instrument == "EQUITY"]
        return rates + [Item("shares", symbol) for symbol in stocks if self.caps]

    def _currencies(self, symbols: tuple[str, ...], fetcher: Fetcher) -> list[str]:
        """The currencies whose rates against the dollar are needed."""
        quoted = {
            symbol: major_unit(fetcher.records[Item("prices", symbol)].currency)[0] for symbol in symbols
        }
        if unstated := [symbol for symbol, code in quoted.items() if not (len(code) == 3 and code.isalpha())]:
            raise DataError(f"Yahoo states no currency for {listing(unstated)}. Remove it from the tickers.")
        codes = {self.currency, *quoted.values()}
        return sorted(codes - {_DOLLAR}) if len(codes) > 1 else []

    def _conversion(self, quoted_in: str, days: pd.Index, per_dollar: dict[str, pd.Series]) -> pd.Series:
        """What one quoted unit is worth in the base currency, at the latest rate known on each day."""
        code, units = major_unit(quoted_in)
        factor = pd.Series(1 / units, index=days)
        for each, power in ((self.currency, 1), (code, -1)):
            if code != self.currency and each != _DOLLAR:
                rates = per_dollar[each]
                factor *= rates[rates > 0].reindex(days, method="ffill") ** power
        return factor

    def _last_day(self, fetcher: Fetcher) -> str:
        """The last day that every record covers. Past it, an older download would look like a delisting."""
        through = {item: record.through for item, record in fetcher.records.items()}
        oldest = min(through, key=through.__getitem__)
        latest = max(through.values())
        wanted = min(fetcher.end or latest, latest)
        if wanted - through[oldest] > _NOTABLE:
            detail = "Its cached data ends here, and so does the market. Run `blresearch fetch --refresh`."
            fetcher.events.append(Event(through[oldest], "period_cut", oldest.symbol, detail))
        return f"{min(wanted, through[oldest]):%Y-%m-%d}"

    def _with_cash(self, prices: pd.DataFrame, fetcher: Fetcher) -> tuple[pd.DataFrame, Any]:
        if self.cash_rate is not None:
            return prices, self.cash_rate
        rates = bill_yield(_quotes(fetcher, _BILL))
        if len(prices) and prices.index[0] < rates.index[0]:
            detail = "The market starts here, with the bill rate. Give cash_rate to use earlier prices."
            fetcher.events.append(Event(rates.index[0], "period_cut", None, detail))
        return prices.loc[rates.index[0] :], rates

    def _with_prices(self, prices: pd.DataFrame, fetcher: Fetcher) -> pd.DataFrame:
        """`prices` without the tickers that have none in the period."""
        absent = {
            symbol: dates_of(_quotes(fetcher, symbol)) for symbol in prices.columns[prices.isna().all()]
        }
        if len(absent) == prices.shape[1]:
            symbol, dates = next(iter(absent.items()))
            raise DataError(
                f"No ticker has prices between start and end; those of {symbol!r} run from {dates}. "
                "Widen the period, or run `blresearch fetch --refresh`."
            )
        for symbol, dates in absent.items():
            detail = f"It is left out: its prices run from {dates}, outside the period."
            fetcher.events.append(Event(None, "no_prices", symbol, detail))
        return prices.drop(columns=list(absent))


def _quotes(fetcher: Fetcher, symbol: str) -> pd.Series:
    return fetcher.records[Item("prices", symbol)].table["close"].dropna()


def _usable(bars: pd.DataFrame, symbol: str, events: list[Event]) -> pd.DataFrame:
    """The bars that have a price. No return can be taken from one at or below zero."""
    bars = bars.dropna(subset="adjusted")
    wrong = (bars[["close", "adjusted"]] <= 0).any(axis=1)
    if wrong.any():
        detail = f"Yahoo's price is zero or negative on {wrong.sum()} of its days, which count as missing."
        events.append(Event(wrong.idxmax(), "bad_price", symbol, detail))
    return bars[~wrong]


def _gaps(rates: pd.Series, code: str, end: str) -> list[Event]:
    days = rates.index.append(pd.DatetimeIndex([end]))
    return [
        Event(
            day,
            "stale_exchange_rate",
            None,
            f"Yahoo has no {code} rate for {gap.days} days; the last one stands.",
        )
        for day, gap in zip(days[:-1], days[1:] - days[:-1], strict=True)
        if gap > _NOTABLE
    ]


def _missing_caps(prices: pd.DataFrame, caps: pd.DataFrame) -> list[Event]:
    """Say which tickers a market-cap prior would give no weight to, and for how long."""
    known = caps.reindex(columns=prices.columns).notna()
    mostly = 2 * known.sum(axis=1) > prices.notna().sum(axis=1)
    if not mostly.any():
        detail = (
            f"Yahoo has dated share counts for {caps.shape[1]} of the {prices.shape[1]} tickers "
            f"in this period (funds have none). {_OTHER_PRIORS}"
        )
        return [Event(None, "no_caps", None, detail)]
    events = []
    lacking = (prices.notna() & ~known).loc[mostly.idxmax() :]
    for symbol in lacking.columns[lacking.any()]:
        if symbol in caps:
            detail = (
                "Its share counts start here, after most others. Until then MarketCap gives it no weight."
            )
            events.append(Event(caps[symbol].first_valid_index(), "late_caps", symbol, detail))
        else:
            detail = f"Yahoo has no share counts for it, so MarketCap gives it no weight. {_OTHER_PRIORS}"
            events.append(Event(None, "no_caps", symbol, detail))
    return events
