"""Files and frames, as people save them, turned into clean tables. `read` opens every one of them."""

from blresearch.data.reading.file import File, TableInput
from blresearch.data.reading.layout import asset_column, pivot
from blresearch.data.reading.loading import (
    load_table,
    numeric_columns,
    read,
    read_prices,
    read_rates,
    read_returns,
    value_column,
    wide,
)
from blresearch.data.reading.schema import Schema
from blresearch.data.reading.table import Table

__all__ = [
    "File",
    "Schema",
    "Table",
    "TableInput",
    "asset_column",
    "load_table",
    "numeric_columns",
    "pivot",
    "read",
    "read_prices",
    "read_rates",
    "read_returns",
    "value_column",
    "wide",
]
