"""Minimise ½w'(LL' + D)w − q'w plus costs over a region, by Newton's method on the dual.

Bounds, costs and the diagonal D act on one weight at a time. Only the K factors, the m rows and the
distances couple the weights, so those get multipliers, called prices here. Given the prices each weight has a
closed form, and the dual is a concave function of about K + m numbers. A Newton step costs O(N(K + m)²).
"""

from typing import NamedTuple

import daqp
import numpy as np
from scipy.linalg.lapack import dposv, dpotrf, dtrtrs

from blresearch.allocation.solvers.region import Point, Region
from blresearch.arrays import Array, Positions

_STEPS = 150
_TRIALS = 60
_SETTLED = 1e-13  # The error allowed in a weight. A sum over 10,000 of them is still within 1e-9.
_ROUNDING = 4e-15  # Some units in the last place of a slope, which D then turns into an error in a weight.
_FIRST_DAMPING = 1e-6
_LEAST_DAMPING = 1e-9  # Neutral sectors add up to the budget. With less, daqp takes such rows for a clash.
_ENDLESS = 1e10  # Prices grow without end when the limits clash.


class _State(NamedTuple):
    """Some prices, each asset's slope at zero under them, and the weights and distances that follow."""

    prices: Array
    gains: Array
    weights: Array
    sizes: Array


class _Dual:
    """The dual of one program. Its prices are those of the factors, then the rows, then the distances."""

    def __init__(self, root: Array, diagonal: Array, region: Region, cost_scale: float) -> None:
        self.root, self.diagonal, self.region, self.factors = root, diagonal, region, root.shape[1]
        self.distances = distances = region.distances
        self.least = np.append(region.least, [-np.inf] * len(distances))
        self.most = np.append(region.most, [each.limit for each in distances])
        self._costs = [0.0 if each.costs is None else cost_scale * each.costs for each in distances]
        impact = None if region.trading is None else region.trading.impact
        self._impact = None if impact is None or not cost_scale else 0.75 * cost_scale * impact + 1e-150
        self._shorts = bool(np.count_nonzero(region.lower < 0))

    def charges(self, prices: Array) -> Array:
        """What the prices of the factors and rows take off each asset's slope."""
        factors, rows = self.factors, self.region.rows
        return self.root @ prices[:factors] + prices[factors : factors + len(rows)] @ rows

    def at(self, prices: Array, gains: Array) -> _State:
        """Each weight's own optimum."""
        region, extra = self.region, prices[len(prices) - len(self.distances) :].tolist()
        fees = [cost + price for cost, price in zip(self._costs, extra, strict=True)]
        trading = 0.0 if region.trading is None else fees[-1]
        weights = self._traded(gains if region.gross is None else gains - fees[0], trading)
        if region.gross is not None and self._shorts:
            weights = np.maximum(weights, 0) + np.minimum(self._traded(gains + fees[0], trading), 0)
        weights = region.clip(weights)
        sizes = [each.of(weights) if each.limit < np.inf else 0.0 for each in self.distances]
        return _State(prices, gains, weights, np.array(sizes))

    def _traded(self, gains: Array, fee: Array | float) -> Array:
        """A trade's size x solves Dx + 1.5k√x = |slope| − fee, which is a quadratic in √x."""
        if self.region.trading is None:
            return gains / self.diagonal
        held, impact = self.region.trading.centre, self._impact
        slope = gains - self.diagonal * held
        spare = np.maximum(np.abs(slope) - fee, 0)
        if impact is None:
            return held + np.copysign(spare / self.diagonal, slope)
        size = np.square(spare / (impact + np.sqrt(impact * impact + self.diagonal * spare)))
        return held + np.copysign(size, slope)

    def responses(self, weights: Array) -> tuple[Positions, Array, Array]:
        """The free weights, and s and C such that a step Δ in the prices moves those weights by −s·CΔ."""
        region, factors = self.region, self.factors
        free = region.inside(weights).nonzero()[0]
        moving, curvature = weights.take(free), self.diagonal.take(free)
        if self._impact is not None and region.trading is not None:
            curvature += self._impact.take(free) / np.sqrt(np.abs(moving - region.trading.centre.take(free)))
        sides = [np.sign(moving - each.centre.take(free)) for each in self.distances]
        couplings = np.empty((len(free), factors + len(self.most)))
        couplings[:, :factors] = self.root[free]
        couplings[:, factors:] = np.vstack([region.rows.take(free, 1), *sides]).T
        scale = 1 / np.sqrt(curvature)
        couplings *= scale[:, None]
        return free, scale, couplings

    def ends(self, prices: Array) -> Array:
        """The end of each limit that its price presses on, and 0 where the price is 0."""
        return np.where(prices > 0, self.most, np.where(prices < 0, self.least, 0.0))

    def newton_step(self, state: _State, couplings: Array, damping: Array) -> Array | None:
        """The step in the prices that maximises the dual's quadratic model."""
        factors, prices = self.factors, state.prices[self.factors :]
        curvature = couplings.T @ couplings
        curvature.ravel()[:: len(curvature) + 1] += np.append(np.ones(factors), damping)
        lower, failed = dpotrf(curvature.T, 1, 1, 1)
        if failed:
            return None
        # The factors' prices have no limits, so they are eliminated, and a small program finds the rest.
        top, side, corner = lower[:factors, :factors], lower[factors:, :factors], lower[factors:, factors:]
        exposures = state.weights @ self.root - state.prices[:factors]
        turned = dtrtrs(top, exposures, 1)[0] if factors else exposures
        sums = np.append(self.region.rows @ state.weights, state.sizes) - side @ turned
        schur = corner @ corner.T
        unpriced, count = sums + schur @ prices, len(prices)
        *_, status, details = daqp.solve(
            np.eye(count),
            np.zeros(count),
            np.ascontiguousarray(corner),
            self.most - unpriced,
            self.least - unpriced,
            primal_tol=1e-15,
            eps_prox=0,
            eq_reduction=daqp.EQ_REDUCTION_OFF,
        )
        if status != 1:
            return None
        # daqp's prices say which limits bind. Solving for the step itself keeps its last digits.
        found, step = details["lam"], -prices
        binding = found.nonzero()[0]
        if len(binding):
            step[binding] = 0
            gaps = (sums - schur @ step - self.ends(found)).take(binding)
            step[binding] = dposv(schur.take(binding, 0).take(binding, 1), gaps)[1]
            step = np.where(((prices + step) * found < 0) & (self.least < self.most), -prices, step)
        rest = turned - step @ side
        return np.append(dtrtrs(top, rest, 1, 1)[0] if factors else rest, step)

    def line_search(self, start: _State, full: _State, step: Array, shift: Array) -> tuple[_State, float]:
        """A point of the step at which the dual has about stopped rising, and its share of the step."""
        factors, count = self.factors, len(self.distances)
        before, after = start.prices[factors:], full.prices[factors:]
        # The limits' own part of the dual is concave along the step, so its chord is a safe stand-in.
        ends = self.ends(after)
        chord = ends @ step[factors:] + (ends - self.ends(before)) @ before

        def slope(state: _State) -> float:
            distances = step[len(step) - count :] @ state.sizes
            return float(shift @ state.weights + distances - step[:factors] @ state.prices[:factors] - chord)

        first, last = slope(start), slope(full)
        noise = _ROUNDING * (np.abs(shift) @ np.abs(start.weights) + abs(chord))
        if last >= -0.1 * first or first <= noise:
            return full, 1.0
        low, high, rising, falling, best = 0.0, 1.0, first, last, start
        for trial in range(_TRIALS):
            share = low + (high - low) * rising / (rising - falling)
            if trial % 2:  # A secant alone creeps where the slope is flat beyond a cliff.
                share = (low * high) ** 0.5 if low else share / 4
            state = self.at(start.prices + share * step, start.gains - share * shift)
            value = slope(state)
            if -0.02 * first <= value <= 0.3 * first:
                return state, share
            if value > 0:
                low, rising, best = share, value, state
            else:
                high, falling = share, value
        return best, low


def solve(
    root: Array, diagonal: Array, linear: Array, region: Region, cost_scale: float, guess: Point
) -> Point | None:
    """The optimum, or None if its conditions were not met. `root` is L, and D is above zero."""
    dual = _Dual(root, diagonal, region, cost_scale)
    factors, inverse = dual.factors, 1 / diagonal
    known = np.zeros(len(dual.most)) if guess.prices is None else guess.prices
    prices = np.append(guess.weights @ root, np.where(np.isfinite(dual.ends(known)), known, 0.0))
    state = dual.at(prices, linear - dual.charges(prices))
    # Damping is a share of each limit's curvature with every weight free. It bridges flat parts of the dual.
    reach = np.append(np.square(region.rows) @ inverse, [inverse.sum()] * len(dual.distances))
    reach[reach == 0] = 1.0
    damping, largest = _FIRST_DAMPING, np.abs(linear).max()
    for _ in range(_STEPS):
        free, scale, couplings = dual.responses(state.weights)
        step = dual.newton_step(state, couplings, damping * reach)
        if step is None:
            return None
        shift = dual.charges(step)
        full = dual.at(state.prices + step, state.gains - shift)
        # `model` meets the limits, and `full` is optimal for its prices. At the optimum they agree.
        model = state.weights.copy()
        model[free] -= scale * (couplings @ step)
        allowed = _SETTLED + _ROUNDING * inverse * (largest + np.abs(state.gains).max())
        if (np.abs(model - full.weights) <= allowed).all():
            weights = region.snap(model, _SETTLED)
            if np.abs(damping * reach * step[factors:]).max() <= _SETTLED and region.holds(weights):
                return Point(weights, full.prices[factors:])
        state, share = dual.line_search(state, full, step, shift)
        damping = max(damping / 30, _LEAST_DAMPING) if share == 1 else min(damping / max(share, 1e-3), 1e-2)
        if not np.abs(state.prices).max() < _ENDLESS * (1 + largest):
            return None
    return None
