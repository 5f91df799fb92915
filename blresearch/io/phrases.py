"""What people type in a views sheet: "Equities - Bonds", "EEM > SPY > EFA", "150bp" or "2% to 4%"."""

import re
from collections.abc import Hashable, Iterable
from statistics import NormalDist
from typing import Literal, NamedTuple

import numpy as np
import pandas as pd

from blresearch.core.arrays import Array, Mask
from blresearch.core.errors import DataError, suggestion
from blresearch.io import names
from blresearch.io.table import Table

Kind = Literal["return", "ranking", "factor", "volatility", "correlation"]
Terms = dict[str, float]
"""A portfolio: a weight for each of some assets and categories."""
MOST_CHARACTERS = 2_000
_KINDS: dict[Kind, str] = {
    "return": "return absolute relative range basket mean",
    "ranking": "ranking rank order",
    "factor": "factor surprise macro",
    "volatility": "volatility vol",
    "correlation": "correlation corr",
}
KINDS = {word: kind for kind, words in _KINDS.items() for word in words.split()}
"""The kind of view that each word of a column of kinds stands for."""

DEFAULT_PROBABILITY = 0.9
LARGEST_BARE = 0.25
"""A person who types this much with no unit may well mean percent."""
_NUMBER, _UNIT = r"[-+−–]? ?[.,]?\d[\d.,]*", r"%|bps?"
_RANGE = (
    rf"(?:between |from )?(?P<first>{_NUMBER}) ?(?P<first_unit>{_UNIT})? ?"
    rf"(?P<mark>to|and|\.\.+|±|\+/?-|[-–—]) ?(?P<second>{_NUMBER}) ?(?P<second_unit>{_UNIT})?"
)
_SPELLINGS = {r"\s+": " ", r" ?(per ?cent|pp|pct)\b": "%", r" ?basis points?": "bp"}
_UNLIKE = 15  # Ends of a range that differ by this factor, as in "3% ± 50", may not share their unit.


def _pattern(text: str) -> re.Pattern[str]:
    return re.compile(text, re.IGNORECASE)


_ABOVE = _pattern(r"\s*[>≥]=?\s*|\s(?:beats?|outperforms?)\s")
_BELOW = _pattern(r"\s*[<≤]=?\s*|\s(?:lags?|trails?|underperforms?)\s")
_VERSUS = _pattern(r"\s(?:vs\.?|versus|over|minus|against|relative to)\s")
_AND = _pattern(r"\s*[,;/&]\s*|\s(?:and|with|to|vs\.?|versus)\s")
_SIGN, _SPACED_SIGN = _pattern(r"[-+−–—]"), _pattern(r" [-+−–—] ")
_WEIGHTED = _pattern(r"(\d*[.,]?\d+) ?(%?)(?: ?[*×] ?| x | )(.+)")
_RISK = [
    _pattern(r"(?P<kind>vol(?:atility)?|corr(?:elation)?)(?: of | between |: ?| ?\(| )(?P<about>.+?)\)?"),
    _pattern(r"(?P<about>.+) (?P<kind>vol(?:atility)?|corr(?:elation)?|surprise|factor)"),
    _pattern(r"(?P<kind>surprise|factor)(?: in |: ?| )(?P<about>.+)"),
]


def _folded(name: str) -> str:
    return names.folded(" ".join(name.split()))


class Vocabulary:
    """The names that a sheet may use: of `holdings`, which are assets and categories, and of `series`."""

    def __init__(self, holdings: Iterable[str], series: Iterable[str] = ()) -> None:
        self._holdings = dict.fromkeys(holdings)
        self._spellings = names.by_folded(self._holdings, _folded)
        self._series = {_folded(name): name for name in series}

    def name(self, text: str) -> str | None:
        """The asset or category that `text` spells, whatever its case."""
        text = text.strip()
        return text if text in self._holdings else self._spellings.get(_folded(text))

    def read(self, text: str, kind: Kind | None = None) -> tuple[Kind | None, list[Terms]]:
        """The kind of view, if the text or `kind` says, and the portfolios that it names."""
        text = text if self.name(text) else " ".join(text.split())
        for pattern in _RISK if not self.name(text) else ():
            if match := pattern.fullmatch(text):
                said, text = KINDS[match["kind"].lower()], match["about"]
                if kind not in (None, said):
                    raise DataError(f"is about a {said}, and its row's kind is {kind}. Correct one of them.")
                kind = said
                break
        if kind == "factor":
            return kind, [{self._series.get(_folded(text), text): 1.0}]
        if kind == "correlation":
            return kind, self._pair(text, _AND) or self._pair(text, _SIGN) or [self.portfolio(text)]
        above, below = (sign.split(text) if not self.name(text) else [text] for sign in (_ABOVE, _BELOW))
        if len(above) > 1 and len(below) > 1:
            raise DataError("ranks in both directions. Write the best first, as in A > B > C.")
        return kind, [self.portfolio(place) for place in (above if len(above) > 1 else below[::-1])]

    def is_phrase(self, text: str) -> bool:
        """Whether it reads as a view on known names. "BRK-B" could be a ticker, and does not."""
        marked = any(mark.search(text) for mark in (_ABOVE, _BELOW, _VERSUS, _SPACED_SIGN, *_RISK))
        try:
            return marked and bool(self.read(text))
        except DataError:
            return False

    def lags(self, text: str) -> bool:
        """Whether it names the worse thing first, as "A underperforms B" does."""
        return not self.name(text) and bool(_BELOW.search(text))

    def portfolio(self, text: str) -> Terms:
        """A name, a sum such as "60% A + 40% B - C", or one of these "vs" another."""
        if terms := self._sum(text):
            return terms
        if pair := self._pair(text, _VERSUS):
            return difference(*pair)
        pieces = (piece for side in _VERSUS.split(text) for piece in _SPACED_SIGN.split(side))
        unknown = next((piece.strip() for piece in pieces if not self._sum(piece)), text)
        if _folded(unknown) in self._series:
            raise DataError(
                f"names a signal. Write '{unknown} surprise', and as its value how far {unknown} will turn "
                "out above what is expected."
            )
        offered = [name for name in self._holdings if name.partition(":")[2] not in self._holdings]
        raise DataError(
            f"names {unknown!r}, which is not an asset or a category of the market. "
            f"{suggestion(unknown, offered)}"
        )

    def _pair(self, text: str, between: re.Pattern[str]) -> list[Terms] | None:
        for mark in between.finditer(text):
            if (first := self._sum(text[: mark.start()])) and (second := self._sum(text[mark.end() :])):
                return [first, second]
        return None

    def _sum(self, text: str) -> Terms | None:
        """Names may hold hyphens, so each term is the longest stretch that reads as one."""
        terms: Terms = {}
        start, ends = 0, [*(mark.start() for mark in _SIGN.finditer(text)), len(text)]
        while start < len(text):
            later = [end for end in ends if end > start][:8]
            found = next(((end, term) for end in later[::-1] if (term := self._term(text[start:end]))), None)
            if found is None:
                return None
            start, (name, weight) = found
            if name in terms:
                raise DataError(f"names {name!r} twice. Name it once.")
            terms[name] = weight
        return terms

    def _term(self, text: str) -> tuple[str, float] | None:
        text, weight = text.strip(), 1.0
        if _SIGN.match(text) and not self.name(text):
            text, weight = text[1:].strip(), 1.0 if text[0] == "+" else -1.0
        if name := self.name(text):
            return name, weight
        if (match := _WEIGHTED.fullmatch(text)) and (name := self.name(match[3])):
            return name, weight * float(match[1].replace(",", ".")) / (100 if match[2] else 1)
        return None


def compares(text: str) -> bool:
    """Whether it says that one thing beats or lags another."""
    return bool(_ABOVE.search(text) or _BELOW.search(text))


def difference(first: Terms, second: Terms) -> Terms:
    """One portfolio less another."""
    return {name: first.get(name, 0.0) - second.get(name, 0.0) for name in first | second}


def range_variance(low: float, high: float, probability: float) -> float:
    """ω of a normal view at the middle of a range that holds with this probability."""
    if probability in (0, 1):
        return 0.0 if probability else np.inf
    return ((high - low) / (2 * NormalDist().inv_cdf((1 + probability) / 2))) ** 2


class Ranges(NamedTuple):
    """A column of numbers and ranges, as decimals. A number is a range whose ends are equal."""

    low: Array
    high: Array
    bare: Mask
    unclear: Mask


def read_ranges(table: Table, label: Hashable, divisor: float | None, skipped: Mask) -> Ranges:
    """The cells under `label` that are not `skipped`. Those with no unit of their own take `divisor`."""
    cells, count = table.column(label).reset_index(drop=True), len(skipped)
    real = np.full(count, cells.dtype.kind in "fiu")
    if cells.dtype == object:  # A workbook or a frame may mix true numbers with text.
        real = cells.map(pd.api.types.is_number).to_numpy(bool)
    values, signed = np.full((count, 2), np.nan), np.zeros(count, bool)
    values[real & ~skipped] = cells[real & ~skipped].to_numpy(float, na_value=np.nan)[:, None]
    texts = cells[~real & ~skipped].astype("str").fillna("").str.strip().str.lower()
    for spelling, plain in _SPELLINGS.items():
        texts = texts.str.replace(spelling, plain, regex=True)
    ranges = texts[texts.str.fullmatch(_RANGE)].str.extract(f"^{_RANGE}$").fillna("")
    texts, at = texts.drop(ranges.index), ranges.index.to_numpy()
    # In "2 to 4%", the one unit serves both ends.
    unit = ranges["first_unit"].mask(ranges["first_unit"] == "", ranges["second_unit"])
    other = ranges["second_unit"].mask(ranges["second_unit"] == "", unit)
    ends = pd.concat([texts, ranges["first"] + unit, ranges["second"] + other])
    parsed = table.parse(ends.reset_index(drop=True))
    for row in ends.index[parsed.unreadable][:1]:
        raise table.error(label, row, 'is not a number. Write one like 3%, 150bp or "2% to 4%".')
    firsts = len(ends) - len(at)
    values[ends.index[:firsts]], signed[ends.index] = parsed.values[:firsts, None], parsed.has_unit
    values[at, 1] = parsed.values[firsts:]
    values = table.without_missing(values)
    values[~signed] /= divisor or 1
    values[at] = _range_ends(table, label, ranges, values[at])
    low, high = values.T
    table.refuse(label, np.isinf(low) | np.isinf(high), "is infinite. Correct it or leave it blank.")
    bare = ~signed & (np.abs(low) + np.abs(high) > 0) & (divisor is None)
    # A workbook holds a typed 3% as the number 0.03, beside ranges and basis points that stay text.
    return Ranges(low, high, bare, bare & signed.any() & (~real | (np.abs(low) >= LARGEST_BARE)))


def _range_ends(table: Table, label: Hashable, ranges: pd.DataFrame, numbers: Array) -> Array:
    """The low and high ends of typed `ranges`, from the two `numbers` in each."""
    (first, second), (least, most) = numbers.T, np.sort(np.abs(numbers)).T
    lent = (ranges["first_unit"] == "") != (ranges["second_unit"] == "")
    dashed, around = ranges["mark"].isin(list("-–—")), ranges["mark"].str.match("[±+]").to_numpy(bool)
    problems = {
        "has a unit on only one of two very different numbers. Give each its % or bp.": (
            lent & (most > _UNLIKE * least) & (least > 0)
        ),
        'could end above or below zero. Write it like "-2% to 4%" or "-4% to -2%".': (
            dashed & (first < 0) & ranges["second"].str.match(r"\d") & (-first <= second)
        ),
        "does not run from low to high. Write it like 2% to 4%.": dashed & (first > 0) & (first > second),
    }
    for problem, wrong in problems.items():
        for row in ranges.index[wrong][:1]:
            raise table.error(label, row, problem)
    return np.sort(np.where(around[:, None], first[:, None] + np.outer(second, [-1, 1]), numbers))
