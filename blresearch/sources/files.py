"""A market from the user's own files."""

from collections.abc import Mapping
from dataclasses import field, fields
from numbers import Real
from typing import Annotated, Any

import pandas as pd
from pydantic import PlainValidator

from blresearch.core.components import component
from blresearch.core.errors import ConfigError, DataError
from blresearch.io import File, Table, TableInput, Wide, asset_column, load, names, read
from blresearch.io.file import Names, as_table_input
from blresearch.io.table import PRICES, RETURNS
from blresearch.market import Market
from blresearch.market.building import MarketSettings
from blresearch.market.currencies import CODE
from blresearch.sources.base import Source


def _number_or_table(value: object) -> object:
    return value if value is None or isinstance(value, Real) else as_table_input(value)


def _by_asset_or_table(value: object) -> object:
    return dict(value) if isinstance(value, Mapping) and "path" not in value else as_table_input(value)


def _number_or_by_asset(value: object) -> object:
    return value if isinstance(value, Real | None) else _by_asset_or_table(value)


def _code_or_by_asset(value: object) -> object:
    is_code = isinstance(value, str) and CODE.fullmatch(value)
    return value if value is None or is_code else _by_asset_or_table(value)


def _rates_by_name(value: object) -> object:
    if isinstance(value, Mapping) and "path" not in value:
        return {str(name): _number_or_table(each) for name, each in value.items()}
    return None if value is None else as_table_input(value)


NamedRates = Annotated[Any, PlainValidator(_rates_by_name)]
"""One table of rates, or a dict of numbers and tables by name."""


@component
class Files(MarketSettings, Source):
    """A market from files. It takes `Market`'s arguments, each table as a path or a `File`.

    Parameters
    ----------
    prices, returns, caps, volumes, cash_rate, cash_returns, signals, categories, members, delisting_returns
        The tables, as for `Market`.
    currencies, base_currency, fx, hedge, foreign_cash_rates, caps_in
        The conversion to one currency, as for `Market`.
    cash_column
        The asset, or the column of a long table, that is cash. It is in the units of the other values.
    caps_column, volumes_column
        The columns of the prices or returns that hold the caps and the volumes. The file is read once.
    signal_columns, category_columns
        Further columns of it to offer as signals and as categories, under the same names.
    caps_lag, signal_lag, signal_max_age, volumes_in, category_aliases, start, end, assets
        As for `Market`.
    periods_per_year, max_gap, staggered_closes, unsmooth, skip_checks, description
        As for `Market`.

    Examples
    --------
    >>> import blresearch as bl
    >>> source = bl.Files("stocks.parquet", volumes_column="volume", volumes_in="shares")
    >>> source.prices.path.name
    'stocks.parquet'
    """

    prices: TableInput | None = None
    returns: TableInput | None = None
    caps: TableInput | None = None
    cash_rate: Annotated[Any, PlainValidator(_number_or_table)] = None
    cash_returns: Annotated[Any, PlainValidator(_number_or_table)] = None
    signals: dict[str, TableInput] = field(default_factory=dict)
    members: TableInput | None = None
    delisting_returns: Annotated[Any, PlainValidator(_number_or_by_asset)] = None
    cash_column: str | None = None
    caps_column: str | None = None
    signal_columns: Names = ()
    description: str | None = None
    volumes: TableInput | None = None
    volumes_column: str | None = None
    categories: dict[str, Annotated[Any, PlainValidator(_by_asset_or_table)]] = field(default_factory=dict)
    category_columns: Names = ()
    currencies: Annotated[Any, PlainValidator(_code_or_by_asset)] = None
    fx: NamedRates = None
    foreign_cash_rates: NamedRates = None

    def __post_init__(self) -> None:
        super().__post_init__()
        if (self.prices is None) == (self.returns is None):
            raise ConfigError("give either prices or returns.")
        for rivals in (
            ("cash_rate", "cash_returns", "cash_column"),
            ("caps", "caps_column"),
            ("volumes", "volumes_column"),
        ):
            if sum(getattr(self, name) is not None for name in rivals) > 1:
                raise ConfigError(f"give only one of {', '.join(rivals)}.")
        for name in self.signals.keys() & self.signal_columns:
            raise ConfigError(f"the signal {name!r} is in both signals and signal_columns. Keep one.")
        for name in self.categories.keys() & self.category_columns:
            raise ConfigError(f"the category {name!r} is in both categories and category_columns. Keep one.")

    def load(self) -> Market:
        schema, source = (PRICES, self.prices) if self.returns is None else (RETURNS, self.returns)
        table = read(source, schema.of(self.assets or ()))
        main, cash = load(table, table.schema), self.cash_returns
        if self.cash_column is not None:
            main, cash = self._without_cash(table, main)

        def other(column: str) -> Table:
            if column in main.frame.columns:
                raise DataError(
                    f"{column!r} is an asset in {table.what}, not a field of a long table. Give that table "
                    f"its own file."
                )
            return table.using(column=column, percent=None)

        origin = source.path.name if isinstance(source, File) else "a frame"
        return Market(
            main if self.returns is None else None,
            returns=None if self.returns is None else main,
            volumes=self.volumes if self.volumes_column is None else other(self.volumes_column),
            categories=self.categories | {name: other(name) for name in self.category_columns},
            caps=self.caps if self.caps_column is None else other(self.caps_column),
            cash_rate=self.cash_rate,
            cash_returns=cash,
            signals=self.signals | {name: other(name) for name in self.signal_columns},
            currencies=self.currencies,
            fx=self.fx,
            foreign_cash_rates=self.foreign_cash_rates,
            members=self.members,
            delisting_returns=self.delisting_returns,
            description=self.description or f"{schema.name.capitalize()} from {origin}",
            **{each.name: getattr(self, each.name) for each in fields(MarketSettings)},
        )

    def _without_cash(self, table: Table, main: Wide) -> tuple[Wide, Wide]:
        name, frame = str(self.cash_column), main.frame
        if name in table.cells.columns and asset_column(table) is not None:
            copies = load(table.using(column=name), table.schema).frame
            series = copies.max(axis=1)
            for day in series.index[series > copies.min(axis=1)][:1]:
                raise DataError(
                    f"{name!r} in {table.what} differs between assets on {day:%Y-%m-%d}, so it is not cash."
                )
        else:
            label = names.find(name, frame.columns, table.what)
            series, frame = frame[label], frame.drop(columns=label)
        cash: pd.Series = series.dropna().pct_change() if self.returns is None else series
        return main._replace(frame=frame), main._replace(frame=cash.to_frame(name), delistings=None)
