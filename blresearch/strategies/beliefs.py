"""How an optimising strategy comes to its beliefs on each date."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import NamedTuple

from blresearch.arrays import Array
from blresearch.context import DecisionContext
from blresearch.strategies.run_context import RunContext
from blresearch.views.beliefs import Beliefs
from blresearch.views.forecasts.baskets import Baskets
from blresearch.views.forecasts.views import ViewSet
from blresearch.views.priors import BenchmarkRule, Portfolio, PortfolioRule, covering
from blresearch.views.resolve import Resolver, StatedSet


class Assessment(NamedTuple):
    """One date, ready to be optimised."""

    context: DecisionContext
    """Over the eligible assets and the benchmarks' young members."""
    benchmarks: list[Portfolio]
    beliefs: Beliefs


class BeliefModel(ABC):
    """Strategies that differ only in their mandate share one, made by `RunContext.part`.

    `references` are the benchmarks whose members it must cover.
    """

    def __init__(self, run: RunContext, references: Sequence[BenchmarkRule]) -> None:
        self.run, self._references = run, [run.benchmark(rule) for rule in references]

    def benchmarks(self, date: DecisionContext) -> list[Portfolio]:
        """The portfolios of its references on a date."""
        return [date.shared(portfolio, date) for portfolio in self._references]

    def __call__(self, date: DecisionContext) -> Assessment:
        benchmarks = self.benchmarks(date)
        context = covering(date, *benchmarks)
        return Assessment(context, benchmarks, self.beliefs(date, context))

    @abstractmethod
    def beliefs(self, date: DecisionContext, context: DecisionContext) -> Beliefs:
        """The beliefs about the assets of `context`, which is `date` with any young members added."""

    def views(
        self, date: DecisionContext, context: DecisionContext, model: int, prior: Array
    ) -> ViewSet | StatedSet | None:
        """A model's views on the assets of `context`. Stated ones depend on the benchmark and the `prior`."""
        views = self.run.forecasts[model].get(context.history.row)
        if views is None:
            return None
        if not views.statements:
            return self.run.views(context, model)
        resolver = Resolver(self.baskets(date, context), context.risk, prior, context)
        return resolver.resolve_all(views, self.run.names[model])

    def baskets(self, date: DecisionContext, context: DecisionContext) -> Baskets:
        """What gives weights to the assets and categories that stated views name."""
        return date.shared(_baskets, date, context, *self._references[-1:])

    def learn(self, date: DecisionContext) -> None:  # noqa: B027
        """Take in a date on which there may be no covariance yet."""


def _baskets(
    date: DecisionContext, context: DecisionContext, benchmark: PortfolioRule | None = None
) -> Baskets:
    sizes = None if benchmark is None else date.shared(benchmark, date).over(context.assets)
    return Baskets(context.history.assets, context.assets, sizes, context.history, context.closed_to_views)
