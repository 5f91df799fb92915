"""A table of forecasts, wide or long, as arrays of date by view for each of its models."""

import re
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from blresearch.arrays import Array
from blresearch.data.reading import layout, names, units
from blresearch.data.reading.dates import to_days
from blresearch.data.reading.loading import Folder, load
from blresearch.data.reading.table import Table, holds_dates
from blresearch.errors import DataError, listing

_FORECASTS = layout.Role(
    "forecasts", ("value", "forecast", "expectedreturn", "prediction", "predictedreturn", "pred", "mu")
)
_COLUMNS = {
    "model": ("model", "modelname", "forecaster"),
    "view": ("view", "basket"),
    "versus": ("versus", "vs", "against"),
    "weight": ("weight",),
    "standard_error": ("standarderror", "stderr", "stderror", "se"),
    "variance": ("variance",),
    "confidence": ("confidence",),
    "horizon": ("horizon",),
}
_TARGET = re.compile(r"target|until|expir|horizon|(\b|_)end(\b|_)", re.IGNORECASE)
_CERTAINTIES = ("standard_error", "variance", "confidence")


class Baskets(NamedTuple):
    """The portfolios behind views that are not on single assets, sorted by the cell that they belong to."""

    cells: NDArray[np.intp]
    """Row times the number of views, plus column."""
    assets: NDArray[np.intp]
    """Positions in `labels`."""
    weights: Array
    labels: pd.Index


class Records(NamedTuple):
    """One model's forecasts as stated, over their own horizon."""

    values: pd.DataFrame
    """Date by asset or, with `baskets`, by view."""
    variances: Array | None = None
    confidences: Array | None = None
    baskets: Baskets | None = None
    horizon: str = ""
    """What the table's own column says, if it has one."""


def read_records(table: Table | Folder) -> tuple[dict[str | None, Records], bool]:
    """Each model's forecasts, under None if the table names no models, and whether their unit was stated."""
    if isinstance(table, Table) and table.cells.columns.nlevels == 2 and not table.options.column:
        return _by_header(table)
    if isinstance(table, Table) and table.cells.columns.nlevels == 1:
        found = {
            role: known[0]
            for role, each in _COLUMNS.items()
            if (known := names.known(table.cells.columns, each))
        }
        others = [found[role] for role in ("model", "view", "versus", "horizon") if role in found]
        key = layout.asset_column(table.with_cells(table.cells.drop(columns=others)))
        if key is not None:
            return _from_long(table, key, found)
        if "model" in found:
            codes, models = table.keys(found["model"], assets=False)
            cells = table.cells.drop(columns=found["model"])
            parts = [load(table.with_cells(cells[codes == n]), table.what) for n in range(len(models))]
            return _wide(dict(zip(map(str, models), parts, strict=True)))
    return _wide({None: load(table, table.what)})


def _wide(parts: dict[Any, Any]) -> tuple[dict[str | None, Records], bool]:
    return {name: Records(part.frame) for name, part in parts.items()}, all(
        p.unit_stated for p in parts.values()
    )


def _by_header(table: Table) -> tuple[dict[str | None, Records], bool]:
    """Columns labelled by model and asset, as `pd.concat` makes from a dict of frames."""
    cells = table.cells
    if str(cells.columns.names[1]).lower() == "model":
        cells = cells.swaplevel(axis=1)
    models = cells.columns.get_level_values(0).unique()
    return _wide({str(model): load(table.with_cells(cells[model]), table.what) for model in models})


def _from_long(table: Table, key: Any, found: dict[str, Any]) -> tuple[dict[str | None, Records], bool]:
    what, cells = table.what, table.cells
    if table.options.assets:
        raise DataError(f"assets= cannot select from the long table {what}. Drop the other rows from it.")
    _refuse_rival_dates(table)
    horizons = table.keys(found["horizon"], blank_ok=True)[1] if "horizon" in found else [""]
    if len(horizons) > 1:
        raise DataError(
            f"The rows of {what} have different horizons. Make one ForecastTable for each horizon."
        )
    if sum(role in found for role in ("view", "versus")) > 1 or ("view" in found) != ("weight" in found):
        raise DataError(
            f"The columns of {what} do not describe portfolios. For baskets, give 'view' and 'weight'; "
            "for relative views, 'versus' alone; for views on single assets, none of them."
        )
    candidates = layout.value_columns(table, cells.drop(columns=[key, *found.values()]))
    field = layout.value_field(table, _FORECASTS, candidates)
    values, stated = layout.decimals(table, table.column(field).to_frame(), _FORECASTS)
    columns = {"value": values[:, 0]}
    for role in (*_CERTAINTIES, "weight"):
        if role in found:
            # Only a standard error shares the unit of the values.
            scaled = table if role == "standard_error" else table.using(percent=False)
            columns[role] = layout.decimals(scaled, table.column(found[role]).to_frame(), _FORECASTS)[0][:, 0]
    if "variance" in columns and table.options.percent:
        columns["variance"] = columns["variance"] / 1e4
    rows = pd.DataFrame(columns, cells.index)
    assets = _texts(table, key)
    _check(rows, assets, what)
    rows["asset"] = assets
    rows["view"] = assets
    if "view" in found:
        label = _texts(table, found["view"], blank_ok=True, assets=False)
        rows["view"] = np.where(label == "", assets, label)
        rows["weight"] = rows["weight"].mask((label == "") & rows["weight"].isna(), 1.0)
    rows["model"] = _texts(table, found["model"], assets=False) if "model" in found else ""
    if "versus" in found:
        other = _texts(table, found["versus"], blank_ok=True)
        rows["view"], rows["weight"] = np.where(other == "", assets, assets + " - " + other), 1.0
        rows = pd.concat([rows, rows.assign(asset=other, weight=-1.0)[other != ""]])
    return {
        name or None: _model(part, f"{what}, model {name!r}" if name else what)._replace(
            horizon=str(horizons[0])
        )
        for name, part in rows.groupby("model")
    }, stated


def _refuse_rival_dates(table: Table) -> None:
    """Tables often date both the making of a forecast and its target, and either may be called date."""
    for label, column in table.cells.items() if table.options.date is None else ():
        if holds_dates(column) and not _TARGET.search(str(label)):
            days = to_days(column, table.options, table.what)[0]
            if (days.notna() & (days != table.cells.index)).any():
                raise DataError(
                    f"{label!r} in {table.what} is a second column of dates. Keep only the one that says "
                    "when each forecast was made or, for a file, name it with date=."
                )


def _texts(table: Table, label: Any, **how: bool) -> pd.Index:
    codes, labels = table.keys(label, **how)
    return labels.astype("str").take(codes)


def _check(rows: pd.DataFrame, assets: pd.Index, what: str) -> None:
    def refuse(wrong: pd.Series, problem: str) -> None:
        for at in np.flatnonzero(wrong)[:1]:
            raise DataError(f"In {what}, the row of {assets[at]!r} on {rows.index[at]:%Y-%m-%d} {problem}")

    given = rows.columns.intersection(_CERTAINTIES)
    refuse(np.isinf(rows).any(axis=1), "has an infinite number. Correct it or leave it blank.")
    refuse((rows[given] < 0).any(axis=1), f"has a negative {listing(given)}. Correct it.")
    refuse(rows[given].count(axis=1) > 1, f"has more than one of {listing(given)}. Keep one.")
    if "confidence" in rows:
        refuse(rows["confidence"] > 1, "has a confidence above 1. Write 0.6 or 60% for sixty percent.")


def _model(rows: pd.DataFrame, what: str) -> Records:
    legs = rows if "weight" in rows else None
    numbers = ["value", *rows.columns.intersection(_CERTAINTIES)]
    if legs is not None:
        rows = _one_row_a_view(legs, numbers, what)
    codes, views = pd.factorize(rows["view"])
    wide = {name: layout.pivot(rows[name].to_numpy(), rows.index, codes, views, what) for name in numbers}
    values = wide.pop("value")
    own = {name: frame.to_numpy() for name, frame in wide.items()}
    variances = own.get("variance")
    if "standard_error" in own:
        variances = np.fmax(own["standard_error"] ** 2, np.nan if variances is None else variances)
    baskets = None
    if legs is not None:
        cells = values.index.get_indexer(legs.index) * values.shape[1] + values.columns.get_indexer(
            legs["view"]
        )
        order, (assets, labels) = np.argsort(cells), pd.factorize(legs["asset"])
        baskets = Baskets(cells[order], assets[order], legs["weight"].to_numpy()[order], labels)
    return Records(values, variances, own.get("confidence"), baskets)


def _one_row_a_view(legs: pd.DataFrame, numbers: list[str], what: str) -> pd.DataFrame:
    """A basket's numbers may stand on one of its rows, or alike on all."""
    flat = legs.rename_axis("date").reset_index()
    groups = flat.groupby(["date", "view"])
    empty = flat["weight"].abs().groupby([flat["date"], flat["view"]]).transform("sum") == 0
    problems = {
        "has rows with different values. Give it one": (groups[numbers].transform("nunique") > 1).any(axis=1),
        "names an asset more than once. Keep one row for each": flat.duplicated(["date", "view", "asset"]),
        "lacks weights. Give each of its assets one": flat["weight"].isna() | empty,
    }
    for problem, wrong in problems.items():
        for row in flat[wrong].head(1).itertuples():
            raise DataError(f"In {what}, the view {row.view!r} on {row.date:%Y-%m-%d} {problem}.")
    return groups[numbers].first().reset_index("view")


def check_units(records: Records, years: float, what: str, guess: bool) -> None:
    """Refuse infinities and, if `guess`, forecasts over `years` that look like percent."""
    values = records.values.to_numpy()
    units.extremes(records.values, what)
    sizes = np.abs(values[np.abs(values) > 0])
    if not guess or not len(sizes):
        return
    # Even a forecast as noisy as the return itself is usually well under this.
    usual, remedy = np.median(sizes), "If that is right, give percent=False."
    if usual > 0.75 * max(years, years**0.5):
        raise DataError(
            f"The forecasts in {what} look like percent: a typical one is {usual:g}, or {usual / years:.0%} "
            f"a year. Write {usual / 100:g} for {usual:g}%, or give percent=True. For ranks or z-scores, "
            f"use Score. {remedy}"
        )
    if (typed := np.abs(values) > max(1, 50 * usual)).any():
        raise DataError(
            f"A forecast in {what} looks like percent among decimals: "
            f"{units.first_cell(records.values, typed)}. Write 0.06 for 6%. {remedy}"
        )
