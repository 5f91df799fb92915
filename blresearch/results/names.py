"""The names that readers see: short enough for a legend, with a grid's settings in words."""

from collections.abc import Hashable, Iterable, Mapping
from typing import Any, NamedTuple

import pandas as pd

from blresearch.results.schemas import Manifest

_LONGEST = 40
_LONGEST_IN_GRID = 30
_SAME_RETURN = 1e-9


def shorten(names: Iterable[object], longest: int = _LONGEST) -> list[str]:
    """The names with their middles cut out where they are long, and numbered where that makes two alike."""
    half, taken = longest // 2, dict[str, None]()
    repeats: dict[str, int] = {}
    for name in map(str, names):
        short = cut = name if len(name) <= longest else f"{name[: half - 1]}…{name[-half:]}"
        while short in taken:
            repeats[cut] = repeats.get(cut, 1) + 1
            short = f"{cut} #{repeats[cut]}"
        taken[short] = None
    return list(taken)


class BenchmarkLabel(NamedTuple):
    """What a strategy is measured against. Two are the same portfolio if they have the same `identity`."""

    label: str
    covariance: str | None
    """The label of the risk model that its weights depend on, if they do."""
    identity: Hashable


def benchmark_names(benchmarks: Mapping[str, BenchmarkLabel]) -> dict[str, str]:
    """For each strategy, a name for its benchmark that no other benchmark has.

    Those that share a label are told apart by their risk models, as in "RiskParity under Sample(window=1y)",
    and failing that by number.
    """
    distinct: dict[tuple[str, Hashable], BenchmarkLabel] = {}
    covariances: dict[str, set[str | None]] = {}
    for each in benchmarks.values():
        if distinct.setdefault((each.label, each.identity), each) is each:
            covariances.setdefault(each.label, set()).add(each.covariance)
    spelt = [
        f"{label} under {covariance}" if covariance and len(covariances[label]) > 1 else label
        for label, covariance, _ in distinct.values()
    ]
    names = dict(zip(distinct, shorten(spelt, max(map(len, spelt), default=0)), strict=True))
    return {strategy: names[each.label, each.identity] for strategy, each in benchmarks.items()}


def disambiguated(labels: pd.Series, returns: pd.DataFrame) -> pd.Series:
    """Each strategy's label for its benchmark, numbered where the benchmarks' `returns` differ under one."""
    firsts: dict[str, list[str]] = {}
    found = {}
    # A benchmark's returns end with its strategy. The longest go first, so that a shorter one joins its like.
    for name in returns.count()[labels.notna()].sort_values(ascending=False, kind="stable").index:
        earlier = firsts.setdefault(labels[name], [])
        alike = (each for each in earlier if not (returns[name] - returns[each]).abs().max() > _SAME_RETURN)
        if (first := next(alike, name)) == name:
            earlier.append(name)
        found[name] = BenchmarkLabel(labels[name], None, first)
    return pd.Series(benchmark_names(found), labels.index, labels.dtype)


class StrategyNames:
    """The ways to write each strategy of a run, made from its manifest.

    "bl[covariance.window=1y, views.0.lookback=6m]" is spelt "bl[covariance window=1y, Momentum lookback=6m]"
    and has the label "bl[1y, 6m]".
    """

    def __init__(self, manifest: Manifest) -> None:
        outlines, settings = manifest["strategies"], manifest["study"]["strategies"]
        members: dict[str, list[str]] = {}
        for name, outline in outlines.items():
            if outline["axes"]:
                members.setdefault(outline["grid"], []).append(name)
        self.axes: dict[str, dict[str, str]] = {}
        """For each grid, the title of each axis, by its dotted path."""
        self.spelt = {name: name for name in outlines}
        """Each name in full, with the titles of its axes in place of their paths."""
        self.keys: list[str] = []
        """For each grid whose labels list only the settings, what those are: "bl[covariance window]"."""
        short: dict[str, str] = {}
        for grid, names in members.items():
            paths = dict.fromkeys(path for name in names for path in outlines[name]["axes"])
            titles = self.axes[grid] = _titles(list(paths), [settings[name] for name in names])
            points = {name: outlines[name]["axes"] for name in names}
            points = {name: point for name, point in points.items() if name == _name(grid, point.items())}
            for name, point in points.items():
                self.spelt[name] = _name(grid, ((titles[path], value) for path, value in point.items()))
            if any(len(name) > _LONGEST_IN_GRID for name in points):
                short |= {name: f"{grid}[{', '.join(point.values())}]" for name, point in points.items()}
                self.keys.append(f"{grid}[{', '.join(titles.values())}]")
        self.labels = dict(zip(outlines, shorten((self.spelt | short).values()), strict=True))
        """A distinct short name for each strategy."""

    def find(self, shown: str) -> str | None:
        """The one strategy that is written so, in any of these ways and with any spacing."""
        wanted = "".join(shown.split())
        found = [
            name
            for name, label in self.labels.items()
            if wanted in ("".join(each.split()) for each in (name, label, self.spelt[name]))
        ]
        return found[0] if len(found) == 1 else None


def _name(grid: str, point: Iterable[tuple[str, str]]) -> str:
    return f"{grid}[{', '.join(f'{axis}={value}' for axis, value in point)}]"


def _titles(paths: list[str], strategies: list[Any]) -> dict[str, str]:
    """Distinct titles for a grid's axes. `strategies` are its members, as the manifest describes them."""
    titles = [_title(path, strategies) for path in paths]
    return dict(zip(paths, shorten(titles, max(map(len, titles))), strict=True))


def _title(path: str, parts: list[Any]) -> str:
    """A dotted path in words, with an item of a list called by its name: "Momentum lookback"."""
    words: list[str] = []
    for step in path.split("."):
        if step.isdecimal() and all(isinstance(part, list) and int(step) < len(part) for part in parts):
            siblings, parts = [_called(item) for item in parts[0]], [part[int(step)] for part in parts]
            called, *others = {_called(part) for part in parts}
            if others or called is None:  # The axis swaps the item itself.
                words[-1] = f"{words[-1].removesuffix('s')} {int(step) + 1}"
            else:
                words[-1] = called if siblings.count(called) == 1 else f"{called} {int(step) + 1}"
        else:
            if any(isinstance(part, list) for part in parts):  # The path names the item already.
                words.pop()
            parts = [part.get(step) if isinstance(part, dict) else None for part in parts]
            words.append(step.replace("_", " "))
    return " ".join(dict.fromkeys(words))


def _called(item: object) -> str | None:
    if not isinstance(item, dict) or "kind" not in item:
        return None
    return str(item.get("name") or item.get("signal") or item["kind"].rpartition(":")[2])
