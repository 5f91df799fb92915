"""The contract of a confidence rule, and the holding periods that a rule which learns must wait for."""

from abc import ABC, abstractmethod
from collections import deque
from collections.abc import Callable, Collection, Sequence
from typing import Annotated, ClassVar, Generic, NamedTuple, TypeVar

from blresearch.context import DecisionContext, Trading
from blresearch.core.arrays import Array
from blresearch.core.components import role
from blresearch.market import History
from blresearch.views.forecasts.views import Views
from blresearch.views.posterior import Evidence, Trust
from blresearch.views.priors.equilibrium import Prior
from blresearch.views.resolve import ViewSet

Weigher = Callable[[dict[int, ViewSet], Prior], Sequence[Evidence | Trust]]
"""Takes one date's views by source, and gives them their weight. In a study it is called on every date."""
T = TypeVar("T")


class EarlyPrior(NamedTuple):
    """What is known of Π without a covariance."""

    risk_aversion: float
    """δ for an equilibrium prior; 0 if the benchmark is cash."""
    forecast: Array | None = None
    """Π over the whole market, if a forecaster gives it; NaN where it does not."""


class Learner(ABC):
    """A weigher that also sees each model's forecasts from its first one, before there is a covariance."""

    cost_multiple: float | None = None
    """After weighing: the share of a trade's cost that one period of the blend must repay, if it has one."""

    @abstractmethod
    def learn(self, forecasts: dict[int, Views], prior: EarlyPrior, context: DecisionContext) -> None:
        """Take in one date's forecasts by source, before they are weighed. `context.assets` may be empty."""

    @abstractmethod
    def __call__(self, sets: dict[int, ViewSet], prior: Prior) -> Sequence[Evidence | Trust]:
        """Weigh one date's views."""


class Confidence(ABC):
    """A rule that says how much each view counts."""

    learns: ClassVar[bool] = False
    """The rule needs past dates, so a study also walks it through those before `start`."""
    spreads_costs: ClassVar[bool] = False
    """Its `Learner` measures how long the blend lasts, so that trading can allow for costs by default."""

    def share(self, tau: float) -> float | None:
        """The confidence that it gives every view, if it weighs each on its own and all alike."""
        return None

    def without(self, names: Collection[str]) -> "Confidence":
        """This rule, for a strategy from which the models with these names have been taken."""
        return self

    @abstractmethod
    def start(self, names: Sequence[str], stated: Sequence[bool], trading: Trading | None) -> Weigher:
        """A weigher with no record yet. For each source, `stated` tells whether a person stated it."""


AnyConfidence = Annotated[Confidence, role(Confidence, "a confidence rule, such as Idzorek(0.25)")]


class Period(NamedTuple):
    """The excess returns of all of the market's assets from one trade to the next."""

    returns: Array
    """Compounded."""
    bars: Array
    """Bar by asset."""


class Periods(Generic[T]):
    """Keeps what was decided on each date until the return that it earned is known.

    A decision earns from its own trade to the next decision's trade, so with a lag its result is not
    yet known at the next decision.
    """

    def __init__(self, lag: int) -> None:
        self._lag = lag
        self._open: deque[tuple[int, T]] = deque()

    def ended(self, context: DecisionContext) -> list[tuple[T, Period]]:
        """Each period that has newly ended, after the record that it was opened with."""
        history, ended = context.history, []
        while self._open:
            stop = (self._open[1][0] if len(self._open) > 1 else history.row) + self._lag
            if stop > history.row:
                break
            row, record = self._open.popleft()
            start = row + self._lag
            ended.append((record, context.shared(_period, history, start, stop)))
        return ended

    def open(self, row: int, record: T) -> None:
        """Start the period of the decision on `row`. Call it for every date, after that date's `ended`."""
        self._open.append((row, record))


def _period(history: History, start: int, stop: int) -> Period:
    bars = history.window(history.row - start)[: stop - start]
    return Period(bars[0] if len(bars) == 1 else history.period_excess(start, stop), bars)
