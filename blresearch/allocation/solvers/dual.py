"""Minimise ½w'(LL' + D)w − q'w plus costs over a feasible set, by Newton's method on the dual.

Bounds, costs and the diagonal D act on one weight at a time. Only the K factor exposures f = L'w, the m rows,
the L1 norms and the limits on volatility couple the weights, so those get multipliers. Given those, each
weight and each exposure has a closed form, and the dual is a concave function of about K + m numbers.
A Newton step on it costs O(N(K + m)²).
"""

from collections.abc import Sequence
from typing import NamedTuple

import daqp
import numpy as np

from blresearch.allocation.solvers.feasible_set import SLACK, Ellipsoid, FeasibleSet, Iterate
from blresearch.allocation.solvers.lapack import cholesky, solve_definite, solve_triangular
from blresearch.core.arrays import Array, Positions

_STEPS = 150
_USUAL_STEPS = 5  # After this many, each step asks whether the limits clash.
_TRIALS = 60
_SETTLED = 1e-13  # The error allowed in a weight. A sum over 10,000 of them is still within 1e-9.
_ROUNDING = 4e-15  # Some units in the last place of a slope, which D then turns into an error in a weight.
_FIRST_DAMPING = 1e-6
_LEAST_DAMPING = 1e-9  # Neutral sectors add up to the budget. With less, daqp takes such rows for a clash.
_STILL_GOOD = 1e-2  # A model that foretold a step's weights to this share of their move serves again.
_ENDLESS = 1e9  # Multipliers grow without end when the limits clash.


class _State(NamedTuple):
    """Some multipliers, and the optimum under them."""

    multipliers: Array
    gains: Array
    """q, less what the multipliers of the factors and rows charge each asset."""
    weights: Array
    exposures: Array
    sizes: Array
    """Each L1 norm, and then half of each limited variance as a share of its limit."""
    aversion: float
    """The multiple of Σ in the objective: 1, and more for each limit on volatility that binds."""


class _Model(NamedTuple):
    """The dual's curvature. A step Δ in the multipliers moves the `free` weights by −scale·couplings·Δ."""

    free: Positions
    scale: Array
    couplings: Array
    curvature: Array


class _Dual:
    """The dual of one program. Its multipliers are the factors', rows', L1 norms' and ellipsoids'."""

    def __init__(
        self,
        root: Array,
        diagonal: Array,
        feasible: FeasibleSet,
        ellipsoids: Sequence[Ellipsoid],
        cost_scale: float,
    ) -> None:
        self.root, self.diagonal, self.feasible, self.factors = root, diagonal, feasible, root.shape[1]
        self.norms = norms = feasible.norms
        self.least = np.append(feasible.least, [-np.inf] * (len(norms) + len(ellipsoids)))
        self.most = np.append(feasible.most, [each.limit for each in norms] + [0.5] * len(ellipsoids))
        self.linear_end = self.factors + len(feasible.rows)
        self.ellipsoids = [(centre, centre @ root, limit**-2) for centre, limit, _ in ellipsoids]
        self._costs = [0.0 if each.costs is None else cost_scale * each.costs for each in norms]
        impact = None if feasible.trading is None else feasible.trading.impact
        self._impact = None if impact is None or not cost_scale else 0.75 * cost_scale * impact + 1e-150
        self._shorts = bool(np.count_nonzero(feasible.lower < 0))
        # If every limit is an equality or has no ends, it is known which of them bind.
        equal, endless = self.least == self.most, (self.least == -np.inf) & (self.most == np.inf)
        self._equalities = equal.nonzero()[0] if (equal | endless).all() else None

    def start(self, linear: Array, guess: Iterate) -> _State:
        """The guess's multipliers for the limits, and for the factors those that give its exposures."""
        known = np.zeros(len(self.most)) if guess.multipliers is None else guess.multipliers
        known, exposures = np.where(np.isfinite(self.ends(known)), known, 0.0), guess.weights @ self.root
        own = known[len(known) - len(self.ellipsoids) :]
        pulls = (
            multiplier * unit * (exposures - at)
            for multiplier, (_, at, unit) in zip(own, self.ellipsoids, strict=True)
        )
        multipliers = np.append(exposures + sum(pulls), known)
        return self.at(multipliers, linear - self.charges(multipliers))

    def charges(self, multipliers: Array) -> Array:
        """What the multipliers of the factors and rows take off each asset's slope."""
        return (
            self.root @ multipliers[: self.factors]
            + multipliers[self.factors : self.linear_end] @ self.feasible.rows
        )

    def at(self, multipliers: Array, gains: Array) -> _State:
        """Each weight's and each exposure's own optimum."""
        feasible, extra = self.feasible, multipliers[self.linear_end :].tolist()
        slopes, exposures, aversion = gains, multipliers[: self.factors], 1.0
        for multiplier, (centre, at, unit) in zip(extra[len(self.norms) :], self.ellipsoids, strict=True):
            slopes, exposures = (
                slopes + multiplier * unit * self.diagonal * centre,
                exposures + multiplier * unit * at,
            )
            aversion += multiplier * unit
        diagonal, exposures = (
            self.diagonal if aversion == 1 else aversion * self.diagonal,
            exposures / aversion,
        )
        fees = [cost + multiplier for cost, multiplier in zip(self._costs, extra, strict=False)]
        trading = 0.0 if feasible.trading is None else fees[-1]
        weights = self._traded(slopes if feasible.gross is None else slopes - fees[0], diagonal, trading)
        if feasible.gross is not None and self._shorts:
            weights = np.maximum(weights, 0) + np.minimum(
                self._traded(slopes + fees[0], diagonal, trading), 0
            )
        weights = feasible.clip(weights)
        sizes = [each.of(weights) if each.limit < np.inf else 0.0 for each in self.norms]
        for centre, at, unit in self.ellipsoids:
            sizes.append(
                unit / 2 * (self.diagonal @ np.square(weights - centre) + np.square(exposures - at).sum())
            )
        return _State(multipliers, gains, weights, exposures, np.array(sizes), aversion)

    def _traded(self, slopes: Array, diagonal: Array, fee: Array | float) -> Array:
        """A trade's size x solves Dx + 1.5k√x = |slope| − fee, which is a quadratic in √x."""
        if self.feasible.trading is None:
            return slopes / diagonal
        held, impact = self.feasible.trading.centre, self._impact
        slopes = slopes - diagonal * held
        spare = np.maximum(np.abs(slopes) - fee, 0)
        if impact is None:
            return held + np.copysign(spare / diagonal, slopes)
        size = np.square(spare / (impact + np.sqrt(impact * impact + diagonal * spare)))
        return held + np.copysign(size, slopes)

    def model(self, state: _State) -> _Model:
        feasible, factors = self.feasible, self.factors
        free = feasible.inside(state.weights).nonzero()[0]
        moving, diagonal = state.weights.take(free), self.diagonal.take(free)
        stiffness = state.aversion * diagonal
        if self._impact is not None and feasible.trading is not None:
            stiffness += self._impact.take(free) / np.sqrt(
                np.abs(moving - feasible.trading.centre.take(free))
            )
        normals = [np.sign(moving - each.centre.take(free)) for each in self.norms]
        normals += [unit * diagonal * (moving - centre.take(free)) for centre, _, unit in self.ellipsoids]
        couplings, scale = np.empty((len(free), factors + len(self.most))), 1 / np.sqrt(stiffness)
        couplings[:, :factors] = self.root.take(free, 0)
        couplings[:, factors : self.linear_end] = feasible.rows.take(free, 1).T
        for column, normal in enumerate(normals, self.linear_end):
            couplings[:, column] = normal
        couplings *= scale[:, None]
        # The exposures are K more free variables, which only their own multipliers and the ellipsoids' move.
        curvature = couplings.T.dot(couplings)
        _diagonal(curvature)[:factors] += 1 / state.aversion
        if count := len(self.ellipsoids):
            pulls = np.array([unit * (at - state.exposures) for _, at, unit in self.ellipsoids])
            curvature[-count:, :factors] += pulls / state.aversion
            curvature[:factors, -count:] += pulls.T / state.aversion
            curvature[-count:, -count:] += pulls @ pulls.T / state.aversion
        return _Model(free, scale, couplings, curvature)

    def ends(self, multipliers: Array) -> Array:
        """The end of each limit that its multiplier presses on, and 0 where the multiplier is 0."""
        return np.where(multipliers > 0, self.most, np.where(multipliers < 0, self.least, 0.0))

    def newton_step(self, state: _State, curvature: Array, damping: Array) -> Array | None:
        """The step in the multipliers that maximises the dual's quadratic model."""
        factors, multipliers = self.factors, state.multipliers[self.factors :]
        curvature = curvature.copy()
        _diagonal(curvature)[factors:] += damping
        if (lower := cholesky(curvature)) is None:
            return None
        # The factors' multipliers have no limits, so they are eliminated, and a small program finds the rest.
        top, side, corner = lower[:factors, :factors], lower[factors:, :factors], lower[factors:, factors:]
        gaps = state.weights @ self.root - state.exposures
        turned = solve_triangular(top, gaps)
        sums = np.concatenate([self.feasible.rows @ state.weights, state.sizes]) - side @ turned
        schur = corner @ corner.T
        step = self._limits_step(multipliers, sums, schur, corner)
        if step is None:
            return None
        return np.concatenate([solve_triangular(top, turned - step @ side, transposed=True), step])

    def _limits_step(self, multipliers: Array, sums: Array, schur: Array, corner: Array) -> Array | None:
        """The step Δ in the limits' multipliers. It moves `sums` by −schur·Δ; `corner` is schur's root."""
        if (equal := self._equalities) is not None:
            return _solved_at(equal, schur, sums - self.most, np.zeros(len(multipliers)))
        unrestrained, count = sums + schur @ multipliers, len(multipliers)
        *_, status, details = daqp.solve(
            np.eye(count),
            np.zeros(count),
            np.ascontiguousarray(corner),
            self.most - unrestrained,
            self.least - unrestrained,
            primal_tol=1e-15,
            eps_prox=0,
            eq_reduction=daqp.EQ_REDUCTION_OFF,
        )
        if status != 1:
            return None
        # daqp's multipliers say which limits bind. Solving for the step itself keeps its last digits.
        found = details["lam"]
        step = np.where(found, 0.0, -multipliers)
        solved = _solved_at(found.nonzero()[0], schur, sums - schur @ step - self.ends(found), step)
        if solved is None:
            return None
        return np.where(((multipliers + solved) * found < 0) & (self.least < self.most), -multipliers, solved)

    def line_search(self, start: _State, full: _State, step: Array, shift: Array) -> tuple[_State, float]:
        """A point of the step at which the dual has about stopped rising, and its share of the step."""
        factors = self.factors
        # The limits' own part of the dual is concave along the step, so its chord is a safe stand-in.
        before, ends = start.multipliers[factors:], self.ends(full.multipliers[factors:])
        chord = ends @ step[factors:] + (ends - self.ends(before)) @ before

        def slope(state: _State) -> float:
            others = step[self.linear_end :] @ state.sizes - step[:factors] @ state.exposures
            return float(shift @ state.weights + others - chord)

        first, last = slope(start), slope(full)
        if last >= -0.1 * first or first <= _ROUNDING * (np.abs(shift) @ np.abs(start.weights) + abs(chord)):
            return full, 1.0
        low, high, rising, falling, best = 0.0, 1.0, first, last, start
        for trial in range(_TRIALS):
            share = low + (high - low) * rising / (rising - falling)
            if trial % 2:  # A secant alone creeps where the slope is flat beyond a cliff.
                share = (low * high) ** 0.5 if low else share / 4
            state = self.at(start.multipliers + share * step, start.gains - share * shift)
            value = slope(state)
            if -0.02 * first <= value <= 0.3 * first:
                return state, share
            if value > 0:
                low, rising, best = share, value, state
            else:
                high, falling = share, value
        return best, low

    def proves_clash(self, step: Array) -> bool:
        """Whether the rows, weighted by a step's multipliers, add up to a limit that the bounds rule out."""
        feasible, count = self.feasible, len(self.feasible.rows)
        shares, most = step[self.factors : self.linear_end], self.ends(step[self.factors :])[:count]
        row = shares @ feasible.rows
        nearest = np.where(row > 0, feasible.lower, np.where(row < 0, feasible.upper, 0.0))
        return bool(row @ nearest > shares @ most + SLACK * np.abs(shares).sum())

    def is_optimal(self, weights: Array, state: _State) -> bool:
        """Whether the weights meet the limits, and rest on each one whose multiplier is not zero."""
        multipliers = state.multipliers[self.factors :]
        sums = np.concatenate([self.feasible.rows @ weights, state.sizes])
        sums[len(self.feasible.rows) :][: len(self.norms)] = [each.of(weights) for each in self.norms]
        gaps = np.where(multipliers, self.ends(multipliers), np.clip(sums, self.least, self.most)) - sums
        gaps = np.append(gaps, weights @ self.root - state.exposures)
        return bool(np.abs(gaps).max() <= 20 * _SETTLED * max(1.0, np.abs(weights).sum()))


def _solved_at(binding: Positions, schur: Array, gaps: Array, step: Array) -> Array | None:
    """`step`, filled in at the `binding` limits so that it closes their `gaps`."""
    if len(binding):
        if (solution := solve_definite(schur.take(binding, 0).take(binding, 1), gaps[binding])) is None:
            return None
        step[binding] = solution
    return step


def _diagonal(matrix: Array) -> Array:
    """A view of it that can be written to."""
    return matrix.ravel()[:: len(matrix) + 1]


def solve(
    root: Array,
    diagonal: Array,
    linear: Array,
    feasible: FeasibleSet,
    cost_scale: float,
    guess: Iterate,
    ellipsoids: Sequence[Ellipsoid] = (),
) -> Iterate | None:
    """The optimum, or None if its conditions were not met. `root` is L, and D is above zero."""
    dual = _Dual(root, diagonal, feasible, ellipsoids, cost_scale)
    state, inverse = dual.start(linear, guess), 1 / diagonal
    # Damping is a share of each limit's curvature with every weight free. It bridges flat parts of the dual.
    others = [inverse.sum()] * len(dual.norms) + [unit for *_, unit in dual.ellipsoids]
    reach = np.append(np.vecdot(feasible.rows * inverse, feasible.rows), others)
    reach[reach == 0] = 1.0
    damping, largest = _FIRST_DAMPING, np.abs(linear).max()
    model: _Model | None = None
    for taken in range(_STEPS):
        free, scale, couplings, curvature = model = model or dual.model(state)
        step = dual.newton_step(state, curvature, damping * reach / state.aversion)
        if step is None:
            return None
        shift = dual.charges(step)
        full = dual.at(state.multipliers + step, state.gains - shift)
        # The model's weights meet the limits to more digits than `full`'s do. At the optimum, the two agree.
        weights, moves = state.weights.copy(), scale * (couplings @ step)
        weights[free] -= moves
        misses = np.abs(weights - full.weights)
        if (misses <= _SETTLED + _ROUNDING * (largest + np.abs(state.gains).max()) * inverse).all():
            weights = feasible.snap(weights, _SETTLED)
            if dual.is_optimal(weights, full):
                return Iterate(weights, full.multipliers[dual.factors :])
        if misses.max() < _STILL_GOOD * np.abs(moves).max(initial=0):
            state, share = full, 1.0
        else:
            model, (state, share) = None, dual.line_search(state, full, step, shift)
        damping = max(damping / 30, _LEAST_DAMPING) if share == 1 else min(damping / max(share, 1e-3), 1e-2)
        if not max(np.abs(state.multipliers).max(), state.aversion) < _ENDLESS * (1 + largest):
            return None
        if taken >= _USUAL_STEPS and dual.proves_clash(step):
            return None
    return None
