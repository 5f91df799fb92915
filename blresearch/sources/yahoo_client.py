"""One request to Yahoo through yfinance, with each way of failing told apart."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass

import pandas as pd

from blresearch.sources.downloads import Outage, RateLimit

_CHART = "https://query2.finance.yahoo.com/v8/finance/chart/"
_TIMEOUT_SECONDS = 30
_FIRST_COUNT = "1990-01-01"
_COLUMNS = {
    "Close": "close",
    "Adj Close": "adjusted",
    "Stock Splits": "split",
    "Dividends": "dividend",
    "Capital Gains": "gain",
    "Volume": "volume",
}
CURRENCY = "CURRENCY"
"""The instrument type of a currency pair."""
_TOO_MANY = "it is limiting the rate of requests (HTTP 429)"


class Refusal(Exception):
    """Yahoo answered, but not with a usable history. Asking again would not help. The text is a template."""


UNKNOWN = (
    "Yahoo does not know the symbol {}. Check the spelling (a share class is written 'BRK-B', a London "
    "listing 'OCDO.L'). Yahoo also drops companies that were renamed or delisted."
)
EMPTY = "Yahoo knows {} but sent no finished daily prices. Remove it, or try again later."


@dataclass(frozen=True)
class Download:
    """The whole history of one symbol, from one reply, so that all of it is adjusted alike.

    A price table has `close` (adjusted for splits), `adjusted` (also for dividends) and `split` (new shares
    for each old one, or 0). Unless release 0.1.0 cached it, it also has `dividend` and `gain` (paid for each
    share) and `volume` (in shares). Unless 0.2.0 or earlier cached it, a currency pair has `open`, and any
    other symbol has `quote`: Yahoo's latest price, on the last row. A share table has `shares`, as reported.
    """

    table: pd.DataFrame
    currency: str
    instrument: str
    timezone: str
    fetched: str
    """When it was downloaded, in ISO form."""

    @property
    def through(self) -> pd.Timestamp:
        """The last day that was over at the exchange when this was downloaded."""
        return self.day_before(pd.Timestamp(self.fetched))

    def day_before(self, moment: pd.Timestamp) -> pd.Timestamp:
        """The last day that is over at the exchange at `moment`."""
        return moment.tz_convert(self.timezone).tz_localize(None).normalize() - pd.Timedelta(days=1)


def now() -> pd.Timestamp:
    """The present moment."""
    return pd.Timestamp.now("UTC")


def download_prices(symbol: str) -> Download:
    """All finished daily bars of `symbol`."""
    import yfinance

    fetched = now().isoformat()
    try:
        with _strict():
            ticker = yfinance.Ticker(symbol)
            bars = ticker.history(period="max", interval="1d", auto_adjust=False, timeout=_TIMEOUT_SECONDS)
            about = ticker.history_metadata
    except RateLimit:
        raise
    except Exception as error:
        raise _diagnose(symbol, error) from None
    if bars.empty:
        raise Refusal(EMPTY)
    table = _by_day(bars.reindex(columns=list(_COLUMNS), fill_value=0.0)).rename(columns=_COLUMNS)
    if about["instrumentType"] == CURRENCY:
        table["open"] = _by_day(bars[["Open"]])["Open"]
    else:
        table["quote"] = pd.Series(about.get("regularMarketPrice"), table.index[-1:], float)
    record = Download(
        table, about["currency"] or "", about["instrumentType"], about["exchangeTimezoneName"], fetched
    )
    # The unfinished bar keeps its row, because a split that takes effect today has adjusted all the others.
    table.loc[table.index > record.through, ["close", "adjusted"]] = float("nan")
    if table["adjusted"].isna().all():
        raise Refusal(EMPTY)
    return record


def download_shares(symbol: str) -> pd.DataFrame:
    """The dated share counts of `symbol`; no rows if Yahoo has none."""
    import yfinance

    try:
        with _strict():
            counts = yfinance.Ticker(symbol).get_shares_full(start=_FIRST_COUNT)
    except RateLimit:
        raise
    except IndexError:
        # yfinance takes the first result of a reply that has none.
        counts = None
    except Exception as error:
        raise Outage(f"its share counts failed ({type(error).__name__}; caps = false does without)") from None
    if counts is None:
        counts = pd.Series(index=pd.DatetimeIndex([]), dtype=float)
    return _by_day(counts[counts.astype(float) > 0].to_frame("shares"))


def _by_day(table: pd.DataFrame) -> pd.DataFrame:
    days = table.index.tz_localize(None).normalize().as_unit("us").rename("date")
    return table.set_axis(days).astype(float).loc[~days.duplicated(keep="last")].sort_index()


@contextmanager
def _strict() -> Iterator[None]:
    """Make yfinance raise its errors, not log them, and leave its global settings as they were."""
    import yfinance
    from yfinance.data import YfData
    from yfinance.exceptions import YFRateLimitError

    logger = logging.getLogger("yfinance")
    hidden, level = yfinance.config.debug.hide_exceptions, logger.level
    yfinance.config.debug.hide_exceptions = False
    logger.setLevel(logging.ERROR)
    # yfinance remembers replies, failures among them, which would defeat a retry or a refresh.
    YfData.cache_get.cache_clear()
    try:
        yield
    except YFRateLimitError:
        raise RateLimit(_TOO_MANY) from None
    finally:
        yfinance.config.debug.hide_exceptions = hidden
        logger.setLevel(level)


def _diagnose(symbol: str, error: Exception) -> Exception:
    """Ask once more and read the status: yfinance reports an outage and an unknown symbol alike."""
    from yfinance.data import YfData

    query = {"period1": 0, "period2": int(now().timestamp()), "interval": "1d"}
    try:
        with _strict():
            reply = YfData().get(_CHART + symbol, params=query, timeout=_TIMEOUT_SECONDS)
    except RateLimit as limit:
        return limit
    except Exception as failure:
        return Outage(f"the connection failed ({type(failure).__name__})")
    try:
        results = reply.json()["chart"]["result"]
        has_bars = bool(results and results[0].get("timestamp"))
    except (ValueError, LookupError, TypeError, AttributeError):
        return Outage(f"it answered with HTTP {reply.status_code} and no chart")
    if reply.status_code == 404:
        return Refusal(UNKNOWN)
    if reply.status_code not in (200, 400):
        return Outage(f"it answered with HTTP {reply.status_code}")
    return (
        Outage(f"yfinance could not read its reply ({type(error).__name__})") if has_bars else Refusal(EMPTY)
    )
