"""Names that fit in a legend."""

from collections.abc import Iterable, Mapping
from typing import Any

_LONGEST = 40
_LONGEST_IN_GRID = 30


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


def abridged_points(outlines: Mapping[str, Mapping[str, Any]]) -> dict[str, dict[str, str]]:
    """Each strategy's setting on each axis, in the grids whose names are too long to show in full."""
    points = {}
    for name, outline in outlines.items():
        spelt = ", ".join(f"{path}={setting}" for path, setting in outline["axes"].items())
        if name == f"{outline['grid']}[{spelt}]":
            points[name] = outline["axes"]
    long = {outlines[name]["grid"] for name in points if len(name) > _LONGEST_IN_GRID}
    return {name: point for name, point in points.items() if outlines[name]["grid"] in long}


def strategy_labels(outlines: Mapping[str, Mapping[str, Any]]) -> dict[str, str]:
    """A distinct short name for each strategy: "bl[covariance.window=1y, tau=0.05]" is "bl[1y, 0.05]"."""
    short = {
        name: f"{outlines[name]['grid']}[{', '.join(point.values())}]"
        for name, point in abridged_points(outlines).items()
    }
    return dict(zip(outlines, shorten(short.get(name, name) for name in outlines), strict=True))
