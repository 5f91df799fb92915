"""Files and frames, as people save them, turned into clean tables. `read` opens every one of them."""

from blresearch.data.reading.file import File, TableInput
from blresearch.data.reading.layouts import Wide, asset_column, numeric_columns, value_column, wide
from blresearch.data.reading.reader import is_undated, read
from blresearch.data.reading.series import load, load_table, read_prices, read_rates, read_returns
from blresearch.data.reading.table import Schema, Table

__all__ = [
    "File",
    "Schema",
    "Table",
    "TableInput",
    "Wide",
    "asset_column",
    "is_undated",
    "load",
    "load_table",
    "numeric_columns",
    "read",
    "read_prices",
    "read_rates",
    "read_returns",
    "value_column",
    "wide",
]
