"""Whether the differences between strategies are real. docs/inference.md gives the methods."""

from blresearch.inference.benchmark import leading_metric
from blresearch.inference.comparison import active_comparison, compare
from blresearch.inference.deflation import deflated_sharpe, probabilistic_sharpe
from blresearch.inference.pair import SharpeTest, sharpe_test
from blresearch.inference.periods import subperiods
from blresearch.inference.wording import verdict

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
