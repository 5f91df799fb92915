"""Yahoo's histories on disk, and downloading what they lack without losing what is already there.

Each symbol has one parquet file, which is always replaced whole and never appended to.
"""

import hashlib
import json
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import Any, Literal, NamedTuple
from urllib.parse import quote

import filelock
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
from rich.console import Console
from rich.progress import MofNCompleteColumn, Progress

from blresearch.core.errors import DataError, StorageError, listing
from blresearch.core.storage import DRAFT, parquet_bytes
from blresearch.market import Event
from blresearch.sources import yahoo_client
from blresearch.sources.downloads import Outage, RateLimit, cache_folder, store, unwritable, with_retries
from blresearch.sources.yahoo_client import Download, Refusal

FORMAT = 1
Kind = Literal["prices", "shares"]
_KEY = b"blresearch"
_FACTS = ("currency", "instrument", "timezone", "fetched")
# One symbol can fail alone. When the next fails too, the service is down and the rest would only wait.
_OUTAGES_IN_A_ROW = 2
_TOLERATED_LOSS = pd.Timedelta(days=31)
_OUTAGE = "Yahoo is unavailable for {}: {cause}. This is an outage, not an unknown symbol. Try again later."
_SHORTER = (
    "Yahoo now sends a shorter history for {} than the cache holds, as it does in a fault or when a symbol "
    "passes to another company. To accept it, delete the symbol's files from "
)


def path_of(kind: Kind, symbol: str) -> Path:
    """The file of a symbol. The prefix keeps tickers such as PRN and CON.DE from naming Windows devices."""
    return cache_folder("yahoo") / f"{kind}-{quote(symbol, safe='')}.parquet"


def write_record(kind: Kind, symbol: str, record: Download) -> None:
    """Store `record` with its format version and a checksum."""
    facts = {name: getattr(record, name) for name in _FACTS}
    header = {"format": FORMAT, "sha256": _checksum(symbol, facts, record.table), **facts}
    table = pa.Table.from_pandas(record.table.reset_index(), preserve_index=False)
    store(path_of(kind, symbol), parquet_bytes(table.replace_schema_metadata({_KEY: json.dumps(header)})))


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


@contextmanager
def sole_writer() -> Iterator[None]:
    """Wait for other runs to finish downloading, so that they do not ask Yahoo for the same things."""
    folder = cache_folder("yahoo")
    lock = filelock.FileLock(folder / ".lock")
    try:
        folder.mkdir(parents=True, exist_ok=True)
        lock.acquire()
    except OSError as error:
        raise unwritable(folder, error) from None
    try:
        for abandoned in folder.glob(f".*{DRAFT}"):
            abandoned.unlink(missing_ok=True)
        yield
    finally:
        lock.release()


def _checksum(symbol: str, facts: dict[str, Any], table: pd.DataFrame) -> str:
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

    def obtain(self, items: Sequence[CacheKey]) -> None:
        """Add `items` to `records`. A symbol's prices must have been obtained before its shares.

        A load that needs no download makes none. One that does also renews the records that end before
        the new ones, since the market can only run as far as its oldest record.
        """
        self.read(item for item in items if item not in self.records)
        needed = list(dict.fromkeys([*self.records, *items]))
        if wanted := self._lacking(needed):
            with sole_writer():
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
        now = yahoo_client.now()
        absent = [item for item in items if item not in self.records]
        online = bool(absent or self.downloaded)
        old = []
        for item in items:
            if (record := self.records.get(item)) and item not in self.downloaded:
                yesterday = record.day_before(now)
                goal = min(self.end or yesterday, yesterday)
                if self.refresh or record.through < goal:
                    old.append(item)
                    online |= self.refresh or goal == self.end
        return absent + sorted(old, key=lambda item: self.records[item].fetched) if online else []

    def _download_all(self, waiting: list[CacheKey]) -> None:
        failures: dict[CacheKey, Exception] = {}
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
                    failures[item], outages = refusal, 0
                except Outage as outage:
                    failures[item] = outage
                    outages += _OUTAGES_IN_A_ROW if isinstance(outage, RateLimit) else 1
                progress.advance(task)
        if failures:
            raise DataError(self._explain(failures, waiting))

    def _download(self, item: CacheKey) -> Download:
        kept = self.records.get(item)
        if item.kind == "shares":
            counts = yahoo_client.download_shares(item.symbol)
            # Counts are never back-adjusted, so those that Yahoo has since dropped still hold.
            counts = counts.combine_first(kept.table) if kept else counts
            prices = self.records[CacheKey("prices", item.symbol)]
            return replace(prices, table=counts, fetched=yahoo_client.now().isoformat())
        record = yahoo_client.download_prices(item.symbol)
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

    def _explain(self, failures: dict[CacheKey, Exception], untried: list[CacheKey]) -> str:
        by_cause: dict[str, list[CacheKey]] = {}
        for item, failure in failures.items():
            template = (
                _OUTAGE.replace("{cause}", str(failure)) if isinstance(failure, Outage) else str(failure)
            )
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
