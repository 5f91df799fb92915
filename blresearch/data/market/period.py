"""The `start` and `end` settings of a market or a source."""

from typing import Any

import pandas as pd

from blresearch.components.fields import first_day, last_day
from blresearch.errors import ConfigError


def check_period(start: str | None, end: str | None) -> None:
    """Refuse a period that ends before it starts."""
    if start and end and first_day(start) > last_day(end):
        raise ConfigError(f"start ({start}) is after end ({end}). Swap them.")


def within(table: pd.DataFrame | pd.Series, start: str | None, end: str | None) -> Any:
    """The rows from the first day of `start` to the last day of `end`."""
    return table.loc[first_day(start) if start else None : last_day(end) if end else None]


def dates_of(table: pd.DataFrame | pd.Series) -> str:
    """The first and last date of a table, for a message."""
    return f"{table.index[0]:%Y-%m-%d} to {table.index[-1]:%Y-%m-%d}"
