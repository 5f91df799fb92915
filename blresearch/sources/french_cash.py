"""The French library's daily bill return, without its rounding."""

from contextlib import suppress

import pandas as pd

from blresearch.core.errors import DataError
from blresearch.core.units import PERCENT
from blresearch.market import Event
from blresearch.sources.french_library import Library

_ROUNDING = 0.55e-4  # Half of the daily file's last place, and a little for the monthly file's.


def unrounded(daily: pd.Series, library: Library, monthly: str) -> pd.Series:
    """The RF of the `monthly` factors spread over each month's days, wherever that rounds to `daily`.

    The daily files give RF to 0.01%, which is 2.5 points a year. A month's is known when the month starts.
    """
    table = None
    if library.within_reach(monthly):
        with suppress(DataError):
            table = library.open(monthly).table()
    if table is None or "RF" not in table:
        detail = (
            "The daily cash return is rounded, by up to 1.3 points a year. To correct it, run "
            f"`blresearch fetch {monthly}`."
        )
        library.events.append(Event(None, "rounded_cash", None, detail))
        return daily
    months = pd.DatetimeIndex(daily.index).to_period("M")
    growth = 1 + table["RF"].to_period("M").reindex(months).set_axis(daily.index) / PERCENT
    exact = growth ** (1 / daily.groupby(months).transform("size")) - 1
    return exact.where((exact - daily).abs() <= _ROUNDING, daily)
