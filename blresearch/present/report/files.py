"""Writing the report and the tables beside it: whole or not at all, and over no file but our own."""

from collections.abc import Iterable, Mapping
from pathlib import Path

import pandas as pd

from blresearch.core.errors import StorageError
from blresearch.core.storage import frame_bytes, page_bytes, refuse_foreign_files, write_folder
from blresearch.present.report.page import page_html
from blresearch.results import Record
from blresearch.results.folder import COMPARISON, ORDERS, REPORT


def write_report(
    record: Record,
    comparison: pd.DataFrame,
    path: str | Path,
    feature: Iterable[str] = (),
    metric: str | None = None,
) -> None:
    """Write the report as one offline file. `feature` names strategies to draw beside the usual few."""
    write_page(path, page_html(record, comparison, feature, metric))


def write_page(path: str | Path, html: str) -> None:
    """Write a page from `render_page`. A file that blresearch did not write is never replaced."""
    path = Path(path).expanduser()
    _save(path.parent, {path.name: page_bytes(html)})


def write_conclusions(
    record: Record,
    comparison: pd.DataFrame,
    folder: Path,
    feature: Iterable[str] = (),
    metric: str | None = None,
) -> None:
    """Write a run folder's comparison.parquet and report.html, which never disagree."""
    table = _parquet_of(record, comparison.rename_axis("strategy").reset_index())
    _save(folder, {COMPARISON: table, REPORT: page_bytes(page_html(record, comparison, feature, metric))})


def write_orders(record: Record, orders: pd.DataFrame, folder: Path) -> None:
    """Write a run folder's orders.parquet."""
    _save(folder, {ORDERS: _parquet_of(record, orders)})


def _parquet_of(record: Record, frame: pd.DataFrame) -> bytes:
    return frame_bytes(frame, {"run": record.manifest["run"]})


def _save(folder: Path, files: Mapping[str, bytes]) -> None:
    try:
        refuse_foreign_files(folder, "run", files)
        write_folder(folder, files)
    except OSError as error:
        raise StorageError(
            f"Cannot write {folder / next(iter(files))}: {error.strerror or error}."
        ) from error
