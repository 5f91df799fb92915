"""What may be given as `covariance=`, and what is used when nothing is."""

from typing import Annotated, Any, ClassVar

import numpy as np
import pandas as pd

from blresearch.adapter import Adapter, stated_warmup
from blresearch.core.arrays import Positions
from blresearch.core.components import component, label, role
from blresearch.core.errors import ConfigError
from blresearch.core.spans import EXPANDING
from blresearch.market import History
from blresearch.risk.base import CovarianceModel, RiskWalk
from blresearch.risk.covariance import Covariance
from blresearch.risk.estimators import ShrunkCorrelation
from blresearch.risk.labelled import read_covariance
from blresearch.risk.rolling import Estimator
from blresearch.risk.scikit import ScikitLearn, is_scikit

DefaultCovariance = ShrunkCorrelation


def _adapt(value: object) -> object:
    return ScikitLearn(value) if is_scikit(value) else value


_ROLE = role(
    CovarianceModel, "a covariance estimator, such as LedoitWolf(), or a RiskModel", _adapt, "covariance"
)
AnyCovariance = Annotated[Any, _ROLE]


def as_covariance_model(value: object) -> CovarianceModel:
    """`value` if it is one of ours; wrapped if it is scikit-learn's or a user's."""
    model = _ROLE.func(value)  # type: ignore[call-arg]
    return model if isinstance(model, CovarianceModel) else UsersRiskModel(model)


def as_estimator(value: object) -> Estimator:
    """`value` as an estimator, for the uses that have a window of returns and no market."""
    model = as_covariance_model(value)
    if not isinstance(model, Estimator):
        raise ConfigError(f"{label(value)} needs a market. Use an estimator, such as Sample().")
    return model


@component
class UsersRiskModel(Adapter, CovarianceModel):
    """Calls `own.covariance(history)` on each date."""

    method: ClassVar[str] = "covariance"
    failed: ClassVar[str] = "Risk model {name} failed."

    def start(self, periods_per_year: float) -> RiskWalk:
        return _UsersWalk(self.fresh())

    def has_window(self, periods_per_year: float) -> bool:
        return self.warmup(periods_per_year) > 1

    def warmup(self, periods_per_year: float) -> int:
        window = getattr(self.own, "window", None)
        default = window if isinstance(window, int | str) and window != EXPANDING else "1y"
        return stated_warmup(self.own, periods_per_year, default)


class _UsersWalk(RiskWalk):
    def __init__(self, model: UsersRiskModel) -> None:
        self._model = model

    def covered(self, history: History, candidates: Positions) -> Positions:
        with self._model.answer(history) as answer:
            given = _without_unknown(answer)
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
