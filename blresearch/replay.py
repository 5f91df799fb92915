"""A strategy's trades as shares and money, and their replay in vectorbt. See docs/vectorbt.md."""

from blresearch.analysis.replay.portfolio import replay_gap, to_vectorbt
from blresearch.analysis.replay.shares import orders

__all__ = ["orders", "replay_gap", "to_vectorbt"]
