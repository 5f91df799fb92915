"""Michaud's resampling, around any optimising strategy."""

from collections.abc import Sequence
from dataclasses import field
from typing import Annotated, Any

from blresearch.allocation import Resampler
from blresearch.allocation.resampling import Draws, Seed
from blresearch.core.arrays import Array
from blresearch.core.components import component, role
from blresearch.core.components.grids import replace
from blresearch.core.errors import ConfigError
from blresearch.core.spans import Span, to_bars
from blresearch.market import Panel
from blresearch.protocols import Forecaster
from blresearch.risk import CovarianceModel
from blresearch.strategies.bands import Banded
from blresearch.strategies.base import Allocator, Decision, Inputs, Models, RunContext, Strategy
from blresearch.strategies.optimized import Optimized
from blresearch.strategies.plug_in import MeanVariance
from blresearch.strategies.solver import OptimizingAllocator
from blresearch.views.forecasts.base import ForecastModel
from blresearch.views.priors.base import BenchmarkRule

_Optimizing = Annotated[Optimized, role(Optimized, "MeanVariance(), BlackLitterman() or MinimumVariance()")]


@component
class Resampled(Banded):
    """The average of `strategy`'s portfolios over `draws` estimates of its mean and covariance.

    Each draw is what a normal history would give if the strategy's own estimates were true. Under a factor
    model the exposures are taken as known, and the factors' covariance and the specific variances are drawn.

    Parameters
    ----------
    strategy
        The optimising strategy to resample.
    draws
        How many portfolios are averaged.
    seed
        Seeds the draws, together with each date.
    history
        The length of each simulated history, as bars or a span. By default it is the covariance's window. A
        longer one means more trust in the estimates.
    draw_covariance
        False draws only the means, which is the default under a limit on risk.

    References
    ----------
    Michaud (1998), "Efficient Asset Management".

    Examples
    --------
    >>> import blresearch as bl
    >>> strategy = bl.Resampled(bl.MeanVariance(), draws=100)
    """

    strategy: _Optimizing = field(default_factory=MeanVariance)
    draws: Draws = 200
    seed: Seed = 0
    history: Span | None = None
    draw_covariance: bool | None = None

    def __post_init__(self) -> None:
        if self.strategy.band is not None:
            raise ConfigError("give band to Resampled itself, as the average is what is traded.")

    def estimator(self) -> CovarianceModel:
        return self.strategy.estimator()

    def forecasters(self) -> dict[str, tuple[Forecaster, ...]]:
        return self.strategy.forecasters()

    def benchmarks(self) -> list[BenchmarkRule]:
        return self.strategy.benchmarks()

    def with_models(self, models: Sequence[ForecastModel]) -> Strategy:
        return replace(self, {"strategy": self.strategy.with_models(models)})

    def optimizing(self) -> Strategy:
        return self.strategy

    def has_prior(self) -> bool:
        return self.strategy.has_prior()

    def preferred_risk_aversion(self) -> float | None:
        return self.strategy.preferred_risk_aversion()

    def remembers(self) -> bool:
        return self.strategy.remembers()

    def manifest_entry(self, stated: Sequence[bool]) -> dict[str, Any]:
        return self.strategy.manifest_entry(stated) | {"kind": type(self).__name__}

    def first_row(self, panel: Panel) -> int:
        if self.history is None:  # The draws stand for a history as long as the window.
            return self.strategy.first_row_with_window(panel)
        return self.strategy.first_row(panel)

    def learns(self) -> bool:
        return self.strategy.learns()

    def start(self, run: RunContext, models: Models) -> Allocator:
        return _Averaged(self, run, models)


class _Averaged(Allocator):
    wrapped: OptimizingAllocator

    def __init__(self, settings: Resampled, run: RunContext, models: Models) -> None:
        solver = settings.strategy.start(run, models)
        self._resampler = Resampler(solver.optimizer, run.assets, settings.draws, settings.draw_covariance)
        self.wrapped, self._seed, self.needs_holdings = solver, settings.seed, solver.needs_holdings
        self._bars = None if settings.history is None else to_bars(settings.history, run.periods_per_year)
        if self._bars is not None and self._bars < 2:
            raise ConfigError("Resampled: history must be 2 bars or more. Lengthen it.")

    def decide(self, inputs: Inputs) -> Decision:
        context, history = inputs.context, inputs.context.history
        # Seeded by the date, so a decision does not depend on where the data starts or ends.
        seed = (self._seed, history.date.toordinal())
        self._resampler.prepare(seed, self._bars or len(context.window.data), history.periods_per_year)
        return self.wrapped.decide(inputs, self._resampler.solve)

    def unlimited_targets(self, decision: Decision) -> Array | None:
        return self.wrapped.unlimited_targets_with(self._resampler.solve, decision)
