"""The files of Kenneth French's data library: a preamble, then titled tables one below another."""

import io
import re
import zipfile
import zlib
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd

from blresearch.core.errors import DataError, listing

MAX_BYTES = 500_000_000
_MISSING = (-99.99, -999.0)
RETURNS = r"^(\w+ )?{}[- ]weight(ed)? returns"
"""The title of a table of returns, once "value" or "equal" is filled in."""
_PADDING = ' ,;\t"'
_HEADER = re.compile(r" *(?:date *)?([,;\t])", re.IGNORECASE)
# A date and a cell; or anything and a number, so that a row with a spoilt date is not taken for a title.
_ROW = re.compile(r" *\d{4,8} *[,;\t]|[^,;\t]+[,;\t] *-?\d[\d.]* *(?:[,;\t]|$)")


class TitledTable(NamedTuple):
    """One table, not yet parsed. Its first line is the header."""

    title: str
    separator: str
    lines: list[str]

    @property
    def date_length(self) -> int:
        """4 for years, 6 for months, 8 for days."""
        return len(self.lines[1].partition(self.separator)[0].strip()) if len(self.lines) > 1 else 0

    @property
    def daily(self) -> bool:
        """Whether rows are days."""
        return self.date_length == 8


@dataclass(frozen=True)
class FrenchFile:
    """One data set. Annual tables are left out."""

    name: str
    vintage: str | None
    """The month of the database that the file was made from, as YYYYMM."""
    sections: list[TitledTable]
    international: bool = False
    """Whether it was made from the database that the library uses for regions outside the US."""

    @property
    def daily(self) -> bool:
        """Whether rows are days, not months."""
        return self.sections[0].daily

    @property
    def holds_factors(self) -> bool:
        """Whether this is a file of long-short factors, which has one table and no weighting."""
        return len(self.sections) == 1 and not re.search(
            RETURNS.format(r"\w+"), self.sections[0].title, re.IGNORECASE
        )

    def table(self, title: str = "") -> pd.DataFrame | None:
        """The first table whose title matches the pattern, in the file's units, with NaN where missing."""
        for section in self.sections:
            if re.search(title, section.title, re.IGNORECASE):
                return self._parse(section)
        return None

    def _parse(self, section: TitledTable) -> pd.DataFrame:
        where = self.name if self.holds_factors else f"{self.name}, table {section.title!r}"
        try:
            table = pd.read_csv(
                io.StringIO("\n".join(section.lines)),
                sep=section.separator,
                decimal="," if section.separator != "," and "." not in section.lines[1] else ".",
                index_col=0,
                skipinitialspace=True,
            ).astype(float)
            dates = pd.to_datetime(table.index.astype(str), format="%Y%m%d" if section.daily else "%Y%m")
        except ValueError as error:
            cause = str(error).strip().splitlines()[0].partition(". You might")[0]
            raise DataError(f"Cannot read {where}: {cause}. Download the file again.") from None
        table = table.loc[:, ~table.columns.str.startswith("Unnamed:")].rename(columns=str.strip)
        table.index = (
            (dates if section.daily else dates + pd.offsets.MonthEnd(0)).as_unit("us").rename("date")
        )
        # The library marks every missing figure, so an empty cell means a row was cut off.
        broken = table.index[table.isna().any(axis=1) | table.index.duplicated()]
        if len(broken):
            raise DataError(
                f"In {where}, the rows of {listing(broken.strftime('%Y-%m-%d'))} are incomplete or repeated. "
                "Download the file again."
            )
        if (
            section.daily
            and len(table) > 2
            and np.median(np.diff(table.index.sort_values())) > pd.Timedelta(days=4)
        ):
            raise DataError(f"{self.name} is weekly. Use the daily or the monthly data set.")
        return table.mask(table.isin(_MISSING)).sort_index()


def read_file(path: Path) -> FrenchFile:
    """Read a zip as downloaded, or the CSV from inside it."""
    try:
        _check_size(path.stat().st_size, path.name)
        return parse_file(path.read_bytes(), path.name)
    except OSError as error:
        raise DataError(f"Cannot read {path}: {error.strerror}. Check the path.") from None


def parse_file(content: bytes, name: str) -> FrenchFile:
    """Find the tables in the bytes of a zip or CSV. `name` stands for it in errors."""
    if name.lower().endswith(".zip"):
        content = _unzip(content, name)
    # Only the prose of a preamble is ever outside ASCII.
    text = io.TextIOWrapper(io.BytesIO(content), encoding="utf-8-sig", errors="replace").read()
    sections = [section for section in _sections(text, name) if section.date_length in (6, 8)]
    if not sections:
        raise DataError(
            f"{name} has no monthly or daily table laid out as in the French library. "
            "Use the library's CSV download, or read other files with Files."
        )
    vintage = re.search(r"using the (\d{6}) ", text[:1000])
    return FrenchFile(name, vintage[1] if vintage else None, sections, "Bloomberg database" in text[:1000])


def _sections(text: str, name: str) -> list[TitledTable]:
    sections: list[TitledTable] = []
    title = None
    for line in text.splitlines():
        if not line.strip(_PADDING):
            continue
        if header := _HEADER.match(line):
            sections.append(TitledTable(title or "", header[1], [line]))
            title = None
        elif not (sections and _ROW.match(line)):
            title = " ".join(line.strip(_PADDING).split())
        elif title is None:
            sections[-1].lines.append(line)
        else:
            raise DataError(
                f"In {name}, the line {title[:60]!r} interrupts a table. Download the file again."
            )
    return sections


def _unzip(content: bytes, name: str) -> bytes:
    try:
        with zipfile.ZipFile(io.BytesIO(content)) as archive:
            members = [
                member
                for member in archive.infolist()
                if member.filename.lower().endswith(".csv") and not member.filename.startswith("__MACOSX")
            ]
            if len(members) != 1:
                raise DataError(
                    f"{name} holds {len(members)} CSV files, not one. Use the library's CSV download."
                )
            _check_size(members[0].file_size, name)
            return archive.read(members[0])
    except (zipfile.BadZipFile, zlib.error, EOFError, RuntimeError):
        raise DataError(f"{name} is damaged or is not a zip file. Download it again.") from None


def _check_size(size: int, name: str) -> None:
    if size > MAX_BYTES:
        raise DataError(f"{name} is over {MAX_BYTES // 10**6} MB, more than any file of the French library.")
