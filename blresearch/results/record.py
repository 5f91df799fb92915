"""A run's tables as pandas objects."""

from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence
from functools import cached_property
from typing import Any, Protocol

import numpy as np
import pandas as pd
import pyarrow as pa

from blresearch.core.errors import ConfigError, suggestion
from blresearch.results.names import StrategyNames
from blresearch.results.schemas import SCHEMAS, Manifest, plain


class UnknownStrategyError(ConfigError, KeyError):
    """A result has no strategy of this name."""

    __str__ = ConfigError.__str__


class TableReader(Protocol):
    """Where a run's tables come from: memory or a folder."""

    def read(self, name: str, strategy: str | None = None, columns: list[str] | None = None) -> pa.Table:
        """A table, or one strategy's rows of it. It has at least the `columns` asked for."""


def _long(name: str, doc: str) -> Any:
    return property(lambda self: self.table(name), doc=doc)


class Record:
    """The tables of one run, the same from memory as from its folder. Each is read when first used."""

    earlier: tuple["Record", ...] = ()
    """Other runs, whose strategies a comparison counts as trials."""

    def __init__(
        self,
        tables: TableReader,
        strategies: list[str],
        assets: Sequence[Hashable],
        manifest: Callable[[], Manifest],
    ) -> None:
        self._tables, self._manifest = tables, manifest
        self.strategies = [str(name) for name in strategies]
        """The names of the strategies, in the study's order."""
        self.assets = pd.Index(assets, name="asset")
        self._wide: dict[str, pd.DataFrame] = {}
        self._order = {name: position for position, name in enumerate(self.strategies)}

    @cached_property
    def manifest(self) -> Manifest:
        """The study with all its defaults, a digest of the data, and package versions."""
        return self._manifest()

    @property
    def periods_per_year(self) -> float:
        """The number of bars in a year, by which figures are annualised."""
        return self.manifest["data"]["periods_per_year"]

    @cached_property
    def names(self) -> StrategyNames:
        """How the report and the terminal write the strategies' names."""
        return StrategyNames(self.manifest)

    @cached_property
    def trade_dates(self) -> pd.Series:
        """The date of each decision's trade, by the date of the decision. NaT if the data ends first."""
        summary = self.summary()
        longest = summary.index[summary.end == summary.end.max()]
        # Diagnostics in memory are quickest to make for a strategy that estimates no covariance.
        name = min(longest, key=lambda each: self.manifest["strategies"][each]["covariance"] is not None)
        return self.table("diagnostics", name).set_index("date").trade_date

    @cached_property
    def dates(self) -> pd.DatetimeIndex:
        """The date of the first trade, followed by the dates of the returns."""
        return self.returns.index.insert(0, self.trade_dates.iloc[0])

    def check(self, strategy: str) -> str:
        """Look up a strategy.

        Parameters
        ----------
        strategy : str
            Its name, or the shorter one that the report shows, such as "bl[2y, 8, 12m]".

        Returns
        -------
        str
            Its name in the tables. An unknown name is an error that offers the closest.
        """
        found = strategy if strategy in self._order else self.names.find(str(strategy))
        if found is None:
            known = dict.fromkeys([*self.names.labels.values(), *self.strategies])
            raise UnknownStrategyError(f"There is no strategy {strategy!r}. {suggestion(strategy, known)}")
        return found

    def table(self, name: str, strategy: str | None = None) -> pd.DataFrame:
        """A long table as it is stored, or one strategy's rows of it.

        Parameters
        ----------
        name : str
            The table, such as "returns", "weights" or "diagnostics". docs/outputs.md lists them.
        strategy : str, optional
            Read only this strategy's rows, which is far quicker in a large study.

        Examples
        --------
        >>> import blresearch as bl
        >>> market = bl.Simulated(assets=4, years=8, frequency="monthly")
        >>> result = bl.Study({"equal": bl.Hold(bl.EqualWeight())}).run(market)
        >>> result.table("weights", "equal").weight.unique().tolist()
        [0.25]
        """
        if name not in SCHEMAS:
            raise ConfigError(f"There is no table {name!r}. {suggestion(name, SCHEMAS)}")
        if strategy is not None and "strategy" not in SCHEMAS[name].names:
            raise ConfigError(f"The table {name!r} belongs to the whole study. Leave the strategy out.")
        table = self._tables.read(name, None if strategy is None else self.check(strategy))
        if strategy is None and "strategy" in table.column_names:
            positions = _positions(table["strategy"], self.strategies)
            if (np.diff(positions) < 0).any():  # A folder holds the strategies in the order of their tasks.
                table = table.take(np.argsort(positions, kind="stable"))
        return plain(table).to_pandas()

    def wide(self, column: str, table: str = "returns") -> pd.DataFrame:
        """One column of a table, as date by strategy. NaN follows a strategy's ruin.

        Parameters
        ----------
        column : str
            A column of numbers, such as "turnover" or "claimed_volatility".
        table : {"returns", "diagnostics"}
            The table that has it.
        """
        if table not in ("returns", "diagnostics"):
            raise ConfigError(f"Only 'returns' and 'diagnostics' are date by strategy, not {table!r}.")
        numbers = [field.name for field in SCHEMAS[table] if field.type in (pa.float64(), pa.int64())]
        if column not in numbers:
            raise ConfigError(f"The table {table!r} has no numbers {column!r}. {suggestion(column, numbers)}")
        columns = pd.Index(self.strategies, name="strategy")
        return _pivot(
            self._tables.read(table, None, ["date", "strategy", column]), "strategy", columns, column, np.nan
        )

    def by_asset(
        self, column: str, table: str, strategy: str | None = None, fill: float = np.nan
    ) -> pd.DataFrame:
        """One column of a table with a row for each date and asset, as date by asset.

        Parameters
        ----------
        column : str
            A column of numbers, such as "posterior".
        table : str
            The table that has it, such as "expected_returns".
        strategy : str, optional
            Whose rows to take. Leave it out only for a table of the whole study, such as "market".
        fill : float
            The value where the table has no row.
        """
        return self.by_assets([column], table, strategy, fill)[0]

    def by_assets(
        self, columns: list[str], table: str, strategy: str | None = None, fill: float = np.nan
    ) -> list[pd.DataFrame]:
        """`by_asset` for several columns of one table, which is read once."""
        rows = self._tables.read(
            table, None if strategy is None else self.check(strategy), ["date", "asset", *columns]
        )
        return [_pivot(rows, "asset", self.assets, column, fill) for column in columns]

    def split(
        self,
        column: str,
        table: str,
        by: str,
        strategy: str | None = None,
        fill: float = np.nan,
        without: str = "",
    ) -> Iterator[tuple[str, pd.DataFrame]]:
        """`by_asset` for each value of the text column `by`, such as each model or each source.

        Rows that have a value in the column `without` are left out.
        """
        columns = ["date", "asset", by, column, *([without] if without else [])]
        rows = self._tables.read(table, None if strategy is None else self.check(strategy), columns)
        rows = rows.filter(rows[without].is_null()) if without else rows
        coded = rows[by].unify_dictionaries().combine_chunks()
        codes = coded.indices.to_numpy()
        for code in pd.unique(codes):
            part = _pivot(rows.filter(codes == code), "asset", self.assets, column, fill)
            yield coded.dictionary[code].as_py(), part

    @property
    def returns(self) -> pd.DataFrame:
        """Returns net of costs, date by strategy."""
        return self._kept("return")

    @property
    def excess_returns(self) -> pd.DataFrame:
        """Net returns less the cash return, date by strategy."""
        return self._kept("excess_return")

    @property
    def active_returns(self) -> pd.DataFrame:
        """Net returns less those of each strategy's benchmark, date by strategy. The summary names it."""
        return self.returns - self._kept("benchmark_return")

    def _kept(self, column: str) -> pd.DataFrame:
        if column not in self._wide:
            self._wide[column] = self.wide(column)
        return self._wide[column].copy(deep=False)  # pandas copies on write, so the caller may change it.

    @property
    def wealth(self) -> pd.DataFrame:
        """The value of 1 invested at the first trade, date by strategy."""
        return (1 + self.returns).cumprod()

    @property
    def weights(self) -> Mapping[str, pd.DataFrame]:
        """For each strategy, its targets as decision date by asset."""
        return _Weights(self)

    def summary(self) -> pd.DataFrame:
        """The performance of each strategy after costs, one a row. Rates are annual decimals.

        Examples
        --------
        >>> import blresearch as bl
        >>> market = bl.Simulated(assets=4, years=8, frequency="monthly")
        >>> result = bl.Study({"equal": bl.Hold(bl.EqualWeight())}).run(market)
        >>> result.summary().leverage.to_dict()
        {'equal': 1.0}
        """
        return self._summary.copy(deep=False)

    @cached_property
    def _summary(self) -> pd.DataFrame:
        return self.table("summary").set_index("strategy")

    expected_returns = _long("expected_returns", "The prior and posterior by date, strategy and asset.")
    forecasts = _long("forecasts", "Every model's views by date.")
    confidence = _long("confidence", "Each model's confidence by date and strategy.")
    attribution = _long("attribution", "Each holding period's return, split by source.")
    attribution_weights = _long("attribution_weights", "Each date's weights, split by source.")
    scorecard = _long("scorecard", "How well each strategy's models forecast.")
    model_correlations = _long("model_correlations", "How alike each strategy's models are.")
    diagnostics = _long("diagnostics", "Shrinkage, risk and binding constraints by date and strategy.")
    events = _long("events", "What the data checks found, and what happened to each strategy.")


class _Weights(Mapping[str, pd.DataFrame]):
    def __init__(self, record: Record) -> None:
        self._record = record

    def __getitem__(self, strategy: str) -> pd.DataFrame:
        return self._record.by_asset("weight", "weights", strategy, fill=0.0)

    def __iter__(self) -> Iterator[str]:
        return iter(self._record.strategies)

    def __len__(self) -> int:
        return len(self._record.strategies)

    def __repr__(self) -> str:
        return f"<weights of {len(self)} strategies; index by name>"


def _positions(texts: pa.ChunkedArray, order: list[str]) -> np.ndarray:
    """Where each text stands in `order`; -1 for a null."""
    place = {text: position for position, text in enumerate(order)}
    coded = texts.unify_dictionaries().combine_chunks()
    lookup = np.array([*(place[text] for text in coded.dictionary.to_pylist()), -1])
    codes = coded.indices.fill_null(-1) if coded.null_count else coded.indices
    return lookup[codes.to_numpy()]


def _pivot(table: pa.Table, across: str, columns: pd.Index, values: str, fill: float) -> pd.DataFrame:
    rows, dates = pd.factorize(table["date"].to_numpy(), sort=True)
    cells = np.full((len(dates), len(columns)), fill)
    places = _positions(table[across], [str(name) for name in columns.tolist()])
    cells[rows, places] = table[values].to_numpy()
    return pd.DataFrame(cells, index=pd.DatetimeIndex(dates, name="date"), columns=columns, copy=False)
