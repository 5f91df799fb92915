"""Tables of facts about assets, such as sectors or spreads, which need not have dates."""

from typing import Any

import pandas as pd

from blresearch.assets import Assets
from blresearch.data.reading.dates import UndatedError, is_date
from blresearch.data.reading.file import File, Options
from blresearch.data.reading.formats import read_rows
from blresearch.data.reading.loading import Folder, checked_input, open_table
from blresearch.data.reading.table import Table, flat_columns, holds_dates
from blresearch.errors import DataError

ALWAYS = pd.Timestamp("1000-01-01").as_unit("us")


def open_by_asset(value: Any, what: str, assets: Assets) -> Table | Folder:
    """A dated table as it is, or one with a row for each asset under the date `ALWAYS`."""
    try:
        return open_table(value, what)
    except UndatedError:
        return _undated(checked_input(value, what), what, assets)


def _undated(source: Any, what: str, assets: Assets) -> Table:
    """A row for each asset, as a table whose one date is before all others."""
    options = Options()
    if isinstance(source, File):
        rows = [row for row in read_rows(source.path, source)[0] if any(row)]
        widest = max(map(len, rows), default=0)
        top = next((at for at, row in enumerate(rows) if any(row[1:])), 0)
        rows = [[*row, *[""] * (widest - len(row))] for row in rows[top:]]
        if widest == 2 and rows[0][0] in assets:
            rows.insert(0, ["asset", "value"])
        options, what = source, source.path.name
        source = pd.DataFrame(rows[1:], columns=rows[0] if rows else None)
    cells = flat_columns(pd.DataFrame(source)).rename(columns=lambda label: label or "asset")
    if cells.shape[1] < 2 or cells.empty or any(is_date(str(label)) for label in cells.columns):
        raise DataError(f"{what} needs a column of assets and a column of values, and may have one of dates.")
    if any(holds_dates(column) for _, column in cells.items()):
        raise DataError(
            f"Cannot tell what the dates in {what} mean. Name their column with date=, or drop it."
        )
    return Table(cells.set_axis(pd.DatetimeIndex([ALWAYS] * len(cells))), options, what)
