"""Kenneth French's data library: reading its files, and finding one in a folder, the cache or online.

A file has a preamble, and then titled tables one below another.
"""

import hashlib
import io
import re
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

import pandas as pd

from blresearch.core.errors import DataError, listing
from blresearch.core.storage import put
from blresearch.core.units import PERCENT
from blresearch.io.file import check_bytes
from blresearch.io.formats import reading, unzipped
from blresearch.market import Event
from blresearch.market.bars import usual_days
from blresearch.sources.downloads import Outage, RateLimit, cache_folder, with_retries, writing

URL = "https://mba.tuck.dartmouth.edu/pages/faculty/ken.french/ftp/"
NAME = re.compile(r"[A-Za-z0-9][\w()-]{0,120}", re.ASCII)
_TIMEOUT_SECONDS = 30
_ROUNDING = 0.55e-4  # Half of the daily file's last place, and a little for the monthly file's.
MAX_BYTES = 500_000_000
_MISSING = (-99.99, -999.0)
RETURNS = r"^(\w+ )?{}[- ]weight(ed)? returns"
"""The title of a table of returns, once "value" or "equal" is filled in."""
_PADDING = ' ,;\t"'
_HEADER = re.compile(r" *(?:date *)?([,;\t])", re.IGNORECASE)
# A date and a cell; or anything and a number, so that a row with a spoilt date is not taken for a title.
_ROW = re.compile(r" *\d{4,8} *[,;\t]|[^,;\t]+[,;\t] *-?\d[\d.]* *(?:[,;\t]|$)")


class Section(NamedTuple):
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
    sections: list[Section]
    international: bool = False
    """Whether it was made from the database that the library uses for regions outside the US."""

    @property
    def daily(self) -> bool:
        """Whether rows are days, not months."""
        return self.sections[0].daily

    @property
    def holds_factors(self) -> bool:
        """Whether this is a file of long-short factors, which has one table and no weighting."""
        weighted = re.search(RETURNS.format(r"\w+"), self.sections[0].title, re.IGNORECASE)
        return len(self.sections) == 1 and not weighted

    def table(self, title: str = "") -> pd.DataFrame | None:
        """The first table whose title matches the pattern, in the file's units, with NaN where missing."""
        for section in self.sections:
            if re.search(title, section.title, re.IGNORECASE):
                return self._parse(section)
        return None

    def _parse(self, section: Section) -> pd.DataFrame:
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
        if table.shape[1] > section.lines[0].count(section.separator):  # pandas would shift the columns.
            raise DataError(f"In {where}, the rows have more cells than the header. Download the file again.")
        short = table.index.astype(str).str.len() < section.date_length  # 19301 would pass for January.
        table = table.loc[:, ~table.columns.str.startswith("Unnamed:")].rename(columns=str.strip)
        dates = dates if section.daily else dates + pd.offsets.MonthEnd(0)
        table.index = dates.as_unit("us").rename("date")
        # The library marks every missing figure, so an empty cell means a row was cut off.
        broken = table.index[short | table.isna().any(axis=1) | table.index.duplicated()]
        if len(broken):
            raise DataError(
                f"In {where}, the rows of {listing(broken.strftime('%Y-%m-%d'))} are incomplete or repeated. "
                "Download the file again."
            )
        if section.daily and len(table) > 2 and usual_days(table.index.sort_values()) > 4:
            raise DataError(f"{self.name} is weekly. Use the daily or the monthly data set.")
        return table.mask(table.isin(_MISSING)).sort_index()


def read_file(path: Path) -> FrenchFile:
    """Read a zip as downloaded, or the CSV from inside it."""
    with reading(path, MAX_BYTES):
        return parse_file(path.read_bytes(), path.name)


def parse_file(content: bytes, name: str) -> FrenchFile:
    """Find the tables in the bytes of a zip or CSV. `name` stands for it in errors."""
    if name.lower().endswith(".zip"):
        content = unzipped(io.BytesIO(content), name, MAX_BYTES, ".csv")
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


def _sections(text: str, name: str) -> list[Section]:
    sections: list[Section] = []
    title = None
    for line in text.splitlines():
        if not line.strip(_PADDING):
            continue
        if header := _HEADER.match(line):
            sections.append(Section(title or "", header[1], [line]))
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


@dataclass
class Library:
    """Opens each data set at most once. `events` says what had to be repaired."""

    folders: list[Path]
    refresh: bool
    events: list[Event] = field(default_factory=list)
    opened: dict[str | Path, FrenchFile] = field(default_factory=dict)
    _online: bool = False

    def within_reach(self, name: str) -> bool:
        """Whether a data set can be had without making an offline load go online."""
        return self._online or self._in_folders(name) is not None or _cache_path(name).exists()

    def open(self, dataset: str | Path) -> FrenchFile:
        """The file at a path, or the data set of that name."""
        if dataset not in self.opened:
            local = dataset if isinstance(dataset, Path) else self._in_folders(dataset)
            self.opened[dataset] = read_file(local) if local else self._through_cache(str(dataset))
        return self.opened[dataset]

    def _in_folders(self, name: str) -> Path | None:
        for folder in self.folders:
            files = {path.name.lower(): path for path in folder.glob("*")}
            for ending in ("_csv.zip", ".zip", ".csv"):
                if found := files.get(name.lower() + ending):
                    return found
        return None

    def _through_cache(self, name: str) -> FrenchFile:
        path = _cache_path(name)
        kept = None
        if path.exists():
            try:
                kept = read_file(path)
            except DataError:
                detail = f"The cached copy of {name} was damaged, and was downloaded again."
                self.events.append(Event(None, "cache_repaired", None, detail))
        if kept and not self.refresh:
            return kept
        try:
            content = with_retries(lambda: _download(name))
        except Outage as outage:
            state = "The cached copy is unchanged. " if kept else ""
            raise DataError(
                f"Cannot download {name} from the French library: {outage}. {state}Try again later, "
                f"or download {URL}{path.name} yourself and save it as {path}."
            ) from None
        fresh, self._online = parse_file(content, path.name), True
        with writing(path.parent):
            # The library revises past figures and serves only the latest, so an old vintage is irreplaceable.
            if kept and (earlier := path.read_bytes()) != content:
                vintage = f"{kept.vintage or 'undated'}-{hashlib.sha256(earlier).hexdigest()[:8]}"
                put(path.parent / "vintages" / vintage / path.name, earlier)
            put(path, content)
        return fresh


def _cache_path(name: str) -> Path:
    return cache_folder("french") / f"{name}_CSV.zip"


def _download(name: str) -> bytes:
    import requests

    try:
        with requests.get(f"{URL}{name}_CSV.zip", timeout=_TIMEOUT_SECONDS, stream=True) as reply:
            if reply.status_code == 404:
                raise DataError(
                    f"The French library has no data set {name!r}. Use the name of its download without "
                    "'_CSV.zip', such as '49_Industry_Portfolios', or the path of a .zip or .csv file."
                )
            if not reply.ok:
                kind = RateLimit if reply.status_code == 429 else Outage
                raise kind(f"it answered with HTTP {reply.status_code}")
            content = bytearray()
            for chunk in reply.iter_content(1 << 20):
                content += chunk
                check_bytes(len(content), f"the download of {name}", MAX_BYTES)
    except requests.RequestException as error:
        raise Outage(f"the connection failed ({type(error).__name__})") from None
    if not content.startswith(b"PK"):
        raise Outage("it answered with something other than a zip file")
    return bytes(content)


def unrounded(daily: pd.Series, library: Library, monthly: str) -> pd.Series:
    """The RF of the `monthly` factors spread over each month's days, wherever that rounds to `daily`.

    The daily files give RF to 0.01%, which is 2.5 points a year. A month's is known when the month starts.
    """
    table = None
    if library.within_reach(monthly):
        with suppress(DataError):
            table = library.open(monthly).table()
    if table is None or "RF" not in table:
        detail = (
            "The daily cash return is rounded, by up to 1.3 points a year. To correct it, run "
            f"`blresearch fetch {monthly}`."
        )
        library.events.append(Event(None, "rounded_cash", None, detail))
        return daily
    months = pd.DatetimeIndex(daily.index).to_period("M")
    growth = 1 + table["RF"].to_period("M").reindex(months).set_axis(daily.index) / PERCENT
    exact = growth ** (1 / daily.groupby(months).transform("size")) - 1
    return exact.where((exact - daily).abs() <= _ROUNDING, daily)
