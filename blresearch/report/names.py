"""Names that fit in a legend."""

from collections.abc import Iterable, Mapping
from typing import Any

_LONGEST = 40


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


def grid_point(name: str, outline: Mapping[str, Any]) -> dict[str, str]:
    """A strategy's setting on each axis of its grid, if its name spells them out."""
    return outline["axes"] if name.startswith(f"{outline['grid']}[") else {}


def strategy_labels(outlines: Mapping[str, Mapping[str, Any]]) -> dict[str, str]:
    """A distinct short name for each strategy: "bl[covariance.window=1y, tau=0.05]" is "bl[1y, 0.05]"."""
    labels = []
    for name, outline in outlines.items():
        if len(name) > _LONGEST // 2 and (point := grid_point(name, outline)):
            name = f"{outline['grid']}[{', '.join(point.values())}]"
        labels.append(name)
    return dict(zip(outlines, shorten(labels), strict=True))
