"""A table of forecasts, wide or long, as arrays of date by view for each of its models."""

from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from blresearch.arrays import Array
from blresearch.data.reading import layout, units
from blresearch.data.reading.loading import Folder, load
from blresearch.data.reading.table import Table
from blresearch.errors import DataError, listing
from blresearch.units import check_typical, split_heading, typical_size
from blresearch.views.forecasts import columns
from blresearch.views.forecasts.columns import CERTAINTIES, FORECASTS

_EPOCH = np.datetime64("1970-01-01", "us")


class Legs(NamedTuple):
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
    baskets: Legs | None = None
    spans: tuple[str, ...] = ()
    """The distinct horizons that the rows state."""
    horizons: NDArray[np.intp] | None = None
    """Each cell's position in `spans`, or -1 if it states none."""
    expiries: NDArray[np.datetime64] | None = None
    """The last day on which each cell holds, or NaT."""

    def spans_in_use(self) -> set[str | None]:
        """The horizons that its forecasts state, with None if any states none."""
        codes = [-1] if self.horizons is None else np.unique(self.horizons[self.values.notna().to_numpy()])
        return {None if code < 0 else self.spans[code] for code in codes}

    @property
    def states_certainty(self) -> bool:
        """Whether any view has a confidence or a variance of its own."""
        return any(own is not None and not np.isnan(own).all() for own in (self.variances, self.confidences))


def read_records(table: Table | Folder, reading: columns.Reading) -> tuple[dict[str | None, Records], bool]:
    """Each model's forecasts, under None if the table names no models, and whether their unit was stated."""
    if isinstance(table, Table) and table.cells.columns.nlevels == 2 and not table.options.column:
        return _by_header(table)
    if isinstance(table, Table) and table.cells.columns.nlevels == 1:
        found = columns.find_roles(table)
        key = layout.asset_column(table.with_cells(table.cells.drop(columns=list(found.values()))))
        if key is not None:
            return _from_long(table, key, found, reading)
        # SE and VS are also tickers.
        if misplaced := [label for role, label in found.items() if role != "model" and len(str(label)) > 2]:
            raise DataError(
                f"{listing(misplaced)} in {table.what} can only be used in a long table, with a row for each "
                "view. Give it the columns date, asset and value, or list such columns in ignore=."
            )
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


def _from_long(
    table: Table, key: Any, found: dict[str, Any], reading: columns.Reading
) -> tuple[dict[str | None, Records], bool]:
    what, cells, horizon = table.what, table.cells, reading.horizon
    if table.options.assets:
        raise DataError(f"assets= cannot select from the long table {what}. Drop the other rows from it.")
    if sum(role in found for role in ("view", "versus")) > 1 or ("view" in found) != ("weight" in found):
        raise DataError(
            f"The columns of {what} do not describe portfolios. For baskets, give 'view' and 'weight'; "
            "for relative views, 'versus' alone; for views on single assets, none of them."
        )
    candidates = layout.value_columns(table, cells.drop(columns=[key, *found.values()]))
    field = layout.value_field(table, FORECASTS, candidates)
    used = [key, field, *found.values()]
    columns.check_other_dates(table, used, horizon is not None or "horizon" in found)
    columns.refuse_unused(table, used, typed="confidence" in found)
    columns.check_basis(table, field, reading)
    period = columns.period_of(field)
    unsettled = period != "1y" if "horizon" not in found else period == "1y"
    if period and horizon is None and unsettled:
        raise DataError(
            f"The values under {field!r} in {what} seem to be earned over {period}. "
            f'Give horizon="{period}", or horizon="1y" if they are annualised, and '
            "list any column of horizons in ignore=."
        )
    values, stated = layout.decimals(table, table.column(field).to_frame(), FORECASTS)
    rows = pd.DataFrame({"value": values[:, 0]} | read_certainties(table, found, field), cells.index)
    if "weight" in found:
        rows["weight"] = _decimals(table.using(percent=None), found["weight"])
    assets = _texts(table, key)
    _check(rows, assets, what)
    if "horizon" in found:
        horizons = columns.read_horizons(table, found["horizon"], horizon)
        rows["horizon"], spans = np.where(horizons.codes < 0, np.nan, horizons.codes), horizons.categories
    if "expires" in found:
        rows["expires"] = (columns.read_expiries(table, found["expires"]) - _EPOCH).days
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
            spans=tuple(spans) if "horizon" in found else ()
        )
        for name, part in rows.groupby("model")
    }, stated


def read_certainties(table: Table, found: dict[str, Any], field: Any) -> dict[str, Array]:
    """The table's columns of certainty, as decimals. Errors share the unit of the values under `field`."""
    own = {}
    if "confidence" in found:
        own["confidence"] = _decimals(table.using(percent=None), found["confidence"])
    unit = split_heading(field).divisor or (100 if table.options.percent else 1)
    for role, power in (("standard_error", 1), ("variance", 2)):
        if role in found:
            cells = table.column(found[role]).to_frame()
            if role == "variance" and split_heading(found[role]).divisor:
                raise DataError(
                    f"{found[role]!r} in {table.what} could be in percent or in percent squared. "
                    "Give a column of standard errors in its place."
                )
            values, has_unit = layout.decimals(table.using(percent=None), cells, FORECASTS)
            own[role] = values[:, 0] / (1 if has_unit else unit**power)
    return own


def _decimals(table: Table, label: Any) -> Array:
    return layout.decimals(table, table.column(label).to_frame(), FORECASTS)[0][:, 0]


def _texts(table: Table, label: Any, **how: bool) -> pd.Index:
    codes, labels = table.keys(label, **how)
    return labels.astype("str").take(codes)


def _check(rows: pd.DataFrame, assets: pd.Index, what: str) -> None:
    def refuse(wrong: pd.Series, problem: str) -> None:
        for at in np.flatnonzero(wrong)[:1]:
            raise DataError(f"In {what}, the row of {assets[at]!r} on {rows.index[at]:%Y-%m-%d} {problem}")

    given = rows.columns.intersection(CERTAINTIES)
    refuse(np.isinf(rows).any(axis=1), "has an infinite number. Correct it or leave it blank.")
    refuse((rows[given] < 0).any(axis=1), f"has a negative {listing(given)}. Correct it.")
    refuse(rows[given].count(axis=1) > 1, f"has more than one of {listing(given)}. Keep one.")
    if "confidence" in rows:
        refuse(rows["confidence"] > 1, "has a confidence above 1. Write 0.6 or 60% for sixty percent.")


def _model(rows: pd.DataFrame, what: str) -> Records:
    legs = rows if "weight" in rows else None
    numbers = ["value", *rows.columns.intersection([*CERTAINTIES, "horizon", "expires"])]
    if legs is not None:
        rows = _one_row_a_view(legs, numbers, what)
    codes, views = pd.factorize(rows["view"])
    wide = {
        name: layout.pivot(rows[name].to_numpy(float), rows.index, codes, views, what) for name in numbers
    }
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
        baskets = Legs(cells[order], assets[order], legs["weight"].to_numpy()[order], labels)
    horizons = np.nan_to_num(own["horizon"], nan=-1).astype(np.intp) if "horizon" in own else None
    expiries = _EPOCH + own["expires"].astype("m8[D]") if "expires" in own else None
    return Records(values, variances, own.get("confidence"), baskets, (), horizons, expiries)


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


def check_units(records: Records, years: float | Array, what: str, guess: bool) -> None:
    """Refuse infinities and, if `guess`, forecasts over `years` that look like percent."""
    units.extremes(records.values, what)
    values, remedy = records.values.to_numpy(), "If that is right, give percent=False."
    sizes = values[np.abs(values) > 0]
    if not guess or not len(sizes):
        return
    # Even a forecast as noisy as the return itself is usually well under this.
    longest = float(np.max(years))
    check_typical(
        f"the forecasts in {what}",
        sizes,
        0.75 * max(longest, longest**0.5),
        f"Or give percent=True. For ranks or z-scores, use Score. {remedy}",
    )
    if (typed := np.abs(values) > max(1, 50 * typical_size(sizes))).any():
        raise DataError(
            f"A forecast in {what} looks like percent among decimals: "
            f"{units.first_cell(records.values, typed)}. Write 0.06 for 6%. {remedy}"
        )
