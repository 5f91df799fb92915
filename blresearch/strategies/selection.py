"""Choosing among strategies without hindsight."""

from collections.abc import Iterable
from typing import Annotated, Literal

import numpy as np
from pydantic import Field

from blresearch.core.arrays import Array, Positions
from blresearch.core.components import component
from blresearch.core.errors import ConfigError, suggestion
from blresearch.core.spans import EXPANDING, Window, to_bars
from blresearch.strategies.bands import Banded
from blresearch.strategies.base import Allocator, Decision, Inputs, Models, RunContext


@component
class BestOf(Banded):
    """Holds the average targets of the `top` strategies by trailing net performance, and pays to switch.

    Until they have a record as long as `lookback`, it holds the average of them all.

    Parameters
    ----------
    among
        The name of one of the study's grids, or a list of grids and strategies.
    lookback
        The span over which performance is measured, or "expanding" for all of it, once there is a year.
    top
        How many strategies it follows at once.
    measure
        "sharpe" or "return", both net of costs.

    Examples
    --------
    >>> import blresearch as bl
    >>> grid = bl.grid("least", bl.MinimumVariance(), {"covariance.window": ["1y", "3y"]})
    >>> study = bl.Study({**grid, "chosen": bl.BestOf("least", lookback="2y")})
    """

    among: str | list[str]
    lookback: Window = "3y"
    top: Annotated[int, Field(ge=1)] = 1
    measure: Literal["sharpe", "return"] = "sharpe"

    def follows(self, names: Iterable[str]) -> list[str]:
        names = list(names)
        chosen: list[str] = []
        for wanted in [self.among] if isinstance(self.among, str) else self.among:
            found = [name for name in names if name == wanted or name.startswith(f"{wanted}[")]
            if not found:
                known = {name.partition("[")[0] for name in names}
                raise ConfigError(
                    f"The study has no strategy or grid {wanted!r}. {suggestion(wanted, known)}"
                )
            chosen += found
        chosen = list(dict.fromkeys(chosen))
        if len(chosen) < self.top:
            raise ConfigError(
                f"BestOf cannot take the top {self.top} of {len(chosen)} strategies. Lower top."
            )
        return chosen

    def start(self, run: RunContext, models: Models) -> Allocator:
        return _Chooser(self, run)


class _Chooser(Allocator):
    needs_risk = False

    def __init__(self, settings: BestOf, run: RunContext) -> None:
        self._settings = settings
        self._names = settings.follows(run.peers)
        self._peers = [run.peers[name] for name in self._names]
        returns = np.column_stack([peer.excess_returns for peer in self._peers])
        # Running totals of (count, sum, sum of squares). Row t + 1 covers the bars through t, and no more.
        self._totals = np.zeros((len(returns) + 1, 3, len(self._peers)))
        known = np.nan_to_num(returns)
        np.cumsum(np.stack([returns == returns, known, known**2], axis=1), axis=0, out=self._totals[1:])
        self._expanding = settings.lookback == EXPANDING
        self._bars = to_bars("1y" if self._expanding else settings.lookback, run.periods_per_year)
        if settings.measure == "sharpe" and self._bars < 2:
            raise ConfigError("A Sharpe ratio needs a lookback of two bars or more.")
        self._decision = -1

    def decide(self, inputs: Inputs) -> Decision:
        context, holdings = inputs.context, inputs.holdings
        self._decision += 1
        alive = np.flatnonzero([len(peer.weights) > self._decision for peer in self._peers])
        if not len(alive):
            return Decision(context.assets, np.zeros(len(context.assets)))
        scores = self._scores(context.history.row, alive)
        chosen = alive if scores is None else alive[np.argsort(-scores, kind="stable")[: self._settings.top]]
        targets = np.mean([self._peers[peer].weights[self._decision] for peer in chosen], axis=0)
        weights = targets[context.assets]
        if holdings is not None and len(holdings.frozen):
            # The chosen strategies hold other amounts of the halted assets than this one does.
            weights = holdings.around(context.assets, weights, targets.sum())
        names = "; ".join(self._names[peer] for peer in chosen)
        return Decision(context.assets, weights, "follows all" if scores is None else f"follows {names}")

    def _scores(self, row: int, alive: Positions) -> Array | None:
        first = 0 if self._expanding else max(row + 1 - self._bars, 0)
        count, total, squares = (self._totals[row + 1] - self._totals[first])[:, alive]
        if count.min() < self._bars:
            return None
        if self._settings.measure == "return":
            return total
        return total / np.sqrt(np.maximum(squares - total**2 / count, 1e-30))
