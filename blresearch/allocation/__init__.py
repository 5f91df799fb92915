"""Mandates, and the optimiser that turns expected returns and risk into weights under them."""

from blresearch.allocation.constraints import Constraints
from blresearch.allocation.groups import Exposure, Group
from blresearch.allocation.optimizer import Optimizer
from blresearch.allocation.problem import DEFAULT_RISK_AVERSION, Costs, Objective, Problem, Solution
from blresearch.allocation.resampling import Resampler
from blresearch.allocation.scenarios import Scenarios
from blresearch.allocation.sensitivity import Sensitivity

__all__ = [
    "DEFAULT_RISK_AVERSION",
    "Constraints",
    "Costs",
    "Exposure",
    "Group",
    "Objective",
    "Optimizer",
    "Problem",
    "Resampler",
    "Scenarios",
    "Sensitivity",
    "Solution",
]
