"""A strategy's trades as shares and money, and their replay in vectorbt. See docs/vectorbt.md."""

from blresearch.analysis.replay import orders, replay_gap, to_vectorbt

__all__ = ["orders", "replay_gap", "to_vectorbt"]
