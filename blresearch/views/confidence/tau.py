"""τ, the uncertainty of the prior as a share of the covariance."""

from collections.abc import Callable
from typing import Annotated, Literal

from pydantic import Field

from blresearch.core.components import Positive, component


@component
class RiskyShare:
    """Sets τ = 1/share − 1, so that with no views the predictive portfolio keeps `share` in risky assets.

    Parameters
    ----------
    share
        The share of wealth that stays in risky assets, between 0 and 1.

    Examples
    --------
    >>> import blresearch as bl
    >>> strategy = bl.BlackLitterman(tau=bl.RiskyShare(0.95), risk="predictive")
    """

    share: Annotated[float, Field(gt=0, lt=1)]


Tau = Positive | Literal["sampling"] | RiskyShare
"""A number; "sampling", which is 1 / (years in the covariance window); or a `RiskyShare`."""


def tau_value(tau: Tau, window_years: Callable[[], float]) -> float:
    """The number that a rule stands for."""
    if isinstance(tau, RiskyShare):
        return 1 / tau.share - 1
    return 1 / window_years() if isinstance(tau, str) else tau
