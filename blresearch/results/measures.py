"""The performance measures that tables and tests share.

Most take the mean and standard deviation of excess returns, as numbers or arrays. Both are per bar, or both
are annual, and so is the result.
"""

from typing import Any

import numpy as np

# A deviation below this is rounding, and a ratio to it means nothing.
NO_RISK = 1e-10


def annualised(mean: Any, deviation: Any, periods_per_year: float) -> tuple[Any, Any]:
    """The annual mean and standard deviation of independent returns, from those per bar."""
    return periods_per_year * mean, np.sqrt(periods_per_year) * deviation


def volatility(returns: Any, periods_per_year: float) -> Any:
    """The annual standard deviation of net returns: an array, a Series, a frame or their rolling windows.

    Of the returns less a benchmark's, it is the tracking error. Every realised figure of either is this one.
    """
    if isinstance(returns, np.ndarray) and len(returns) < 2:
        return np.nan
    return np.sqrt(periods_per_year) * returns.std(ddof=1)


def sharpe_ratio(mean: Any, deviation: Any) -> Any:
    """The mean over the deviation, or NaN where there is no risk.

    Of active returns it is the information ratio, and over the downside deviation it is Sortino's.
    """
    return mean / np.where(deviation > NO_RISK, deviation, np.nan)


def certainty_equivalent(mean: Any, deviation: Any, risk_aversion: float) -> Any:
    """The riskless excess return that is worth as much to a mean-variance investor: μ − (δ/2)σ²."""
    return mean - risk_aversion / 2 * deviation**2
