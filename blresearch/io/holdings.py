"""An amount for each asset: today's holdings, their prices and lots, or a market's weights."""

import re
from collections.abc import Iterable, Mapping
from dataclasses import replace
from numbers import Real
from typing import NamedTuple

import numpy as np
import pandas as pd

from blresearch.core.arrays import Array, Mask
from blresearch.core.assets import Assets
from blresearch.core.errors import ConfigError, DataError, listing
from blresearch.core.units import PERCENT, split_heading
from blresearch.io import names
from blresearch.io.file import File, OptionError
from blresearch.io.numbers import UNCALCULATED, is_figure
from blresearch.io.reader import read
from blresearch.io.table import Schema, Table

_ROUNDING = 0.01  # Typed numbers may miss their total by this share.
_MOST_LEVERAGE = 5.0  # Numbers whose absolute values sum to more than this are not weights in decimals.
_LEAST_MONEY = 100 * _MOST_LEVERAGE  # Smaller amounts could be percentages.
# Fidelity marks its sweep fund with two stars.
_CASH = re.compile(
    r"(\w{3} )?cash( balance| \(?\w{3}\)?| (and|&) ((cash )?(equivalents|investments)|money market))?"
    r"|pending activity|\w+\*\*",
    re.IGNORECASE,
)
# Headings, in order of preference, without their currency or unit.
_MONEY = (
    *("marketvalue", "mktvalue", "mktval", "currentvalue", "positionvalue", "value", "amount", "balance"),
    *("marktwert", "valeurdemarché", "valordemercado"),
)
_WEIGHTS = ("weight", "weights", "portfolioweight", "allocation", "percent", "pct", "ofportfolio", "ofassets")
_SHARES = (
    *("shares", "quantity", "qty", "units", "heldshares", "sharesheld", "numberofshares", "noofshares"),
    *("sharecount", "stück", "stückzahl", "anzahl", "quantité", "cantidad"),
)
_PRICES = ("currentprice", "marketprice", *(name for name in names.PRICES if name not in names.ADJUSTED))
_LOTS = ("lot", "lots", "lotsize", "boardlot", "roundlot")
_SAME_VALUE = 1.5  # Prices move between a statement and an order, but not by this factor.
_UNIT = re.compile(rf"\(.*\)|(?<![a-z])(in|{names.MAJOR_CURRENCIES}|pct|percent)$", re.IGNORECASE)
_SIDES = ("side", "longshort", "ls", "direction", "position", "positiontype")
# Brokers also give the kind of account, cash or margin, which leaves an amount the sign that it has.
_LONG = ("long", "l", "buy", "b", "+", "cash", "margin")
_SHORT = ("short", "s", "sell", "shortsale", "shortsell", "sellshort")
_SIGNS = {"1": "long", "+1": "long", "-1": "short"}
_DATES = ("date", "asofdate", "asof", "positiondate", "holdingsdate")


class Quotes(NamedTuple):
    """What each asset trades at, and in."""

    prices: Array
    """Of one share, in the asset's own currency; NaN where none was given."""
    in_base: Array
    """The same, in the currency that wealth is counted in."""
    lots: Array
    """An order is a multiple of this many shares."""


class Held(NamedTuple):
    """Holdings as shares of wealth. What is left over is cash."""

    weights: Array
    wealth: float | None = None
    """Their total with cash, if they came as money or as numbers of shares."""
    shares: Array | None = None
    """The numbers of shares, if they came as such."""
    quotes: Quotes | None = None
    """What orders in shares need, if they were asked for."""


class Amounts(NamedTuple):
    """A number for each name, and what the table says about their unit."""

    values: pd.Series
    """Those in percent or basis points have been made decimals."""
    heading: str
    """As written, or empty."""
    in_percent: bool

    def are(self, headings: tuple[str, ...]) -> bool:
        """Whether they are bare numbers under one of these headings."""
        return not self.in_percent and _bare(self.heading) in headings


def read_account(
    holdings: object, prices: object, lots: object, assets: Assets, rates: Array | float = 1.0
) -> Held:
    """Holdings, with the `prices` and `lots` for orders in shares if there are any.

    `rates` turn each asset's currency into the one that wealth is counted in.
    """
    if prices is None:
        if lots is not None:
            raise ConfigError("lots is for orders in shares, which need prices. Give those too.")
        return read_holdings(holdings, assets)
    if holdings is None:
        raise ConfigError('Orders need holdings. To start from cash, give {"value": {"Cash": 1000000}}.')
    local = _per_share(prices, assets, "prices", _PRICES)
    if isinstance(lots, Real):
        if isinstance(lots, bool) or not 0 < float(lots) < np.inf:
            raise ConfigError(f"lots is {lots}. Give the number of shares in a lot, such as 100.")
        lots = dict.fromkeys(assets.names, lots)
    sizes = np.ones(len(assets)) if lots is None else _per_share(lots, assets, "lots", _LOTS)
    quotes = Quotes(local, local * rates, np.nan_to_num(sizes, nan=1.0))
    table = _table(holdings, assets, "holdings")
    amounts = _amounts(table, _amount_column(table, (*_SHARES, *_MONEY, *_WEIGHTS)), assets)
    if amounts.are(_SHARES):
        return _from_shares(table, amounts, quotes, assets)
    if not amounts.are(_MONEY):
        raise DataError(
            "Orders need holdings that say whether they are shares or money. Head them Shares or Value: in "
            'Python, {"shares": {...}} or {"value": {...}}, or a Series of that name.'
        )
    return _from_money(*_positions(amounts.values, assets))._replace(quotes=quotes)


def _from_shares(table: Table, amounts: Amounts, quotes: Quotes, assets: Assets) -> Held:
    """Cash is in money. A statement has it under its values, and those check the shares and the prices."""
    (shares, cash), stated = _positions(amounts.values, assets), np.zeros(len(assets))
    if (unpriced := np.isnan(quotes.prices) & (shares != 0)).any():
        raise DataError(f"There is no price for {listing(assets.index[unpriced])} in the holdings. Add them.")
    values = shares * np.nan_to_num(quotes.in_base)
    if any(_bare(label) in _MONEY for label in table.cells.columns):
        money = _amount_column(replace(table, options=replace(table.options, column=None)), _MONEY)
        stated, balance = _positions(_amounts(table, money, assets).values, assets)
        cash = balance or cash
    ratios = np.divide(values, stated, out=np.ones(len(assets)), where=stated != 0)
    for at in np.flatnonzero((ratios > _SAME_VALUE) | (ratios < 1 / _SAME_VALUE))[:1]:
        raise DataError(
            f"{assets.names[at]!r} is worth {stated[at]:,.2f} in {table.what}, but {values[at]:,.2f} as "
            "shares times price. Give the price of one share, in the currency of the market's prices."
        )
    return _from_money(values, cash)._replace(shares=shares, quotes=quotes)


def _from_money(values: Array, cash: float) -> Held:
    if (total := float(values.sum() + cash)) <= 0:
        raise DataError(f"The holdings are worth {total:,.2f} in all. Add a row named Cash with the balance.")
    return Held(values / total, total)


def _positions(given: pd.Series, assets: Assets) -> tuple[Array, float]:
    """The amount of each asset, and that of cash."""
    is_cash = _is_cash(given.index, assets)
    try:
        return assets.vector(given[~is_cash], "the holdings", 0.0), float(given[is_cash].sum())
    except DataError as error:
        unknown = any(name not in assets for name in given.index[~is_cash])
        raise error.advising(" Rename a row that is cash, such as a money fund, to Cash." * unknown) from None


def _per_share(source: object, assets: Assets, name: str, headings: tuple[str, ...]) -> Array:
    """A positive number for some of the assets, and NaN for the rest. Prices may cover other assets too."""
    table = _table(source, assets, name)
    label = _amount_column(table, headings)
    if _bare(label) in (*names.ADJUSTED, *_SHARES, *_WEIGHTS, *_MONEY) and table.options.column is None:
        raise DataError(f"The {name} are under {label!r}. Give the {name} that the assets trade at today.")
    labels = names.respell(table.texts(table.options.asset), assets.names)
    if name == "lots":  # An asset that is left out trades in single shares, so a slip must not pass.
        assets.locate(labels, table.what)
    known = np.array([each in assets for each in labels])
    numbers = table.with_cells(table.cells[known]).numbers(table.cells.loc[known, [label]])[0][:, 0]
    values = assets.vector(pd.Series(numbers, np.array(labels)[known]), f"the {name}", np.nan)
    if (values <= 0).any():
        raise DataError(f"The {name} must be above zero, unlike for {listing(assets.index[values <= 0])}.")
    return values


def read_holdings(holdings: object, assets: Assets) -> Held:
    """Weights or money, from a dict, a Series or a table. Assets left out are not held; None is all cash."""
    if holdings is None:
        return Held(np.zeros(len(assets)))
    amounts = read_amounts(holdings, assets, "holdings")
    are_money, are_weights = amounts.are(_MONEY), amounts.in_percent or amounts.are(_WEIGHTS)
    if amounts.are((*_SHARES, "price", "lastprice")):
        raise DataError(
            f"The holdings are under {amounts.heading!r}. Give each position's value or its weight, or give "
            "shares with their prices: prices= (--prices)."
        )
    positions, cash = _positions(amounts.values, assets)
    total, gross = positions.sum() + cash, np.abs(positions).sum() + abs(cash)
    if are_money and gross <= _MOST_LEVERAGE and 0 < total < 1 - _ROUNDING:
        raise DataError(
            f"The holdings under {amounts.heading!r} sum to {total:.3g}, so they could be money or weights. "
            "Head them Weight, or write the amounts in full."
        )
    if are_money or (not are_weights and gross > _LEAST_MONEY):
        return _from_money(positions, cash)
    # A total of 1 settles that they are decimals, however leveraged.
    scale = 1 if amounts.in_percent or gross <= _MOST_LEVERAGE or abs(total - 1) <= _ROUNDING else 100
    whole = abs(total / scale - 1) <= _ROUNDING
    if scale == 100 and not whole and not (are_weights and 20 <= gross <= _LEAST_MONEY):
        raise DataError(
            f"The holdings sum to {total:,.6g}, so they could be money or percentages. Head them Value or "
            "Weight (%), or give weights as decimals."
        )
    if _is_cash(amounts.values.index, assets).any() and not whole:
        raise DataError(
            f"With cash, the holdings' weights sum to {total / scale:.1%}. Make them sum to 100%."
        )
    return Held(positions / scale)


def read_amounts(source: object, assets: Assets, name: str = "weights") -> Amounts:
    """One number for each of some `assets`, and perhaps for cash, down a column or along a row."""
    if isinstance(source, pd.Series | dict) and not len(source):
        return Amounts(pd.Series([], dtype=float), "", False)
    table = _table(source, assets, name)
    return _amounts(table, _amount_column(table, (*_MONEY, *names.CAPS, *_WEIGHTS)), assets)


def _table(source: object, assets: Assets, name: str) -> Table:
    if (
        isinstance(source, Mapping)
        and source
        and all(isinstance(x, Mapping | pd.Series) for x in source.values())
    ):
        rows = pd.DataFrame(dict(source)).index.rename("asset")  # They are columns under their headings.
        source = pd.DataFrame(
            {key: pd.Series(each).reindex(rows, fill_value=0) for key, each in source.items()}
        )
    if isinstance(source, File):
        for option in ("assets", "date", "dayfirst", "date_format", "timezone", "missing", "header"):
            if getattr(source, option) not in (None, ()):
                raise ConfigError(f"{option} has no use in reading {source.path.name}. Leave it out.")
    table = read(source, Schema(name, dates="none").of(assets.names))
    if table.parts:
        raise DataError(f"{table.what} is a folder. Give the {name} as one table.")
    return table


def _amounts(table: Table, label: str, assets: Assets) -> Amounts:
    table = _listed(table, label, assets)
    labels, cells = names.respell(table.texts(table.options.asset), assets.names), table.texts(label)
    # A fund lists its cash under the currency's code, with a name such as "USD CASH" beside it.
    for at, code in enumerate(labels):
        if code not in assets and re.fullmatch("[A-Z]{3}", code):
            row = map(str, table.cells.iloc[at])
            labels[at] = next((cell for cell in row if cell.upper() == f"{code} CASH"), code)
    heading, percent = "" if names.is_unnamed(label) else label, table.options.percent
    divisor = split_heading(heading).divisor if percent is None else PERCENT if percent else 1.0
    counts = _bare(heading) in _SHARES
    values, signed = table.numbers(table.cells[[label]], np.array([divisor or np.nan]))
    for at in np.flatnonzero(~np.isfinite(values[:, 0])).tolist():
        if not cells[at] and not (counts and labels[at] not in assets):  # Cash and totals have no count.
            raise DataError(
                f"{labels[at]!r} has no number in {table.what}. A blank is not read as zero: fill it in, "
                "write 0, or drop the row."
            )
        if cells[at].strip("-–—"):  # Accounts write a dash for zero.
            raise table.error(label, int(at), "is not a number. Correct it.")
    amounts = pd.Series(np.nan_to_num(values[:, 0]), labels)
    if counts:
        table, amounts = table.with_cells(table.cells[amounts.to_numpy() != 0]), amounts[amounts != 0]
    if len(amounts):
        amounts = _without_total(_qualified(table, amounts, heading, assets), amounts, assets, table.what)
    if signed[0] or not divisor:
        return Amounts(amounts, heading, bool(signed[0]))
    if percent is not None or amounts.abs().sum() > _MOST_LEVERAGE or not amounts.any():
        return Amounts(amounts / divisor, heading, percent is not False)
    # Weights that sum to 1 are decimals under a loose heading, and not a portfolio that is 1% invested.
    if abs(amounts.sum() - 1) > _ROUNDING:
        raise DataError(
            f"The numbers under {heading!r} in {table.what} sum to {amounts.sum():.3g}, so they could be "
            "decimals or percentages. Give them percent signs, or head decimals Weight."
        )
    return Amounts(amounts, heading, True)


def _bare(heading: str) -> str:
    return names.plain(_UNIT.sub("", split_heading(heading).name)) or names.plain(heading)


def _is_cash(labels: Iterable[str], assets: Assets) -> Mask:
    return np.array([name not in assets and bool(_CASH.fullmatch(name)) for name in labels], bool)


def _amount_column(table: Table, headings: tuple[str, ...]) -> str:
    """The one column of numbers, or else the first of some `headings` that the table has."""
    labels, what = table.cells.columns.drop(table.options.asset), table.what
    if table.options.column is not None:
        return str(names.find(table.options.column, labels, what))
    numeric = [
        label
        for label in labels.unique()
        if table.cells[[label]].map(names.text_of).map(is_figure).any(axis=None)
    ]
    numeric = [label for label in numeric if not names.is_unnamed(label)] or numeric or list(labels)
    if not numeric:
        raise DataError(f"There are no numbers beside the names in {what}. Add a column of them.")
    usual = ([label for label in numeric if _bare(label) == each] for each in headings)
    numeric = next(filter(None, usual), numeric)
    if len(numeric) > 1:
        raise OptionError(f"{what} has numbers under {listing(numeric)}. Choose with column=.")
    return str(numeric[0])


def _listed(table: Table, label: str, assets: Assets) -> Table:
    """The rows that are positions or totals, and not notes or the titles of sections."""
    labels = names.respell(table.texts(table.options.asset), assets.names)
    known = np.array([name in assets for name in labels])
    figures = np.array([is_figure(cell) or cell == UNCALCULATED for cell in table.texts(label)])
    listed = known | figures | _is_cash(labels, assets)
    if not listed.any():
        raise DataError(f"No row of {table.what} names one of the assets, which are {listing(assets.names)}.")
    # Notes come last, so a word in place of a number above them is a mistake.
    among_them = np.logical_or.accumulate(listed[::-1])[::-1] & (np.array(table.texts(label)) != "")
    return table.with_cells(table.cells[listed | among_them])


def _qualified(table: Table, amounts: pd.Series, heading: str, assets: Assets) -> pd.Series:
    """`amounts` with the signs that a column of sides gives them. Mixed currencies and dates are refused."""
    what, held = table.what, amounts.to_numpy() != 0
    for label in names.known(
        table.cells.columns.drop(table.options.asset), (*_SIDES, *_DATES, *names.CURRENCIES)
    ):
        name, cells = names.plain(label), np.array(table.texts(label))
        stated = sorted(set(cells[held].tolist()) - {"", "-", "--"})
        if name in _SIDES:
            signs = {} if name == "position" else _SIGNS  # "Position" may also head quantities or names.
            sides = np.array([signs.get(cell) or names.plain(names.folded(cell)) or cell for cell in cells])
            clear = np.isin(sides, _LONG + _SHORT)
            if name != "position" or clear.any():
                unknown = held & ~clear & (sides != "") & amounts.index.isin(assets.names)
                table.refuse(label, unknown, "is not a side. Write Long or Short.")
            amounts = amounts.mask(np.isin(sides, _SHORT), -amounts.abs())
        elif name in _DATES and len(stated) > 1:
            raise DataError(f"{what} has several dates under {label!r}: {listing(stated, 3)}. Keep one.")
        elif len(stated) > 1 and _bare(heading) in _MONEY and not names.IN_ONE_CURRENCY.search(heading):
            raise DataError(
                f"{what} has {listing(stated)} under {label!r}, so the amounts under {heading!r} may not add "
                f"up. Convert them, and name their one currency in the heading, as in '{heading} (USD)'."
            )
    return amounts


def _without_total(amounts: pd.Series, written: pd.Series, assets: Assets, what: str) -> pd.Series:
    """A last row that is a total must agree with the rest, signed or as `written`, or else some were lost."""
    label, total, rest = amounts.index[-1], amounts.iloc[-1], amounts.iloc[:-1]
    if label not in assets and (not label or names.SUMMARY.fullmatch(label)):
        if not np.isclose([rest.sum(), written.iloc[:-1].sum()], total, rtol=_ROUNDING).any():
            raise DataError(
                f"The rows of {what} sum to {rest.sum():,.6g}, but its last row has {total:,.6g}. Check them."
            )
        amounts = rest
    if "" in amounts.index:
        raise DataError(f"A row of {what} has a number but no name. Name it or drop it.")
    return amounts
