"""Completing a window in which some assets are younger than others."""

import numpy as np
from numpy.typing import NDArray

from blresearch.numerics import Array

_ROWS_PER_REGRESSOR = 10
_CLOSEST = 4


def backfill(window: Array, ages: NDArray[np.int32]) -> Array:
    """`window` with the rows from before each column's age filled in.

    From the oldest to the youngest, an asset is regressed on those older than it, after Stambaugh (1997).
    Its missing rows are the fitted values plus its own residuals, recycled. The column is then set to the
    mean and variance of the rows that it really has. Any estimator applied to the result sees a complete
    sample, and so stays positive definite.
    """
    count = len(window)
    series = window.T.copy()
    for age in np.unique(ages[ages < count])[::-1]:
        older = series[ages > age]
        older -= older[:, -age:].mean(axis=1, keepdims=True)
        for young in np.flatnonzero(ages == age):
            own = series[young, -age:]
            centred = own - own.mean()
            factors = _regressors(older, centred)
            fitted = np.linalg.lstsq(factors[:, -age:].T, centred)[0] @ factors
            column = fitted + (centred - fitted[-age:])[np.arange(-count, 0) % age]
            column -= column.mean()
            series[young] = own.mean() + column * own.std(ddof=1) / (column.std(ddof=1) or 1.0)
    return series.T.copy()


def _regressors(older: Array, centred: Array) -> Array:
    """All the older assets; or, if they are too many for its history, their average and the most alike."""
    age = len(centred)
    if _ROWS_PER_REGRESSOR * len(older) <= age:
        return older
    recent = older[:, -age:]
    likeness = (recent @ centred) ** 2 / (np.vecdot(recent, recent) + 1e-300)
    closest = np.argsort(-likeness)[: min(_CLOSEST, age // _ROWS_PER_REGRESSOR)]
    return np.vstack([older.mean(axis=0), older[closest]])
