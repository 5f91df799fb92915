"""An allocation's folder: its parquet tables and its page, written together and over no file but our own."""

from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq

from blresearch.errors import StorageError, listing
from blresearch.memo.page import page_html
from blresearch.report.files import refuse_foreign
from blresearch.storage import parquet_bytes, put

if TYPE_CHECKING:
    from blresearch.memo.portfolio import Allocation

FORMAT_VERSION = 2
PAGE = "memo.html"
_MARK = b"blresearch.allocation"
"""The key, in each file's metadata, of the format's version. It also tells our files from others."""


def save(allocation: "Allocation", folder: Path, overwrite: bool) -> None:
    """See `Allocation.save`."""
    tables = {folder / f"{name}.parquet": _arrow(frame) for name, frame in _frames(allocation).items()}
    try:
        earlier = {path: _ours(path) for path in tables if path.exists() or path.is_symlink()}
        if foreign := [path.name for path, table in earlier.items() if table is None]:
            raise StorageError(
                f"{folder} holds {listing(foreign)}, which blresearch did not write and will not "
                "replace. Move them, or use another folder."
            )
        refuse_foreign(folder / PAGE)
        if not overwrite and not all(tables[path].equals(table) for path, table in earlier.items()):
            raise StorageError(
                f"{folder} holds a different allocation. Use another folder, or replace it with "
                "--overwrite (overwrite=True)."
            )
        files = {path: parquet_bytes(table) for path, table in tables.items()}
        put(files | {folder / PAGE: page_html(allocation).encode(errors="replace")})
    except OSError as error:
        raise StorageError(f"Cannot write to {folder}: {error}. Choose another folder.") from None


def _frames(allocation: "Allocation") -> dict[str, pd.DataFrame]:
    totals = {
        "date": pd.Series([allocation.date], dtype="datetime64[us]"),
        "strategy": pd.Series([allocation.strategy], dtype="str"),
        "cash": allocation.cash,
        "turnover": allocation.turnover,
        "cost": allocation.cost,
        "wealth": np.nan if allocation.wealth is None else allocation.wealth,
        "risk_aversion": allocation.risk_aversion,
        "binding": allocation.binding,
        "notes": "\n".join(allocation.notes),
        "volatility": allocation.volatility,
        "tracking_error": allocation.tracking_error,
        "since": pd.Series([allocation.since], dtype="datetime64[us]"),
        "summary": allocation.summary(),
    }
    return {
        "allocation": allocation.table.set_axis(allocation.table.index.astype("str")).reset_index(),
        "views": allocation.views.reset_index(),
        "tilts": _long(tilt=allocation.tilts, effect=allocation.effects),
        "moves": _long(change=allocation.moves),
        "categories": allocation.categories.reset_index(),
        "limits": allocation.limits.reset_index(),
        "stress": allocation.stress.reset_index(),
        "portfolio": pd.DataFrame(totals),
    }


def _long(**frames: pd.DataFrame) -> pd.DataFrame:
    """Frames of one shape, with a row for each of their cells."""
    first = next(iter(frames.values()))
    pairs = pd.MultiIndex.from_product([first.columns, first.index.astype("str")])
    return pd.DataFrame(
        {name: each.to_numpy(float).T.ravel() for name, each in frames.items()}, pairs
    ).reset_index()


def _arrow(frame: pd.DataFrame) -> Any:
    table = pa.Table.from_pandas(frame, preserve_index=False)
    return table.replace_schema_metadata({_MARK: str(FORMAT_VERSION)})


def _ours(path: Path) -> Any:
    """The table in a file, if we wrote it."""
    try:
        with pq.ParquetFile(path) as file:
            return file.read() if _MARK in (file.metadata.metadata or {}) else None
    except (OSError, pa.ArrowException):
        return None
