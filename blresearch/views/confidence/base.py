"""The contract of a confidence rule."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from typing import Annotated, ClassVar, NamedTuple

from blresearch.arrays import Array
from blresearch.components import role
from blresearch.context import DecisionContext, Trading
from blresearch.risk.covariance import Covariance
from blresearch.views.forecasts.views import ViewSet
from blresearch.views.posterior import Evidence, Trust


class Basis(NamedTuple):
    """What views are weighed against."""

    risk: Covariance
    prior: Array
    tau: float
    risk_aversion: float
    context: DecisionContext | None
    """None outside a study."""


Weigher = Callable[[dict[int, ViewSet], Basis], Sequence[Evidence | Trust]]
"""Takes one date's views by source, and gives them their weight. In a study it is called on every date."""


class Confidence(ABC):
    """A rule that says how much each view counts."""

    learns: ClassVar[bool] = False
    """The rule needs past dates, so a study also walks it through those before `start`."""

    def aligned(self, names: Sequence[str]) -> "Confidence":
        """This rule, with any settings that are labelled by view put in the order of `names`."""
        return self

    @abstractmethod
    def start(self, stated: Sequence[bool], trading: Trading | None) -> Weigher:
        """A weigher with no record yet. `stated` tells, for each source, whether it is a stated `View`."""


AnyConfidence = Annotated[Confidence, role(Confidence, "a confidence rule, such as Idzorek(0.25)")]
