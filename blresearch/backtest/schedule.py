"""The bars on which a study decides."""

import numpy as np

from blresearch.arrays import Positions
from blresearch.data.market import Panel
from blresearch.errors import ConfigError
from blresearch.spans import split, to_bars


def decision_rows(panel: Panel, rebalance: int | str, anchor: int) -> Positions:
    """The last bar of each calendar period; or, for a number of bars or days, every such bar from `anchor`.

    The rows reach back to the start of the data. The final bar is never one.
    """
    count, unit = (rebalance, "d") if isinstance(rebalance, int) else split(rebalance)
    if unit == "d":
        step = to_bars(rebalance, panel.periods_per_year)
        return np.arange(anchor % step, len(panel.days) - 1, step)
    count *= 12 if unit == "y" else 1
    if count != int(count):
        raise ConfigError(f"rebalance={rebalance!r} is not a whole number of weeks or months.")
    if unit == "w":
        # Day zero is a Thursday, and weeks end on Sunday.
        periods = (panel.days.astype("datetime64[D]").astype(int) + 3) // 7
    else:
        periods = panel.days.astype("datetime64[M]").astype(int)
    return np.flatnonzero(np.diff(periods // int(count)))


def holding_years(rebalance: int | str, periods_per_year: float) -> float:
    """The usual time between decisions. The actual gap would depend on where the data ends."""
    count, unit = (rebalance, "d") if isinstance(rebalance, int) else split(rebalance)
    if unit == "d":
        return to_bars(rebalance, periods_per_year) / periods_per_year
    return max(count / {"w": 52, "m": 12, "y": 1}[unit], 1 / periods_per_year)
