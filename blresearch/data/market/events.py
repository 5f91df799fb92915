"""Things that happened in the data or in a run, which a researcher should know about."""

from typing import NamedTuple

import pandas as pd


class Event(NamedTuple):
    """One row of the `events` table, less the strategy."""

    date: pd.Timestamp | None
    kind: str
    asset: str | None
    detail: str
