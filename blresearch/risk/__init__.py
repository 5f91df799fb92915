"""Covariance estimators, and their application to a moving window."""

from blresearch.risk.base import Estimator
from blresearch.risk.estimators import (
    ConstantCorrelation,
    Exponential,
    LedoitWolf,
    Nonlinear,
    Sample,
    SingleIndex,
)
from blresearch.risk.rolling import RiskModel
from blresearch.risk.scikit import AnyEstimator, ScikitLearn, as_estimator

__all__ = [
    "AnyEstimator",
    "ConstantCorrelation",
    "Estimator",
    "Exponential",
    "LedoitWolf",
    "Nonlinear",
    "RiskModel",
    "Sample",
    "ScikitLearn",
    "SingleIndex",
    "as_estimator",
]
