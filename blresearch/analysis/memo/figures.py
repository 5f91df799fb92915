"""The numbers of a memo, apart from its words and its page."""

from dataclasses import dataclass, field

import pandas as pd

VIEW = "view: "
"""What the name of a view's part of the moves starts with."""


def view_name(title: str, source: str, among: int) -> str:
    """The name of one `among` a source's stated views. A lone one named after it takes its unique name."""
    return source if among == 1 and source.startswith(title) else title


@dataclass(frozen=True, eq=False, repr=False)
class Figures:
    """The tables and totals of an `Allocation`, which describes them."""

    table: pd.DataFrame
    views: pd.DataFrame
    tilts: pd.DataFrame
    cost: float
    wealth: float | None
    binding: str
    risk_aversion: float
    strategy: str | None = None
    date: pd.Timestamp | None = None
    notes: list[str] = field(default_factory=list)
    effects: pd.DataFrame = field(kw_only=True)
    moves: pd.DataFrame = field(kw_only=True)
    categories: pd.DataFrame = field(kw_only=True)
    limits: pd.DataFrame = field(kw_only=True)
    stress: pd.DataFrame = field(kw_only=True)
    since: pd.Timestamp | None = field(default=None, kw_only=True)
    from_holdings: bool = field(default=False, kw_only=True)
    ended_views: tuple[str, ...] = field(default=(), kw_only=True)

    @property
    def weights(self) -> pd.Series:
        """The targets."""
        return self.table["weight"]

    @property
    def trades(self) -> pd.Series:
        """The targets less the holdings."""
        return self.table["trade"]

    @property
    def cash(self) -> float:
        """The share of wealth that the targets leave in cash."""
        return 1 - float(self.weights.sum())

    @property
    def turnover(self) -> float:
        """Buys plus sells."""
        return float(self.trades.abs().sum())

    @property
    def volatility(self) -> float:
        """The ex-ante annual volatility of the targets."""
        return float(self.table["volatility_contribution"].sum(min_count=1))

    @property
    def tracking_error(self) -> float:
        """The ex-ante annual volatility of the targets less the benchmark; NaN if there is none."""
        return float(self.table["tracking_error_contribution"].sum(min_count=1))
