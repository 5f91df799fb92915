"""Covariance estimators, and their application to a moving window."""

from blresearch.risk.base import CovarianceModel
from blresearch.risk.choice import AnyCovariance, DefaultCovariance, as_covariance_model, as_estimator
from blresearch.risk.estimators import (
    ConstantCorrelation,
    Exponential,
    LedoitWolf,
    Nonlinear,
    NonlinearCorrelation,
    Sample,
    ShrunkCorrelation,
    SingleIndex,
)
from blresearch.risk.rolling import Estimator
from blresearch.risk.scikit import ScikitLearn

__all__ = [
    "AnyCovariance",
    "ConstantCorrelation",
    "CovarianceModel",
    "DefaultCovariance",
    "Estimator",
    "Exponential",
    "LedoitWolf",
    "Nonlinear",
    "NonlinearCorrelation",
    "Sample",
    "ScikitLearn",
    "ShrunkCorrelation",
    "SingleIndex",
    "as_covariance_model",
    "as_estimator",
]
