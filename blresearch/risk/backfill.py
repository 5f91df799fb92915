"""Completing a window in which some assets are younger than others."""

import numpy as np
from numpy.typing import NDArray

from blresearch.arrays import Array
from blresearch.risk.cholesky import Cholesky

_ROWS_PER_REGRESSOR = 10
_CLOSEST = 4


def backfill(window: Array, ages: NDArray[np.int32]) -> Array:
    """`window` with the rows from before each column's age filled in.

    From the oldest to the youngest, an asset is regressed on those older than it, after Stambaugh (1997).
    Its missing rows are the fitted values plus its own residuals, recycled. The column is then set to the
    mean and variance of the rows that it really has. Any estimator applied to the result sees a complete
    sample, and so stays positive definite.
    """
    count, order = len(window), np.argsort(-ages, kind="stable")
    series, ages = window.T[order], ages[order]
    first = int(np.count_nonzero(ages >= count))
    likeness = _likeness(series, ages[first:])
    older, total = 0, np.zeros(count)
    for young in range(first, len(series)):
        age = ages[young]
        if (
            age < ages[young - 1]
        ):  # Assets of one age do not explain each other, so their order cannot matter.
            older, total = young, total + series[older:young].sum(axis=0)
        if _ROWS_PER_REGRESSOR * older <= age:
            factors = series[:older]
        else:  # Too many for its history: take their average, and the most alike.
            closest = np.argsort(-likeness[young - first, :older])[
                : min(_CLOSEST, age // _ROWS_PER_REGRESSOR)
            ]
            factors = np.vstack([total / older, series[closest]])
        series[young] = _completed(series[young, -age:], factors)
    return np.ascontiguousarray(series[np.argsort(order)].T)


def _likeness(series: Array, ages: NDArray[np.int32]) -> Array:
    """For each of the last series, which have `ages`: how much of it each series explains over those rows."""
    alive = (np.arange(series.shape[1])[::-1] < ages[:, None]).astype(float)
    young = series[len(series) - len(ages) :] * alive
    young -= alive * (young.sum(axis=1) / ages)[:, None]
    return (young @ series.T) ** 2 / (alive @ (series * series).T + 1e-300)


def _completed(own: Array, factors: Array) -> Array:
    age, count, mean = len(own), factors.shape[1], own.mean()
    factors = factors - factors[:, -age:].mean(axis=1, keepdims=True)
    recent, centred = factors[:, -age:], own - mean
    fitted = Cholesky(recent @ recent.T).solve(recent @ centred) @ factors
    column = fitted + np.resize((centred - fitted[-age:])[::-1], count)[::-1]
    column -= column.mean()
    spread = np.sqrt(column @ column / (count - 1))
    return mean + column * (np.sqrt(centred @ centred / (age - 1)) / (spread or 1.0))
