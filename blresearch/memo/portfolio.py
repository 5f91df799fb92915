"""`Allocation`: one date's portfolio, the reasons for it, and the trades that reach it."""

from dataclasses import dataclass, field
from pathlib import Path

import pandas as pd

from blresearch.memo.wording import paragraphs


@dataclass(frozen=True, eq=False)
class Allocation:
    """A portfolio for one date, with the memo that explains it. `Study.allocate` gives one.

    Weights and trades are shares of wealth. Expected returns are annual and in excess of cash, and risks are
    annual. All are decimals, and NaN where the strategy has no such figure.

    Attributes
    ----------
    table : DataFrame
        By asset: the `prior` and `posterior` returns; the `benchmark`, `unconstrained` and target `weight`;
        `held` and `trade`, and from holdings in money `held_value` and `trade_value`; the `previous`
        decision's weight; and the `volatility_contribution` and `tracking_error_contribution`.
    views : DataFrame
        By view or model: its `prior`, `stated` and `posterior` value, its `confidence`, the amount of its
        portfolio that it adds (`tilt`), and the sums of its absolute `tilts` and `effects`.
    tilts, effects : DataFrame
        Asset by view: what each view adds to the weights before the limits, and under those that bind.
    moves : DataFrame
        Asset by part: why the weights moved. The parts sum to `weight` less `previous`.
    categories : DataFrame
        By category and label: the sums of the weights, trades and contributions to risk.
    limits : DataFrame
        By binding limit: its `multiplier`, and what dropping it would change. `cost` is the gain in expected
        return, net of the price of risk.
    stress : DataFrame
        By shock or past crisis: the return of the `portfolio` and of the `benchmark`.
    cost : float
        The share of wealth that the trades use up.
    wealth : float or None
        The total of the holdings, if they were given in money.
    binding : str
        For display, the limits that the weights rest on.
    risk_aversion : float
        δ.
    strategy, date, since
        The strategy's name, the date of this decision, and that of the last one. Each may be None.
    from_holdings : bool
        Whether holdings were given. Otherwise the trades start from cash.
    ended_views : tuple of str
        The views that the last decision had, and that no longer stand.
    notes : list of str
        What the reader should know, such as halted assets and warnings about the data.

    Examples
    --------
    >>> import blresearch as bl
    >>> strategy = bl.BlackLitterman(prior=bl.EqualWeight(), views=[bl.View({"S1": 1, "S2": -1}, 0.03)])
    >>> today = bl.Study({"bl": strategy}).allocate(bl.Simulated(assets=4, years=5))
    >>> change = today.weights - today.table["previous"]
    >>> bool((today.moves.sum(axis=1) - change).abs().max() < 1e-12)
    True
    >>> today.save("today")
    """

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

    def summary(self) -> str:
        """The few plain sentences that lead the memo."""
        return "\n".join(paragraphs(self))

    def __repr__(self) -> str:
        day = "" if self.date is None else f"{self.strategy!r} on {self.date:%Y-%m-%d}, "
        table = self.table.dropna(axis=1, how="all").round(4)
        heading = f"Allocation({day}cash={self.cash:z.2%})"
        return "\n".join([heading, self.summary(), str(table), *self.notes])

    def save(self, folder: str | Path, *, overwrite: bool = False) -> None:
        """Write the tables as parquet files, and the memo as memo.html, which prints on one A4 page.

        Parameters
        ----------
        folder : path
            It is made if it does not exist.
        overwrite : bool, default False
            Replace a different allocation there. A file that blresearch did not write is never replaced.
        """
        from blresearch.memo.saving import save

        save(self, Path(folder).expanduser(), overwrite)
