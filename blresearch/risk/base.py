"""The contract between a built-in risk model and the backtest."""

from abc import ABC, abstractmethod
from typing import ClassVar, Self

from blresearch.arrays import Positions
from blresearch.data.market import History, Panel
from blresearch.risk.covariance import Covariance
from blresearch.risk.moments import Moments
from blresearch.risk.young import padded_window
from blresearch.spans import default_window


class RiskWalk(ABC):
    """A risk model at work in one run. It sees dates in order, and may carry sums from one to the next.

    On each date `covered` comes first. The others are called at most once, and only if they are needed.
    """

    why_uncovered: ClassVar[str] = "The risk model gives it no risk."
    """What users are told about an asset that `covered` leaves out."""

    def covered(self, history: History, candidates: Positions) -> Positions:
        """Those of the members that have `shortest` returns to which it can give a risk today."""
        return candidates

    @abstractmethod
    def covariance(self, history: History, assets: Positions) -> Covariance:
        """The annualised covariance of the covered `assets`."""

    def window(self, history: History, assets: Positions) -> Moments:
        """The recent excess returns of `assets`, for plug-in means and for scenarios.

        Here, the default window, in which a young asset's missing rows hold the average of the others.
        """
        longest = history.bars(default_window(history.periods_per_year))
        return padded_window(history, assets, max(min(int(history.age[assets].max()), longest), 1))


class CovarianceModel(ABC):
    """The settings of a risk model: what a strategy takes as `covariance=`."""

    dense: ClassVar[bool] = True
    """Whether it gives matrices, whose memory limits how many strategies run together."""

    @abstractmethod
    def start(self, periods_per_year: float) -> RiskWalk:
        """A walk that has seen no date."""

    def shortest(self, periods_per_year: float) -> int:
        """The number of returns that an asset needs to be eligible."""
        return 0

    def has_window(self, periods_per_year: float) -> bool:
        """Whether it waits for a window of returns before its first estimate. A vendor's model does not."""
        return self.shortest(periods_per_year) > 0

    def first_row(self, panel: Panel) -> int:
        """The first bar on which the model has its own history and dated inputs."""
        return 0

    def keeps_state(self) -> bool:
        """Whether its estimate may depend on the dates on which it was called before."""
        return False

    def resolved(self, periods_per_year: float) -> Self:
        """These settings with the defaults filled in, so that equal models are seen to be equal."""
        return self
