"""Mandates, and the optimiser that turns expected returns and risk into weights under them."""

from blresearch.allocation.constraints import Constraints, Group
from blresearch.allocation.optimizer import Objective, Optimizer, Solution

__all__ = ["Constraints", "Group", "Objective", "Optimizer", "Solution"]
