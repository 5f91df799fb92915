"""`Index`: a benchmark that is known by its returns alone.

Its excess return is split into b'r + e, where e is uncorrelated with the assets. So Σb is each asset's
covariance with it, and the tracking variance of weights w is (w − b)'Σ(w − b) + var(e). All that works on a
benchmark's weights then works on b.

To shrink an index's correlations like an asset's would be wrong: it is nearly a sum of the assets, and even
its own weights would then seem to miss it by several percent. So b starts as the mix of equal and cap weights
that best explains the index. Each step adds a direction to the mix: Σ⁻¹ times the covariances that are still
unexplained, as in preconditioned conjugate gradients. Under the sample covariance, one step is least squares.
Under a shrunk one, stopping early regularises the fit, so the steps number the bars over the assets.
"""

from dataclasses import field
from typing import ClassVar

import numpy as np

from blresearch.allocation.problem import IndexResidual
from blresearch.context import DecisionContext
from blresearch.core.arrays import Array
from blresearch.core.components import component
from blresearch.core.errors import ConfigError, DataError
from blresearch.core.spans import to_bars
from blresearch.io import TableInput
from blresearch.io.file import kept_until_changed
from blresearch.market import Panel
from blresearch.market.references import IndexSeries
from blresearch.views.priors.base import BenchmarkRule, Portfolio

_FEWEST_BARS = 24
_MOST_STEPS = 8


@component
class Index(BenchmarkRule):
    """An index whose weights are unknown, or a liability, as a prior or a benchmark. It cannot be held.

    As a prior it gives Π = δ·cov(r, index), so with no views a strategy tracks it as closely as its mandate
    allows. Limits on tracking error count the part of it that no portfolio can follow. Realised figures are
    against its own returns. It needs a year of them, and at least 24, before the first decision.

    Parameters
    ----------
    returns
        Its total returns or levels, in the market's currency and at least as fine as the bars: a Series, a
        path or a `File`.
    name
        Its label in the results. By default, the name of the series or the file.

    Examples
    --------
    >>> import blresearch as bl
    >>> market = bl.Simulated(assets=5, years=4).load()
    >>> index = bl.Index(market.returns.mean(axis=1), name="Peers")
    >>> strategy = bl.BlackLitterman(prior=index, constraints=bl.Constraints(max_tracking_error=0.02))
    >>> bl.Study({"bl": strategy}).run(market).summary().benchmark.tolist()
    ['Peers']
    """

    needs_covariance: ClassVar[bool] = True
    returns: TableInput
    name: str | None = field(default=None, kw_only=True)

    @property
    def _series(self) -> IndexSeries:
        return kept_until_changed(self, [self.returns], lambda: IndexSeries.read(self.returns))

    @property
    def label(self) -> str:
        return self.name or self._series.name

    def own_returns(self, panel: Panel) -> Array:
        return self._series.since_its_start(panel.dates, panel.periods_per_year, panel.first_return)

    def first_row(self, panel: Panel) -> int:
        known = np.flatnonzero(np.isfinite(self.own_returns(panel)))
        needed = max(to_bars("1y", panel.periods_per_year), _FEWEST_BARS)
        if len(known) < needed:
            raise DataError(
                f"The index {self.label!r} has {len(known)} returns on the market's bars, and its "
                f"covariances need {needed}. Give a longer series."
            )
        return int(known[needed - 1])

    def portfolio(self, context: DecisionContext) -> Portfolio:
        history, window = context.history, context.window
        returns = history.prepared(self, self.own_returns)
        index = (returns[: history.row + 1] - history.past.cash)[-window.count :]
        known = np.isfinite(index)
        chances = window.weights[known] / window.weights[known].sum()
        index, assets = (
            np.sqrt(chances) * (each - chances @ each).T for each in (index[known], window.data[known])
        )
        directions = [np.ones(len(assets))]
        if history.latest_caps is not None:
            caps = np.nan_to_num(history.latest_caps[context.assets])
            directions.append(caps / (caps.mean() or 1.0))
        weights, left = _fit(directions, assets, index)
        for _ in range(np.clip(len(index) // len(assets), 1, _MOST_STEPS)):
            directions.append(context.risk.solve(history.periods_per_year * assets @ left))
            weights, left = _fit(directions, assets, index)
        variance = history.periods_per_year * float(left @ left / (1 - chances @ chances))
        return Portfolio(context.assets, weights, 1.0, IndexResidual(variance, returns))


def check_can_be_held(benchmark: object) -> None:
    """Refuse an index where a portfolio is needed."""
    if isinstance(benchmark, Index):
        raise ConfigError(
            "an Index has no weights to hold. BlackLitterman(prior=Index(...)) with no views tracks it, and "
            "Study(benchmark=...) measures every strategy against it."
        )


def _fit(portfolios: list[Array], assets: Array, index: Array) -> tuple[Array, Array]:
    """The mix of `portfolios` that fits `index` by least squares, and what is left. `assets` are rows."""
    weights = np.linalg.lstsq((portfolios @ assets).T, index)[0] @ np.array(portfolios)
    return weights, index - weights @ assets
