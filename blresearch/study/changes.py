"""`diff`: what differs between two runs, and what that did to the results."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from blresearch.core.arrays import Mask
from blresearch.core.errors import ConfigError, listing
from blresearch.results.digests import Restated, restated
from blresearch.results.schemas import Manifest
from blresearch.study.manifest import without_folders
from blresearch.study.result import Result, load_result

_TOLERANCE = 1e-10  # Runs agree to this however the work is shared out.
_FIGURES = ("annual_return", "volatility", "sharpe", "max_drawdown", "turnover")
_CHANGE = ["item", "old", "new"]
_MOST_LINES = 12
_NOT_COMPARED = "your code cannot be compared, as the two releases record it differently"
_RESULTS = {
    "annual_return": ("Return", ".2%"),
    "volatility": ("Volatility", ".2%"),
    "sharpe": ("Sharpe", ".3f"),
}


@dataclass(frozen=True, eq=False, repr=False)
class Diff:
    """What differs between two runs. `diff` makes it, and printing it gives the findings in words.

    It is true if anything differs.

    Attributes
    ----------
    settings : DataFrame
        The `strategy` (null for the whole study), the `item`, and its `old` and `new` values.
    data : DataFrame
        `item`, `old` and `new` for the market's dates, assets, series and source.
    restated : DataFrame
        The values that differ on dates that both runs have: the `series`, the `asset` where it is known,
        the `first` and `last` date, the number of `dates` and, for returns, the `largest_change`.
    code : DataFrame
        `item`, `old` and `new` for your code, the files that the study names, and package versions.
    forecasts : Series
        For each model that both runs have, the first date on which its forecasts differ, or NaT.
    results : DataFrame
        A row for each strategy that both runs have. `first_difference` is the first shared date on which
        its weights or returns differ by more than 1e-10. `shared_return_change` is the change in its total
        return over the shared dates, as a share of the old final wealth, and `added_return` is its total
        return over the dates that only the new run has. The summary's `annual_return`, `volatility`,
        `sharpe`, `max_drawdown` and `turnover` follow, each as `_old` and `_new`.

    Examples
    --------
    >>> import blresearch as bl
    >>> result = bl.Study({"equal": bl.Hold(bl.EqualWeight())}).run(bl.Simulated(assets=3, years=2))
    >>> bl.diff(result, result)
    The two runs have the same settings, data, code and results.
    """

    settings: pd.DataFrame
    data: pd.DataFrame
    restated: pd.DataFrame
    code: pd.DataFrame
    forecasts: pd.Series
    results: pd.DataFrame

    @property
    def first_difference(self) -> pd.Timestamp | None:
        """The first shared date on which any strategy's weights or returns differ, or None."""
        first = self.results.first_difference.min()
        return None if pd.isna(first) else first

    def __bool__(self) -> bool:
        tables = (self.settings, self.data, self.restated, self.code, self.forecasts.dropna())
        return any(map(len, tables)) or self.first_difference is not None

    def __repr__(self) -> str:
        return "\n".join(_in_words(self))


def diff(old: str | Path | Result, new: str | Path | Result) -> Diff:
    """Say what differs between two runs in settings, data and code, and what that did to the results.

    Parameters
    ----------
    old, new : path or Result
        Run folders, or the results of `Study.run`. Strategies, models and assets are matched by name.

    Returns
    -------
    Diff
        Tables of the differences, and the first date on which the runs part. Print it for a summary.

    Examples
    --------
    >>> import blresearch as bl
    >>> market, strategies = bl.Simulated(assets=3, years=2).load(), {"equal": bl.Hold(bl.EqualWeight())}
    >>> cheap, dear = (bl.Study(strategies, cost_bps=cost).run(market) for cost in (5, 50))
    >>> changes = bl.diff(cheap, dear)
    >>> changes.settings[["item", "old", "new"]].to_numpy().tolist()
    [['cost_bps', 5.0, 50.0]]
    >>> bool(changes.results.shared_return_change["equal"] < 0)
    True
    """
    before, after = _opened(old), _opened(new)
    return compared(before, after, restated(before, after))


def compared(old: Result, new: Result, data: Restated) -> Diff:
    """The differences between two runs, given what was restated."""
    return Diff(
        _settings(*(without_folders(run.manifest["study"]) for run in (old, new))),
        _data(old, new, data.unchecked),
        data.table,
        _code(old.manifest, new.manifest),
        _forecasts(old, new),
        _results(old, new),
    )


def _opened(run: object) -> Result:
    if not isinstance(run, str | Path | Result):
        raise ConfigError(f"diff compares run folders or Results, not a {type(run).__name__}.")
    return run if isinstance(run, Result) else load_result(run)


def _changes(old: Any, new: Any, path: str = "") -> Iterator[tuple[str, object, object]]:
    """The differences between two parts of a manifest, each under its dotted path, as in a grid."""
    if isinstance(old, list) and isinstance(new, list) and len(old) == len(new):
        old, new = dict(enumerate(old)), dict(enumerate(new))
    nested = isinstance(old, dict) and isinstance(new, dict) and "sha256" not in old
    if nested and old.get("kind") == new.get("kind"):
        for name in {**old, **new}:
            yield from _changes(old.get(name), new.get(name), f"{path}.{name}" if path else str(name))
    elif old != new and not all(each is False or each in (None, [], {}) for each in (old, new)):
        yield path, _brief(old), _brief(new)


def _brief(value: object) -> object:
    if isinstance(value, list):
        return f"[{', '.join(str(_brief(item)) for item in value)}]"
    if not isinstance(value, dict):
        return value
    if "sha256" in value:
        return f"a table of {' by '.join(map(str, value['shape']))} ({value['sha256'][:8]})"
    return (
        value.get("kind") or "{" + ", ".join(f"{name}: {_brief(item)}" for name, item in value.items()) + "}"
    )


def _table(rows: Sequence[tuple[object, ...]], columns: list[str]) -> pd.DataFrame:
    return pd.DataFrame(rows, columns=columns, dtype=object)


def _settings(old: Manifest, new: Manifest) -> pd.DataFrame:
    rows = [(None, *change) for change in _changes(old | {"strategies": None}, new | {"strategies": None})]
    for name in {**old["strategies"], **new["strategies"]}:
        changes = _changes(old["strategies"].get(name), new["strategies"].get(name))
        rows += [(name, item or "kind", before, after) for item, before, after in changes]
    return _table(rows, ["strategy", *_CHANGE])


def _data(old: Result, new: Result, unchecked: list[str]) -> pd.DataFrame:
    facts = ("start", "end", "bars", "periods_per_year", "source")
    before, after = ({name: run.manifest["data"][name] for name in facts} for run in (old, new))
    rows = list(_changes(without_folders(before), without_folders(after)))
    lists = {"assets": [run.assets.astype(str) for run in (old, new)]}
    digests = [run.table("data_digests") for run in (old, new)]
    if all(map(len, digests)):
        lists["series"] = [pd.Index(table.series.unique()) for table in digests]
        first, last = max(table.date.min() for table in digests), min(table.date.max() for table in digests)
        shared = (table.date[table.date.between(first, last)].drop_duplicates() for table in digests)
        lists["dates"] = [pd.Index(dates.dt.strftime("%Y-%m-%d")) for dates in shared]
    for item, (one, other) in lists.items():
        if removed := one.difference(other).tolist():
            rows.append((f"{item} removed", removed, None))
        if added := other.difference(one).tolist():
            rows.append((f"{item} added", None, added))
    if unchecked:
        rows.append(("too many assets differ to check", None, unchecked))
    return _table(rows, _CHANGE)


def _code(old: Manifest, new: Manifest) -> pd.DataFrame:
    shared = [name for name in old["versions"] if name in new["versions"]]
    before, after = ({name: run["versions"][name] for name in shared} for run in (old, new))
    rows = list(_changes(before, after))
    before, after = old.get("code", {}), new.get("code", {})
    prints = [run["fingerprint"] for run in (old, new)]
    same_method = prints[0].keys() == prints[1].keys()
    if not same_method:  # Up to 0.2.0, code had other names and digests. Those of files are as they were.
        files = {name: digest for name, digest in before.items() if not _is_code(name)}
        if len(files) < len(before) and any(map(_is_code, after)):
            rows.append((_NOT_COMPARED, None, None))
        before = files
    edits = [
        (name, before[name][:8], after[name][:8])
        for name in before
        if after.get(name, before[name]) != before[name]
    ]
    alike = all(prints[0][part] == prints[1][part] for part in ("study", "version"))
    if not edits and alike and same_method and prints[0]["code"] != prints[1]["code"]:
        edits = [("your code, or a value that it uses", *(each["code"][:8] for each in prints))]
    return _table(edits + rows, _CHANGE)


def _is_code(name: str) -> bool:
    """Whether an entry of a manifest's `code` is a module or a "module:function", and not a file."""
    return name.startswith("module ") or ":" in name


def _forecasts(old: Result, new: Result) -> pd.Series:
    before, after = (dict(list(run.forecasts.groupby("model", sort=False))) for run in (old, new))
    first = {}
    for model in (model for model in after if model in before):
        # A model that gave no view on a date has no row there, so the shared dates are those of both spans.
        start, end = (
            pick(run[model].date.agg(edge) for run in (before, after))
            for pick, edge in ((max, "min"), (min, "max"))
        )
        both = before[model].merge(after[model], "outer", ["date", "view", "asset"], suffixes=("", "_new"))
        numbers = ["weight", "value", "standard_error", "confidence"]
        differs = _differ(both[numbers], both[[f"{column}_new" for column in numbers]])
        first[model] = both.date[differs & both.date.between(start, end)].min()
    return pd.Series(first, dtype="datetime64[us]", name="first_difference").rename_axis("model")


def _differ(old: pd.DataFrame, new: pd.DataFrame) -> Mask:
    """For each row of two aligned frames, whether any value differs."""
    return ~np.isclose(old.to_numpy(float), new.to_numpy(float), 0, _TOLERANCE, equal_nan=True).all(axis=1)


def _results(old: Result, new: Result) -> pd.DataFrame:
    names = (
        pd.Index(new.strategies, name="strategy").intersection(old.strategies, sort=False).rename("strategy")
    )
    before, after = old.returns[names].align(new.returns[names], join="inner")
    added = new.returns[names].drop(before.index)
    first = [
        _first_difference(old, new, name, before.index[_differ(before[[name]], after[[name]])])
        for name in names
    ]
    table = pd.DataFrame({"first_difference": pd.Series(first, names, "datetime64[us]")})
    table["shared_return_change"] = (1 + after).prod(min_count=1) / (1 + before).prod(min_count=1) - 1
    table["added_return"] = (1 + added).prod(min_count=1) - 1
    summaries = {"old": old.summary(), "new": new.summary()}
    for figure in _FIGURES:
        for side, summary in summaries.items():
            table[f"{figure}_{side}"] = summary[figure]
    return table


def _first_difference(old: Result, new: Result, name: str, returns_differ: pd.Index) -> pd.Timestamp:
    if returns_differ.empty:
        return pd.NaT
    before, after = (run.weights[name].rename(columns=str) for run in (old, new))
    dates = before.index.intersection(after.index)
    before, after = before.loc[dates].align(after.loc[dates], axis=1, fill_value=0.0)
    return min([returns_differ[0], *dates[_differ(before, after)][:1]])


def _in_words(found: Diff) -> Iterator[str]:
    """The lines of a summary. Long lists are cut short, and the tables of `found` have the rest."""
    if not found:
        yield "The two runs have the same settings, data, code and results."
        return
    sections = {
        "Settings": list(_settings_in_words(found.settings)),
        "Data": [_change(*row) for row in found.data.to_numpy()] + restatements(found.restated),
        "Code": [
            item if item == _NOT_COMPARED else f"{item} has changed ({old} to {new})"
            for item, old, new in found.code.to_numpy()
        ],
    }
    for title, lines in sections.items():
        yield f"{title}:" if lines else f"{title}: no difference."
        yield from (f"  {line}" for line in _shortened(lines))
    yield "Results:"
    yield from (f"  {line}" for line in _results_in_words(found))


def restatements(table: pd.DataFrame) -> list[str]:
    """A line for each series that was restated."""
    lines = []
    for series, rows in table.groupby("series", sort=False):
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


def _settings_in_words(settings: pd.DataFrame) -> Iterator[str]:
    """Strategies with the same change share a line."""
    grouped: dict[str, list[str]] = {}
    for strategy, item, old, new in settings.to_numpy():
        line = _change(item, old, new)
        if strategy is not None and item == "kind" and None in (old, new):
            line = "added" if old is None else "removed"
        grouped.setdefault(line, []).extend([] if strategy is None else [strategy])
    return (f"{listing(names, most=3)}: {line}" if names else line for line, names in grouped.items())


def _results_in_words(found: Diff) -> Iterator[str]:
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
