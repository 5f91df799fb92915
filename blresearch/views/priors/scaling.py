"""Whether a benchmark's numbers are weights, to be held as they are, or sizes, to be scaled to 1."""

import numpy as np

from blresearch.arrays import Array
from blresearch.errors import DataError
from blresearch.units import may_be_percent_with_cash

_ROUNDING = 0.005  # Three thirds, typed as 0.333, are fully invested.
_LEVERED = (1.05, 3.0)


def divisors(rows: Array, normalize: bool | None, typed: bool) -> Array:
    """What to divide each row of numbers by: its sum, or 1.

    Unless `normalize` decides, a sum below 1 leaves cash and any other is scaled to 1. Of numbers that were
    `typed`, those that could as well be levered weights, or percent that leave cash, are refused.
    """
    totals = rows.sum(axis=1)
    if normalize is False:
        return np.ones(len(rows))
    if normalize is None and typed:
        for total in totals[may_be_percent_with_cash(rows)][:1]:
            raise DataError(
                f"The weights add up to {total:g}. If they are percent that leave cash, write decimals, "
                "such as 0.55 for 55%. If they are sizes, set normalize=True."
            )
        counts = (rows == np.round(rows)).all(axis=1)
        for total in totals[~counts & (totals > _LEVERED[0]) & (totals < _LEVERED[1])][:1]:
            raise DataError(
                f"The weights add up to {total:.0%}. Set normalize=False to hold them with borrowed money, "
                "or normalize=True to scale them to 100%."
            )
    if normalize and (totals <= 0).any():
        raise DataError("Weights are scaled to sum to 1, so their sum must be above zero on every date.")
    return totals if normalize else np.where(totals < 1 - _ROUNDING, 1.0, totals)
