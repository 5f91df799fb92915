"""Lists of tickers, as typed or as saved in a file."""

import csv
import re
from collections.abc import Iterable
from pathlib import Path

from blresearch.core.components.fields import resolve
from blresearch.core.errors import ConfigError, DataError, listing
from blresearch.io.formats import reading, utf8_contents

LIST_SUFFIXES = (".txt", ".csv", ".tsv")
MAX_TICKERS = 10_000
_MAX_BYTES = 20_000_000
# yfinance puts a symbol into its URLs unescaped, so nothing outside this pattern may reach it.
_SYMBOL = re.compile(r"[A-Z0-9^][A-Z0-9.^=&_+-]{0,31}")
_ISIN = re.compile(r"[A-Z]{2}[A-Z0-9]{9}[0-9]")
_HEADING = re.compile(r"(yahoo[ _]?)?(ticker|symbol|ticker[ _]symbol)s?", re.IGNORECASE)


def tickers_or_path(value: object) -> tuple[str, ...] | Path:
    """Validator for a setting that takes tickers, or the path of a list of them."""
    if isinstance(value, Path) or (isinstance(value, str) and value.lower().endswith(LIST_SUFFIXES)):
        return resolve(value)
    if isinstance(value, str):
        return _symbols(value.replace(",", " ").split())
    if not isinstance(value, Iterable):
        raise ConfigError(f"expected a list of tickers or the path of one, not {value!r}.")
    return _symbols(sorted(value, key=str) if isinstance(value, set | frozenset) else value)


def read_universe(path: Path) -> tuple[str, ...]:
    """The tickers in a file: a bare list, or the column headed "ticker" or "symbol". `#` starts a comment."""
    try:
        with reading(path, _MAX_BYTES):
            text = utf8_contents(path, _MAX_BYTES).decode()
        return _symbols(_cells(text.splitlines()))
    except (ConfigError, csv.Error) as error:
        raise DataError(f"In {path}, {error}") from None


def _cells(lines: list[str]) -> list[str]:
    if any("\0" in line for line in lines):
        raise ConfigError("the text is not UTF-8. Save the file as UTF-8 text or CSV.")
    for separator in "\t;,":
        rows = [[cell.strip() for cell in row] for row in csv.reader(lines, delimiter=separator)]
        for number, row in enumerate(rows):
            for column, cell in enumerate(row):
                if _HEADING.fullmatch(cell) and len(row) > 1 and not _is_comment(row):
                    body = (row for row in rows[number + 1 :] if len(row) > column and not _is_comment(row))
                    return [row[column] for row in body if row[column]]
    rows = [re.findall(r"[^\s,;\"']+", line.partition("#")[0]) for line in lines]
    rows = [row for row in rows if row]
    headings = [number for number, row in enumerate(rows) if _HEADING.fullmatch(" ".join(row))]
    rows = rows[headings[0] + 1 :] if headings else rows
    if len(rows) > 1 and (crowded := [row for row in rows if len(row) > 1]):
        raise ConfigError(
            f"the line {' '.join(crowded[0])[:60]!r} holds more than a ticker. Put one ticker on each line, "
            "or head the column of tickers with 'ticker'."
        )
    return [cell for row in rows for cell in row]


def _is_comment(row: list[str]) -> bool:
    # A lone "#" heads a column of row numbers.
    return row[0].startswith("#") and row[0] != "#"


def _symbols(names: Iterable[str]) -> tuple[str, ...]:
    given = list(names)
    if strays := [name for name in given if not isinstance(name, str)]:
        raise ConfigError(f"tickers are text, but {listing(strays)} is not. Quote it, or remove it.")
    symbols = tuple(dict.fromkeys(name.strip().upper() for name in given))
    if not 0 < len(symbols) <= MAX_TICKERS:
        raise ConfigError(f"there are {len(symbols):,} tickers. Give from 1 to {MAX_TICKERS:,}.")
    if wrong := [name[:40] for name in symbols if not _SYMBOL.fullmatch(name) or _ISIN.fullmatch(name)]:
        raise ConfigError(
            f"{listing(wrong)} cannot be a Yahoo symbol. Symbols look like 'SPY', 'BRK-B', 'OCDO.L' or "
            "'^GSPC'; names and ISINs are not looked up."
        )
    return symbols
