"""What each column of a forecast table means, and whether a model or a person made the table.

Both follow from the settings and the headings. The cells can make a table an error, but not another table.
"""

import re
from collections.abc import Hashable, Iterable, Mapping, Sequence
from typing import Literal, NamedTuple, get_args

from blresearch.core.errors import ConfigError, DataError, listing
from blresearch.io import names
from blresearch.io.dates import to_days
from blresearch.io.layouts import asset_column, numeric_columns
from blresearch.io.numbers import is_number
from blresearch.io.table import Schema, Table, holds_dates, sample

Role = Literal[
    "date", "asset", "value", "model", "view", "versus", "weight", "standard_error", "variance", "confidence",
    "horizon", "expires", "low", "high", "probability", "name", "author", "kind",
]  # fmt: skip
_HEADINGS = {
    "model": "model modelname forecaster",
    "view": "view basket",
    "versus": "versus vs against relativeto comparedto comparedwith",
    "weight": "weight",
    "standard_error": "standarderror stderr stderror se",
    "variance": "variance",
    "confidence": "confidence conviction",
    "horizon": "horizon timehorizon horizondays horizonweeks horizonmonths horizonyears",
    "expires": "expires expiry expiration expirydate expirationdate expireson until validuntil validto "
    "validthrough",
    "low": "low lower lowerbound min minimum",
    "high": "high upper upperbound max maximum",
    "probability": "probability",
    "name": "name viewname title label theme",
    "author": "author owner who member proposedby proposer",
    "kind": "kind type viewtype",
}
_ROLE_HEADINGS = " ".join(_HEADINGS.values()).split()
SCHEMA = Schema(
    "forecast table",
    roles={role: tuple(headings.split()) for role, headings in _HEADINGS.items()},
    text=("model", "view", "name", "author"),
)
CERTAINTIES = ("standard_error", "variance", "confidence")
_VALUES = ("value", "forecast", "expectedreturn", "prediction", "predictedreturn", "pred", "mu", "range")
_RETURNS = re.compile("return|value|forecast|expected|pred|alpha|premium|cagr")
_MARGINS = ("view", "by", "q", "excess", "estimate", "outperformance")  # In a sheet, these are returns too.
_FORECASTS = re.compile("forecast|expected|pred|alpha")
_STYLES = ("momentum", "quality", "size", "growth", "carry", "lowvol")  # Beside these, "value" is a style.
_NOT_RETURNS = re.compile("weight|allocation|tilt|position|exposure|price|level|volatility|vol$|risk$")
# These describe a row or its asset, and so cannot change what the view says.
_REMARKS = re.compile(
    r"(notes?|comments?|remarks?|rationale|reason(ing)?|thesis|description|source|company(name)?|sector"
    r"|industry|country|region|exchange|assetclass|category|version|fold)\d*"
)
_QUALIFIERS = re.compile(
    r"direction|side|sign|stance|status|active|enabled|include|scale|multiplier|units?|benchmark"
    r"|certainty|uncertainty|std(dev)?|sd|sigma|omega"
)
_TARGET = re.compile(r"target|(\b|_)end(\b|_)|horizon", re.IGNORECASE)
_SPAN = re.compile(r"(\d+(?:\.\d+)?)[ -]?([dwmqy])(?:ay|eek|k|onth|o|th|uarter|tr|ear|r)?s?(?![a-z])")
_RATES = {
    "1y": r"annual|\bann\b|yearly|\bp\.? ?a\b|\b(a|per) (year|annum)|/ ?y(ea)?r|cagr",
    "3m": r"quarterly|\b(a|per) quarter",
    "1m": r"monthly|\b(a|per) month",
    "1w": r"weekly|\b(a|per) week",
    "1d": r"daily|\b(a|per) day",
}
_MOST_TYPED_ROWS = 5_000

Units = Literal["excess", "total", "alpha"]
"""Returns over cash, returns with cash in them, or returns on top of the prior."""


class ForecastSettings(NamedTuple):
    """The settings of a `ForecastTable` that say what its values mean, and how long they hold."""

    horizon: int | str | None
    units: Units | None
    max_age: int | str | None
    stated: bool | None
    convictions: Mapping[str, float] | None
    annualised: bool | None
    geometric: bool | None
    complete: bool | None
    cash: float | str | None


class Layout(NamedTuple):
    """The columns of a table that has a row for each view."""

    labels: dict[str, Hashable]
    """The column that plays each role, other than the values'."""
    values: list[Hashable]
    """The column of values, or one for each model. A sheet of rankings or ranges may have none."""
    stated: bool
    unused: list[Hashable]
    """The columns of numbers that are passed over, though the user neither chose another nor listed them."""


def find_layout(
    table: Table, chosen: Mapping[str, Sequence[str]], settings: ForecastSettings
) -> Layout | None:
    """None if the table is wide. `chosen` has the headings that the user gave for some roles."""
    if table.parts or table.cells.columns.nlevels > 1:
        return None
    what = table.what
    values = [names.find(heading, table.cells, what) for heading in chosen.get("value", ())]
    labels = {role: names.find(own[0], table.cells, what) for role, own in chosen.items() if role != "value"}
    labels["asset"] = labels.get("asset") or _asset_column(table.without([*values, *labels.values()]))
    if labels["asset"] is None:
        refuse_misplaced(_of_text(table, _ROLE_HEADINGS), what)
        return None
    if table.options.assets:
        raise DataError(f"assets= cannot select from the long table {what}. Drop the other rows from it.")
    labels = table.without([*values, *labels.values()]).roles | labels
    values = values or _value_columns(table.without(labels.values()), ranged="low" in labels)
    if not values and "view" in labels and not {"weight", "low"} & set(labels):
        values = [labels.pop("view")]
    stated = _is_stated(table, labels, values, settings) if settings.stated is None else settings.stated
    if not stated:  # In a model's table, a name is the company's.
        labels = {role: label for role, label in labels.items() if role not in ("name", "author", "kind")}
    if (view := labels.pop("view", None)) is not None:
        labels.setdefault("name", view)
    if "weight" in labels and "name" not in labels:
        raise DataError(f"The columns of {what} do not describe baskets. Give both 'view' and 'weight'.")
    if not stated and not values and "low" not in labels:
        raise DataError(f"{what} has no column of values. Name it, as in columns={{'value': 'Return'}}.")
    if len(values) > 1 and "model" in labels:
        raise ConfigError(f"{what} has a column of models. Give columns= one column of values.")
    if values and "value" not in chosen:
        _refuse_other_quantities(values[0], what, stated, settings)
    timed = bool(settings.horizon or settings.annualised) or "horizon" in labels
    rest = table.without([*labels.values(), *values])
    numbers = [] if stated else [label for label in numeric_columns(rest) if sample(rest.column(label))]
    unused = [] if "value" in chosen else _beside_plain_values(values, numbers)
    _refuse_unused(rest, timed, numbers if "value" in chosen else unused)
    return Layout(labels, values, stated, unused)


def _beside_plain_values(values: list[Hashable], numbers: list[Hashable]) -> list[Hashable]:
    """Those of a model's other `numbers` that cannot be rivals to values headed "value" or "forecast"."""
    rivals = _STYLES if names.known(values, ["value"]) else ()
    return [
        label
        for label in (numbers if names.known(values, _VALUES) else ())
        if not (_is_remark(label) or _FORECASTS.search(names.plain(label)) or names.bare(label) in rivals)
    ]


def _of_text(table: Table, headings: Sequence[str]) -> list[Hashable]:
    """The columns of text under some `headings`. One of numbers is an asset's, such as VIEW or NAME."""
    labels = names.known(table.cells.columns, headings)
    return [label for label in labels if not all(map(is_number, sample(table.column(label))))]


def _asset_column(table: Table) -> Hashable | None:
    """The column that says what each row is about."""
    if table.options.asset is not None or names.known(table.cells.columns, names.ASSETS):
        return asset_column(table)
    if labels := _of_text(
        table, ("assets", "subject", "on", "about", "portfolio", "view", "assetid", "code")
    ):
        return labels[0]
    roles = names.known(table.cells.columns, _ROLE_HEADINGS)
    other = [label for label in table.cells if label in roles or _REMARKS.fullmatch(names.bare(label))]
    groups = _of_text(table, ("id", "category", "assetclass", "sector", *SCHEMA.roles["name"]))
    return asset_column(table.without(other)) or next(iter(groups), None)


def _value_columns(rest: Table, ranged: bool) -> list[Hashable]:
    """The one column, of those with no other role, that could hold the values, if there is one."""
    labels = [label for label in rest.cells if not _is_remark(label)]
    found = names.known(labels, _VALUES) or [each for each in labels if _RETURNS.search(names.plain(each))]
    found = list(dict.fromkeys(found))
    if not found and not ranged:
        found = [label for label in numeric_columns(rest) if label in labels]
    if len(found) > 1:
        raise DataError(
            f"Cannot tell which of {listing(found)} in {rest.what} holds the forecasts. Give "
            f"columns={{'value': {found[0]!r}}} or, if each is a model, columns={{'value': {found!r}}}."
        )
    return found


def _is_remark(label: Hashable) -> bool:
    identifiers = (*names.ASSETS, *names.VAGUE_ASSETS, *names.COUNTERS, *names.DATE_PARTS)
    return names.bare(label) in identifiers or bool(_REMARKS.fullmatch(names.bare(label)))


def which_kind(cause: str) -> DataError:
    """The error for a table that could be a model's or a sheet of stated views."""
    return DataError(
        f"{cause} Give stated=True if people stated these views, so that they count from the start, or "
        "stated=False if a model made them and must earn its confidence."
    )


def _is_stated(
    table: Table, labels: dict[str, Hashable], values: list[Hashable], settings: ForecastSettings
) -> bool:
    """Whether the headings are those of a views sheet. Where they could be a model's too, it is an error."""
    headings = {names.bare(label) for label in (*labels.values(), *values)}
    sheet = (
        settings.convictions is not None
        or bool({"author", "kind", "low", "high", "expires"} & set(labels))
        or "conviction" in headings
        or ("view" in headings and "weight" not in labels)
        or not values
    )
    if (sheet or "confidence" in labels) and len(table.cells) > _MOST_TYPED_ROWS:
        raise which_kind(f"{table.what} has the headings of a views sheet, and {len(table.cells):,} rows.")
    if not sheet and "confidence" in labels:  # Only a row that states no certainty depends on which it is.
        own = [table.texts(labels[role]) for role in labels.keys() & CERTAINTIES]
        if all(given := list(map(any, zip(*own, strict=True)))):
            return True
        if any(given):
            raise which_kind(f"Some rows of {table.what} have no {labels['confidence']!r}.")
    if not sheet and "name" in labels and names.bare(labels["asset"]) not in names.ASSETS[1:]:
        raise which_kind(f"{labels['name']!r} in {table.what} could name a view or a company.")
    return sheet


def _refuse_other_quantities(heading: Hashable, what: str, stated: bool, settings: ForecastSettings) -> None:
    """A column such as "Tilt" or "Forecast price" is not one of returns. A sheet's must say that it is."""
    name = names.bare(heading)
    other = "return" not in name and _NOT_RETURNS.search(name) and (stated or settings.units is None)
    if other or (stated and name not in (*_VALUES, *_MARGINS) and not _RETURNS.search(name)):
        raise DataError(
            f"The values under {heading!r} in {what} do not seem to be returns, and a view states an "
            f"expected return. If they are returns, give columns={{'value': {heading!r}}}."
        )


def _refuse_unused(unused: Table, timed: bool, harmless: list[Hashable]) -> None:
    """A column with no role might change the views, unless it is one of the `harmless` ones of numbers."""
    unknown = []
    for label, column in unused.cells.items():
        if holds_dates(column):  # Tables often date both a forecast and its target, and call either the date.
            gaps = to_days(column, unused.options, unused.what)[0] - unused.cells.index
            days = gaps.days.dropna()
            a_year = ((days > 360) & (days < 370)).all()  # That is the default horizon.
            if days.any() and not (timed or a_year if _TARGET.search(str(label)) else unused.options.date):
                raise DataError(
                    f"{label!r} in {unused.what} is a second column of dates. If the forecasts were made on "
                    f"those, give columns={{'date': {label!r}}}. If they end each forecast's period, give "
                    f'ignore=[{label!r}] and that period, as in horizon="1m".'
                )
        elif label not in harmless or _QUALIFIERS.fullmatch(names.bare(label)):
            unknown += [label] if sample(column) and not _is_remark(label) else []
    if unknown:
        raise DataError(
            f"The column {unknown[0]!r} in {unused.what} has no meaning here, and might change the views. "
            f"Give ignore={unknown!r}, or give it a role, as in columns={{'model': {unknown[0]!r}}}. "
            f"The roles are {listing(get_args(Role), most=20)}."
        )


def refuse_misplaced(labels: Iterable[Hashable], what: str) -> None:
    """Refuse those columns of a wide table that are not assets, and have the heading of a role."""
    roles = ("view", "versus", "weight", "standard_error", "variance", "confidence", "horizon", "expires")
    headings = [each for role in roles for each in SCHEMA.roles[role] if len(each) > 2]  # SE is a ticker.
    if misplaced := names.known(labels, headings):
        raise DataError(
            f"{listing(misplaced)} in {what} can only be used in a long table, with a row for each view. "
            f"Name its column of assets with columns={{'asset': ...}}, or give ignore={misplaced!r}."
        )


def span_in(text: str) -> str | None:
    """The span that a text such as "6 months" or "quarterly" spells."""
    match = _SPAN.fullmatch(text := text.lower().replace(",", "."))
    if match and float(match[1]):
        return match[1] + match[2]
    return next((span for span, said in _RATES.items() if re.fullmatch(said, text)), None)


def read_heading(heading: Hashable, what: str, stated: bool, settings: ForecastSettings) -> str | None:
    """The time over which all values are earned, if it is not their horizon, as under "Return (% p.a.)".

    Whatever else the heading hints at, such as "10-year", "total" or "geometric", a setting must settle.
    """
    words, values = str(heading).lower().replace("_", " "), f"The values under {heading!r} in {what}"
    if settings.units is None and (said := re.search(r"total|alpha|\bactive|residual|benchmark", words)):
        raise DataError(
            f'{values} may not be excess returns. Give units="{"total" if said[0] == "total" else "alpha"}", '
            'or units="excess" if they are.'
        )
    if settings.geometric is None and re.search("geometric|compound|cagr", words):
        raise DataError(
            f"{values} seem to be compound returns, which are below the mean by half the variance. Give "
            "geometric=True to add that, or geometric=False to take them as means."
        )
    rate = next((span for span, said in _RATES.items() if re.search(said, words)), None)
    named = span_in(match[0]) if (match := _SPAN.search(words)) else None
    unsaid, period = settings.annualised is None, named or rate
    # A model's "monthly forecast" may be one that is made each month.
    exact = "1y" if rate == "1y" or named in ("1y", "12m") else rate if stated else None
    if exact and unsaid and (stated or settings.horizon is None):
        return exact
    in_years = unsaid and "y" in (named or "") and settings.horizon not in ("1y", "12m")
    if period and not settings.annualised and (settings.horizon is None or in_years):
        raise DataError(
            f"{values} could be annual rates, or returns over {period}. Give annualised=True, or else "
            f'annualised=False with horizon="{period}".'
        )
    return None
