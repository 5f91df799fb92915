"""Writing the report and the tables beside it: whole or not at all, and over no file but our own."""

import os
from collections.abc import Iterable, Mapping
from pathlib import Path

import pandas as pd
import pyarrow as pa

from blresearch.errors import StorageError
from blresearch.report.page import page_html
from blresearch.results import Record
from blresearch.results.folder import COMPARISON, REPORT, run_of
from blresearch.storage import parquet_bytes, put

_MARK = b'<meta name="generator" content="blresearch">'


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
    refuse_foreign(path)
    save({path: _encoded(html)})


def write_conclusions(
    record: Record,
    comparison: pd.DataFrame,
    folder: Path,
    feature: Iterable[str] = (),
    metric: str | None = None,
) -> None:
    """Write a run folder's comparison.parquet and report.html, which never disagree."""
    for name in (COMPARISON, REPORT):
        refuse_foreign(folder / name)
    table = parquet_of(record, comparison.rename_axis("strategy").reset_index())
    save(
        {
            folder / COMPARISON: table,
            folder / REPORT: _encoded(page_html(record, comparison, feature, metric)),
        }
    )


def _encoded(html: str) -> bytes:
    # A description may quote a file name that is not valid Unicode.
    return html.encode(errors="replace")


def parquet_of(record: Record, frame: pd.DataFrame) -> bytes:
    """A frame without its index, marked with the run that it belongs to."""
    table = pa.Table.from_pandas(frame, preserve_index=False)
    return parquet_bytes(table.replace_schema_metadata({"run": record.manifest["run"]}))


def refuse_foreign(path: Path) -> None:
    """Raise if something is at `path` that we did not write."""
    if not os.path.lexists(path):
        return
    if path.is_file():
        with path.open("rb") as file:
            head = file.read(256)
        if not head or _MARK in head or (run_of(path) and path.suffix == ".parquet"):
            return
    raise StorageError(
        f"blresearch did not write {path}, and will not replace it. Move it, or write elsewhere."
    )


def save(files: Mapping[Path, bytes]) -> None:
    """Write files that belong together."""
    try:
        put(files)
    except OSError as error:
        raise StorageError(f"Cannot write {next(iter(files))}: {error.strerror or error}.") from error
