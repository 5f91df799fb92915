"""Frames passed in from Python, cleaned to floats on sorted, naive, unique days."""

from typing import Any

import numpy as np
import pandas as pd

from blresearch.errors import DataError, listing


def dated_frame(table: Any, what: str) -> pd.DataFrame:
    """`table` as a float frame of date by column. `what` names it in errors."""
    if isinstance(table, pd.Series):
        table = table.to_frame()
    if not isinstance(table, pd.DataFrame):
        raise DataError(f"Give {what} as a DataFrame of date by asset, not as {type(table).__name__}.")
    if not isinstance(table.index, pd.DatetimeIndex):
        raise DataError(f"The index of {what} does not hold dates. Use set_index on the date column.")
    dates = table.index.tz_localize(None).normalize().as_unit("us").rename("date")
    if dates.has_duplicates:
        repeated = dates[dates.duplicated()].strftime("%Y-%m-%d")
        raise DataError(f"Dates appear more than once in {what}: {listing(repeated)}. Keep one row a date.")
    values = table.to_numpy(dtype=float, na_value=np.nan)
    return pd.DataFrame(values, index=dates, columns=table.columns, copy=False).sort_index()
