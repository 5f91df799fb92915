"""Strategies: rules that turn one date's estimates into target weights."""

from blresearch.strategies.base import Allocator, AnyStrategy, Beliefs, Decision, Holdings, Strategy
from blresearch.strategies.black_litterman import BlackLitterman
from blresearch.strategies.hold import Hold
from blresearch.strategies.plug_in import MeanVariance, MinimumVariance
from blresearch.strategies.run_context import RunContext

__all__ = [
    "Allocator",
    "AnyStrategy",
    "Beliefs",
    "BlackLitterman",
    "Decision",
    "Hold",
    "Holdings",
    "MeanVariance",
    "MinimumVariance",
    "RunContext",
    "Strategy",
]
