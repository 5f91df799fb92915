"""Mandates, and the optimiser that turns expected returns and risk into weights under them."""

from blresearch.allocation.constraints import Constraints, Group
from blresearch.allocation.optimizer import DEFAULT_RISK_AVERSION, EXCEEDED, Objective, Optimizer, Solution
from blresearch.allocation.resampling import Resampler

__all__ = [
    "DEFAULT_RISK_AVERSION",
    "EXCEEDED",
    "Constraints",
    "Group",
    "Objective",
    "Optimizer",
    "Resampler",
    "Solution",
]
