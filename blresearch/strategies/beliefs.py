"""How an optimising strategy comes to its beliefs on each date."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import NamedTuple

from blresearch.context import DecisionContext
from blresearch.strategies.run_context import RunContext
from blresearch.views.beliefs import Beliefs
from blresearch.views.priors import BenchmarkRule, Portfolio, covering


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

    def __call__(self, date: DecisionContext) -> Assessment:
        benchmarks = [date.shared(portfolio, date) for portfolio in self._references]
        context = covering(date, *benchmarks)
        return Assessment(context, benchmarks, self.beliefs(date, context))

    @abstractmethod
    def beliefs(self, date: DecisionContext, context: DecisionContext) -> Beliefs:
        """The beliefs about the assets of `context`, which is `date` with any young members added."""

    def learn(self, date: DecisionContext) -> None:  # noqa: B027
        """Take in a date on which there may be no covariance yet."""
