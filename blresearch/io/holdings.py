"""An amount for each asset: today's holdings, as weights or as money, or a market's weights."""

import re
from collections.abc import Iterable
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
_COUNTS = ("shares", "quantity", "qty", "units", "price", "lastprice")
_UNIT = re.compile(rf"\(.*\)|(?<![a-z])(in|{names.MAJOR_CURRENCIES}|pct|percent)$", re.IGNORECASE)
_SIDES = ("side", "longshort", "ls", "direction", "position", "positiontype")
# Brokers also give the kind of account, cash or margin, which leaves an amount the sign that it has.
_LONG = ("long", "l", "buy", "b", "+", "cash", "margin")
_SHORT = ("short", "s", "sell", "shortsale", "shortsell", "sellshort")
_SIGNS = {"1": "long", "+1": "long", "-1": "short"}
_DATES = ("date", "asofdate", "asof", "positiondate", "holdingsdate")


class Held(NamedTuple):
    """Holdings as shares of wealth. What is left over is cash."""

    weights: Array
    wealth: float | None = None
    """Their total with cash, if they came as money."""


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


def read_holdings(holdings: object, assets: Assets) -> Held:
    """Holdings from a dict, a Series or a table. Assets left out are not held; None is all in cash."""
    if holdings is None:
        return Held(np.zeros(len(assets)))
    amounts = read_amounts(holdings, assets, "holdings")
    given, are_money = amounts.values, amounts.are(_MONEY)
    are_weights = amounts.in_percent or amounts.are(_WEIGHTS)
    if amounts.are(_COUNTS):
        raise DataError(
            f"The holdings are under {amounts.heading!r}. Give each position's value or its weight."
        )
    is_cash = _is_cash(given.index, assets)
    try:
        positions = assets.vector(given[~is_cash], "the holdings", 0.0)
    except DataError as error:
        unknown = any(name not in assets for name in given.index[~is_cash])
        raise error.advising(" Rename a row that is cash, such as a money fund, to Cash." * unknown) from None
    cash = float(given[is_cash].sum())
    total, gross = positions.sum() + cash, np.abs(positions).sum() + abs(cash)
    if are_money and gross <= _MOST_LEVERAGE and 0 < total < 1 - _ROUNDING:
        raise DataError(
            f"The holdings under {amounts.heading!r} sum to {total:.3g}, so they could be money or weights. "
            "Head them Weight, or write the amounts in full."
        )
    if are_money or (not are_weights and gross > _LEAST_MONEY):
        if total <= 0:
            raise DataError(
                f"The holdings are worth {total:,.2f} in all. Add a row named Cash with the balance."
            )
        return Held(positions / total, float(total))
    # A total of 1 settles that they are decimals, however leveraged.
    scale = 1 if amounts.in_percent or gross <= _MOST_LEVERAGE or abs(total - 1) <= _ROUNDING else 100
    whole = abs(total / scale - 1) <= _ROUNDING
    if scale == 100 and not whole and not (are_weights and 20 <= gross <= _LEAST_MONEY):
        raise DataError(
            f"The holdings sum to {total:,.6g}, so they could be money or percentages. Head them Value or "
            "Weight (%), or give weights as decimals."
        )
    if is_cash.any() and not whole:
        raise DataError(
            f"With cash, the holdings' weights sum to {total / scale:.1%}. Make them sum to 100%."
        )
    return Held(positions / scale)


def read_amounts(source: object, assets: Assets, name: str = "weights") -> Amounts:
    """One number for each of some `assets`, and perhaps for cash, down a column or along a row."""
    if isinstance(source, File):
        for option in ("assets", "date", "dayfirst", "date_format", "timezone", "missing", "header"):
            if getattr(source, option) not in (None, ()):
                raise ConfigError(f"{option} has no use in reading {source.path.name}. Leave it out.")
    if isinstance(source, pd.Series | dict) and not len(source):
        return Amounts(pd.Series([], dtype=float), "", False)
    table = read(source, Schema(name, dates="none").of(assets.names))
    if table.parts:
        raise DataError(f"{table.what} is a folder. Give the {name} as one table.")
    label = _amount_column(table)
    table = _listed(table, label, assets)
    labels, cells = names.respell(table.texts(table.options.asset), assets.names), table.texts(label)
    # A fund lists its cash under the currency's code, with a name such as "USD CASH" beside it.
    for at, code in enumerate(labels):
        if code not in assets and re.fullmatch("[A-Z]{3}", code):
            row = map(str, table.cells.iloc[at])
            labels[at] = next((cell for cell in row if cell.upper() == f"{code} CASH"), code)
    heading, percent = "" if names.is_unnamed(label) else label, table.options.percent
    divisor = split_heading(heading).divisor if percent is None else PERCENT if percent else 1.0
    values, signed = table.numbers(table.cells[[label]], np.array([divisor or np.nan]))
    for at in np.flatnonzero(~np.isfinite(values[:, 0])).tolist():
        if not cells[at]:
            raise DataError(
                f"{labels[at]!r} has no number in {table.what}. A blank is not read as zero: fill it in, "
                "write 0, or drop the row."
            )
        if cells[at].strip("-–—"):  # Accounts write a dash for zero.
            raise table.error(label, int(at), "is not a number. Correct it.")
    amounts = pd.Series(np.nan_to_num(values[:, 0]), labels)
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


def _amount_column(table: Table) -> str:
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
    usual = (
        [label for label in numeric if _bare(label) == each] for each in (*_MONEY, *names.CAPS, *_WEIGHTS)
    )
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
