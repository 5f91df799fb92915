"""Strategies: rules that turn one date's estimates into target weights."""

from blresearch.strategies.base import Allocator, AnyStrategy, Decision, Holdings, Outlook, Strategy
from blresearch.strategies.black_litterman import BlackLitterman
from blresearch.strategies.desk import Desk
from blresearch.strategies.hold import Hold
from blresearch.strategies.plug_in import MeanVariance, MinimumVariance

__all__ = [
    "Allocator",
    "AnyStrategy",
    "BlackLitterman",
    "Decision",
    "Desk",
    "Hold",
    "Holdings",
    "MeanVariance",
    "MinimumVariance",
    "Outlook",
    "Strategy",
]
