"""The estimation-risk lab: why plug-in mean-variance fails, and what cures it.

Each function returns a frame, and `plot` draws any of them. Means are annual excess returns, in decimals.
"""

from blresearch.analysis.lab.optimiser import (
    eigenportfolios,
    minimum_variance_risk,
    shrinkage_sweep,
    simulated_weights,
    weight_sensitivity,
)
from blresearch.analysis.lab.precision import intervals, standard_errors, years_needed
from blresearch.analysis.lab.views import compare_views, confidence_sweep, view_sweep
from blresearch.present.lab import plot

__all__ = [
    "compare_views",
    "confidence_sweep",
    "eigenportfolios",
    "intervals",
    "minimum_variance_risk",
    "plot",
    "shrinkage_sweep",
    "simulated_weights",
    "standard_errors",
    "view_sweep",
    "weight_sensitivity",
    "years_needed",
]
