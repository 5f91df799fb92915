"""A factor model walked through time: the running sums of its regressions, and the covariance they give."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from blresearch.core.arrays import Array, Mask, Positions
from blresearch.market import History
from blresearch.market.clocks import redundancy
from blresearch.risk.base import WHY_CONSTANT, RiskWalk, without_constant
from blresearch.risk.covariance import FactoredCovariance
from blresearch.risk.factors.exposures import Exposures
from blresearch.risk.linalg import positive_eigenpairs
from blresearch.risk.sampling import recent_returns
from blresearch.risk.spiked import spike_shares

# What an asset's or a factor's peers say about its variance counts as this many bars of its own.
_PEER_BARS = 10.0
# Components that are tracked beyond those in use, so that one that is gaining strength is not lost.
_SPARE_COMPONENTS = 10
_YOUNG = 0.15  # Statistical exposures are halved for an asset that has about this share of the history.
_LEAST_SPECIFIC_SHARE = 0.05  # Of an asset's residual variance, after the statistical factors.
_NO_COMPONENT = 1e-12  # Of the variance of all components. Less is rounding.
_BY_ASSET = ("squares", "asset_bars", "components")
_LEAST_VARIANCE = 1e-6  # A specific volatility of 0.1% a year keeps every solve well conditioned.


@dataclass(frozen=True, eq=False)
class Sums:
    """All that a factor model keeps of the past. The newest bar has weight 1, and no mean is removed."""

    assets: Positions
    names: list[str]
    total: float
    """The weight of all bars."""
    total_squared: float
    """The sum of their squared weights."""
    products: Array
    """Factor by factor: the sums of the products of their returns."""
    factor_bars: Array
    """For each factor, the weight of the bars on which it was measured."""
    squares: Array
    """For each asset, the sum of its squared residuals."""
    asset_bars: Array
    """For each asset, the weight of the bars on which it had a residual."""
    components: Array
    """Component by asset: the residuals' part that moves with the market, then their principal components."""
    factor_components: Array
    """Component by factor: the same combinations of bars, applied to the factor returns."""

    @classmethod
    def empty(cls) -> "Sums":
        """The sums of no bars."""
        none, nothing = np.empty(0), np.empty((0, 0))
        return cls(np.empty(0, np.intp), [], 0.0, 0.0, nothing, none, none, none, nothing, nothing)

    def after(
        self, exposures: Exposures, returns: Array, observed: Mask | None, decay: float, statistical: int
    ) -> "Sums":
        """These sums with more bars, whose `returns` followed `exposures`."""
        old = self.over(exposures)
        fade, weights = decay ** len(returns), decay ** np.arange(len(returns) - 1.0, -1.0, -1.0)
        factors, residuals = exposures.regress(returns, observed)
        factors *= np.sqrt(weights)[:, None]
        residuals *= np.sqrt(weights)[:, None]
        new = replace(
            old,
            total=fade * old.total + weights.sum(),
            total_squared=fade**2 * old.total_squared + weights @ weights,
            products=fade * old.products + factors.T @ factors,
            factor_bars=fade * old.factor_bars + weights.sum() * exposures.measured,
            squares=fade * old.squares + np.einsum("ti,ti->i", residuals, residuals),
            asset_bars=fade * old.asset_bars + (weights.sum() if observed is None else weights @ observed),
        )
        # Incremental principal components (Brand, 2002): the old components stand for the old bars.
        rows = np.concatenate([np.sqrt(fade) * old.components, residuals])
        factor_rows = np.concatenate([np.sqrt(fade) * old.factor_components, factors])
        variances = _shrunk(new.squares, new.asset_bars, exposures.peers)
        count = 1 + (statistical and statistical + _SPARE_COMPONENTS)
        turn = _rotation(rows * (variances + 1e-300) ** -0.5, exposures.caps > 0, factor_rows[:, 0], count)
        return replace(new, components=turn @ rows, factor_components=turn @ factor_rows)

    def covariance(
        self, exposures: Exposures, assets: Positions, statistical: int, history: History
    ) -> FactoredCovariance:
        """The annual covariance of some of the assets of today's `exposures`."""
        sums, total, periods_per_year = self.over(exposures), max(self.total, 1.0), history.periods_per_year
        residual = _shrunk(sums.squares, sums.asset_bars, exposures.peers)
        count, used = len(sums.names), min(statistical, len(sums.components) - 1, len(sums.assets) // 2)

        # Each component is a factor of unit variance, and may be correlated with the named factors.
        stretch = (1 + _YOUNG) / (sums.asset_bars / total + _YOUNG) / np.sqrt(total)
        loadings = sums.components[: 1 + used] * stretch
        effective_bars = self.total**2 / self.total_squared / redundancy(history.overlap)
        loadings *= _reliability(loadings, residual, sums.asset_bars, effective_bars)[:, None]
        explained = np.einsum("ki,ki->i", loadings, loadings)
        most = (1 - _LEAST_SPECIFIC_SHARE) * residual
        loadings *= np.sqrt(np.divide(most, explained, out=np.ones(len(most)), where=explained > most))
        specific = np.maximum(periods_per_year * (residual - np.minimum(explained, most)), _LEAST_VARIANCE)

        factors = np.zeros((count + statistical,) * 2)
        factors[:count, :count], scales = sums._factor_covariance(exposures.families)
        values = np.empty((count + statistical, len(most)))
        values[:count], values[count + used :] = exposures.values, 0.0
        # The first component is the market itself, which turns the exposures of 1 into betas.
        values[0] += loadings[0] / np.sqrt(factors[0, 0] + 1e-300)
        # Stated like a style's, the other exposures have a root mean square of 1.
        own, sizes = slice(count, count + used), np.sqrt(np.vecdot(loadings[1:], loadings[1:]) / len(most))
        values[own] = loadings[1:] / (sizes[:, None] + 1e-300)
        cross = sums.factor_components[1 : 1 + used] * scales * sizes[:, None]
        factors[own, :count], factors[:count, own], factors[own, own] = cross, cross.T, np.diag(sizes**2)

        if len(assets) < len(most):
            chosen = exposures.assets.searchsorted(assets)
            values, specific = values.take(chosen, axis=1), specific[chosen]
        names = [*sums.names, *statistical_names(statistical)]
        return FactoredCovariance(values.T, periods_per_year * factors, specific, names)

    def _factor_covariance(self, families: list[slice]) -> tuple[Array, Array]:
        """Per bar, and the scale that was applied to each factor's returns.

        A factor that began late, such as a new sector, takes its family's variance for some missing bars.
        """
        borrowed = np.minimum(self.total - self.factor_bars, _PEER_BARS).clip(min=0.0)
        bars, typical = np.maximum(self.factor_bars + borrowed, 1.0), np.zeros(len(self.names))
        for family in families:
            typical[family] = self.products.diagonal()[family].sum() / max(
                self.factor_bars[family].sum(), 1.0
            )
        scales = bars**-0.5
        return self.products * np.outer(scales, scales) + np.diag(typical * borrowed / bars), scales

    def forgetting(self, assets: Mask) -> "Sums":
        """These sums without the past of some of their assets."""
        return replace(self, **{name: getattr(self, name) * ~assets for name in _BY_ASSET})

    def over(self, exposures: Exposures) -> "Sums":
        """These sums for the assets and factors of `exposures`. Those that are new start from nothing."""
        assets, names = exposures.assets, exposures.names
        changes: dict[str, Any] = {}
        if assets is not self.assets and not np.array_equal(assets, self.assets):
            source = self.assets.searchsorted(assets)
            source[np.append(self.assets, -1)[source] != assets] = -1
            changes = {name: _moved(getattr(self, name), source) for name in _BY_ASSET}
        if names != self.names:
            places = {name: place for place, name in enumerate(self.names)}
            source = np.array([places.get(name, -1) for name in names])
            changes |= {
                "products": _moved(_moved(self.products, source).T, source),
                "factor_bars": _moved(self.factor_bars, source),
                "factor_components": _moved(self.factor_components, source),
            }
        return replace(self, assets=assets, names=names, **changes) if changes else self


class FactorWalk(RiskWalk):
    """Regresses each month's bars on the exposures of the month's eve, and keeps only their sums.

    The months are those of the calendar, from the market's first. So an estimate does not depend on which
    dates were asked for before it, and a month costs the same however long the history is.
    """

    why_uncovered = WHY_CONSTANT

    def __init__(
        self, exposures_on: Callable[[History, int], Exposures], statistical: int, window: int, halflife: int
    ) -> None:
        self._exposures_on, self._statistical = exposures_on, statistical
        self._window, self._decay = window, 0.5 ** (1 / halflife)
        self._eve: tuple[int, Sums, Exposures] | None = None
        """The row that ended the last whole month, with the sums through it and its exposures."""
        self._latest: tuple[int, Sums, Exposures] | None = None
        self._overlap = 1

    def covered(self, history: History, candidates: Positions) -> Positions:
        return without_constant(history, candidates, self._window)

    def covariance(self, history: History, assets: Positions) -> FactoredCovariance:
        if self._eve is None or self._overlap != history.overlap:  # Earlier bars were staggered too.
            self._overlap = history.overlap
            self._eve = self._latest = (0, Sums.empty(), self._exposures_on(history, 0))
        start = self._eve[0] + 1
        months = history.recent(history.row + 1 - start)[0].astype("datetime64[M]")
        for row in (start + np.flatnonzero(months[1:] != months[:-1])).tolist():
            self._eve = self._on(history, row)
        _, sums, exposures = self._on(history, history.row)
        return sums.covariance(exposures, assets, self._statistical, history)

    def _on(self, history: History, row: int) -> tuple[int, Sums, Exposures]:
        """The sums and the exposures on a row of the month after `_eve`."""
        assert self._eve is not None and self._latest is not None
        if self._latest[0] != row:
            (eve, sums, exposures), then = self._eve, history.at(row)
            returns, observed = recent_returns(then, row - eve, self._overlap), then.recent(row - eve)[2]
            if len(exposures.assets) < len(history.assets):
                returns, observed = returns.take(exposures.assets, 1), observed.take(exposures.assets, 1)
            # An asset whose history has begun again since the eve, as after padding, is a new listing.
            ages = then.age[exposures.assets]
            if (anew := (ages < row - eve) & then.tradable[exposures.assets]).any():
                observed = observed & ~(anew & (np.arange(row - eve, 0, -1)[:, None] > ages))
                sums = sums.over(exposures).forgetting(anew)
            if exposures.caps.any():
                gaps = None if observed.all() else observed
                sums = sums.after(exposures, returns, gaps, self._decay, self._statistical)
            exposures = self._exposures_on(history, row)
            self._latest = (row, sums.over(exposures), exposures)
        return self._latest


def statistical_names(count: int) -> list[str]:
    """The names of the statistical factors."""
    return [f"statistical {number}" for number in range(1, count + 1)]


def _rotation(rows: Array, members: Mask, market: Array, count: int) -> Array:
    """Up to `count` orthonormal combinations of `rows` of returns by asset, given their `market` returns.

    The first holds all of the market's return, and the others as much as they can of the members' other
    returns, in order. Then come those of the halted assets and other non-members, whose past would otherwise
    be kept or dropped as rounding falls. Combinations that would hold nothing are zeros.
    """
    turn, found = np.zeros((min(count, len(rows)), len(rows))), 1
    turn[0] = market / (np.sqrt(market @ market) or 1.0)
    for block in [rows] if members.all() else [rows[:, members], rows[:, ~members]]:
        if found < len(turn) and block.size:
            rest = block - turn[:found].T @ (turn[:found] @ block)
            leading = _left_singular_vectors(rest, _NO_COMPONENT * np.vdot(block, block))[: len(turn) - found]
            turn[found : found + len(leading)] = leading
            found += len(leading)
    turn[1:][turn.diagonal()[1:] < 0] *= -1  # Each component keeps the sign that it had.
    return turn


def _left_singular_vectors(matrix: Array, least: float) -> Array:
    """Those whose squared singular value is above `least`, as rows, from the largest down."""
    wide = len(matrix) <= matrix.shape[1]
    values, vectors = positive_eigenpairs(matrix @ matrix.T if wide else matrix.T @ matrix)
    values, vectors = values[values > least][::-1], vectors[values > least][::-1]
    return vectors if wide else vectors @ matrix.T / np.sqrt(values)[:, None]


def _reliability(loadings: Array, residual: Array, asset_bars: Array, bars: float) -> Array:
    """The share of each row of loadings to keep, as the rest is the sampling error of so many `bars`.

    The first row holds regression slopes, which are shrunk as by James and Stein. For the principal
    components it is the optimal shrinkage of a spiked covariance (Donoho, Gavish and Johnstone, 2018).
    """
    size = int(np.count_nonzero(asset_bars)) or 1
    strengths, ratio = np.square(loadings) @ (1 / (residual + 1e-300)), size / bars
    noise = max(1 - strengths.sum() / size, _LEAST_SPECIFIC_SHARE) / max(1 - len(loadings) / bars, 0.5)
    strengths = np.maximum(strengths / noise, 1e-300)
    kept = np.sqrt(spike_shares(strengths, ratio))
    kept[0] = max(1 - ratio / strengths[0], 0.0)
    return kept


def _moved(values: Array, source: Positions) -> Array:
    """The columns `source` of `values`, and zeros where it is -1."""
    moved = values.take(source, axis=-1) if values.shape[-1] else np.empty((*values.shape[:-1], len(source)))
    moved[..., source < 0] = 0.0
    return moved


def _shrunk(squares: Array, bars: Array, peers: Positions) -> Array:
    """Each asset's residual variance per bar, shrunk towards its peers', and theirs towards all assets'."""
    overall, usual_bars = squares.sum() / max(bars.sum(), 1.0), bars.max(initial=1.0) or 1.0
    groups = (np.bincount(peers, squares) + usual_bars * overall) / (np.bincount(peers, bars) + usual_bars)
    return (squares + _PEER_BARS * groups[peers]) / (bars + _PEER_BARS)
