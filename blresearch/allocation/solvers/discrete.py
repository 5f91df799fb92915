"""Limits that are not convex: on the number of assets held, and on the least position and the least trade.

They cut each weight's range into pieces: zero, the holding, and up to three intervals. With a piece chosen
for each asset the problem is convex again, so any objective, limit and cost is left to the other solvers.

The search starts from the optimum without these limits. It drops the assets that are missed least and rounds
the weights that lie between pieces, half of them at a time. Then it moves one or two assets to other pieces,
in the order that a quadratic model of the objective suggests, until a run of such moves finds nothing better.
The answer meets every limit, but is not proven to be the best.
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
_WORTH_A_MOVE = 1e-2  # Of all that these limits cost.
_MODELLED = 80  # The most weights that the model lets adjust, and the most that it pairs with others.
_ANSWERS = 160
_RESTARTS = 10
_SHORT = 4
_SHARE = 2 / 3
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
        self._seen: set[bytes] = set()

    def run(self, relaxed: Array) -> _Point:
        pieces, trading, start = self._pieces, self._convex.trading, _Point(0.0, relaxed)
        points = [self._rounded(start, self._convex)]
        if trading is not None and 0 < np.count_nonzero(trading.centre) <= pieces.most < np.inf:
            unheld = np.flatnonzero(
                (trading.centre == 0) & pieces.may_close
            )  # Keeping what is held is cheap.
            points.append(self._rounded(start, pieces.fixing(self._convex, unheld, 0)))
        if not any(points):
            points = [self._solve(pieces.chosen(pieces.nearest_feasible(relaxed)), relaxed)]
        if not any(points):
            raise OutOfReach
        bound = self._goal.value(relaxed)
        best = self._improved([each for each in points if each], bound, self._patience)
        # A better answer may be several moves away. Start again with a piece that the best one passes over.
        wanted, tried = pieces.of(relaxed), np.zeros(len(relaxed), bool)
        for _ in range(self._patience // _RESTARTS):
            gaps = (relaxed - best.weights) ** 2 * self._risk.variances * (wanted != pieces.of(best.weights))
            if not (gaps := gaps * ~tried).any():
                break
            tried[asset := gaps.argmax(keepdims=True)] = True
            if point := self._rounded(start, pieces.fixing(self._convex, asset, wanted[asset])):
                other = self._improved([point], bound, self._patience // _SHORT)
                best = other if other.value > best.value + 1e-12 else best
        return best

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

    def _rounded(self, start: _Point, feasible: FeasibleSet) -> _Point | None:
        """From a convex set's optimum, put ever more weights on pieces until all are. None at a dead end."""
        pieces = self._pieces
        point = start if feasible is self._convex else self._solve(feasible, start.weights)
        if point is None:
            return None
        # An asset that is given a piece at the start keeps it.
        may_close = (
            pieces.may_close & (feasible.lower == self._convex.lower) & (feasible.upper == self._convex.upper)
        )
        while not pieces.allow(weights := point.weights):
            model, excess = self._model(point, feasible), np.count_nonzero(weights) - pieces.most
            if excess > 0:
                feasible = pieces.fixing(feasible, np.flatnonzero(weights == 0), 0)
                assets = np.flatnonzero((weights != 0) & may_close)
                choice, many = np.zeros(len(assets), np.intp), int(excess)
            else:
                assets = np.flatnonzero(pieces.distances(weights).min(axis=0))
                choice, many = pieces.of(weights)[assets], len(assets)
            steps = (
                weights[assets].clip(pieces.lower[choice, assets], pieces.upper[choice, assets])
                - weights[assets]
            )
            order = np.argsort(model.curvatures[assets] * steps**2, kind="stable")
            for some in _batches(order, ceil(_SHARE * many)):
                tighter = pieces.fixing(feasible, assets[some], choice[some])
                if found := self._solve(tighter, weights):
                    point, feasible = found, tighter
                    break
            else:
                return None
        return point

    def _improved(self, starts: list[_Point], bound: float, patience: int) -> _Point:
        """Try the most promising move from any point so far. Going through worse points escapes a trap."""
        pieces, best, order = self._pieces, max(starts, key=lambda point: point.value), count()
        queue: list[tuple[float, int, Positions, _Point, Iterator[tuple[float, Positions]]]] = []
        seen = self._seen
        starts = [each for each in starts if pieces.of(each.weights).tobytes() not in seen]
        seen |= {pieces.of(point.weights).tobytes() for point in starts}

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
        while queue and failed < patience and tried < _MOST_MOVES * patience:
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


def _batches(order: Positions, size: int) -> Iterator[Positions]:
    """Ever fewer of the first, and then each of the next few alone."""
    while size > 1:
        yield order[:size]
        size //= 2
    yield from order[:4, None]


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
        return self._aversion * self._risk.rows(assets) + self._rows[:, assets].T @ self._rows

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
        second = second[np.argsort(-gains[second], kind="stable")[:_ANSWERS]]
        movers, others, loose = assets[first], assets[second], is_free[assets[first]]
        cross, extra = np.empty((len(first), len(second))), np.zeros((len(first), len(second)))
        place = np.argsort(self._free)[np.sort(self._free).searchsorted(movers[loose])]
        responses = self._responses[place][:, others]
        cross[loose] = responses * self._own[place, None]
        extra[loose] = responses * cross[loose]
        held = movers[~loose]
        cross[~loose] = (self._hessian(held) - self._couplings[:, held].T @ self._responses)[:, others]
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
