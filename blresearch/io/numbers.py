"""Numbers as vendors and spreadsheets write them."""

import re
from collections.abc import Iterable
from typing import NamedTuple

import numpy as np
import pandas as pd

from blresearch.core.arrays import Array, Mask
from blresearch.core.units import BASIS_POINTS, PERCENT
from blresearch.io.file import OptionError

MISSING = ("", "NA", "N/A", "n/a", "NaN", "nan", "null", "NULL", "None", "<NA>", ".", "-", "#N/A", "#N/A N/A")
_MARKS = r"n\.?/?[adm]\.?|nan|nat|null|none|<na>|missing|[-–—.]*|#n/?a.*|#nv|\$\$er.*"
UNCALCULATED = "#formula, never calculated"
"""Stands in a workbook's cell whose formula has no stored value."""
_TRUTH = {"true": "1", "yes": "1", "y": "1", "x": "1", "false": "0", "no": "0", "n": "0"}
# Letters must end at a word's edge, as FR0000120271 is an ISIN.
_CURRENCY = (
    r"(?i:[a-z]{0,3}\$|[€£¥￥₹₩₽₺₪₫฿₱₦₴円元]|zł|kč|(?:kr|fr|rs)\b\.?|(?:usd|eur|gbp|chf|jpy|cad|aud|nzd|hkd"
    r"|sgd|cny|inr|krw|sek|nok|dkk|pln|czk|huf|brl|mxn|zar)\b)"
)
_POINTS = r"(?i:bps?\b)"
_ORNAMENTS = f"{_CURRENCY}|{_POINTS}|[\\s\u00a0\u202f'’\"%]"
_BARE = r"[+-]?(?:(?:\d+\.?\d*|\.\d+)(?:e[+-]?\d+)?|inf|infinity)"
# A whole number in groups, such as 1,234,567 or 12,34,567, with {0} between them.
_GROUPED = r"[+-]?[1-9]\d{{0,2}}(?:[{0}]\d{{2,3}})*[{0}]\d{{3}}"
_EITHER_WAY = re.compile(r"[+-]?[1-9]\d{0,2}[.,]\d{3}")
_OTHER = {".": ",", ",": "."}
_WRITTEN_WITH = {
    mark: re.compile(
        rf"{_GROUPED.format(other)}(?:[{mark}]\d*)?|[+-]?\d*[{mark}]\d+(?:e[+-]?\d+)?", re.IGNORECASE
    )
    for mark, other in _OTHER.items()
}
_NUMBER = re.compile(
    rf"[-+−(]?(?:{_CURRENCY}\s?-?)?[.,]?\d[\d.,'’ \u00a0\u202f]*(?:[eE][+-]?\d+)? ?"
    rf"(?:(?:%|{_POINTS})\)?|\)|{_CURRENCY})?"
)
# A cell that starts so is meant as a number, so it is an error if it cannot be read, and not a note.
_AMOUNT = r"[#\d]|\D{1,4}\d[\d.,' ]*[.,]\d+$"
# Those who write these amounts use a decimal point, and those who write euros may use either mark.
_DOLLARS = re.compile(r"[-(]?(?:US\$|[$£¥]|USD|GBP) ?-?[1-9]\d{0,2},\d{3}\)?")
_EUROS = r"€|eur"
_SIGNS = {
    "$": "USD",
    "U$": "USD",
    "US$": "USD",
    "€": "EUR",
    "£": "GBP",
    "¥": "JPY",
    "円": "JPY",
    "GBX": "GBP",
}


class Numbers(NamedTuple):
    """Cells as floats."""

    values: Array
    """NaN where a cell is missing or unreadable."""
    unreadable: Mask
    has_unit: Mask
    """The cell ended in % or bp, and has been turned into a decimal."""
    decimal: str
    """The decimal mark that they were read with."""


def is_number(text: str) -> bool:
    """Whether a cell looks like a number in any convention."""
    return _NUMBER.fullmatch(text) is not None


def is_figure(text: str) -> bool:
    """`is_number`, wherever a currency sign stands, as in ($5) or $-5."""
    return is_number(re.sub(r"[$€£¥] ?", "", text))


def may_be_numbers(column: pd.Series, missing: Iterable[str]) -> bool:
    """Whether any cell of a column of text is meant as a number, or else all are missing."""
    for cells in (column.iloc[:20], column):  # The first few settle most columns of numbers.
        texts = pd.Series(cells.dropna().astype("str").unique(), dtype="str").str.strip()
        if texts.str.match(_AMOUNT).any() or any(map(is_number, texts[texts.str.contains(r"\d")])):
            return True
    return not parse_numbers(texts, ".", True, missing, "").unreadable.any()


def currency_of(text: str) -> str | None:
    """The currency that a code, a sign or an amount such as $5 states, by its code if that is known."""
    sign = re.sub(r"[-\d\s.,'()]", "", text)
    return _SIGNS.get(sign.upper()) or (sign.upper() if re.fullmatch(_CURRENCY, sign) else None)


def is_missing(text: str) -> bool:
    """Whether a cell is blank, or a usual mark for a missing value."""
    return re.fullmatch(_MARKS, text.lower()) is not None


def decimal_mark(cells: Iterable[str]) -> str | None:
    """The decimal mark, by the first cell that can be read in one way only. 1,234 cannot, and $1,234 can."""
    for cell in cells:
        if _DOLLARS.fullmatch(cell):
            return "."
        bare = re.sub(_ORNAMENTS + "|[()−]", "", cell)
        if not _EITHER_WAY.fullmatch(bare):
            for mark, pattern in _WRITTEN_WITH.items():
                if pattern.fullmatch(bare):
                    return mark
    return None


def parse_numbers(
    cells: pd.Series, decimal: str | None, point_is_usual: bool, missing: Iterable[str], what: str
) -> Numbers:
    """Text cells as numbers. With no `decimal`, the mark comes from the cells themselves."""
    text = cells.fillna("").str.strip().str.lower()
    absent = text.str.fullmatch(_MARKS) | text.isin([mark.lower() for mark in missing])
    in_percent = text.str.endswith("%") | text.str.endswith("%)")
    in_points = text.str.contains(r"\d\s?bps?\)?$")
    written, text = text, text.mask(absent, "nan").str.replace(_ORNAMENTS, "", regex=True)
    if not text.str.isascii().all():
        text = text.str.normalize("NFKC").str.replace("[−–]", "-", regex=True)
    text = text.str.replace(r"^\((.*)\)$", r"-\1", regex=True)
    decimal = decimal or _mark_of(text, written, point_is_usual, what)
    thousands = _OTHER[decimal]
    if (grouped := text.str.contains(thousands, regex=False)).any():
        proper = text.str.fullmatch(rf"{_GROUPED.format(thousands)}(?:[{decimal}]\d*)?")
        text = text.mask(grouped, text.str.replace(thousands, "", regex=False).where(proper, "?"))
    text = text.str.replace(",", ".", regex=False)
    readable = text.str.fullmatch(_BARE)
    values = text.where(readable, "nan").astype("float64[pyarrow]").to_numpy(float, na_value=np.nan)
    values = values / np.select([in_percent, in_points], [PERCENT, BASIS_POINTS], 1.0)
    return Numbers(
        values, (~readable & ~absent).to_numpy(bool), (in_percent | in_points).to_numpy(bool), decimal
    )


def _mark_of(text: pd.Series, written: pd.Series, point_is_usual: bool, what: str) -> str:
    doubtful = text.str.fullmatch(_EITHER_WAY.pattern)
    mark = decimal_mark(text[~doubtful & text.str.contains(r"\d[.,]|[.,]\d")])
    mark = mark or decimal_mark(written[doubtful & text.str.contains(",")].str.upper())
    if mark is None:
        either = text.str.contains(",") | written.str.contains(_EUROS) | (not point_is_usual)
        for cell in text[doubtful & either].head(1):
            raise OptionError(
                f"In {what}, the mark in {cell!r} could set off decimals or thousands. "
                "Give the decimal mark: decimal='.' or decimal=','."
            )
    return mark or "."


def as_flag(cell: object) -> object:
    """Yes and no, in their usual spellings, as "1" and "0"; any other cell as it is."""
    return _TRUTH.get(str(cell).strip().lower(), cell)
