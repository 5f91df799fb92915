"""A study file's [defaults]: a policy, a mandate or any other setting, stated once for all its strategies."""

import copy
import dataclasses
from collections.abc import Container
from typing import Any

from blresearch.backtest.plan import blaming
from blresearch.core.components.identity import kind_of
from blresearch.core.components.kinds import find_kind
from blresearch.core.errors import ConfigError, suggestion

_POLICY = "policy"
_WRAPPED = "strategy"


def with_defaults(tables: dict[str, Any], defaults: Any) -> dict[str, Any]:
    """The strategies' tables, each with those of `defaults` that it takes and does not state itself.

    `policy` is the prior of a strategy that has one, and the benchmark of any other. The keys of
    `constraints` are added to those that a strategy has. A strategy that wraps another, as `Resampled` does,
    passes on the defaults that it does not take.
    """
    if not isinstance(defaults, dict):
        raise ConfigError("Write the defaults as a table: [defaults].")
    tables, used, known = copy.deepcopy(tables), set(), {_POLICY}
    for strategy, table in tables.items():
        left = copy.deepcopy(defaults)
        while fields := _fields(strategy, table):
            known |= fields.keys()
            used |= _take(table, fields, left)
            if not left or _WRAPPED not in fields or not callable(make := fields[_WRAPPED].default_factory):
                break
            table = table.setdefault(_WRAPPED, {"kind": kind_of(make)})
    for name in defaults.keys() - used:
        raise ConfigError(f"No strategy takes the default {name!r}. {suggestion(name, sorted(known))}")
    return tables


def _take(table: dict[str, Any], settings: Container[str], defaults: dict[str, Any]) -> set[str]:
    """Move the defaults that are among a table's `settings` into it, and return their names."""
    taken = set()
    for name in list(defaults):
        setting = ("prior" if "prior" in settings else "benchmark") if name == _POLICY else name
        if setting in settings:
            taken.add(name)
            own = table.setdefault(setting, value := defaults.pop(name))
            if setting == "constraints" and isinstance(own, dict) and isinstance(value, dict):
                table[setting] = value | own
    return taken


def _fields(strategy: str, table: Any) -> dict[str, dataclasses.Field[Any]]:
    with blaming(strategy):
        kind = find_kind(str(table["kind"])) if isinstance(table, dict) and "kind" in table else None
    return {field.name: field for field in dataclasses.fields(kind)} if dataclasses.is_dataclass(kind) else {}
