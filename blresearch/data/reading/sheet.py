"""What every format is read into, before its dates and numbers are understood."""

from typing import NamedTuple

import pandas as pd


class Sheet(NamedTuple):
    """Raw cells, and what the file showed about how its numbers are written."""

    cells: pd.DataFrame
    date_column: int | None = None
    decimal: str | None = None
    point_is_usual: bool = True
