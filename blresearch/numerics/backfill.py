"""Completing a window in which some assets are younger than others."""

import numpy as np
from numpy.typing import NDArray

from blresearch.numerics import Array

_ROWS_PER_REGRESSOR = 10


def backfill(window: Array, ages: NDArray[np.int32]) -> Array:
    """`window` with the rows from before each column's age filled in.

    A young asset is regressed on the assets that have the full window (on their average, when they are
    too many for its history), after Stambaugh (1997). Its missing rows are the fitted values plus its
    own residuals, recycled. The column is then set to the mean and variance of the rows that it really
    has. Any estimator applied to the result sees a complete sample, and so stays positive definite.
    """
    count = len(window)
    filled = window.copy()
    seasoned = window[:, ages >= count]
    average = seasoned.mean(axis=1, keepdims=True)
    for age in np.unique(ages[ages < count]):
        young = np.flatnonzero(ages == age)
        factors = seasoned if _ROWS_PER_REGRESSOR * seasoned.shape[1] <= age else average
        factors = factors - factors[-age:].mean(axis=0)
        own = window[-age:, young]
        centred = own - own.mean(axis=0)
        fitted = factors @ np.linalg.lstsq(factors[-age:], centred)[0]
        column = fitted + (centred - fitted[-age:])[np.arange(-count, 0) % age]
        column -= column.mean(axis=0)
        spread = column.std(axis=0, ddof=1)
        column *= own.std(axis=0, ddof=1) / np.where(spread > 0, spread, 1.0)
        filled[:, young] = column + own.mean(axis=0)
    return filled
