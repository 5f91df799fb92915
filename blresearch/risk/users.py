"""A user's `RiskModel` as one of ours."""

from typing import Any

import numpy as np
import pandas as pd

from blresearch.core.arrays import Positions
from blresearch.core.components import component
from blresearch.core.components.users import Adapter, reported_as, stated_warmup
from blresearch.core.errors import EstimationError
from blresearch.core.spans import EXPANDING
from blresearch.market import History, Panel
from blresearch.market.panel import row_after
from blresearch.risk.base import CovarianceModel, RiskWalk
from blresearch.risk.covariance import Covariance
from blresearch.risk.labelled import read_covariance


@component
class UsersRiskModel(Adapter, CovarianceModel):
    """Calls `own.covariance(history)` on each date."""

    def start(self, periods_per_year: float) -> RiskWalk:
        return _Calls(self)

    def has_window(self, periods_per_year: float) -> bool:
        return self._warmup(periods_per_year) > 1

    def first_row(self, panel: Panel) -> int:
        return row_after(panel, self._warmup(panel.periods_per_year))

    def _warmup(self, periods_per_year: float) -> int:
        window = getattr(self.own, "window", None)
        default = window if isinstance(window, int | str) and window != EXPANDING else "1y"
        return stated_warmup(self.own, periods_per_year, default)


class _Calls(RiskWalk):
    def __init__(self, settings: UsersRiskModel) -> None:
        self._settings, self._own = settings, settings.fresh()
        self._failed = f"Risk model {settings.name} failed."

    def covered(self, history: History, candidates: Positions) -> Positions:
        with reported_as(EstimationError, self._failed):
            given = _without_unknown(self._own.covariance(history.sealed(self._settings)))
            if given is None or not len(given):
                return candidates[:0]
            assets, self._risk = read_covariance(given)
            self._places = np.full(len(history.assets), -1)
            self._places[history.assets.locate(assets.index, "its covariance")] = np.arange(len(assets))
        return candidates[self._places[candidates] >= 0]

    def covariance(self, history: History, assets: Positions) -> Covariance:
        return self._risk.subset(self._places[assets])


def _without_unknown(given: Any) -> Any:
    """A frame less the assets whose variance is NaN, as pandas gives for those that are not listed."""
    if not isinstance(given, pd.DataFrame) or not (given.index.is_unique and given.columns.is_unique):
        return given
    rows = given.index.get_indexer(given.columns)
    columns = np.flatnonzero(rows >= 0)
    unknown = given.columns[columns[pd.isna(given.to_numpy()[rows[columns], columns])]]
    return given.drop(index=unknown, columns=unknown)
