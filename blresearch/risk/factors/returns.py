"""The factor returns that a covariance's exposures imply for a period."""

import numpy as np

from blresearch.arrays import Array
from blresearch.risk.covariance import FactoredCovariance

# A mix of factors whose variance is less than this share of its sampling error's cannot be measured.
_LEAST_SIGNAL = 0.05


def factor_returns(risk: FactoredCovariance, returns: Array) -> Array:
    """The regression of the assets' `returns` on the exposures, weighted by 1 / specific variance.

    A mix of factors that barely moves under F, such as the cap-weighted sum of the sectors, is held at zero.
    Otherwise the sectors, whose exposures sum to 1, would take a part of the market's return.
    """
    loadings, (signals, mixes) = risk.loadings, np.linalg.eigh(risk.information)
    signals, mixes = signals[signals > _LEAST_SIGNAL], mixes[:, signals > _LEAST_SIGNAL]
    # With L = BR, the answer is R(L'D⁻¹L)⁻¹L'D⁻¹r. As FB'D⁻¹L = R(L'D⁻¹L), R itself is not needed.
    solved = mixes @ ((returns / risk.specific) @ loadings @ mixes / signals**2)
    return risk.factor_covariance @ ((loadings @ solved / risk.specific) @ risk.exposures)
