"""A user's `Policy` as a strategy."""

from collections.abc import Sequence
from typing import Any, ClassVar, TypeVar

import pandas as pd

from blresearch.adapter import Adapter, implements
from blresearch.core.components import component
from blresearch.core.errors import within
from blresearch.core.units import check_decimal
from blresearch.strategies.bands import Band, WithinBand
from blresearch.strategies.base import Allocator, Decision, Inputs, Models, RunContext, Strategy
from blresearch.views.priors.base import held_among_members

T = TypeVar("T")
_MOST_WEIGHT = 10.0  # Ten times wealth in one asset is a weight in percent.


@component
class UsersPolicy(Adapter, Strategy):
    """Calls `own.decide(history, holdings)` on each date."""

    method: ClassVar[str] = "decide"
    failed: ClassVar[str] = "Policy {name} failed."

    def remembers(self) -> bool:
        return True  # It may keep anything in itself or in history.memo.

    def manifest_entry(self, stated: Sequence[bool]) -> dict[str, Any]:
        return super().manifest_entry(stated) | {"kind": type(self.own).__name__}

    def start(self, run: RunContext, models: Models) -> Allocator:
        with within(self.name, instead_of=_StatedBand.__name__):
            band = _StatedBand(getattr(self.own, "band", None)).band
        allocator = _PolicyAllocator(self.fresh())
        return allocator if band is None else WithinBand(allocator, band, run.assets)


@component
class _StatedBand:
    """Checks a policy's attribute `band` as the built-in strategies check theirs."""

    band: Band | None


class _PolicyAllocator(Allocator):
    needs_holdings = True

    def __init__(self, policy: UsersPolicy) -> None:
        self._policy = policy

    def decide(self, inputs: Inputs) -> Decision:
        context, holdings = inputs.context, inputs.holdings
        assert holdings is not None
        history = context.history
        held = pd.Series(holdings.weights, history.assets.index, name="held", copy=True)
        with self._policy.answer(history, held, owner=self) as given:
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


def as_strategy(value: T) -> T | UsersPolicy:
    """A user's policy as a strategy. Anything else comes back as it is."""
    return UsersPolicy(value) if not isinstance(value, Strategy) and implements(value, "decide") else value
