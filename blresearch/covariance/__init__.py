"""Covariance estimators, and their application to a moving window."""

from blresearch.covariance.base import Estimator
from blresearch.covariance.estimators import (
    ConstantCorrelation,
    Exponential,
    LedoitWolf,
    Nonlinear,
    Sample,
    SingleIndex,
)
from blresearch.covariance.rolling import RiskModel
from blresearch.covariance.scikit import AnyEstimator, ScikitLearn, as_estimator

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
