"""Strategies: a risk model, a prior, views and a mandate put together."""

from blresearch.strategies.base import Allocator, Decision, Holdings, Inputs, RunContext, Strategy
from blresearch.strategies.black_litterman import BlackLitterman
from blresearch.strategies.entropy_pooling import EntropyPooling
from blresearch.strategies.hold import Hold
from blresearch.strategies.plug_in import MeanVariance, MinimumVariance

__all__ = [
    "Allocator",
    "BlackLitterman",
    "Decision",
    "EntropyPooling",
    "Hold",
    "Holdings",
    "Inputs",
    "MeanVariance",
    "MinimumVariance",
    "RunContext",
    "Strategy",
]
