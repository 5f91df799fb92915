"""The Black-Litterman update: μ = Π + τΣP'(τPΣP' + Ω)⁻¹(Q − PΠ).

It is worked out in *tilts*. A source of views with the tilt u moves expected returns by Σu, and the
unconstrained weights by u/δ. Tilts add up, so each source's part is known without inverting Σ. The *noise* of
a view is Ω/τ, which takes τ out of the formula for the mean.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from blresearch.context import Cache
from blresearch.core.arrays import Array, Positions
from blresearch.risk.covariance import Solver
from blresearch.risk.linalg import Cholesky
from blresearch.views.picks import Picks
from blresearch.views.priors.equilibrium import Prior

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
    """Its tilt if it were certain: see `certain_tilt`."""
    confidence: float


class ContradictionError(ArithmeticError):
    """Certain views cannot all hold. `views` lists (source, row within the source)."""

    def __init__(self, views: list[tuple[int, int]]) -> None:
        super().__init__(views)
        self.views = views


def certain_tilt(cache: Cache, picks: Picks, surprise: Array) -> Array:
    """P'(PΣP')⁻¹(Q − PΠ), the tilt that makes every view hold exactly."""
    return picks.spread(cache.shared(_factorised, picks, None).solve(surprise))


def _factorised(picks: Picks, noise: bytes | None) -> Solver:
    """PΣP' plus a diagonal, ready to solve with. The diagonal comes as bytes, to be a key of the cache."""
    return picks.covariance if noise is None else picks.covariance.solver(np.frombuffer(noise))


class Update:
    """The prior moved first by the trusted models, then conditioned on the evidence.

    `tilts` has a row for each of `count` sources, `tilt` is their sum, and `shift` is μ − Π.
    """

    __slots__ = ("_cache", "_risk", "_stages", "evidence", "shift", "tilt", "tilts", "trusted")

    def __init__(
        self, prior: Prior, count: int, trusted: Sequence[Trust], evidence: Sequence[Evidence]
    ) -> None:
        self._risk, self._cache, self.trusted = prior.risk, prior.cache, trusted
        self.evidence = evidence
        self._stages: list[tuple[Picks, Solver]] = []
        multipliers = self._multipliers(evidence) if evidence else []
        if len(evidence) == 1 and len(evidence[0].sources) == count and not trusted:
            self.tilts = _tilts(evidence[0], multipliers[0])
            self.tilt: Array = evidence[0].picks.spread(multipliers[0])
        else:
            self.tilts = np.zeros((count, len(prior.mean)))
            for source, _, direction, confidence in trusted:
                self.tilts[source] = confidence * direction
            for piece, own in zip(evidence, multipliers, strict=True):
                self.tilts[list(piece.sources)] += self._after_trust(_tilts(piece, own).T).T
            self.tilt = self.tilts[0] if count == 1 else np.add.reduce(self.tilts)
        self.shift: Array = prior.risk @ self.tilt

    def uncertainty(self) -> Array:
        """M/τ, the covariance of the posterior mean, as a matrix."""
        matrix = self._risk.dense().matrix
        if self.trusted:
            matrix = matrix @ self._after_trust(np.eye(len(matrix)))
        for picks, system in self._stages:
            exposure = picks.of(matrix)
            matrix = matrix - exposure.T @ system.solve(exposure)
        return (matrix + matrix.T) / 2

    def uncertainty_of(self, weights: Array) -> Array:
        """WMW'/τ, for a few portfolios W, without forming M."""
        return weights @ self._uncertainty_times(weights.T, self._stages)

    def _uncertainty_times(self, values: Array, stages: Sequence[tuple[Picks, Solver]]) -> Array:
        """M/τ times `values`, with M as the trusted models and these stages leave it."""
        if not stages:
            return self._risk @ self._after_trust(values)
        *earlier, (picks, system) = stages
        before = self._uncertainty_times(values, earlier)
        return before - self._uncertainty_times(picks.spread(system.solve(picks.of(before))), earlier)

    def _after_trust(self, values: Array) -> Array:
        """Σ⁻¹(M/τ) times `values`, with M as the trusted models leave it."""
        left = values
        for _, picks, _, confidence in self.trusted:
            explained = (
                values
                if picks.everything
                else certain_tilt(self._cache, picks, picks.of(self._risk @ values))
            )
            left = left - confidence * (1 - _LEAST_DOUBT) * explained
        return left

    def _multipliers(self, evidence: Sequence[Evidence]) -> list[Array]:
        """(PΣP' + Ω/τ)⁻¹(Q − PΠ), piece by piece. Views on single assets are pooled first."""
        first = evidence[0]
        alone = len(evidence) == 1 and not self.trusted and first.noise.ndim == 1
        if alone and (first.confidence or np.add.reduce(first.noise) < np.inf):
            system = self._cache.shared(_factorised, first.picks, first.noise.tobytes())
            if not system.singular:
                self._stages.append((first.picks, system))
                return [system.solve(first.surprise)]
        precisions = [_precision(piece) for piece in evidence]
        members = [
            (piece, each) for piece, each in zip(evidence, precisions, strict=True) if each is not None
        ]
        others = [piece for piece, each in zip(evidence, precisions, strict=True) if each is None]
        if not any(each.any() for _, each in members):
            return self._solve_together(evidence)
        pool = _pooled(Picks(self._risk), members)
        if self.trusted or pool.noise.ndim == 2:
            pooled, *rest = self._solve_together([pool, *others])
        else:
            pooled, *rest = self._solve_in_turn(pool, others)
        # What is left of the pooled surprise is noise·multiplier; each member is measured against the same.
        reached = pool.picks.spread(pool.surprise - _times(pool.noise, pooled))
        return [
            rest.pop(0) if each is None else _times(each, piece.surprise - piece.picks.of(reached))
            for piece, each in zip(evidence, precisions, strict=True)
        ]

    def _solve_in_turn(self, pool: Evidence, others: Sequence[Evidence]) -> list[Array]:
        """Views on single assets, then the few others given those. A factored Σ stays factored."""
        system = self._cache.shared(_factorised, pool.picks, pool.noise.tobytes())
        self._stages.append((pool.picks, system))
        pooled = system.solve(pool.surprise)
        if not others:
            return [pooled]
        rest = self._solve_together(others, pool.picks.spread(pooled))
        tilt = np.add.reduce([piece.picks.spread(own) for piece, own in zip(others, rest, strict=True)])
        return [pooled - system.solve(pool.picks.of(self._risk @ tilt)), *rest]

    def _solve_together(self, evidence: Sequence[Evidence], tilt_so_far: Array | None = None) -> list[Array]:
        """The general case, with an equation for each view, given the trusted models and earlier stages."""
        ends = np.cumsum([len(piece.surprise) for piece in evidence])
        noise = np.zeros((ends[-1], ends[-1]))
        for piece, end in zip(evidence, ends, strict=True):
            block = slice(end - len(piece.surprise), end)
            noise[block, block] = piece.noise if piece.noise.ndim == 2 else np.diag(piece.noise)
        heard = np.flatnonzero(np.isfinite(noise.diagonal()))
        multipliers = np.zeros(len(noise))
        if len(heard):
            weights = np.vstack([piece.picks.dense() for piece in evidence])[heard]
            exposure = (self._risk @ weights.T).T
            surprise = np.concatenate([piece.surprise for piece in evidence])[heard]
            for trust in self.trusted:
                surprise -= trust.confidence * exposure @ trust.direction
            if tilt_so_far is not None:
                surprise -= exposure @ tilt_so_far
            system = Cholesky(self.uncertainty_of(weights) + noise[np.ix_(heard, heard)])
            clashing = heard[np.abs(system.unreachable(surprise)) > _CONTRADICTION]
            if len(clashing):
                raise ContradictionError(_locate(evidence, clashing))
            self._stages.append((Picks(self._risk, weights=weights), system))
            multipliers[heard] = system.solve(surprise)
        return np.split(multipliers, ends[:-1])


def _tilts(piece: Evidence, multipliers: Array) -> Array:
    """Source by asset, before any allowance for trusted models."""
    if len(piece.sources) == 1:
        return piece.picks.spread(multipliers)[None]
    if piece.disagreement is None:
        return piece.picks.spread(np.diag(multipliers)).T
    return piece.picks.spread((piece.disagreement + multipliers / len(piece.sources)).T).T


def _times(matrix: Array, values: Array) -> Array:
    """A full matrix, or a diagonal one given as a vector, times a vector."""
    return matrix * values if matrix.ndim == 1 else matrix @ values


def _precision(piece: Evidence) -> Array | None:
    """The inverse of the noise of views on single assets. None for other views, and for certain ones."""
    noise, picks = piece.noise, piece.picks
    variances = noise if noise.ndim == 1 else noise.diagonal()
    if picks.weights is not None or np.count_nonzero(variances < NEARLY_CERTAIN * picks.variances):
        return None
    if noise.ndim == 1:
        return 1 / noise
    factors = Cholesky(noise)
    return None if factors.singular else factors.solve(np.eye(len(noise)))


def _pooled(assets: Picks, members: Sequence[tuple[Evidence, Array]]) -> Evidence:
    """Views on the same assets act as one set, at their precision-weighted mean."""
    diagonal, weighted = np.zeros((2, len(assets.variances)))
    full = None
    for piece, precision in members:
        weighted += piece.picks.spread(_times(precision, piece.surprise))
        if precision.ndim == 1:
            diagonal += piece.picks.spread(precision)
        else:
            full = piece.picks.spread(piece.picks.spread(precision).T) + (0 if full is None else full)
    picks = assets.only((diagonal if full is None else diagonal + full.diagonal()) > 0)
    if full is None:
        noise = 1 / picks.of(diagonal)
    else:
        noise = Cholesky(picks.of(picks.of(full).T), picks.of(diagonal)).solve(np.eye(len(picks.variances)))
    return Evidence(members[0][0].sources, picks, _times(noise, picks.of(weighted)), noise)


def _locate(evidence: Sequence[Evidence], rows: Positions) -> list[tuple[int, int]]:
    owners = [
        (piece.sources[0], row)
        if len(piece.sources) == 1 or piece.disagreement is not None
        else (piece.sources[row], 0)
        for piece in evidence
        for row in range(len(piece.surprise))
    ]
    return [owners[row] for row in rows]
