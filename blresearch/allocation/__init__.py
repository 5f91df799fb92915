"""Mandates, and the optimiser that turns expected returns and risk into weights under them."""

from blresearch.allocation.constraints import Constraints, Group
from blresearch.allocation.optimizer import EXCEEDED, Objective, Optimizer, Solution
from blresearch.allocation.resampling import Resampler

__all__ = ["EXCEEDED", "Constraints", "Group", "Objective", "Optimizer", "Resampler", "Solution"]
