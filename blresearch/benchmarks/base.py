"""The contract of a benchmark."""

from abc import ABC, abstractmethod
from typing import Annotated, ClassVar

from blresearch.components import role
from blresearch.errors import DataError
from blresearch.market import Moment, Panel
from blresearch.numerics import Array


class Benchmark(ABC):
    """A rule for weights that sum to 1 over the eligible assets."""

    needs_covariance: ClassVar[bool] = False

    @abstractmethod
    def sizes(self, moment: Moment) -> Array:
        """Numbers in proportion to the weights of the eligible assets."""

    def first_row(self, panel: Panel, age: int) -> int:
        """The first bar on which the rule has its data, if assets need `age` returns to be eligible."""
        return 0

    def portfolio(self, moment: Moment) -> Array:
        """The weights of the eligible assets."""
        sizes = self.sizes(moment)
        total = sizes.sum()
        if not total > 0:
            raise DataError(
                f"{type(self).__name__} puts no weight on the eligible assets. Give some, or start later."
            )
        return sizes / total


AnyBenchmark = Annotated[Benchmark, role(Benchmark, "a benchmark, such as MarketCap() or RiskParity()")]
