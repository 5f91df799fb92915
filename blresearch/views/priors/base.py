"""The contract of a benchmark."""

from abc import ABC, abstractmethod
from typing import Annotated, ClassVar

from blresearch.arrays import Array
from blresearch.components import role
from blresearch.context import DecisionContext
from blresearch.data.market import Panel
from blresearch.errors import DataError


class Benchmark(ABC):
    """A rule for weights that sum to 1 over the eligible assets."""

    needs_covariance: ClassVar[bool] = False

    @abstractmethod
    def sizes(self, context: DecisionContext) -> Array:
        """Numbers in proportion to the weights of the eligible assets."""

    def first_row(self, panel: Panel, age: int) -> int:
        """The first bar on which the rule has its data, if assets need `age` returns to be eligible."""
        return 0

    def portfolio(self, context: DecisionContext) -> Array:
        """The weights of the eligible assets."""
        sizes = self.sizes(context)
        total = sizes.sum()
        if not total > 0:
            raise DataError(
                f"{type(self).__name__} puts no weight on the eligible assets. Give some, or start later."
            )
        return sizes / total


AnyBenchmark = Annotated[Benchmark, role(Benchmark, "a benchmark, such as MarketCap() or RiskParity()")]
