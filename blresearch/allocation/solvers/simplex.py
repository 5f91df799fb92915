"""The default mandate: minimise ½w'Hw − q'w over weights from zero to a cap that add up to a total.

These are the two kinds of round of `active_set`, cut down to the fewest NumPy calls, because at a hundred
assets the calls cost more than the arithmetic. There are no safeguards: what stalls is handed back.
"""

from functools import lru_cache
from typing import Any

import daqp
import numpy as np
from scipy.linalg.blas import daxpy, dgemv
from scipy.linalg.lapack import dposv

from blresearch.allocation.solvers.active_set import GAIN, PRIMAL_TOLERANCE
from blresearch.core.arrays import Array, Mask

_ALL = 24  # Up to this many assets, choosing among them takes longer than solving for them all.
_SPARSE = 32  # With more held than this, three Cholesky solves are quicker than one by daqp.
_SPARE = 6
_ROUNDS = 16


def solve(hessian: Array, linear: Array, caps: Array | None, total: float, guess: Array) -> Array | None:
    """The optimal weights, or None if they were not found. `guess` has no negative weights."""
    size = len(linear)
    if size <= _ALL:
        found = _few(hessian.copy(), -linear, caps, total)  # daqp takes no read-only array.
        return None if found is None else found[0]
    held = len(guess.nonzero()[0])
    # Each asset's gain were it not held, taking about half of its variance to be its own.
    gains = dgemv(-1.0, hessian.T, guess, 1.0, linear)
    gains = daxpy(hessian.diagonal() * guess, gains, size, 0.5)
    for _ in range(_ROUNDS):
        if held > _SPARSE:
            return _many(hessian, linear, caps, total, guess, gains)
        count = min(held + _SPARE, size)
        chosen = gains.argpartition(-count)[-count:]
        rows = hessian.take(chosen, 0)
        found = _few(
            rows.take(chosen, 1), -linear.take(chosen), None if caps is None else caps.take(chosen), total
        )
        if found is None:
            held = 2 * held + _SPARE  # Perhaps their caps add up to less than the total.
            continue
        some, multiplier = found
        guess = np.zeros(size)
        guess.put(chosen, some)
        gains = dgemv(-1.0, rows.T, some, 1.0, linear)
        gains.put(chosen, multiplier)
        if gains.item(gains.argmax()) <= multiplier + GAIN:
            return guess
        improving = int(np.count_nonzero(gains > multiplier + GAIN))
        gains[chosen] = np.where(some, np.inf, multiplier)
        held = int(np.count_nonzero(some)) + min(improving, _SPARSE)
    return None


@lru_cache(maxsize=256)
def budget_frame(size: int, total: float) -> tuple[Array, Array, Array, Any]:
    """daqp's arguments for a budget and no caps. It does not write to them."""
    sense = np.append(np.zeros(size), 5).astype(np.int32)
    return (
        np.ones((1, size)),
        np.append(np.full(size, np.inf), total),
        np.append(np.zeros(size), total),
        sense,
    )


def _few(hessian: Array, slope: Array, caps: Array | None, total: float) -> tuple[Array, float] | None:
    """The weights and the multiplier of the budget."""
    ones, most, least, sense = budget_frame(len(slope), total)
    if caps is not None:
        most = most.copy()
        most[:-1] = caps
    weights, _, status, details = daqp.solve(
        hessian, slope, ones, most, least, sense, primal_tol=PRIMAL_TOLERANCE, eps_prox=0
    )
    if status != 1:
        return None
    np.putmask(weights, weights < PRIMAL_TOLERANCE, 0.0)
    if caps is not None:
        np.copyto(weights, caps, where=weights > caps - PRIMAL_TOLERANCE)
    return (weights, details["lam"].item(-1)) if abs(sum(weights.tolist()) - total) < 1e-11 else None


def _many(
    hessian: Array, linear: Array, caps: Array | None, total: float, guess: Array, gains: Array
) -> Array | None:
    size = len(linear)
    sides = np.empty((2, size))
    sides[0], sides[1] = linear, 1.0
    free = _opening(guess, gains)
    capped = None if caps is None else free & (guess >= caps)
    if capped is not None:
        free ^= capped
    for _ in range(_ROUNDS):
        chosen = free.nonzero()[0]
        if len(chosen) < _SPARE:
            return None  # Nearly every weight is at a bound, and these steps would swing between them.
        rows, right = hessian.take(chosen, 0), sides.take(chosen, 1)
        if caps is not None and capped is not None and np.count_nonzero(capped):
            weights = np.where(capped, caps, 0.0)
            right[0] -= rows @ weights
            left = total - np.add.reduce(weights)
        else:
            weights, left = np.zeros(size), total
        _, both, failed = dposv(rows.take(chosen, 1).T, right.T, 1, 1, 0)
        if failed:
            return None
        wanted, unit = right[1].dot(both).tolist()
        multiplier = (wanted - left) / unit
        weights.put(chosen, both.dot((1.0, -multiplier)))
        # A free weight has no slope, and a bound one no weight beyond its bound, so one sum tests both.
        slope = dgemv(-1.0, hessian.T, weights, 1.0, linear)
        slope.put(chosen, multiplier)
        slope += weights
        now = slope > multiplier + GAIN
        if caps is not None and capped is not None:
            over = slope > caps + multiplier
            settled = over.tobytes() == capped.tobytes()
            capped = over
            now &= ~over
            if not settled:
                free = now
                continue
        if now.tobytes() == free.tobytes():
            return weights if abs(np.add.reduce(weights) - total) < 1e-11 else None
        free = now
    return None


def _opening(guess: Array, gains: Array) -> Mask:
    """The assets that are likely to be held."""
    count = max(int(np.count_nonzero(guess)), _SPARSE + _SPARE)
    if count >= len(guess):
        return np.ones(len(guess), bool)
    return gains >= np.partition(gains, -count)[-count]
