"""The first bar on which a rule has the history that it needs."""

from blresearch.data.market.panel import Panel
from blresearch.errors import DataError


def row_after(panel: Panel, bars: int) -> int:
    """The first row by which the market has `bars` returns."""
    return bars + panel.first_return - 1 if bars else 0


def first_with_age(panel: Panel, bars: int, what: str, remedy: str = "") -> int:
    """The first row on which some member has `bars` returns of its own, which `what` needs."""
    for row in range(max(bars - 1, 0), len(panel.days)):
        if (panel.tradable[row] & (panel.age[row] >= bars)).any():
            return row
    raise DataError(
        f"Too little history: {what} needs {bars} bars of returns, and no asset has more than "
        f"{panel.age.max()}. Shorten the window, {remedy}or load more data."
    )
