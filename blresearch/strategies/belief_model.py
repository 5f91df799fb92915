"""How an optimising strategy forms its expected returns and covariance on each date."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from types import MappingProxyType
from typing import NamedTuple

from blresearch.context import DecisionContext
from blresearch.core.arrays import Array
from blresearch.strategies.base import Part
from blresearch.views.beliefs import Beliefs
from blresearch.views.forecasts.baskets import Baskets
from blresearch.views.forecasts.views import Views
from blresearch.views.priors.base import BenchmarkRule, Portfolio, PortfolioRule, covering
from blresearch.views.resolve import Resolver, ViewSet, resolve_forecasts

Replaced = Mapping[int, Views | None]
"""By source, views that take the place of its own for one date."""
_NONE_REPLACED: Replaced = MappingProxyType({})


class DateBeliefs(NamedTuple):
    """One date's beliefs, with the assets that they cover and the benchmarks' portfolios."""

    context: DecisionContext
    """Over the eligible assets and the benchmarks' young members."""
    benchmarks: list[Portfolio]
    beliefs: Beliefs


@dataclass(eq=False, repr=False)
class BeliefModel(Part, ABC):
    """Gives a strategy's expected returns and covariance on each date.

    Strategies that differ only in their mandate share one.
    `references` are the benchmarks whose members it must cover, and `models` are its sources of views.
    """

    learns = False
    """It has a track record, so `learn` must see each date before any beliefs are formed on it."""

    references: Sequence[BenchmarkRule]
    models: Sequence[int]

    def __post_init__(self) -> None:
        self._references = [self.run.benchmark(rule) for rule in self.references]

    def benchmarks(self, date: DecisionContext) -> list[Portfolio]:
        """The portfolios of its references on a date."""
        return [date.shared(portfolio, date) for portfolio in self._references]

    def on(self, date: DecisionContext, replaced: Replaced = _NONE_REPLACED) -> DateBeliefs:
        """A date's beliefs. With no views replaced, they are formed once, for all who ask."""
        return self._form(date, replaced) if replaced else date.shared(self._form, date)

    def _form(self, date: DecisionContext, replaced: Replaced = _NONE_REPLACED) -> DateBeliefs:
        benchmarks = self.benchmarks(date)
        context = covering(date, *benchmarks)
        return DateBeliefs(context, benchmarks, self.beliefs(date, context, replaced))

    @abstractmethod
    def beliefs(self, date: DecisionContext, context: DecisionContext, replaced: Replaced) -> Beliefs:
        """The beliefs about the assets of `context`, which is `date` with any young members added."""

    def views(
        self,
        date: DecisionContext,
        context: DecisionContext,
        replaced: Replaced,
        prior: Array,
        about_risk: bool = False,
    ) -> list[ViewSet | None]:
        """Each source's views on the assets of `context`. Stated ones depend on the benchmark and `prior`.

        `about_risk` tells whether views on volatility and correlation can be used.
        """
        run, row = self.run, context.history.row
        found: list[ViewSet | None] = []
        for source, model in enumerate(self.models):
            views = replaced[source] if source in replaced else run.forecasts[model].get(row)
            if views is None:
                found.append(None)
            elif views.statements:
                resolver = Resolver(
                    self.baskets(date, context), context.risk, prior, context, None, about_risk
                )
                found.append(resolver.resolve_all(views, run.names[model]))
            else:
                found.append(
                    resolve_forecasts(views, context, run.names[model])
                    if source in replaced
                    else run.views(context, model)
                )
        return found

    def baskets(self, date: DecisionContext, context: DecisionContext) -> Baskets:
        """The date's `Baskets`, which turn the assets and categories that stated views name into weights."""
        return date.shared(_baskets, date, context, *self._references[-1:])

    def learn(self, date: DecisionContext) -> None:
        """Update the models' track records with a date, which may have no covariance yet."""

    def snapshot(self) -> "BeliefModel":
        """A model with a track record of its own, as this one's stands now."""
        return self


def _baskets(
    date: DecisionContext, context: DecisionContext, benchmark: PortfolioRule | None = None
) -> Baskets:
    held = None if benchmark is None else date.shared(benchmark, date)
    sizes = None if held is None or held.residual is not None else held.over(context.assets)
    return Baskets(context.history.assets, context.assets, sizes, context.history, context.closed_to_views)
