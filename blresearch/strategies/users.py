"""A user's `Policy` as a strategy."""

from collections.abc import Sequence
from typing import Any

import pandas as pd

from blresearch.core.components import component
from blresearch.core.components.users import Adapter, implements, reported_as, stated_warmup
from blresearch.core.errors import EstimationError, within
from blresearch.core.units import check_decimal
from blresearch.market import Panel
from blresearch.market.panel import row_after
from blresearch.strategies.bands import Band, WithinBand
from blresearch.strategies.base import Allocator, Decision, Inputs, Models, RunContext, Strategy
from blresearch.views.priors.users import held_among_members

_MOST_WEIGHT = 10.0  # Ten times wealth in one asset is a weight in percent.


@component
class UsersPolicy(Adapter, Strategy):
    """Calls `own.decide(history, holdings)` on each date."""

    def first_row(self, panel: Panel) -> int:
        return row_after(panel, stated_warmup(self.own, panel.periods_per_year))

    def remembers(self) -> bool:
        return True  # It may keep anything in itself or in history.memo.

    def manifest_entry(self, stated: Sequence[bool]) -> dict[str, Any]:
        return super().manifest_entry(stated) | {"kind": type(self.own).__name__}

    def start(self, run: RunContext, models: Models) -> Allocator:
        with within(self.name, instead_of=_StatedBand.__name__):
            band = _StatedBand(getattr(self.own, "band", None)).band
        return (
            _PolicyAllocator(self) if band is None else WithinBand(_PolicyAllocator(self), band, run.assets)
        )


@component
class _StatedBand:
    """Checks a policy's attribute `band` as the built-in strategies check theirs."""

    band: Band | None


class _PolicyAllocator(Allocator):
    needs_holdings = True

    def __init__(self, settings: UsersPolicy) -> None:
        self._own, self._failed = settings.fresh(), f"Policy {settings.name} failed."

    def decide(self, inputs: Inputs) -> Decision:
        context, holdings = inputs.context, inputs.holdings
        assert holdings is not None
        history = context.history
        with reported_as(EstimationError, self._failed):
            held = pd.Series(holdings.weights, history.assets.index, name="held", copy=True)
            given = self._own.decide(history.sealed(self), held)
            if given is None:
                return Decision(context.members, None)
            targets = history.assets.vector(given, "its targets", 0.0)
            check_decimal("A target weight", targets, _MOST_WEIGHT)
            invested = targets.sum()
            targets[holdings.frozen] = 0.0
            weights = held_among_members(context, targets)
        if len(holdings.frozen):
            weights = holdings.around(context.members, weights, invested)
        return Decision(context.members, weights)


def as_strategy(value: Any) -> Any:
    """A user's policy as a strategy. Anything else comes back as it is."""
    return UsersPolicy(value) if not isinstance(value, Strategy) and implements(value, "decide") else value
