"""One date at a time: labelled functions over the same numerics that a study uses."""

from blresearch.oneshot.covariance import estimate_covariance
from blresearch.oneshot.optimize import optimize
from blresearch.oneshot.posterior import Posterior, black_litterman

__all__ = ["Posterior", "black_litterman", "estimate_covariance", "optimize"]
