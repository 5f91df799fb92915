"""The exposures known on one date, and the regressions of later returns on them."""

from collections.abc import Sequence
from functools import cached_property

import numpy as np

from blresearch.core.arrays import Array, Mask, Positions
from blresearch.market import History
from blresearch.risk.covariance import FactoredCovariance

MARKET = "market"
_LARGEST_SCORE = 3.0
_WILD = 0.8  # Outliers rule a style if pulling them in leaves less than this share of its deviation.
# Keeps the regression defined when a category is empty or styles repeat each other, and changes no other.
_RIDGE = 1e-9
# A mix of factors whose variance is less than this share of its sampling error's cannot be measured.
_LEAST_SIGNAL = 0.05


class Exposures:
    """The listed assets' exposures to the market, to styles, and to each label of some categories.

    `styles` holds raw values, a row for each of `style_names` and a column for each of the market's assets.
    """

    def __init__(
        self, history: History, styles: Sequence[Array], style_names: Sequence[str], categories: Sequence[str]
    ) -> None:
        self.assets: Positions = np.flatnonzero(history.tradable | (history.age > 0))
        members, labelled = history.tradable[self.assets], [history.latest_category(c) for c in categories]
        self.caps = _shares_of_cap(history, self.assets, members)
        self.names = [MARKET, *style_names]
        self.values = np.zeros((len(self.names) + sum(len(each[1]) for each in labelled), len(self.assets)))
        """Factor by asset."""
        self.values[0] = 1.0
        scores = self.values[1 : len(self.names)]
        for row, raw in zip(scores, styles, strict=True):
            raw.take(self.assets, out=row, mode="clip")
        if len(scores):
            _standardise(scores, members, self.caps)
        self.families = [slice(1, len(self.names))]
        """The rows of the styles, and then those of each category."""
        self.peers = np.zeros(len(self.assets), np.intp)
        """A number for each asset's label in the first category; 0 if it has none."""
        for category, (codes, labels) in zip(categories, labelled, strict=True):
            first, own = len(self.names), codes[self.assets].astype(np.intp)
            known = np.flatnonzero(own >= 0)
            self.values[first + own[known], known] = 1.0
            self.names += [f"{category}: {label}" for label in labels]
            self.peers = own + 1 if len(self.families) == 1 else self.peers
            self.families.append(slice(first, len(self.names)))

    @cached_property
    def _weights(self) -> Array:
        roots = np.sqrt(self.caps)
        return roots / (roots.sum() or 1.0)

    @cached_property
    def _normal(self) -> Array:
        """B'WB, bordered by the conditions that each category's cap-weighted returns sum to zero."""
        count, scaled = len(self.names), self.values * np.sqrt(self._weights)
        normal = np.zeros((count + len(self.families) - 1,) * 2)
        normal[:count, :count] = scaled @ scaled.T
        for row, family in enumerate(self.families[1:], count):
            normal[row, family] = normal[family, row] = self.values[family] @ self.caps
        return normal + np.diag(np.where(np.arange(len(normal)) < count, _RIDGE, -_RIDGE))

    @property
    def measured(self) -> Mask:
        """Which factors some member is exposed to, so that their returns can be measured."""
        return self._normal.diagonal()[: len(self.names)] > 2 * _RIDGE

    def regress(self, returns: Array, observed: Mask | None) -> tuple[Array, Array]:
        """The factors' returns and the assets' residuals, a row for each bar of `returns`.

        The weights are the square roots of the caps. An asset that is not `observed` on a bar stands in the
        regression at the average return, and has no residual.
        """
        if observed is not None:
            average = returns @ self._weights / np.maximum(observed @ self._weights, _RIDGE)
            returns = np.where(observed, returns, average[:, None])
        right = np.zeros((len(self._normal), len(returns)))
        right[: len(self.names)] = self.values @ (returns * self._weights).T
        factors = np.asarray(np.linalg.solve(self._normal, right), float)[: len(self.names)].T
        residuals = returns - factors @ self.values
        return factors, residuals if observed is None else residuals * observed


def factor_returns(risk: FactoredCovariance, returns: Array) -> Array:
    """The regression of the assets' `returns` on the exposures, weighted by 1 / specific variance.

    A mix of factors that barely moves under F, such as the cap-weighted sum of the sectors, is held at zero.
    Otherwise the sectors, whose exposures sum to 1, would take a part of the market's return.
    """
    loadings, (signals, mixes) = risk.loadings, np.linalg.eigh(risk.information)
    signals, mixes = signals[signals > _LEAST_SIGNAL], mixes[:, signals > _LEAST_SIGNAL]
    # With L = BR, the answer is R(L'D⁻¹L)⁻¹L'D⁻¹r. As FB'D⁻¹L = R(L'D⁻¹L), R itself is not needed.
    solved = mixes @ ((returns / risk.specific) @ loadings @ mixes / signals**2)
    return risk.factor_covariance @ ((loadings @ solved / risk.specific) @ risk.exposures)


def _shares_of_cap(history: History, assets: Positions, members: Mask) -> Array:
    """Each member's share of their total cap. Without a cap it counts as the median, or all count alike."""
    caps = np.full(len(assets), np.nan) if history.latest_caps is None else history.latest_caps[assets]
    known = members & (caps > 0)
    if not np.array_equal(known, members):
        caps = np.where(known, caps, np.median(caps[known]) if known.any() else 1.0)
    caps = np.where(members, caps, 0.0)
    return caps / (caps.sum() or 1.0)


def _standardise(values: Array, members: Mask, caps: Array) -> None:
    """Turn each row into scores, in place: among the members, a cap-weighted mean of 0 and a deviation of 1.

    Outliers are first pulled in to three deviations. A missing value becomes 0, the market's own exposure.
    """
    known = np.isfinite(values)
    counted = known & members
    whole, work = counted.all(), values
    if not whole:
        np.copyto(values, 0.0, where=~known)
        work = np.empty_like(values)
    counts = np.maximum(values.shape[1] if whole else np.count_nonzero(counted, axis=1), 1)

    def measure() -> tuple[Array, Array]:
        if not whole:
            np.multiply(values, counted, out=work)
        means = work @ np.ones(work.shape[1]) / counts
        variances = np.vecdot(work, work) / counts - means**2
        return means, np.sqrt(np.where(variances > 1e-12 * means**2, variances, 0.0))  # Less is rounding.

    means, raw = measure()
    values.clip((means - _LARGEST_SCORE * raw)[:, None], (means + _LARGEST_SCORE * raw)[:, None], out=values)
    spread = measure()[1]
    if len(wild := np.flatnonzero(spread < _WILD * raw)):
        for row in wild:
            # The deviation was the outliers' own, so go by the quartiles. A rare flag has none to go by.
            low, middle, high = np.quantile(values[row, counted[row]], [0.25, 0.5, 0.75])
            if reach := _LARGEST_SCORE * (high - low):
                values[row].clip(middle - reach, middle + reach, out=values[row])
        spread = measure()[1]
    centres = work @ caps / np.maximum(caps.sum() if whole else counted @ caps, 1e-12)
    values -= centres[:, None]
    values *= np.divide(1.0, spread, out=np.zeros_like(spread), where=spread > 0)[:, None]
    if not whole:
        values *= known
