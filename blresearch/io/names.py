"""What vendors call their columns. Names are compared without case, spaces or punctuation."""

import re
import unicodedata
from collections import Counter
from collections.abc import Callable, Hashable, Iterable, Sequence
from functools import lru_cache

import pandas as pd

from blresearch.core.errors import DataError, suggestion
from blresearch.core.units import split_heading
from blresearch.io.file import MAX_COLUMNS


def _words(text: str) -> tuple[str, ...]:
    return tuple(text.split())


# Each list is in order of preference.
DATES = _words(
    "date dates datetime observationdate tradedate asofdate asof forecastdate caldt dlycaldt mthcaldt "
    "datadate timestamp datum fecha data day month period timeperiod yyyymm yyyymmdd time year"
)
_DATE_WORDS = _words("date dates datetime timestamp datum fecha data")
DATE_PARTS = {
    "year": "year",
    "jahr": "year",
    "quarter": "quarter",
    "month": "month",
    "monat": "month",
    "day": "day",
}
COUNTERS = ("", *_words("no nr n row obs id sno srno slno"))
PERIODS = _words("period timeperiod week weekday dayofweek")
LABELS = frozenset((*DATE_PARTS, *COUNTERS, *PERIODS))
LISTING_DATES = _words("added dateadded datefirstadded ipodate listingdate listdate inceptiondate founded")
STARTS = _words(
    "start startdate from fromdate added dateadded datefirstadded entry mbrstartdt effective effectivedate "
    "validfrom since"
)
ENDS = _words("end enddate to thru todate thrudate removed dateremoved exit ending mbrenddt")
ASSETS = _words("asset ticker symbol tic permno gvkey secid cusip isin sedol ric security instrument stock")
ASSET_LISTS = _words("tickers symbols assets members constituents components permnos")
VAGUE_ASSETS = _words("assetid id code name")
ADJUSTED = _words(
    "adjclose adjustedclose closeadj closeadjusted adjustedcloseprice adjustedclosingprice adjcloseprice "
    "adjc adjusted adjprice adjustedprice totalreturnindex "
    "totreturnindexgrossdvds clôtureajustée cierreajustado fechamentoajustado chiusuraaggiustata "
    "bereinigterschlusskurs 調整後終値"
)
PRICES = ADJUSTED + _words(
    "close closelast closeprice closingprice lastprice pxlast price last indexvalue nav obsvalue "
    "settle settlementprice trdprc1 закрытие "
    "schlusskurs schluss zuletzt clôture dernier cierre fechamento chiusura último ultimo slotkoers "
    "終値 收盘 收盘价 收盤價 종가 zamkniecie zamknięcie ostatnio laatste senaste stängning şimdi kapanış цена"
)
CRSP_PRICES = _words("prc dlyprc mthprc")
RETURNS = _words("totalreturn return returns ret dlyret mthret dailyreturn monthlyreturn dailyror ror")
DELISTING_RETURNS = _words("dlret delret delistingreturn")
CAPS = _words("marketcap mktcap mcap cap caps curmktcap marketvalue marketcapitalization dlycap mthcap")
HIGHS = _words(
    "high hi max highprice highestprice high1 pxhigh hoch höchstkurs максимум "
    "plushaut haut máximo máxima massimo hoog högsta najwyzszy yüksek "
    "макс 高値 最高 最高价 最高價 고가"
)
LOWS = _words(
    "low lo min lowprice lowestprice low1 pxlow tief tiefstkurs минимум "
    "plusbas bas mínimo mínima minimo laag lägsta najnizszy düşük "
    "мин 安値 最低 最低价 最低價 저가"
)
PREVIOUS_CLOSES = _words("preclose prevclose previousclose prevcloseprice 昨收 昨收价 前收盘 前收盘价")
VOLUMES = _words("volume pxvolume volumen 出来高")
_OTHER_FIELDS = VOLUMES + _words(
    "open vol dividends stocksplits capitalgains pxopen retx shrout distcd eröffnung ouverture apertura "
    "abertura 始値 开盘"
)
FIELDS = frozenset(
    PRICES + CRSP_PRICES + RETURNS + DELISTING_RETURNS + CAPS + HIGHS + LOWS + PREVIOUS_CLOSES + _OTHER_FIELDS
)
TRADING_DETAILS = frozenset(
    _words(
        "change chg turnover amount vwap totalvolume bid ask pxbid pxask chgpct1d chgnet1d "
        "dividend dividendyield split splitratio splitfactor unadjustedclose sharesoutstanding "
        "logreturn cumulativereturn vwretd vwretx ewretd ewretx sprtrn"
    )
)
"""What vendors put beside the fields. Alone, such a column could be any quantity."""
TICKERS = frozenset(_words("low high hi lo max min open nav cap bas"))
"""Fields that are also tickers."""
SURE_FIELDS = tuple(sorted(FIELDS - TICKERS - {"totalreturn", "last", "vol", "caps", "mcap"}))
"""Fields that are no usual name of an asset."""
CURRENCIES = _words("currency ccy curr curcd curcdd currencycode crncy währung devise")
MAJOR_CURRENCIES = "USD|EUR|GBP|CHF|JPY|CAD|AUD"
IN_ONE_CURRENCY = re.compile(rf"[$€£¥]|(?i:base)|(?<![A-Za-z])(?i:{MAJOR_CURRENCIES})\b")
SUMMARY = re.compile(
    r"(grand |account |portfolio )?(totals?|sum|summe|average|mean|count)\b.*", re.IGNORECASE
)
_UNNAMED = re.compile(r"column \d+")
# Alpha Vantage writes "4a. close (USD)".
_ORNAMENTS = re.compile(rf"^\d[a-z]?\. |(?<=\w) ?\(({MAJOR_CURRENCIES}|CNY|HKD|INR|[$€£¥])\)$")
_NOT_PLAIN = re.compile(r"[\W_]+")


def plain(label: object) -> str:
    """A label reduced to its letters and digits, in lower case."""
    return _NOT_PLAIN.sub("", str(label)).casefold()


def bare(label: object) -> str:
    """A `plain` label without its unit or currency: "Value (bp)" is "value"."""
    return _bare(str(label))


@lru_cache(maxsize=MAX_COLUMNS)  # A wide table's labels are looked up in several lists of names.
def _bare(text: str) -> str:
    return plain(_ORNAMENTS.sub("", split_heading(text).name))


def is_date_heading(label: object) -> bool:
    """Whether a label is a word for date, perhaps numbered as pandas numbers repeats: "Dates.1"."""
    return plain(label).rstrip("0123456789") in _DATE_WORDS


def is_unnamed(label: object) -> bool:
    """Whether a label only stands in for the heading that a column of an undated table lacks."""
    return _UNNAMED.fullmatch(str(label)) is not None


def text_of(label: object) -> str:
    """A cell as a name. Spreadsheets and frames with gaps turn the identifier 10107 into 10107.0."""
    if isinstance(label, float) and label.is_integer():
        return str(int(label))
    text = unicodedata.normalize("NFC", str(label)).strip()
    # Quotes around the whole cell were left by the padding before them. Those inside it belong to the name.
    return text[1:-1].strip() if text.count('"') == 2 and text[0] == text[-1] == '"' else text


def cell_text(cell: object) -> str:
    """`text_of` for a cell that may be blank."""
    return "" if pd.isna(cell) is True else text_of(cell)


def folded(name: str) -> str:
    """What is left of a name once its case, its width and a final full stop are set aside.

    A number also loses its leading zeros, which spreadsheets drop.
    """
    name = unicodedata.normalize("NFKC", name).casefold().rstrip(".")
    return name.lstrip("0") or "0" if name.isdecimal() else name


def known(labels: Iterable[Hashable], names: Sequence[str]) -> list[Hashable]:
    """The labels that are among `names`, best first, whatever unit they state."""
    found = [(names.index(name), label) for label in labels if (name := bare(label)) in names]
    return [label for _, label in sorted(found, key=lambda pair: (pair[0], "%" in str(pair[1])))]


def find(name: Hashable, labels: Iterable[Hashable], what: str) -> Hashable:
    """The label that the user means by `name`."""
    labels = list(labels)
    for spelling in (text_of, plain, bare):
        matches = {label for label in labels if spelling(label) == spelling(name)}
        if len(matches) == 1:
            return matches.pop()
    raise DataError(f"There is no column {name!r} in {what}. {suggestion(str(name), labels)}")


def by_folded(names: Iterable[Hashable], fold: Callable[[str], str] = folded) -> dict[str, str]:
    """Each name as text, under its folded spelling. Names that share theirs are left out."""
    pairs = [(fold(name), name) for name in map(str, names)]
    counts = Counter(spelling for spelling, _ in pairs)
    return {spelling: name for spelling, name in pairs if counts[spelling] == 1}


def respell(labels: Iterable[Hashable], names: Iterable[Hashable]) -> list[str]:
    """`labels` as text, each spelt as the one name that it matches when both are `folded`."""
    spellings = by_folded(names)
    return [spellings.get(folded(text), text) for text in map(text_of, labels)]
