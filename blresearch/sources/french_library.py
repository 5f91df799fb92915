"""Finding a French data set in a folder, the cache or the library, and unrounding its daily bill return."""

import hashlib
import re
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

import pandas as pd

from blresearch.core.errors import DataError
from blresearch.core.units import PERCENT
from blresearch.market import Event
from blresearch.sources.downloads import Outage, RateLimit, cache_folder, store, with_retries
from blresearch.sources.french_file import MAX_BYTES, FrenchFile, parse_file, read_file

URL = "https://mba.tuck.dartmouth.edu/pages/faculty/ken.french/ftp/"
NAME = re.compile(r"[A-Za-z0-9][\w()-]{0,120}", re.ASCII)
_TIMEOUT_SECONDS = 30
_ROUNDING = 0.55e-4  # Half of the daily file's last place, and a little for the monthly file's.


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
        if kept and (earlier := path.read_bytes()) != content:
            # The library revises past figures and serves only the latest, so an old vintage is irreplaceable.
            vintage = f"{kept.vintage or 'undated'}-{hashlib.sha256(earlier).hexdigest()[:8]}"
            store(path.parent / "vintages" / vintage / path.name, earlier)
        store(path, content)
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
                if len(content) > MAX_BYTES:
                    raise DataError(f"The download of {name} passed {MAX_BYTES // 10**6} MB and was stopped.")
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
