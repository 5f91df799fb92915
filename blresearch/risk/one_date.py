"""A covariance from a table of returns."""

import dataclasses
from typing import Any

import numpy as np
import pandas as pd

from blresearch.data.market import History, Market
from blresearch.errors import DataError, listing
from blresearch.risk import DefaultCovariance, as_estimator


def estimate_covariance(
    returns: pd.DataFrame | Market, estimator: Any = None, *, periods_per_year: float | None = None
) -> pd.DataFrame:
    """The annualised covariance of per-bar returns, or of a market's excess returns.

    The estimator defaults to `NonlinearCorrelation()`. It sees every row, unless it has a `window`.
    Returns without dates need `periods_per_year`. The intensity is in `.attrs["shrinkage"]`.
    """
    chosen = DefaultCovariance() if estimator is None else as_estimator(estimator)
    if isinstance(returns, Market) and periods_per_year is not None:
        raise DataError("A market has its own periods_per_year. Leave the argument out.")
    panel = (returns if isinstance(returns, Market) else market_of_returns(returns, periods_per_year)).panel
    history = History(panel, len(panel.days) - 1)
    if chosen.longest(panel.periods_per_year) is None or chosen.window is None:
        chosen = dataclasses.replace(chosen, window=int(history.age.max()))
    bars = chosen.shortest(panel.periods_per_year)
    short = history.age < bars
    if short.any():
        raise DataError(
            f"Too little history: {listing(panel.assets.index[short])} lack {bars} unbroken returns up to "
            "the last row. Drop them, shorten the estimator's window, or give it a min_history."
        )
    risk = chosen.start(panel.periods_per_year).covariance(history, np.arange(len(panel.assets)))
    covariance = pd.DataFrame(risk.matrix, index=panel.assets.index, columns=panel.assets.index)
    covariance.attrs["shrinkage"] = risk.shrinkage
    return covariance


def market_of_returns(returns: Any, periods_per_year: float | None) -> Market:
    frame = pd.DataFrame(returns) if isinstance(returns, np.ndarray) else returns
    if isinstance(frame, pd.DataFrame) and frame.index.dtype.kind in "iuf":
        if periods_per_year is None:
            raise DataError("The returns have no dates. Give periods_per_year=, such as 252 or 12.")
        frame = frame.set_axis(pd.date_range("2000-01-01", periods=len(frame)))
    return Market(returns=frame, periods_per_year=periods_per_year)
