"""Files and frames, as people save them, turned into clean tables. `read` opens every one of them."""

from blresearch.io.file import File, TableInput
from blresearch.io.layouts import Wide, asset_column, numeric_columns, value_column, wide
from blresearch.io.reader import is_undated, read
from blresearch.io.series import load, load_table, read_prices, read_rates, read_returns
from blresearch.io.table import Schema, Table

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
