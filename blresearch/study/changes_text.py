"""The differences between two runs, in words."""

from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

import pandas as pd

from blresearch.errors import listing

if TYPE_CHECKING:
    from blresearch.study.changes import Diff

_MOST_LINES = 12
_RESULTS = {
    "annual_return": ("Return", ".2%"),
    "volatility": ("Volatility", ".2%"),
    "sharpe": ("Sharpe", ".3f"),
}


def in_words(found: "Diff") -> Iterator[str]:
    """The lines of a summary. Long lists are cut short, and the tables of `found` have the rest."""
    if not found:
        yield "The two runs have the same settings, data, code and results."
        return
    sections = {
        "Settings": list(_settings(found.settings)),
        "Data": [_change(*row) for row in found.data.to_numpy()] + restatements(found.restated),
        "Code": [f"{item} has changed ({old} to {new})" for item, old, new in found.code.to_numpy()],
    }
    for title, lines in sections.items():
        yield f"{title}:" if lines else f"{title}: no difference."
        yield from (f"  {line}" for line in _shortened(lines))
    yield "Results:"
    yield from (f"  {line}" for line in _results(found))


def restatements(restated: pd.DataFrame) -> list[str]:
    """A line for each series that was restated."""
    lines = []
    for series, rows in restated.groupby("series", sort=False):
        first, last, named = rows["first"].min(), rows["last"].max(), rows.asset.dropna()
        whose = f" of {listing(named)}" if len(named) else ""
        if len(named) and len(named) < len(rows):
            whose += " and other assets"
        when = f"on {first:%Y-%m-%d}" if first == last else f"between {first:%Y-%m-%d} and {last:%Y-%m-%d}"
        largest = rows.largest_change.max()
        size = "" if pd.isna(largest) else f", by up to {100 * largest:.3g} percentage points"
        lines.append(f"restated: {series}{whose} {when}{size}")
    return lines


def _shortened(lines: list[str]) -> list[str]:
    return (
        lines if len(lines) <= _MOST_LINES else [*lines[:_MOST_LINES], f"and {len(lines) - _MOST_LINES} more"]
    )


def _change(item: str, old: Any, new: Any) -> str:
    if isinstance(old or new, list):
        return f"{item}: {listing(old or new)}"
    return f"{item}: {'none' if old is None else old} to {'none' if new is None else new}"


def _settings(settings: pd.DataFrame) -> Iterator[str]:
    """Strategies with the same change share a line."""
    grouped: dict[str, list[str]] = {}
    for strategy, item, old, new in settings.to_numpy():
        line = _change(item, old, new)
        if strategy is not None and item == "kind" and None in (old, new):
            line = "added" if old is None else "removed"
        grouped.setdefault(line, []).extend([] if strategy is None else [strategy])
    return (f"{listing(names, most=3)}: {line}" if names else line for line, names in grouped.items())


def _results(found: "Diff") -> Iterator[str]:
    results, first = found.results, found.first_difference
    if results.empty:
        yield "The runs have no strategy in common."
        return
    if results.shared_return_change.isna().all():
        yield "The runs have no date in common."
    elif first is None:
        yield "The runs agree on every date that both have."
    else:
        names = results.index[results.first_difference == first]
        yield f"The runs part on {first:%Y-%m-%d}, in {listing(names, most=3)}."
    parted = found.forecasts.dropna()
    for date, models in parted.groupby(parted):
        yield f"The forecasts of {listing(models.index)} differ from {date:%Y-%m-%d} on."
    largest = (results.sharpe_new - results.sharpe_old).abs().fillna(0).nlargest(_MOST_LINES).index
    shown = results[results.index.isin(largest)]
    table = pd.DataFrame(
        {
            heading: _figures(shown[f"{name}_old"], spec) + " to " + _figures(shown[f"{name}_new"], spec)
            for name, (heading, spec) in _RESULTS.items()
        }
    )
    if first is not None:
        table["Parts on"] = _figures(shown.first_difference, "%Y-%m-%d")
        table["Wealth on shared dates"] = _figures(shown.shared_return_change, "+z.2%")
    if shown.added_return.notna().any():
        table["Return on new dates"] = _figures(shown.added_return, "+z.2%")
    yield from table.to_string(
        index_names=False, col_space={name: len(name) + 2 for name in table}
    ).splitlines()
    if len(shown) < len(results):
        yield f"These are the {len(shown)} of {len(results)} strategies whose Sharpe ratios moved most."


def _figures(values: pd.Series, spec: str) -> pd.Series:
    return pd.Series(["-" if pd.isna(value) else format(value, spec) for value in values], values.index)
