"""Portfolios from Kenneth French's data library, with their caps, the factors and the bill return."""

import re
from pathlib import Path
from typing import Annotated, Literal

import pandas as pd
from pydantic import Field, PlainValidator

from blresearch.core.components import Day, FilePath, component
from blresearch.core.components.fields import resolve
from blresearch.core.errors import ConfigError, DataError, listing, suggestion
from blresearch.core.units import PERCENT
from blresearch.market import Event, Market
from blresearch.market.bars import between, check_period, dates_of
from blresearch.sources.base import Source
from blresearch.sources.french_library import NAME, RETURNS, FrenchFile, Library, unrounded

# A region's data sets start with its name. Developed was once called Global.
_US_FACTORS = "F-F_Research_Data_Factors"
_REGIONS = (
    "Developed_ex_US",
    "Developed",
    "Global_ex_US",
    "Global",
    "Europe",
    "Japan",
    "Asia_Pacific_ex_Japan",
    "North_America",
    "Emerging",
)


def _name_or_path(value: object) -> str | Path:
    if isinstance(value, str) and NAME.fullmatch(value):
        return re.sub("_csv$", "", value, flags=re.IGNORECASE)
    if isinstance(value, Path) or str(value).lower().endswith((".zip", ".csv")):
        return resolve(Path(str(value)))
    raise ConfigError(
        f"{value!r} is neither the name of a data set, such as '49_Industry_Portfolios', "
        "nor the path of a .zip or .csv file."
    )


def _optional(value: object) -> str | Path | bool:
    return value if isinstance(value, bool) else _name_or_path(value)


def _several(value: object) -> tuple[str | Path, ...] | str | Path | bool:
    if isinstance(value, list | tuple):
        return tuple(_name_or_path(item) for item in value) or False
    return _optional(value)


@component
class French(Source):
    """A market of portfolios from Kenneth French's data library, by name or from a downloaded file.

    The market has returns in decimals, caps in millions of dollars, RF as the cash return, and the
    other factors as the signal "factors". Monthly rows are dated at the end of the month. A download
    is cached, so a rerun needs no network.

    Parameters
    ----------
    dataset : str or path, default "49_Industry_Portfolios"
        The name of a download without "_CSV.zip", or the path of a zip or CSV. Monthly or daily.
    factors : bool, str, path or list, default True
        The names or paths of factor files. True takes the factors of the data set's region and
        frequency. False takes none, and cash then earns zero.
    start, end : str or date, optional
        The first and last year, month or day. Both are included.
    weighting : {"value", "equal"}, default "value"
        How the stocks within each portfolio are weighted.
    assets : list of str, optional
        The portfolios to keep, for files that hold several overlapping sorts.
    caps : bool, str or path, default True
        The monthly data set with the firm counts and sizes. True takes the one that matches `dataset`.
    folder : path, optional
        A folder of files already downloaded, which is searched for each name before the cache.
    refresh : bool, default False
        Whether to download again what is in the cache.

    References
    ----------
    Fama and French (1993), "Common risk factors in the returns on stocks and bonds".

    Examples
    --------
    >>> import blresearch as bl
    >>> source = bl.French("Europe_25_Portfolios_ME_BE-ME", start="1991")
    >>> source.weighting
    'value'
    >>> market = source.load()  # doctest: +SKIP
    """

    dataset: Annotated[str | Path, PlainValidator(_name_or_path)] = "49_Industry_Portfolios"
    factors: Annotated[tuple[str | Path, ...] | str | Path | bool, PlainValidator(_several)] = True
    start: Day | None = None
    end: Day | None = None
    weighting: Literal["value", "equal"] = "value"
    assets: Annotated[tuple[str, ...], Field(min_length=1)] | None = None
    caps: Annotated[str | Path | bool, PlainValidator(_optional)] = True
    folder: FilePath | None = None
    refresh: bool = False

    def __post_init__(self) -> None:
        check_period(self.start, self.end)

    def load(self) -> Market:
        """The market, from the cache and from downloads of whatever the cache lacks."""
        library = self._library()
        file = library.open(self.dataset)
        whole = self._returns(file, self.weighting)
        returns = between(whole, self.start, self.end).dropna(how="all")
        if returns.empty:
            raise DataError(
                f"{file.name} runs from {dates_of(whole)}. Choose a start and end in that period."
            )
        cash, signals = None, {}
        if self.factors:
            factors = self._factors(library)
            returns = self._covered(returns, factors, library.events)
            cash = self._cash(library, factors).loc[returns.index]
            signals["factors"] = factors.drop(columns="RF").loc[returns.index]
        caps = self._caps(library, file) if self.caps else None
        vintage = f", vintage {file.vintage}" if file.vintage else ""
        return Market(
            returns=returns,
            caps=None if caps is None else caps.loc[returns.index],
            cash_returns=cash,
            signals=signals,
            # The units are known, and the portfolios include the firms that later failed.
            skip_checks=["units", "survivors_only"],
            description=f"French library: {self._name()}, {self.weighting}-weighted{vintage}",
            events=library.events,
        )

    def factor_returns(self) -> pd.DataFrame:
        """The factors and RF from `start` to `end`, as decimal returns per bar."""
        if not self.factors:
            raise ConfigError("This source has factors=False, so it has no factor returns.")
        return between(self._factors(self._library()), self.start, self.end)

    def fetch(self) -> list[str]:
        """Put every data set that `load` needs in the cache, and return a line about each."""
        library = self._library()
        file = library.open(self.dataset)
        if not file.holds_factors:
            if self.factors:
                self._cash(library, self._factors(library))
            if self.caps:
                self._caps(library, file)
        return [f"{each.name}: {dates_of(each.table())}" for each in library.opened.values()]

    def _library(self) -> Library:
        if self.folder and not self.folder.is_dir():
            raise DataError(f"French: there is no folder {self.folder}. Check the path.")
        beside = self.dataset.parent if isinstance(self.dataset, Path) else None
        return Library([folder for folder in (self.folder, beside) if folder], self.refresh)

    def _name(self) -> str:
        if isinstance(self.dataset, str):
            return self.dataset
        return re.sub("_csv$", "", self.dataset.stem, flags=re.IGNORECASE)

    def _returns(self, file: FrenchFile, weighting: str) -> pd.DataFrame:
        table = file.table(RETURNS.format(weighting))
        if table is None and file.holds_factors:
            raise DataError(
                f"{file.name} holds long-short factors, not portfolios that can be held. Give it as "
                "factors=, with portfolios as dataset=, or read it with French(...).factor_returns()."
            )
        if table is None:
            titles = listing(section.title for section in file.sections)
            raise DataError(f"{file.name} has no {weighting}-weighted returns. Its tables are {titles}.")
        for asset in self.assets or ():
            if asset not in table:
                raise DataError(f"{file.name} has no portfolio {asset!r}. {suggestion(asset, table)}")
        return table[list(self.assets or table)] / PERCENT

    def _factors(self, library: Library) -> pd.DataFrame:
        own = library.open(self.dataset)
        default = _regional_factors(self._name(), own.daily)
        is_known = default is not None or not own.international
        default = default or _US_FACTORS + ("_daily" if own.daily else "")

        def read(dataset: str | Path) -> pd.DataFrame:
            file = library.open(dataset)
            if not file.holds_factors:
                raise DataError(f"{file.name} holds portfolios, not factors. For factors=, try {default!r}.")
            if file.daily != own.daily:
                raise DataError(
                    f"One of {file.name} and {own.name} is daily and the other monthly. "
                    f"Use factors of the same frequency, such as {default!r}."
                )
            table: pd.DataFrame = file.table()
            return table / PERCENT

        chosen = self.factors
        if isinstance(chosen, bool):
            if not is_known and not own.holds_factors:
                raise DataError(
                    f"{own.name} is international, but its name does not say of which region. Name the "
                    "region's factors, as in factors='Europe_3_Factors'."
                )
            chosen = self.dataset if own.holds_factors else default
        tables = [read(dataset) for dataset in (chosen if isinstance(chosen, tuple) else [chosen])]
        if not any("RF" in table for table in tables):
            tables.append(read(default)[["RF"]])
        joined = pd.concat(tables, axis=1, sort=True)
        return joined.loc[:, ~joined.columns.duplicated()]

    def _cash(self, library: Library, factors: pd.DataFrame) -> pd.Series:
        if not library.open(self.dataset).daily:
            return factors["RF"]
        return unrounded(factors["RF"], library, _regional_factors(self._name(), False) or _US_FACTORS)

    def _covered(self, returns: pd.DataFrame, factors: pd.DataFrame, events: list[Event]) -> pd.DataFrame:
        """`returns` without the rows that an open `start` or `end` adds beyond the factors."""
        # A factor may start late. It may not end early, as a signal's last value stands until the next.
        cash = factors["RF"].loc[: min(factors[name].last_valid_index() for name in factors)].dropna()
        kept = returns.loc[None if self.start else cash.index[0] : None if self.end else cash.index[-1]]
        missing = (returns if kept.empty else kept).index.difference(cash.index)
        if len(missing):
            raise DataError(
                f"The factors run from {dates_of(cash)} and lack "
                f"{listing(missing.strftime('%Y-%m-%d'), most=3)}. Narrow start and end, or bring the "
                "files to the same vintage with `blresearch fetch --refresh`."
            )
        if len(kept) < len(returns):
            detail = f"The returns run from {dates_of(returns)}, but the factors cover only {dates_of(kept)}."
            events.append(Event(None, "period_cut", None, detail))
        return kept

    def _caps(self, library: Library, file: FrenchFile) -> pd.DataFrame | None:
        sizes = file
        if not isinstance(self.caps, bool):
            sizes = library.open(self.caps)
        elif file.daily:
            monthly, renamed = re.subn("_daily$", "", self._name(), flags=re.IGNORECASE)
            # Momentum portfolios that are formed each day have no monthly twin.
            if renamed and "_250_20" not in monthly and NAME.fullmatch(monthly):
                sizes = library.open(monthly)
        firms, average = sizes.table("number of firms"), sizes.table("average (firm size|market cap)")
        if sizes.daily or firms is None or average is None:
            problem = f"{sizes.name} has no monthly firm counts and sizes, so there are no caps."
            remedy = "Name the monthly data set in caps=, or use the prior RiskParity or FixedWeights."
            if self.caps is not True:
                raise DataError(f"{problem} {remedy}")
            library.events.append(Event(None, "no_caps", None, f"{problem} {remedy}"))
            return None
        returns = self._returns(file, "value")
        if len(absent := returns.columns.difference(firms.columns)):
            raise DataError(
                f"{sizes.name} has no caps for {listing(absent)}. Name the matching data set in caps=."
            )
        return _closing_caps((firms * average)[returns.columns], returns)


def _regional_factors(name: str, daily: bool) -> str | None:
    """The factors for a data set of that name; None if it names no region."""
    region = next((each for each in _REGIONS if name.lower().startswith(f"{each.lower()}_")), None)
    if region is None:
        return None
    count = 5 if region == "Emerging" else 3  # The library has no three-factor file for emerging markets.
    return f"{region}_{count}_Factors{'_Daily' if daily else ''}"


def _closing_caps(opening: pd.DataFrame, returns: pd.DataFrame) -> pd.DataFrame:
    """The cap at the close of each bar, from the caps at the start of each month.

    A month's figure belongs to the last bar of the month before. Other bars, which are the days inside
    a month and the file's last row, grow the latest figure by the returns since.
    """
    opening = opening.where(opening > 0).to_period("M")
    months = returns.index.to_period("M")
    stated = opening.reindex(months + 1).set_axis(returns.index)
    stated.loc[months.duplicated(keep="last")] = float("nan")
    growth = (1 + returns.fillna(0)).cumprod()
    units = (stated / growth).ffill().fillna(opening.reindex(months[:1]).iloc[0])
    return stated.fillna((units * growth).where(returns.notna()))
