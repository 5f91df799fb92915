"""The Black-Litterman update.

Everything is expressed through *pulls*. A source of views with pull u shifts expected returns by Σu and
unconstrained weights by u/δ, so pulls add up, and attribution needs no inverse of Σ. Noise is Ω/τ,
so τ drops out of the mean.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from blresearch.arrays import Array, Positions
from blresearch.risk.covariance import Covariance, DenseCovariance
from blresearch.views.picks import Picks

# Certain views that disagree by less than a hundredth of a basis point differ only by rounding.
_CONTRADICTION = 1e-6
# Fully trusted models leave no uncertainty; this much remains so that a certain view can still move μ.
_LEAST_DOUBT = 1e-8
NEARLY_CERTAIN = 1e-4
"""Below this ω over τp'Σp, views are not averaged: recovering each one's part would divide by its noise."""


class Evidence(NamedTuple):
    """Views with a stated uncertainty."""

    sources: Sequence[int]
    """The source of all the views, or of each one."""
    picks: Picks
    surprise: Array
    """Q − PΠ."""
    noise: Array
    """Ω/τ: a variance per view, from zero to infinity, or a full matrix."""
    disagreement: Array | None = None
    """If it is the average of several sources' views: source by view, each one's gap from it over its Ω/τ."""
    confidence: float | None = None
    """τp'Σp / (τp'Σp + ω), if that is the same for every view."""


class Trust(NamedTuple):
    """A model that moves the prior a given share of the way to its views."""

    source: int
    picks: Picks
    direction: Array
    """Its pull if it were certain: see `certain_pull`."""
    confidence: float


class ContradictionError(ArithmeticError):
    """Certain views cannot all hold. `views` lists (source, row within the source)."""

    def __init__(self, views: list[tuple[int, int]]) -> None:
        super().__init__(views)
        self.views = views


def certain_pull(picks: Picks, surprise: Array) -> Array:
    """P'(PΣP')⁻¹(Q − PΠ), the pull that makes every view hold exactly."""
    return picks.spread(picks.covariance.solve(surprise))


class Update:
    """The prior moved first by the trusted models, then conditioned on the evidence.

    `pulls` has a row for each of `count` sources, `pull` is their sum, and `shift` is μ − Π.
    """

    __slots__ = ("_factor", "_picks", "_risk", "_trusted", "pull", "pulls", "shift")

    def __init__(
        self, risk: Covariance, count: int, trusted: Sequence[Trust], evidence: Sequence[Evidence]
    ) -> None:
        self._risk, self._trusted = risk, trusted
        self._picks: Picks | None = None
        # The multipliers are τ·A⁻¹(Q − PΠ).
        multipliers = self._solve(evidence) if evidence else []
        if len(evidence) == 1 and len(evidence[0].sources) == count and not trusted:
            self.pulls = _pulls(evidence[0], multipliers[0])
            self.pull: Array = evidence[0].picks.spread(multipliers[0])
        else:
            self.pulls = np.zeros((count, len(risk.variances)))
            for source, _, direction, confidence in trusted:
                self.pulls[source] = confidence * direction
            for piece, own in zip(evidence, multipliers, strict=True):
                self.pulls[list(piece.sources)] += self._doubted(_pulls(piece, own).T).T
            self.pull = self.pulls[0] if count == 1 else np.add.reduce(self.pulls)
        self.shift: Array = risk @ self.pull

    def uncertainty(self) -> Array:
        """M/τ, the covariance of the posterior mean."""
        matrix = self._risk.dense().matrix
        if self._trusted:
            matrix = matrix @ self._doubted(np.eye(len(matrix)))
        if self._picks is not None:
            exposure = self._picks.of(matrix)
            matrix = matrix - exposure.T @ self._factor.solve(exposure)
        return (matrix + matrix.T) / 2

    def _doubted(self, values: Array) -> Array:
        """Σ⁻¹(M/τ) times `values`, with M as the trusted models leave it."""
        left = values
        for trust in self._trusted:
            picks = trust.picks
            explained = values if picks.everything else certain_pull(picks, picks.of(self._risk @ values))
            left = left - trust.confidence * (1 - _LEAST_DOUBT) * explained
        return left

    def _solve(self, evidence: Sequence[Evidence]) -> list[Array]:
        """The multipliers of each piece. Models with views on single assets are pooled first."""
        if len(evidence) == 1 or sum(poolable := [_poolable(piece) for piece in evidence]) < 2:
            return self._solve_stacked(evidence)
        members = [piece for piece, pooled in zip(evidence, poolable, strict=True) if pooled]
        others = [piece for piece, pooled in zip(evidence, poolable, strict=True) if not pooled]
        pool = _pool(self._risk, members)
        first, *rest = self._solve_stacked([pool, *others])
        # What is left of the pooled surprise is noise·multiplier; each member is measured against the same.
        reached = pool.picks.spread(pool.surprise - pool.noise * first)
        return [
            (piece.surprise - piece.picks.of(reached)) / piece.noise if pooled else rest.pop(0)
            for piece, pooled in zip(evidence, poolable, strict=True)
        ]

    def _solve_stacked(self, evidence: Sequence[Evidence]) -> list[Array]:
        risk, (_, picks, surprise, noise, _, confidence) = self._risk, evidence[0]
        alone = len(evidence) == 1 and not self._trusted and noise.ndim == 1
        if alone and (confidence or np.add.reduce(noise) < np.inf):
            self._picks, self._factor = picks, picks.covariance.plus_diagonal(noise)
            if not self._factor.singular:
                return [self._factor.solve(surprise)]
        ends = np.cumsum([len(piece.surprise) for piece in evidence])
        noise = np.zeros((ends[-1], ends[-1]))
        for piece, end in zip(evidence, ends, strict=True):
            block = slice(end - len(piece.surprise), end)
            noise[block, block] = piece.noise if piece.noise.ndim == 2 else np.diag(piece.noise)
        heard = np.flatnonzero(np.isfinite(noise.diagonal()))
        multipliers = np.zeros(len(noise))
        self._picks = None
        if len(heard):
            weights = np.vstack([piece.picks.dense() for piece in evidence])[heard]
            exposure = (risk @ weights.T).T
            surprise = np.concatenate([piece.surprise for piece in evidence])[heard]
            for trust in self._trusted:
                surprise -= trust.confidence * exposure @ trust.direction
            self._picks = Picks(risk, weights=weights)
            system = DenseCovariance(exposure @ self._doubted(weights.T) + noise[np.ix_(heard, heard)])
            self._factor = system
            clashing = heard[np.abs(system.cholesky.unreachable(surprise)) > _CONTRADICTION]
            if len(clashing):
                raise ContradictionError(_locate(evidence, clashing))
            multipliers[heard] = self._factor.solve(surprise)
        return np.split(multipliers, ends[:-1])


def _pulls(piece: Evidence, multipliers: Array) -> Array:
    """Source by asset, before any allowance for trusted models."""
    if len(piece.sources) == 1:
        return piece.picks.spread(multipliers)[None]
    if piece.disagreement is None:
        return piece.picks.spread(np.diag(multipliers)).T
    return piece.picks.spread((piece.disagreement + multipliers / len(piece.sources)).T).T


def _poolable(piece: Evidence) -> bool:
    noise, picks = piece.noise, piece.picks
    return (
        picks.weights is None
        and noise.ndim == 1
        and not np.count_nonzero(noise < NEARLY_CERTAIN * picks.variances)
    )


def _pool(risk: Covariance, members: Sequence[Evidence]) -> Evidence:
    """Views on the same asset act as one at their precision-weighted mean: N equations, not K·N."""
    precision, weighted = np.zeros((2, len(risk.variances)))
    for _, picks, surprise, noise, *_ in members:
        precision += picks.spread(1 / noise)
        weighted += picks.spread(surprise / noise)
    picks = Picks(risk, precision.nonzero()[0])
    noise = 1 / picks.of(precision)
    return Evidence(members[0].sources, picks, picks.of(weighted) * noise, noise)


def _locate(evidence: Sequence[Evidence], rows: Positions) -> list[tuple[int, int]]:
    owners = [
        (piece.sources[0], row)
        if len(piece.sources) == 1 or piece.disagreement is not None
        else (piece.sources[row], 0)
        for piece in evidence
        for row in range(len(piece.surprise))
    ]
    return [owners[row] for row in rows]
