"""`Allocation`: one date's portfolio with its memo, and the folder that it is saved in."""

import csv
from pathlib import Path

import numpy as np
import pandas as pd

from blresearch.analysis.memo.tables import MemoTables
from blresearch.core.errors import ConfigError
from blresearch.core.storage import save_tables
from blresearch.present.document import Paragraphs
from blresearch.present.memo.page import notebook_html, page_html
from blresearch.present.memo.sentences import paragraphs
from blresearch.study.frontier import Frontier, trace

FORMAT_VERSION = 2
PAGE, ORDER_LIST = "memo.html", "orders.csv"


class Allocation(MemoTables):
    """A portfolio for one date, with the memo that explains it. `Study.allocate` gives one.

    Weights and trades are shares of wealth. Expected returns are annual and in excess of cash, and risks are
    annual. All are decimals, and NaN where the strategy has no such figure.

    Attributes
    ----------
    table : DataFrame
        By asset: the `prior` and `posterior` returns; the `benchmark`, `unconstrained` and target `weight`;
        `held` and `trade`, and from holdings in money `held_value` and `trade_value`; the `previous`
        decision's weight; the `volatility_contribution` and `tracking_error_contribution`; and the return
        that the holdings make `implied`.
    views : DataFrame
        By view or model: its `prior`, `stated` and `posterior` value, its `confidence`, the amount of its
        portfolio that it adds (`tilt`), and the sums of its absolute `tilts` and `effects`.
    tilts, effects : DataFrame
        Asset by view: what each view adds to the unconstrained weights; and the targets less those that the
        strategy would choose without the view, under its limits and costs.
    moves : DataFrame
        Asset by part: why the weights moved. The parts sum to `weight` less `previous`.
    categories : DataFrame
        By category and label: the sums of the weights, trades and contributions to risk.
    limits : DataFrame
        By binding limit: its `multiplier`, and what dropping it would change. `cost` is the gain in expected
        return, net of the price of risk.
    stress : DataFrame
        By shock or past crisis: the return of the `portfolio` and of the `benchmark`.
    orders : DataFrame or None
        If prices were given, by asset that is traded: `held_shares`, the signed `shares` to trade in whole
        lots, their `price` and their `value`.
    forwards : DataFrame or None
        If the market is hedged, by currency: the total to sell forward, as a `weight` and, from holdings in
        money or shares, as an `amount` of that currency.
    cash_left : float or None
        The money in cash once the orders and their costs are paid.
    breaches : dict
        By limit that whole lots and costs leave unmet, how far the orders miss it. It is usually empty.
    untracked : float
        Against an `Index`, the part of `tracking_error` that is from what no asset explains of it.
    cost : float
        The share of wealth that the trades use up.
    wealth : float or None
        The total of the holdings, if they were given in money or in shares.
    binding : str
        For display, the limits that the weights rest on.
    risk_aversion : float
        δ.
    strategy, date, since
        The strategy's name, the date of this decision, and that of the last one. Each may be None.
    from_holdings : bool
        Whether holdings were given. Otherwise the trades start from the backtest's decision of `since`, as
        prices have moved it, or from cash if there is none.
    title, source, currency
        The study's title, a line on where the data came from, and the market's base currency, if any.
    doubts : tuple of str
        The notes to settle before trading, such as on holdings that total more than 100%.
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

    def summary(self) -> str:
        """The few plain sentences that lead the memo."""
        return Paragraphs("\n".join(paragraphs(self)))

    def frontier(self, points: int = 25) -> Frontier:
        """The efficient frontier under today's limits, with the target, the holdings and the benchmark.

        Parameters
        ----------
        points : int, default 25
            How many portfolios, from the least risk to the highest return.
        """
        if self._allowed is None:
            raise ConfigError(
                "There is no frontier, as the strategy has no expected returns today, or its limits clash."
            )
        assets, portfolios = self._allowed.problem.assets, {}
        for name, column in (("target", "weight"), ("holdings", "held")):
            weights = self.table[column].to_numpy()
            if weights.any() and not np.delete(weights, assets).any():
                portfolios[name] = weights[assets]
        return trace(self._allowed, points, self.table.index[assets], portfolios)

    def __repr__(self) -> str:
        day = "" if self.date is None else f"{self.strategy!r} on {self.date:%Y-%m-%d}, "
        table = self.table.dropna(axis=1, how="all").round(4)
        heading = f"Allocation({day}cash={self.cash:z.2%})"
        return "\n".join([heading, self.summary(), str(table), *self.notes[len(self.doubts) :]])

    def _repr_html_(self) -> str:
        return notebook_html(self)

    def save(self, folder: str | Path, *, overwrite: bool = False) -> None:
        """Write the tables as parquet files, and the memo as memo.html, which prints on one A4 page.

        Any orders also go to orders.csv, as a list for a broker with the sales first.

        Parameters
        ----------
        folder : path
            It is made if it does not exist.
        overwrite : bool, default False
            Replace a different allocation there. A file that blresearch did not write is never replaced.
        """
        folder, pages = Path(folder).expanduser(), {PAGE: page_html(self)}
        lists = {} if self.orders is None else {"orders": _order_list(self.orders)}
        save_tables(
            folder, "allocation", _frames(self), pages, lists, version=FORMAT_VERSION, overwrite=overwrite
        )

    def to_excel(self, path: str | Path) -> None:
        """Write the memo's sentences, and every row of its tables, as a formatted workbook.

        Parameters
        ----------
        path : str or Path
            The .xlsx file. One that was edited, or that blresearch did not write, is never replaced.
        """
        from blresearch.present.workbook import write_allocation

        write_allocation(path, self)


def _order_list(orders: pd.DataFrame) -> str:
    """As CSV. A name that a spreadsheet would take for a formula gets an apostrophe."""
    orders = orders.sort_values("value", key=np.sign, kind="stable")
    quantities = orders["shares"].abs().round(9).to_numpy()
    columns = {
        "asset": orders.index.astype("str").str.replace(r"^(\s*[=+\-@]|[\t\r])", r"'\1", regex=True),
        "side": np.where(orders["shares"] < 0, "SELL", "BUY"),
        "quantity": pd.array([int(each) if each.is_integer() else each for each in quantities], object),
        "price": orders["price"].to_numpy(),
        "value": orders["value"].abs().round(2).to_numpy(),
    }
    return pd.DataFrame(columns).to_csv(index=False, quoting=csv.QUOTE_NONNUMERIC, lineterminator="\n")


def _by_asset(frame: pd.DataFrame) -> pd.DataFrame:
    return frame.set_axis(frame.index.astype("str")).reset_index()


def _frames(allocation: Allocation) -> dict[str, pd.DataFrame | None]:
    totals = {
        "date": pd.Series([allocation.date], dtype="datetime64[us]"),
        "strategy": pd.Series([allocation.strategy], dtype="str"),
        "cash": allocation.cash,
        "turnover": allocation.turnover,
        "cost": allocation.cost,
        "wealth": np.nan if allocation.wealth is None else allocation.wealth,
        "risk_aversion": allocation.risk_aversion,
        "binding": allocation.binding,
        "notes": "\n".join(allocation.notes),
        "volatility": allocation.volatility,
        "tracking_error": allocation.tracking_error,
        "since": pd.Series([allocation.since], dtype="datetime64[us]"),
        "summary": str(allocation.summary()),
        "title": pd.Series([allocation.title], dtype="str"),
        "source": allocation.source,
        "from_holdings": allocation.from_holdings,
    }
    return {
        "allocation": _by_asset(allocation.table),
        "orders": None if allocation.orders is None else _by_asset(allocation.orders),
        "forwards": None if allocation.forwards is None else allocation.forwards.reset_index(),
        "views": allocation.views.reset_index(),
        "tilts": _long(tilt=allocation.tilts, effect=allocation.effects),
        "moves": _long(change=allocation.moves),
        "categories": allocation.categories.reset_index(),
        "limits": allocation.limits.reset_index(),
        "stress": allocation.stress.reset_index(),
        "portfolio": pd.DataFrame(totals),
    }


def _long(**frames: pd.DataFrame) -> pd.DataFrame:
    """Frames of one shape, with a row for each of their cells."""
    first = next(iter(frames.values()))
    pairs = pd.MultiIndex.from_product([first.columns, first.index.astype("str")])
    return pd.DataFrame(
        {name: each.to_numpy(float).T.ravel() for name, each in frames.items()}, pairs
    ).reset_index()
