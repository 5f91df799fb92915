"""A covariance from a table of returns."""

import dataclasses

import numpy as np
import pandas as pd

from blresearch.core.arrays import Array
from blresearch.core.errors import DataError, listing
from blresearch.market import History, Market, Panel
from blresearch.risk import CovarianceModel, DefaultCovariance, Estimator, as_covariance_model
from blresearch.risk.labelled import FactorCovariance, labelled


def estimate_covariance(
    returns: pd.DataFrame | Market, estimator: object = None, *, periods_per_year: float | None = None
) -> pd.DataFrame | FactorCovariance:
    """The annual covariance on the last date of a table of returns, or of a market.

    Parameters
    ----------
    returns : DataFrame or Market
        Returns per bar in decimals, date by asset. Of a market, the excess returns are used.
    estimator : optional
        Anything that a strategy takes as `covariance=`. The default is `ShrunkCorrelation()`.
        An estimator such as that sees every row, unless it has a `window`.
    periods_per_year : float, optional
        The number of bars in a year, for returns that have no dates.

    Returns
    -------
    DataFrame or FactorCovariance
        Asset by asset, with the intensity of any linear shrinkage in `.attrs["shrinkage"]`. A factor model
        gives a `FactorCovariance`. It and `SuppliedRisk` cover only the assets eligible on that date.

    Examples
    --------
    >>> import blresearch as bl
    >>> bl.estimate_covariance(bl.Simulated(assets=4, years=2).load().returns).shape
    (4, 4)
    """
    chosen = DefaultCovariance() if estimator is None else as_covariance_model(estimator)
    panel = panel_of(returns, periods_per_year)
    return _of_every_asset(chosen, panel) if isinstance(chosen, Estimator) else _of_the_covered(chosen, panel)


def _of_the_covered(model: CovarianceModel, panel: Panel) -> pd.DataFrame | FactorCovariance:
    history = History(panel, len(panel.days) - 1)
    if (first := model.first_row(panel)) > history.row:
        raise DataError(
            f"Too little history: the risk model needs {first + 1} bars, and there are {len(panel.days)}. "
            "Shorten its window, or load more data."
        )
    walk = model.start(panel.periods_per_year)
    assets = walk.covered(history, np.flatnonzero(history.tradable | history.halted))
    if not len(assets):
        raise DataError(f"The risk model covers no asset on {panel.day(-1)}. End the data sooner.")
    return labelled(walk.covariance(history, assets), panel.assets.index[assets])


def _of_every_asset(chosen: Estimator, panel: Panel) -> pd.DataFrame:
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
    covariance = pd.DataFrame(risk.dense().matrix, panel.assets.index, panel.assets.index, copy=True)
    covariance.attrs["shrinkage"] = risk.shrinkage
    return covariance


def panel_of(returns: pd.DataFrame | Array | Market, periods_per_year: float | None) -> Panel:
    """A market, or a table of returns with or without dates, as a panel."""
    if isinstance(returns, Market):
        if periods_per_year is not None:
            raise DataError("A market has its own periods_per_year. Leave the argument out.")
        return returns.panel
    frame = pd.DataFrame(returns) if isinstance(returns, np.ndarray) else returns
    if isinstance(frame, pd.DataFrame) and frame.index.dtype.kind in "iuf":
        if periods_per_year is None:
            raise DataError("The returns have no dates. Give periods_per_year=, such as 252 or 12.")
        frame = frame.set_axis(pd.date_range("2000-01-01", periods=len(frame)))
    return Market(returns=frame, periods_per_year=periods_per_year).panel
