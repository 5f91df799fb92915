"""Yahoo's histories on disk: one parquet file a symbol, always replaced whole and never appended to."""

import hashlib
import json
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, Literal
from urllib.parse import quote

import filelock
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq

from blresearch.core.errors import StorageError
from blresearch.core.storage import DRAFT, parquet_bytes
from blresearch.sources.cache import cache_folder, store, unwritable
from blresearch.sources.yahoo_client import Record

FORMAT = 1
Kind = Literal["prices", "shares"]
_KEY = b"blresearch"
_FACTS = ("currency", "instrument", "timezone", "fetched")


def path_of(kind: Kind, symbol: str) -> Path:
    """The file of a symbol. The prefix keeps tickers such as PRN and CON.DE from naming Windows devices."""
    return cache_folder("yahoo") / f"{kind}-{quote(symbol, safe='')}.parquet"


def write_record(kind: Kind, symbol: str, record: Record) -> None:
    """Store `record` with its format version and a checksum."""
    facts = {name: getattr(record, name) for name in _FACTS}
    header = {"format": FORMAT, "sha256": _checksum(symbol, facts, record.table), **facts}
    table = pa.Table.from_pandas(record.table.reset_index(), preserve_index=False)
    store(path_of(kind, symbol), parquet_bytes(table.replace_schema_metadata({_KEY: json.dumps(header)})))


def read_record(kind: Kind, symbol: str) -> Record | None:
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
        return Record(table, **facts) if header["sha256"] == _checksum(symbol, facts, table) else None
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
