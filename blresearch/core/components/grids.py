"""Grids: copies of a component with some settings swept."""

import itertools
import math
from collections import Counter
from collections.abc import Iterable, Mapping
from typing import Any, TypeVar

import numpy as np

from blresearch.core.components.identity import fields_of, key, label
from blresearch.core.errors import ConfigError, suggestion, within

T = TypeVar("T")
MAX_STRATEGIES = 20_000


class GridName(str):
    """A strategy's name that remembers where in its grid the strategy lies."""

    grid: str
    axes: dict[str, str]


def grid(name: str, base: T, axes: Mapping[str, Iterable[object] | Mapping[str, object]]) -> dict[str, T]:
    """One copy of a strategy for each combination of some settings.

    Parameters
    ----------
    name : str
        The grid's name. Its strategies are named like "bl[covariance.window=1y]".
    base : strategy
        What the copies share. It is not changed.
    axes : dict
        From a dotted path, such as "covariance.window", to a list of settings, or to a dict that also gives
        each setting its label. An item of a list is reached by its position or by its name:
        "views.0.lookback" or "views.Momentum.lookback".

    Returns
    -------
    dict
        The strategies by name, to give to a `Study` or to spread into its dict. There may be up to 20,000.

    Examples
    --------
    >>> import blresearch as bl
    >>> base = bl.BlackLitterman(views=[bl.Momentum(), bl.Reversal()])
    >>> list(bl.grid("bl", base, {"views.Momentum.lookback": ["6m", "12m"]}))
    ['bl[views.Momentum.lookback=6m]', 'bl[views.Momentum.lookback=12m]']
    """
    if not isinstance(axes, Mapping):
        raise ConfigError(
            'A grid\'s axes are a dict of path to settings: {"covariance.window": ["1y", "3y"]}.'
        )
    choices = {path: _choices(path, values) for path, values in axes.items()}
    size = math.prod(len(values) for values in choices.values())
    if size > MAX_STRATEGIES:
        raise ConfigError(
            f"Grid {name!r} has {size:,} strategies; the limit is {MAX_STRATEGIES:,}. Split it."
        )
    strategies: dict[str, T] = {}
    for labels in itertools.product(*choices.values()):
        point = dict(zip(choices, labels, strict=True))
        where = ", ".join(f"{path}={text}" for path, text in point.items())
        full = GridName(f"{name}[{where}]" if point else name)
        full.grid, full.axes = name, point
        with within(f"Grid {name!r}, at {where}"):
            strategies[full] = replace(base, {path: choices[path][text] for path, text in point.items()})
    return strategies


def _choices(path: str, values: object) -> dict[str, object]:
    if isinstance(values, str) or not isinstance(values, Iterable):
        raise ConfigError(f"The grid axis {path!r} must be a list of settings, not {values!r}.")
    if isinstance(values, Mapping) and values:
        return {str(text): value for text, value in values.items()}
    items = [item.item() if isinstance(item, np.generic) else item for item in values]
    if not items or len({key(item) for item in items}) < len(items):
        raise ConfigError(f"The grid axis {path!r} is empty or repeats a setting. List each one once.")
    labels = [label(item) for item in items]
    counts = Counter(labels)
    return {
        text if counts[text] == 1 else f"{text} #{number}": item
        for number, (text, item) in enumerate(zip(labels, items, strict=True), start=1)
    }


def _parts(value: object) -> dict[str, object]:
    """The settings, items or entries of a value, by the names that a path gives them."""
    if isinstance(value, list | tuple):
        return {str(position): item for position, item in enumerate(value)}
    return dict(value) if isinstance(value, Mapping) else fields_of(value) or {}


def _step(value: object, step: str) -> str:
    """One step of a path as `_parts` knows it. In a list, an item's name stands for its position."""
    if not isinstance(value, list | tuple) or step.isdecimal():
        return step
    places = [str(at) for at, item in enumerate(value) if step in (label(item), type(item).__name__)]
    if len(places) > 1:
        raise ConfigError(
            f"{step!r} could be any of the items {', '.join(places)} of its list. Give the number."
        )
    return places[0] if places else step


def parts_at(value: object, path: str) -> dict[str, object]:
    """What lies directly under a dotted path."""
    for step in path.split("."):
        value = _parts(value).get(_step(value, step))
    return _parts(value)


def replace(value: object, changes: Mapping[str, object]) -> Any:
    """A copy of `value` with the settings at dotted paths changed, all at once."""
    parts = _parts(value)
    if not parts and changes:
        raise ConfigError(
            f"{label(value)} has no setting {next(iter(changes))!r}. Set it in the base first; a class of "
            "your own needs @component, and its settings as annotated attributes."
        )
    nested: dict[str, dict[str, object]] = {}
    for path, setting in changes.items():
        head, _, rest = (path, "", "") if path in parts else path.partition(".")
        head = _step(value, head)
        if head not in parts:
            if isinstance(value, list | tuple):
                raise ConfigError(
                    f"a list of {len(value)} has no item {head!r}. Number it, as in views.0.{path}, or use "
                    f"its name. {suggestion(head, map(label, value))}"
                )
            raise ConfigError(f"{type(value).__name__} has no setting {head!r}. {suggestion(head, parts)}")
        if rest:
            if rest in nested.get(head, {}):
                raise ConfigError(f"two axes set the {rest!r} of one item. Keep one.")
            nested.setdefault(head, {})[rest] = setting
        else:
            parts[head] = setting
    parts |= {head: replace(parts[head], inner) for head, inner in nested.items()}
    if isinstance(value, list | tuple):
        return type(value)(parts.values())
    return parts if isinstance(value, Mapping) else type(value)(**parts)
