"""Whether the differences between strategies are real. docs/inference.md gives the methods."""

from blresearch.analysis.inference.comparison import active_comparison, compare, leading_metric, subperiods
from blresearch.analysis.inference.own_returns import (
    SharpeTest,
    deflated_sharpe,
    probabilistic_sharpe,
    sharpe_test,
)
from blresearch.present.verdict import verdict

__all__ = [
    "SharpeTest",
    "active_comparison",
    "compare",
    "deflated_sharpe",
    "leading_metric",
    "probabilistic_sharpe",
    "sharpe_test",
    "subperiods",
    "verdict",
]
