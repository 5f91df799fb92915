"""Limits that are not convex: on the number of assets held, and on the least position and the least trade.

They cut each weight's range into pieces: zero, the holding, and up to three intervals. With a piece chosen
for each asset the problem is convex again, so any objective, limit and cost is left to the other solvers.

The search starts from the optimum without these limits. It drops the assets that are missed least and rounds
the weights that lie between pieces, most of them at a time. Then it moves one or two assets to other pieces,
in the order that a quadratic model of the objective suggests, until a run of such moves finds nothing better.
Where limits leave only scattered choices, such moves can miss by far, so it ends with some branch and bound.
The answer meets every limit, but is not always the best.
"""

import heapq
from collections.abc import Callable, Iterator
from itertools import count
from math import ceil
from typing import NamedTuple

import numpy as np

from blresearch.allocation.solvers.feasible_set import Ellipsoid, FeasibleSet, OutOfReach
from blresearch.allocation.solvers.pieces import Pieces
from blresearch.core.arrays import Array, Positions
from blresearch.risk.covariance import Covariance

_EFFORT = 2000  # The assets times the moves in a row that may fail. Among few assets, each matters more.
_PATIENCE = (4, 60)
_MOST_MOVES = 8  # Times the patience.
_MOST_BRANCHES = 1 / 2  # Times the square of the patience.
_WORTH_A_BRANCH = 5e-6  # Of annual return. The more that may still be gained, the more branches are solved.
_WORTH_A_MOVE = 1e-2  # Of all that these limits cost.
_AT_ONCE = 2 / 3  # The share of the surplus assets that one round drops.
_SMALL_SURPLUS = 1 / 8  # Of the assets allowed. So few are dropped all at once.
_MODELLED = 80  # The most weights that the model lets adjust, and the most moves that it pairs with others.
_PARTNERS = 160  # The most moves that it pairs with each of those.
_STIFFNESS = 100.0  # The model keeps a binding row by this multiple of the mean variance.
_UNMET = -1e3  # Below the value of any portfolio that meets the limits on risk.
_NEAR = 1e-9


class Goal(NamedTuple):
    """An objective, as the search needs it."""

    solve: Callable[[FeasibleSet, Array], Array]
    """Its optimum in a convex set, from a guess."""
    value: Callable[[Array], float]
    utility: Callable[[Array], tuple[Array, float]]
    """The μ and δ of the utility that has its slope at some weights."""


class _Point(NamedTuple):
    """The optimum for a choice of pieces. If that misses a limit on risk, the weights of least risk."""

    value: float
    weights: Array
    failure: OutOfReach | None = None


def search(feasible: FeasibleSet, risk: Covariance, goal: Goal, relaxed: Array) -> Array:
    """The best weights found within the set's `discrete` limits. `relaxed` is the optimum without them."""
    pieces = Pieces(feasible)
    if pieces.allow(relaxed):
        return relaxed
    best = _Search(pieces, risk, goal).run(relaxed)
    if best.failure is not None:
        raise best.failure
    return best.weights


class _Search:
    def __init__(self, pieces: Pieces, risk: Covariance, goal: Goal) -> None:
        self._pieces, self._convex, self._risk, self._goal = pieces, pieces.convex, risk, goal
        self._patience = int(np.clip(_EFFORT // len(risk), *_PATIENCE))

    def run(self, relaxed: Array) -> _Point:
        pieces, trading = self._pieces, self._convex.trading
        root = _Point(self._goal.value(relaxed), relaxed)
        points = [self._rounded(root, self._convex)]
        # Keeping what is held is cheap, so that is a second start.
        if trading is not None and 0 < np.count_nonzero(trading.centre) <= pieces.most < np.inf:
            held = pieces.fixing(self._convex, np.flatnonzero((trading.centre == 0) & pieces.may_close), 0)
            points.append((point := self._solve(held, relaxed)) and self._rounded(point, held))
        if not any(points):
            points = [self._solve(pieces.chosen(pieces.nearest_feasible(relaxed)), relaxed)]
        if not any(points):
            raise OutOfReach
        starts = [each for each in points if each]
        if self._patience == _PATIENCE[1]:  # Among few assets, a few branches often settle it.
            best, gap = self._branched(root, max(starts, key=lambda point: point.value), self._patience, 0.0)
            if gap <= 0:
                return best
        best = self._improved(starts, root.value)
        if self._patience == _PATIENCE[0]:
            return best
        return self._branched(root, best, _MOST_BRANCHES * self._patience**2, _WORTH_A_BRANCH)[0]

    def _branched(self, root: _Point, best: _Point, most: float, worth: float) -> tuple[_Point, float]:
        """Branch and bound, from the most hopeful branch: the best point, and how much better one could be.

        It solves about `most` branches, and stops sooner if that gap is under `worth` for each so far.
        """
        pieces, solved = self._pieces, 0
        queue = [(-root.value, solved, root.weights, self._convex, ~pieces.may_close)]
        while (gap := -queue[0][0] - best.value if queue else 0.0) > worth * solved and solved < most:
            _, _, weights, feasible, kept = heapq.heappop(queue)
            for branch, held in pieces.branches(feasible, kept, weights, self._risk.variances):
                point, solved = self._solve(branch, weights), solved + 1
                if point is None or point.failure or point.value <= best.value + 1e-12:
                    continue
                if pieces.allow(point.weights):
                    best = point
                else:
                    heapq.heappush(queue, (-point.value, solved, point.weights, branch, held))
        return best, gap

    def _solve(self, feasible: FeasibleSet, guess: Array) -> _Point | None:
        """None if the linear limits cannot be met."""
        if not feasible.may_meet_rows():
            return None
        try:
            weights = self._goal.solve(feasible, guess)
        except OutOfReach as failure:
            if failure.risk is None or failure.weights is None:
                return None
            return _Point(
                _UNMET * (1 + (failure.risk is feasible.tracking)) - failure.least, failure.weights, failure
            )
        return _Point(self._goal.value(weights), weights)

    def _rounded(self, point: _Point, feasible: FeasibleSet) -> _Point | None:
        """From a convex set's optimum, put ever more weights on pieces until all are. None at a dead end."""
        pieces, may_close = self._pieces, self._pieces.may_close.copy()
        while not pieces.allow(weights := point.weights):
            model, surplus = self._model(point, feasible), int(np.count_nonzero(weights)) - pieces.most
            if surplus > 0:
                feasible = pieces.fixing(feasible, np.flatnonzero(weights == 0), 0)
                assets = np.flatnonzero((weights != 0) & may_close)
                choice = np.zeros(len(assets), np.intp)
                many = surplus if surplus <= _SMALL_SURPLUS * pieces.most else _AT_ONCE * surplus
            else:
                assets = np.flatnonzero(pieces.distances(weights).min(axis=0))
                choice, many = pieces.of(weights)[assets], _AT_ONCE * len(assets)
            if not len(assets):
                return None
            distances = pieces.distances(weights)[:, assets]
            harm = model.curvatures[assets] * distances[choice, np.arange(len(assets))] ** 2
            for some, to in _attempts(np.argsort(harm, kind="stable")[: ceil(many)], choice, distances):
                tighter = pieces.fixing(feasible, assets[some], to)
                if found := self._solve(tighter, weights):
                    point, feasible, may_close[assets[some]] = found, tighter, False
                    break
            else:
                return None
        return point

    def _improved(self, starts: list[_Point], bound: float) -> _Point:
        """Try the most promising move from any point so far. Going through worse points escapes a trap."""
        pieces, best, order = self._pieces, max(starts, key=lambda point: point.value), count()
        queue: list[tuple[float, int, Positions, _Point, Iterator[tuple[float, Positions]]]] = []
        seen = {pieces.of(point.weights).tobytes() for point in starts}

        def offer(point: _Point, moves: Iterator[tuple[float, Positions]] | None = None) -> None:
            if moves is None:
                choice = pieces.of(point.weights)
                moves = self._model(point, pieces.chosen(choice)).moves(
                    pieces, choice, _MOST_MOVES * self._patience
                )
            for gain, choice in moves:
                if choice.tobytes() not in seen:
                    heapq.heappush(queue, (-point.value - gain, next(order), choice, point, moves))
                    break

        for start in starts:
            offer(start)
        failed = tried = 0
        while queue and failed < self._patience and tried < _MOST_MOVES * self._patience:
            _, _, choice, parent, moves = heapq.heappop(queue)
            is_new = choice.tobytes() not in seen
            seen.add(choice.tobytes())
            offer(parent, moves)
            if not is_new or not (feasible := pieces.chosen(choice)).may_meet_rows():
                continue
            failed, tried = failed + 1, tried + 1
            if (point := self._solve(feasible, parent.weights)) is None:
                continue
            reached = pieces.of(point.weights).tobytes()
            explores = point.value > best.value or self._patience > _PATIENCE[0]
            if explores and (reached == choice.tobytes() or reached not in seen):
                seen.add(reached)
                offer(point)
            if point.value > best.value + 1e-12:
                if best.failure or point.value - best.value > _WORTH_A_MOVE * (bound - best.value):
                    failed = 0
                best = point
        return best

    def _model(self, point: _Point, feasible: FeasibleSet) -> "_Model":
        """Of the objective or, where a limit on risk is missed, of that risk."""
        risk, weights, failure = self._risk, point.weights, point.failure
        if failure is None:
            return _Model(risk, feasible, weights, *self._goal.utility(weights))
        feasible = feasible.uncharged()
        if feasible.tail is not None and failure.risk is feasible.tail:
            utility = feasible.tail.scenarios.utility(weights, risk)
            return _Model(risk, feasible._replace(tail=None), weights, *utility)
        assert isinstance(failure.risk, Ellipsoid)
        tracking = None if failure.risk is feasible.tracking else feasible.tracking
        feasible = feasible._replace(tracking=tracking, volatility=None, tail=None)
        return _Model(risk, feasible, weights, risk @ failure.risk.centre / failure.least, 1 / failure.least)


def _attempts(order: Positions, choice: Positions, distances: Array) -> Iterator[tuple[Positions, Positions]]:
    """Ever fewer of the assets in `order` on their `choice` of pieces. Then the first on each other piece."""
    first = order[:1]
    while len(order):
        yield order, choice[order]
        order = order[: len(order) // 2]
    for piece in np.argsort(distances[:, first], axis=0, kind="stable"):
        if piece != choice[first] and distances[piece, first] < np.inf:
            yield first, piece


class _Model:
    """How a utility changes when some `weights` are moved, and the free ones adjust to them.

    The weights are optimal in `feasible`. Its binding limits count at their multipliers.
    """

    def __init__(
        self, risk: Covariance, feasible: FeasibleSet, weights: Array, mean: Array, aversion: float
    ) -> None:
        free, sums = feasible.inside(weights).nonzero()[0], feasible.rows @ weights
        rows = feasible.rows[np.minimum(sums - feasible.least, feasible.most - sums) < _NEAR]
        norms = [each for each in feasible.norms if each.of(weights) > each.limit - _NEAR]
        pulls = [
            risk @ (weights - centre)
            for centre, limit, _ in feasible.ellipsoids
            if risk.quadratic(weights - centre) > (limit - _NEAR) ** 2
        ]
        curved, tail = len(pulls), feasible.tail
        if tail is not None and tail.scenarios.cvar(weights) > tail.limit - 10 * _NEAR:
            pulls.append(-tail.scenarios.tail_mean(weights))
        normals = np.vstack([rows, *(np.sign(weights - each.centre) for each in norms), *pulls])
        slope = mean - aversion * (risk @ weights) - feasible.marginal_costs(weights)[0]
        multipliers = np.linalg.lstsq(normals[:, free].T, slope[free], 1e-9)[0]
        multipliers[len(rows) :] = others = multipliers[len(rows) :].clip(0)
        self._slope = slope - multipliers @ normals
        aversion = max(aversion + others[len(norms) :][:curved].sum(), 1e-3)
        # The slope holds each norm's charge on this side of its centre. Crossing the centre changes that.
        self._kinks = [(each.centre, each.costs) for each in feasible.norms if each.costs is not None]
        self._kinks += [
            (each.centre, np.full(len(weights), fee)) for each, fee in zip(norms, others, strict=False)
        ]

        self._risk, self._aversion, self._weights = risk, aversion, weights
        self._rows = rows * np.sqrt(_STIFFNESS * aversion * risk.variances.mean())
        sizes = (weights**2 * risk.variances)[free]
        self._free = free = free[np.argsort(-sizes, kind="stable")[:_MODELLED]]
        self._couplings = couplings = self._hessian(free)
        block = couplings[:, free]
        inverse = np.linalg.inv(block + 1e-9 * np.diag(block.diagonal() + 1e-9))
        self._responses, self._own = inverse @ couplings, 1 / inverse.diagonal()
        whole = aversion * risk.variances + np.vecdot(self._rows.T, self._rows.T)
        self.curvatures = np.maximum(whole - np.einsum("ij,ij->j", couplings, self._responses), 1e-12)
        """The objective's second derivative in each weight."""
        self.curvatures[free] = self._own

    def _hessian(self, assets: Positions) -> Array:
        return self._aversion * self._risk.rows(assets) + self._rows[:, assets].T.dot(self._rows)

    def _best(
        self, assets: Positions, ends: tuple[Array, Array], slopes: Array, curvatures: Array
    ) -> tuple[Array, Array]:
        """About the best step for each of some weights between its `ends`, and its gain."""
        weights = self._weights[assets]
        kinks = [(centre[assets] - weights, fee[assets]) for centre, fee in self._kinks]
        for at, fee in kinks:
            slopes = slopes - fee * np.sign(at)
        steps = slopes / curvatures
        for at, fee in kinks:
            steps = np.minimum(np.maximum(at, steps - fee / curvatures), steps + fee / curvatures)
        steps = np.minimum(np.maximum(steps, ends[0] - weights), ends[1] - weights)
        gains = steps * (slopes - curvatures / 2 * steps)
        for at, fee in kinks:
            gains -= fee * (np.abs(steps - at) - np.abs(at))
        return steps, gains

    def moves(self, pieces: Pieces, choice: Positions, most: int) -> Iterator[tuple[float, Positions]]:
        """The `most` promising changes to a `choice` of pieces, each with its likely gain, best first."""
        is_free = np.zeros(len(choice), bool)
        is_free[self._free] = True
        to, assets = (pieces.lower <= pieces.upper).nonzero()
        lower, upper = pieces.lower[to, assets], pieces.upper[to, assets]
        slopes, curvatures = self._slope[assets], self.curvatures[assets]
        steps, gains = self._best(assets, (lower, upper), slopes, curvatures)
        added, room = (to > 0).astype(int) - (choice[assets] > 0), pieces.most - np.count_nonzero(choice)

        # A pair is a move to another piece, and then the best answer to it by an asset that is not free.
        first = np.flatnonzero((to != choice[assets]) & (added <= room))
        first = first[np.argsort(-gains[first], kind="stable")[:_MODELLED]]
        second = np.flatnonzero(~is_free[assets] & ((to != choice[assets]) | (lower < upper)))
        second = second[np.argsort(-gains[second], kind="stable")[:_PARTNERS]]
        movers, others, loose = assets[first], assets[second], is_free[assets[first]]
        cross, extra = np.empty((len(first), len(second))), np.zeros((len(first), len(second)))
        place = np.argsort(self._free)[np.sort(self._free).searchsorted(movers[loose])]
        responses = self._responses[place][:, others]
        cross[loose] = responses * self._own[place, None]
        extra[loose] = responses * cross[loose]
        held = movers[~loose]
        cross[~loose] = (
            self._hessian(held)[:, others] - self._couplings[:, held].T @ self._responses[:, others]
        )
        slopes = slopes[second] - cross * steps[first, None]
        pairs = self._best(others, (lower[second], upper[second]), slopes, curvatures[second] + extra)[1]
        pairs[(movers[:, None] == others) | (added[first, None] + added[second] > room)] = -np.inf
        table = gains[first, None] + np.column_stack([pairs, np.zeros(len(first))])

        flat = table.ravel()
        top = np.argpartition(-flat, most)[:most] if len(flat) > most else np.arange(len(flat))
        for cell in top[np.argsort(-flat[top], kind="stable")].tolist():
            row, column = divmod(cell, table.shape[1])
            if flat[cell] > -np.inf:
                changed, both = choice.copy(), [first[row], *second[column : column + 1]]
                changed[assets[both]] = to[both]
                yield flat[cell], changed
