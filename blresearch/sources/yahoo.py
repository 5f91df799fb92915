"""A market from a list of Yahoo Finance tickers, with events on the gaps in what Yahoo supplied."""

from pathlib import Path
from typing import Annotated

import pandas as pd
from pydantic import Field, PlainValidator

from blresearch.core.components import Day, component
from blresearch.core.components.fields import last_day
from blresearch.core.errors import ConfigError, DataError, listing
from blresearch.core.units import PERCENT
from blresearch.io import TableInput
from blresearch.io.file import Readable
from blresearch.market import Event, Market
from blresearch.market.bars import between, check_period, dates_of
from blresearch.market.checks import bounded
from blresearch.market.currencies import CODE, Currency, Hedge, major_unit
from blresearch.sources.base import Source
from blresearch.sources.files import NamedRates
from blresearch.sources.universe import read_universe, tickers_or_path
from blresearch.sources.yahoo_download import CURRENCY, CacheKey, Download, Fetcher
from blresearch.sources.yahoo_repair import adjusted_shares, confirmed_shares, extreme_moves, repair

_BILL = "^IRX"
_BILL_DAYS = 91
_DOLLAR = "USD"
# Longer than any holiday weekend, or than exchanges in different time zones can be apart.
_LONG_GAP = pd.Timedelta(days=5)
_OTHER_PRIORS = "Use the prior RiskParity or FixedWeights in place of MarketCap."


@component
class Yahoo(Source):
    """A market of daily prices from Yahoo Finance, with dated caps, traded values and a cash rate.

    Prices are adjusted for splits and dividends, and converted to one currency. Each ticker's whole
    history is downloaded once and cached, so a rerun needs no network. Yahoo drops delisted companies,
    so a list of tickers holds survivors only.

    Parameters
    ----------
    tickers : list of str, or path
        Up to 10,000 Yahoo symbols, or the path of a .txt or .csv list of them.
    start, end : str or date, optional
        The first and last year, month or day. Both are included.
    currency : str, default "USD"
        The currency that prices, caps and volumes are converted to.
    cash_rate : float, path, File or Series, optional
        An annual rate in decimals, or a dated table of them. By default it is the yield of the 13-week
        US bill, so any other currency needs it.
    caps : bool, default True
        Whether to download the share counts of stocks, which give them dated caps.
    max_gap : int, optional
        As in `Market`.
    skip_checks : list of str, optional
        The kinds of event to leave out: those of `Market`, and "extreme_move".
    refresh : bool, default False
        Whether to download again what is in the cache.
    repair : bool, default True
        Whether to correct adjustments that Yahoo's own dividends, splits and closes contradict. Each
        correction, and each that the prices did not bear out, is listed in the market's `events`.
    hedge, foreign_cash_rates : optional
        As in `Market`. By default nothing is hedged, and the dollar's cash rate is the bill's.
    staggered_closes : bool, optional
        As in `Market`.

    Examples
    --------
    >>> import blresearch as bl
    >>> source = bl.Yahoo(["spy", "ief"], start="2010")
    >>> source.tickers
    ('SPY', 'IEF')
    >>> market = source.load()  # doctest: +SKIP
    """

    tickers: Annotated[tuple[str, ...] | Path, PlainValidator(tickers_or_path)]
    start: Day | None = None
    end: Day | None = None
    currency: Currency = _DOLLAR
    cash_rate: Annotated[float | TableInput | None, Field(union_mode="left_to_right")] = None
    caps: bool = True
    max_gap: Annotated[int, Field(ge=0)] | None = None
    skip_checks: tuple[str, ...] = ()
    refresh: bool = False
    repair: bool = True
    hedge: Hedge = 0.0
    foreign_cash_rates: NamedRates = None
    staggered_closes: bool | None = None

    def __post_init__(self) -> None:
        check_period(self.start, self.end)
        if self.currency != _DOLLAR and self.cash_rate is None:
            raise ConfigError(
                f"Yahoo's bill rate is for dollars, not {self.currency}. "
                "Give cash_rate as a number, such as 0.02, or as a file of rates."
            )

    def load(self) -> Market:
        """The market, from the cache and from downloads of whatever the cache lacks."""
        symbols, fetcher = self._obtain()
        end, events = self._last_day(fetcher), fetcher.events
        prices, caps, volumes = {}, {}, {}
        for symbol in symbols:
            record = fetcher.prices(symbol)
            bars = self._checked_bars(record, symbol, end, events)
            prices[symbol] = bars["adjusted"]
            if (counts := fetcher.shares(symbol)) is not None:
                reported = adjusted_shares(counts, record.table["split"])
                shares = confirmed_shares(reported)
                events += _held_counts(between(reported / shares, self.start, end), symbol)
                caps[symbol] = bars["close"] * shares.reindex(bars.index, method="ffill")
            if (traded := _traded_value(bars, record.instrument)) is not None:
                volumes[symbol] = traded
        table = pd.concat(prices, axis=1, sort=True).dropna(how="all")
        table, cash_rate = self._with_cash(table, fetcher)
        table = self._with_prices(table, fetcher)
        sizes, values = _beside(table, caps), _beside(table, volumes)
        if not values.empty:
            events += _cached_without_volumes(table.columns, fetcher)
        if self.caps:
            events += _missing_caps(table, sizes)
        per_dollar = {code: _quotes(fetcher, f"{code}=X") for code in self._currencies(symbols, fetcher)}
        for code, rates in per_dollar.items():
            events += _pending_rate(rates, code, table.index[-1])
        abroad = self.foreign_cash_rates
        if self._hedges_with_bill():
            abroad = {_DOLLAR: _bill_yield(_quotes(fetcher, _BILL))} | (abroad or {})
        fetched = min(record.fetched for record in fetcher.records.values())[:10]
        return Market(
            table,
            caps=None if sizes.empty else sizes,
            caps_in=None if sizes.empty else "quoted",
            volumes=None if values.empty else values,
            volumes_in=None if values.empty else "quoted",
            currencies={symbol: fetcher.prices(symbol).currency for symbol in table},
            base_currency=self.currency,
            fx={f"{code}=X": rates for code, rates in per_dollar.items()},
            hedge=self.hedge,
            foreign_cash_rates=abroad,
            cash_rate=cash_rate,
            max_gap=self.max_gap,
            staggered_closes=self.staggered_closes,
            skip_checks=[kind for kind in self.skip_checks if kind != "extreme_move"],
            description=f"Yahoo Finance: adjusted daily prices in {self.currency}, downloaded {fetched}",
            events=bounded(events),
        )

    def fetch(self) -> list[str]:
        """Put everything that `load` needs in the cache, and return a line about each symbol."""
        _, fetcher = self._obtain()
        lines = []
        for (kind, symbol), record in fetcher.records.items():
            if kind == "prices":
                counts, dates = fetcher.shares(symbol), dates_of(record.table["adjusted"].dropna())
                since = "" if counts is None else f", caps from {counts.index[0]:%Y-%m-%d}"
                lines.append(f"{symbol}: {dates}, {record.currency}{since}")
        return lines

    def _checked_bars(self, record: Download, symbol: str, end: str, events: list[Event]) -> pd.DataFrame:
        """The period's bars, repaired, with an event for each repair and each move that remains extreme."""
        table, found = _bars(record), list[Event]()
        if self.repair:
            table, found = repair(table, symbol, record.currency)
        bars = _usable(between(table, self.start, end), symbol, events)
        events += [event for event in found if event.date in bars.index]
        if "extreme_move" not in self.skip_checks:
            events += extreme_moves(bars, symbol)
        return bars

    def _obtain(self) -> tuple[tuple[str, ...], Fetcher]:
        symbols = read_universe(self.tickers) if isinstance(self.tickers, Path) else self.tickers
        fetcher = Fetcher(last_day(self.end) if self.end else None, self.refresh)
        bill = [_BILL] if self.cash_rate is None or self._hedges_with_bill() else []
        prices = [CacheKey("prices", symbol) for symbol in (*symbols, *bill)]
        # What else is needed depends on the prices. Where those are cached, it can join the same queue.
        fetcher.read(prices)
        cached = tuple(symbol for symbol in symbols if CacheKey("prices", symbol) in fetcher.records)
        fetcher.obtain(prices + self._companions(cached, fetcher))
        fetcher.obtain(self._companions(symbols, fetcher))
        return symbols, fetcher

    def _hedges_with_bill(self) -> bool:
        """Whether a hedge of dollars may need their cash rate, and none is given."""
        given = {} if self.foreign_cash_rates is None else self.foreign_cash_rates
        return (
            bool(self.hedge) and self.currency != _DOLLAR and isinstance(given, dict) and _DOLLAR not in given
        )

    def _companions(self, symbols: tuple[str, ...], fetcher: Fetcher) -> list[CacheKey]:
        """The exchange rates and share counts that go with these prices."""
        rates = [CacheKey("prices", f"{code}=X") for code in self._currencies(symbols, fetcher)]
        # A fund's size is not the market value of its asset class, so only stocks get caps.
        stocks = [each for each in symbols if fetcher.prices(each).instrument == "EQUITY"]
        return rates + [CacheKey("shares", symbol) for symbol in stocks if self.caps]

    def _currencies(self, symbols: tuple[str, ...], fetcher: Fetcher) -> list[str]:
        """The currencies whose rates against the dollar are needed."""
        quoted = {symbol: major_unit(fetcher.prices(symbol).currency)[0] for symbol in symbols}
        if unstated := [symbol for symbol, code in quoted.items() if not CODE.fullmatch(code)]:
            raise DataError(f"Yahoo states no currency for {listing(unstated)}. Remove it from the tickers.")
        codes = {self.currency, *quoted.values()}
        return sorted(codes - {_DOLLAR}) if len(codes) > 1 else []

    def _last_day(self, fetcher: Fetcher) -> str:
        """The last day that every record covers. Past it, an older download would look like a delisting."""
        through = {item: record.through for item, record in fetcher.records.items()}
        oldest = min(through, key=through.__getitem__)
        latest = max(through.values())
        wanted = min(fetcher.end or latest, latest)
        if wanted - through[oldest] > _LONG_GAP:
            detail = "Its cached data ends here, and so does the market. Run `blresearch fetch --refresh`."
            fetcher.events.append(Event(through[oldest], "period_cut", oldest.symbol, detail))
        return f"{min(wanted, through[oldest]):%Y-%m-%d}"

    def _with_cash(self, prices: pd.DataFrame, fetcher: Fetcher) -> tuple[pd.DataFrame, Readable | float]:
        if self.cash_rate is not None:
            return prices, self.cash_rate
        rates = _bill_yield(_quotes(fetcher, _BILL))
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


def _bars(record: Download) -> pd.DataFrame:
    """A record's table, with each price on the day at whose end it held."""
    if record.instrument != CURRENCY:
        return record.table
    rates = closing_rates(record.table)
    return pd.DataFrame({"close": rates, "adjusted": rates, "split": 0.0})


def closing_rates(table: pd.DataFrame) -> pd.Series:
    """A currency pair's rate at the end of each weekday, which is its rate at the start of the next.

    Yahoo's close for a pair is the rate at the start of its day, so it stands in for a missing open.
    """
    starts = table.get("open", table["close"])
    starts = starts.where(starts > 0, table["close"].where(table["close"] > 0)).dropna()
    days = pd.DatetimeIndex(starts.index) - pd.offsets.BDay()
    return starts.set_axis(days)[~days.duplicated()]


def _bill_yield(discount_percent: pd.Series) -> pd.Series:
    """The simple annual yield, in decimals, of a 13-week bill quoted in percent on a discount basis."""
    discount = discount_percent / PERCENT
    return 365 * discount / (360 - _BILL_DAYS * discount)


def _traded_value(bars: pd.DataFrame, instrument: str) -> pd.Series | None:
    """The value traded each day, in the quoted unit. None for what has no volume, such as an index."""
    if "volume" not in bars or not (bars["volume"] > 0).any():
        return None
    if instrument == "CRYPTOCURRENCY":  # Its volume is already money.
        return bars["volume"]
    return bars["volume"] * bars["close"] if instrument in ("EQUITY", "ETF") else None


def _quotes(fetcher: Fetcher, symbol: str) -> pd.Series:
    return _bars(fetcher.prices(symbol))["close"].dropna()


def _usable(bars: pd.DataFrame, symbol: str, events: list[Event]) -> pd.DataFrame:
    """The bars that have a price. No return can be taken from one at or below zero."""
    bars = bars.dropna(subset="adjusted")
    wrong = (bars[["close", "adjusted"]] <= 0).any(axis=1)
    if wrong.any():
        detail = f"Yahoo's price is zero or negative on {wrong.sum()} of its days, which count as missing."
        events.append(Event(wrong.idxmax(), "bad_price", symbol, detail))
    return bars[~wrong]


def _beside(prices: pd.DataFrame, columns: dict[str, pd.Series]) -> pd.DataFrame:
    """`columns` on the dates of `prices`, without those that have no value there."""
    table = pd.concat(columns, axis=1, sort=True) if columns else pd.DataFrame()
    return table.reindex(prices.index).dropna(axis=1, how="all")


def _held_counts(ratios: pd.Series, symbol: str) -> list[Event]:
    """An event where a reported share count starts to differ from the one that is used."""
    held = ratios != 1
    detail = "Its share count is multiplied by {:.3g}. The old one stands until a later report agrees."
    starts = ratios[held & ~held.shift(fill_value=False)]
    return [Event(day, "held_share_count", symbol, detail.format(ratio)) for day, ratio in starts.items()]


def _cached_without_volumes(symbols: pd.Index, fetcher: Fetcher) -> list[Event]:
    detail = "Its cached history has no volumes or dividends. Run `blresearch fetch --refresh`."
    old = [symbol for symbol in symbols if "volume" not in fetcher.prices(symbol).table]
    return [Event(None, "no_volumes", symbol, detail) for symbol in old]


def _pending_rate(rates: pd.Series, code: str, last: pd.Timestamp) -> list[Event]:
    """An event if the market's last day awaits its closing rate, which comes with the next day's bar."""
    detail = f"Yahoo has no closing {code} rate for this day yet. The last one stands until a later download."
    pending = len(rates) and rates.index[-1] + pd.offsets.BDay() <= last <= rates.index[-1] + _LONG_GAP
    return [Event(last, "stale_exchange_rate", None, detail)] if pending else []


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
