"""Yahoo's histories: asking yfinance for them, telling failures apart, and caching them without loss.

Each symbol has one parquet file, which is always replaced whole and never appended to.
"""

import hashlib
import json
import logging
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import Literal, NamedTuple
from urllib.parse import quote

import filelock
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
from rich.console import Console
from rich.progress import MofNCompleteColumn, Progress

from blresearch.core.errors import DataError, StorageError, listing
from blresearch.core.storage import DRAFT, parquet_bytes, put
from blresearch.market import Event
from blresearch.sources.downloads import Outage, RateLimit, cache_folder, with_retries, writing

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
FORMAT = 1
Kind = Literal["prices", "shares"]
_KEY = b"blresearch"
_FACTS = ("currency", "instrument", "timezone", "fetched")
# One symbol can fail alone. When the next fails too, the service is down and the rest would only wait.
_OUTAGES_IN_A_ROW = 2
_TOLERATED_LOSS = pd.Timedelta(days=31)
_UNKNOWN = (
    "Yahoo does not know the symbol {}. Check the spelling (a share class is written 'BRK-B', a London "
    "listing 'OCDO.L'). Yahoo also drops companies that were renamed or delisted."
)
_EMPTY = "Yahoo knows {} but sent no finished daily prices. Remove it, or try again later."
_SHORTER = (
    "Yahoo now sends a shorter history for {} than the cache holds, as it does in a fault or when a symbol "
    "passes to another company. To accept it, delete the symbol's files from "
)


class Refusal(Exception):
    """Yahoo answered, but not with a usable history. A retry would not help. {} stands for symbols."""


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
        raise Refusal(_EMPTY)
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
        raise Refusal(_EMPTY)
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
        return Refusal(_UNKNOWN)
    if reply.status_code not in (200, 400):
        return Outage(f"it answered with HTTP {reply.status_code}")
    if has_bars:
        return Outage(f"yfinance could not read its reply ({type(error).__name__})")
    return Refusal(_EMPTY)


def path_of(kind: Kind, symbol: str) -> Path:
    """The file of a symbol. The prefix keeps tickers such as PRN and CON.DE from naming Windows devices."""
    return cache_folder("yahoo") / f"{kind}-{quote(symbol, safe='')}.parquet"


def write_record(kind: Kind, symbol: str, record: Download) -> None:
    """Store `record` with its format version and a checksum."""
    facts = {name: getattr(record, name) for name in _FACTS}
    header = {"format": FORMAT, "sha256": _checksum(symbol, facts, record.table), **facts}
    table = pa.Table.from_pandas(record.table.reset_index(), preserve_index=False)
    put(path_of(kind, symbol), parquet_bytes(table.replace_schema_metadata({_KEY: json.dumps(header)})))


def read_record(kind: Kind, symbol: str) -> Download | None:
    """The stored record, or None if it is absent or damaged."""
    path = path_of(kind, symbol)
    try:
        stored = pq.ParquetFile(pa.BufferReader(path.read_bytes())).read(use_threads=False)
        header = json.loads(stored.schema.metadata[_KEY])
        if header["format"] > FORMAT:
            raise StorageError(
                f"{path} was written by a later blresearch, in format {header['format']}. "
                "Upgrade, or set BLRESEARCH_CACHE to another folder."
            )
        columns = {name: stored[name].to_numpy() for name in stored.column_names}
        dates = pd.DatetimeIndex(columns.pop("date"), name="date")
        table = pd.DataFrame(columns, index=dates)
        facts = {name: header[name] for name in _FACTS}
        return Download(table, **facts) if header["sha256"] == _checksum(symbol, facts, table) else None
    except (OSError, pa.ArrowException, ValueError, KeyError, TypeError):
        return None


def _checksum(symbol: str, facts: dict[str, str], table: pd.DataFrame) -> str:
    digest = hashlib.sha256(json.dumps([symbol, facts, list(table.columns)]).encode())
    digest.update(table.index.to_numpy().astype("<M8[us]").tobytes())
    # NaN has many bit patterns, and parquet keeps none of them.
    digest.update(table.fillna(-1.0).to_numpy().astype("<f8").tobytes())
    return digest.hexdigest()


class CacheKey(NamedTuple):
    """One file of the cache."""

    kind: Kind
    symbol: str


@dataclass
class Fetcher:
    """Serves one load from the cache, and downloads what the cache lacks."""

    end: pd.Timestamp | None
    refresh: bool
    events: list[Event] = field(default_factory=list)
    records: dict[CacheKey, Download] = field(default_factory=dict)
    downloaded: set[CacheKey] = field(default_factory=set)

    def prices(self, symbol: str) -> Download:
        """The prices of a symbol that has been obtained."""
        return self.records[CacheKey("prices", symbol)]

    def shares(self, symbol: str) -> pd.Series | None:
        """The share counts of a symbol, if any have been obtained."""
        record = self.records.get(CacheKey("shares", symbol))
        return record.table["shares"] if record and len(record.table) else None

    def obtain(self, items: Sequence[CacheKey]) -> None:
        """Add `items` to `records`. A symbol's prices must have been obtained before its shares.

        A load that needs no download makes none. One that does also renews the records that end before
        the new ones, since the market can only run as far as its oldest record.
        """
        self.read(item for item in items if item not in self.records)
        needed = list(dict.fromkeys([*self.records, *items]))
        if wanted := self._lacking(needed):
            folder = cache_folder("yahoo")
            # Runs take turns, so that they do not ask Yahoo for the same things.
            with writing(folder), filelock.FileLock(folder / ".lock"):
                for abandoned in folder.glob(f".*{DRAFT}"):
                    abandoned.unlink(missing_ok=True)
                # Another run may have downloaded them while this one waited.
                self.read(wanted)
                self._download_all(self._lacking(needed))

    def read(self, items: Iterable[CacheKey]) -> None:
        """Add to `records` those of `items` that the cache holds."""
        for item in items:
            if record := read_record(*item):
                self.records[item] = record

    def _lacking(self, items: list[CacheKey]) -> list[CacheKey]:
        """What to download, oldest first: a refresh that is cut short and repeated gets further each time."""
        moment = now()
        absent = [item for item in items if item not in self.records]
        online = bool(absent or self.downloaded)
        old = []
        for item in items:
            if (record := self.records.get(item)) and item not in self.downloaded:
                yesterday = record.day_before(moment)
                goal = min(self.end or yesterday, yesterday)
                if self.refresh or record.through < goal:
                    old.append(item)
                    online |= self.refresh or goal == self.end
        return absent + sorted(old, key=lambda item: self.records[item].fetched) if online else []

    def _download_all(self, waiting: list[CacheKey]) -> None:
        failures: dict[CacheKey, str] = {}
        outages = 0
        console = Console(stderr=True)
        columns = (*Progress.get_default_columns(), MofNCompleteColumn())
        with Progress(*columns, console=console, transient=True, disable=not console.is_terminal) as progress:
            task = progress.add_task("Yahoo", total=len(waiting))
            while waiting and outages < _OUTAGES_IN_A_ROW:
                item = waiting.pop(0)
                progress.update(task, description=f"Yahoo {item.kind} {item.symbol:<10}")
                try:
                    self._keep(item, with_retries(partial(self._download, item)))
                    outages = 0
                except Refusal as refusal:
                    failures[item], outages = str(refusal), 0
                except Outage as outage:
                    failures[item] = (
                        f"Yahoo is unavailable for {{}}: {outage}. This is an outage, not an unknown symbol. "
                        "Try again later."
                    )
                    outages += _OUTAGES_IN_A_ROW if isinstance(outage, RateLimit) else 1
                progress.advance(task)
        if failures:
            raise DataError(self._explain(failures, waiting))

    def _download(self, item: CacheKey) -> Download:
        kept = self.records.get(item)
        if item.kind == "shares":
            counts = download_shares(item.symbol)
            # Counts are never back-adjusted, so those that Yahoo has since dropped still hold.
            counts = counts.combine_first(kept.table) if kept else counts
            return replace(self.prices(item.symbol), table=counts, fetched=now().isoformat())
        record = download_prices(item.symbol)
        if kept:
            old, new = (each.table["adjusted"].dropna().index for each in (kept, record))
            if max(new[0] - old[0], old[-1] - new[-1]) > _TOLERATED_LOSS:
                raise Refusal(_SHORTER + f"{path_of(*item).parent}.")
        return record

    def _is_damaged(self, item: CacheKey) -> bool:
        return item not in self.records and path_of(*item).exists()

    def _keep(self, item: CacheKey, record: Download) -> None:
        if self._is_damaged(item):
            detail = f"The cached {item.kind} were damaged, and were downloaded again."
            self.events.append(Event(None, "cache_repaired", item.symbol, detail))
        write_record(*item, record)
        self.records[item] = record
        self.downloaded.add(item)

    def _explain(self, failures: dict[CacheKey, str], untried: list[CacheKey]) -> str:
        by_cause: dict[str, list[CacheKey]] = {}
        for item, template in failures.items():
            by_cause.setdefault(template, []).append(item)
        lines = [template.replace("{}", _names(items, 50), 1) for template, items in by_cause.items()]
        if untried:
            lines.append(f"Not yet tried: {_names(untried)}.")
        if damaged := list(filter(self._is_damaged, failures)):
            lines.append(f"The cached copy of {_names(damaged)} is damaged, so it cannot stand in.")
        if intact := [item for item in failures if item in self.records]:
            through = min(self.records[item].through for item in intact)
            lines.append(
                f"The cached copy of {_names(intact)} is unchanged: a study with "
                f'end = "{through:%Y-%m-%d}" can still use it.'
            )
        return "\n".join([*lines, "Whatever was downloaded is kept in the cache."])


def _names(items: list[CacheKey], most: int = 6) -> str:
    return listing(dict.fromkeys(item.symbol for item in items), most)
