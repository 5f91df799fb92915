"""The same problems for Clarabel's interior-point method: slow, but sure of itself where others are not."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from blresearch.allocation.draws import root_of
from blresearch.allocation.solvers.region import Ellipsoid, Region
from blresearch.arrays import Array
from blresearch.errors import EstimationError


def minimise(
    region: Region,
    linear: Array,
    hessian: Array | None = None,
    toll: float = 0.0,
    ellipsoids: Sequence[Ellipsoid] = (),
    covariance: Array | None = None,
) -> Array | None:
    """The weights that minimise ½w'Hw − q'w + toll × costs, to about 1e-9; None if there are none."""
    import clarabel
    from scipy import sparse

    size, extra = len(linear), len(region.distances)
    # Each distance has a variable for each asset, which is at least |w − centre|.
    weights, *gaps = (
        sparse.eye_array(size, size * (1 + extra), k=size * n, format="csr") for n in range(1 + extra)
    )
    sums = sparse.vstack([weights, sparse.csr_array(region.rows) @ weights], format="csr")
    least, most = np.append(region.lower, region.least), np.append(region.upper, region.most)
    fixed = least == most
    capped, floored = ~fixed & (most < np.inf), ~fixed & (least > -np.inf)
    blocks: list[tuple[Any, Any]] = [(sums[fixed], most[fixed]), (sums[capped], most[capped])]
    blocks.append((-sums[floored], -least[floored]))
    slopes = [-linear]
    for gap, (centre, limit, costs) in zip(gaps, region.distances, strict=True):
        blocks += [(weights - gap, centre), (-weights - gap, -centre)]
        if limit < np.inf:
            blocks.append((sparse.csr_array(np.ones((1, size))) @ gap, [limit]))
        slopes.append(np.zeros(size) if costs is None else toll * costs)
    heights = [len(bound) for _, bound in blocks]
    cones = [clarabel.ZeroConeT(heights[0]), clarabel.NonnegativeConeT(sum(heights[1:]))]
    for centre, limit in ellipsoids:
        assert covariance is not None
        root = np.vstack([np.zeros(size), root_of(covariance)]) / limit
        blocks.append((sparse.csr_array(root) @ weights, np.append(1.0, root[1:] @ centre)))
        cones.append(clarabel.SecondOrderConeT(size + 1))
    curvature = sparse.csr_array((size, size) if hessian is None else np.triu(hessian))

    settings = clarabel.DefaultSettings()
    settings.verbose, settings.max_threads = False, 1
    settings.reduced_tol_gap_abs = settings.reduced_tol_gap_rel = settings.reduced_tol_feas = 1e-8
    problem = (
        sparse.csc_array(weights.T @ curvature @ weights),
        np.concatenate(slopes),
        sparse.vstack([matrix for matrix, _ in blocks], format="csc"),
        np.concatenate([bound for _, bound in blocks]),
    )
    # Pressed for more digits than a problem has, the method can lose those that it had.
    for tolerance in (1e-12, 1e-10, 1e-8):
        settings.tol_gap_abs = settings.tol_gap_rel = settings.tol_feas = tolerance
        solution = clarabel.DefaultSolver(*problem, cones, settings).solve()
        status = str(solution.status).removeprefix("Almost")
        if status in ("Solved", "PrimalInfeasible"):
            return np.array(solution.x[:size]) if status == "Solved" else None
    raise EstimationError(
        f"The optimiser could not finish ({solution.status}). The constraints may leave next to no room, "
        "or the covariance be nearly singular. Loosen the constraints, or use a shrinkage estimator."
    )
