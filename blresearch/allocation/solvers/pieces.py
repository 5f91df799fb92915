"""The pieces of each weight's range that discrete limits leave, and a choice of them that is feasible."""

from collections.abc import Iterator

import numpy as np

from blresearch.allocation.solvers.feasible_set import FeasibleSet, OutOfReach
from blresearch.core.arrays import Array, Mask, Positions

_NODES = 2000  # A limit on time would make the answer depend on the machine.


class Pieces:
    """`lower` and `upper` are piece by asset, and cross where a piece is empty.

    Piece 0 is zero, piece 1 is the holding, and the rest are the intervals. A choice gives each asset one.
    """

    def __init__(self, feasible: FeasibleSet) -> None:
        assert feasible.discrete is not None
        self.most, position, trade, held = feasible.discrete
        self.convex, zero = feasible._replace(discrete=None), np.zeros(len(feasible.lower))
        still = np.where((trade > 0) & (np.abs(held) >= position) & (held != 0), held, np.nan)
        ends = [(zero, zero), (zero + still, zero + still)] + [
            (zero + np.maximum(one[0], other[0]), zero + np.minimum(one[1], other[1]))
            for one in _outside(0.0, position)
            for other in _outside(held, trade)
        ]
        lower, upper = np.array(ends).swapaxes(0, 1)
        lower, upper = np.maximum(lower, feasible.lower), np.minimum(upper, feasible.upper)
        # A weight that cannot move, as in a halt, stays whatever its size.
        stuck = (feasible.lower == feasible.upper) & (feasible.lower != 0)
        lower[:, stuck] = np.nan
        lower[1, stuck] = upper[1, stuck] = feasible.lower[stuck]
        real = lower <= upper
        real[1:] &= (lower[1:] != 0) | (upper[1:] != 0)
        self.lower, self.upper = np.where(real, lower, np.inf), np.where(real, upper, -np.inf)
        self.may_close = real[0]
        if not real.any(axis=0).all() or np.count_nonzero(~self.may_close) > self.most:
            raise OutOfReach

    def distances(self, weights: Array) -> Array:
        """Piece by asset: how far the weight is from it."""
        return np.maximum(np.maximum(self.lower - weights, weights - self.upper), 0)

    def of(self, weights: Array) -> Positions:
        """The choice that is nearest to some weights."""
        return self.distances(weights).argmin(axis=0)

    def allow(self, weights: Array) -> bool:
        """Whether the weights meet the discrete limits."""
        return int(np.count_nonzero(weights)) <= self.most and not self.distances(weights).min(axis=0).any()

    def fixing(self, feasible: FeasibleSet, assets: Positions, choice: Positions | int) -> FeasibleSet:
        """A convex set with some `assets` kept to the pieces in `choice`."""
        lower, upper = feasible.lower.copy(), feasible.upper.copy()
        lower[assets], upper[assets] = self.lower[choice, assets], self.upper[choice, assets]
        return feasible._replace(lower=lower, upper=upper)

    def chosen(self, choice: Positions) -> FeasibleSet:
        """The convex set of a choice."""
        return self.fixing(self.convex, np.arange(len(choice)), choice)

    def branches(
        self, feasible: FeasibleSet, kept: Mask, weights: Array, variances: Array
    ) -> Iterator[tuple[FeasibleSet, Mask]]:
        """Parts of a convex set that lack some `weights`, and between them have all of it that is allowed.

        Each comes with the assets that count as held there, which in the whole set are those `kept`.
        """
        if np.count_nonzero(kept | (weights != 0)) > self.most:
            # The largest position goes, or it stays and the next goes, and so on until there is no room.
            sizes, kept = weights**2 * variances * ~kept, kept.copy()
            for asset in np.argsort(-sizes, kind="stable")[: int(self.most) - np.count_nonzero(kept), None]:
                yield self.fixing(feasible, asset, 0), kept.copy()
                kept[asset] = True
            yield self.fixing(feasible, np.flatnonzero(~kept), 0), kept
            return
        asset = (self.distances(weights).min(axis=0) ** 2 * variances).argmax(keepdims=True)
        for piece in np.flatnonzero(self.lower[:, asset] <= self.upper[:, asset]).tolist():
            held = kept.copy()
            held[asset] = piece > 0
            yield self.fixing(feasible, asset, piece), held

    def nearest_feasible(self, weights: Array) -> Positions:
        """A choice near some weights that can meet the linear limits, by a mixed-integer linear program."""
        from scipy import sparse
        from scipy.optimize import Bounds, LinearConstraint, milp

        convex, size = self.convex, len(weights)
        piece, asset = (self.lower <= self.upper).nonzero()
        reach = 2 * max(np.abs(weights).sum(), 1.0)  # It stands in for a missing bound.
        lower, upper = (
            sparse.csr_array((ends[piece, asset].clip(-reach, reach), (asset, np.arange(len(asset)))))
            for ends in (self.lower, self.upper)
        )
        # The variables: whether each piece is chosen, the weights, and their distances from each centre.
        norms = [
            (weights, np.inf),
            *((each.centre, each.limit) for each in convex.norms if each.limit < np.inf),
        ]
        eye, owner = (
            sparse.eye_array(size),
            sparse.csr_array((np.ones(len(asset)), (asset, np.arange(len(asset))))),
        )
        rows = [
            ({0: owner}, 1.0, 1.0),
            ({0: (piece > 0)[None] * 1.0}, 0.0, self.most),
            ({0: -lower, 1: eye}, 0.0, np.inf),
            ({0: -upper, 1: eye}, -np.inf, 0.0),
            ({1: convex.rows}, convex.least, convex.most),
        ]
        for at, (centre, limit) in enumerate(norms, 2):
            rows += [({1: sign * eye, at: eye}, sign * centre, np.inf) for sign in (1, -1)]
            rows.append(({at: np.ones((1, size))}, 0.0, limit))
        widths = [len(asset), *[size] * (1 + len(norms))]
        limits = []
        for blocks, least, most in rows:
            height = next(iter(blocks.values())).shape[0]
            whole = [sparse.csr_array(blocks.get(at, (height, width))) for at, width in enumerate(widths)]
            limits.append(LinearConstraint(sparse.hstack(whole), least, most))
        kind = np.repeat(np.arange(len(widths)), widths)
        found = milp(
            1.0 * (kind == 2),
            integrality=kind == 0,
            bounds=Bounds(np.where(kind == 1, -np.inf, 0), np.inf),
            constraints=limits,
            options={"node_limit": _NODES, "mip_rel_gap": 0.9},
        )
        if found.x is None:
            raise OutOfReach
        choice, taken = np.zeros(size, np.intp), found.x[kind == 0] > 0.5
        choice[asset[taken]] = piece[taken]
        return choice


def _outside(centre: Array | float, gap: Array | float) -> list[tuple[Array, Array]]:
    """The two intervals that are at least `gap` from a centre. With none, one is everything and one empty."""
    below, above = (np.where(gap > 0, end, -np.inf) for end in (centre - gap, centre + gap))
    return [(above, np.array(np.inf)), (np.where(gap > 0, -np.inf, np.inf), below)]
