"""What may be given as `covariance=`, and what is used when nothing is."""

from typing import Annotated, Any

from blresearch.core.components import label, role
from blresearch.core.errors import ConfigError
from blresearch.risk.base import CovarianceModel
from blresearch.risk.estimators import ShrunkCorrelation
from blresearch.risk.rolling import Estimator
from blresearch.risk.scikit import ScikitLearn, is_scikit
from blresearch.risk.users import UsersRiskModel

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
