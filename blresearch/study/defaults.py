"""A study file's [defaults]: a policy, a mandate or any other setting, stated once for all its strategies."""

import copy
import dataclasses
from typing import Any

from blresearch.components.kinds import find_kind
from blresearch.errors import ConfigError, suggestion

_POLICY = "policy"


def with_defaults(tables: dict[str, Any], defaults: Any) -> dict[str, Any]:
    """The strategies' tables, each with those of `defaults` that it takes and does not state itself.

    `policy` is the prior of a strategy that has one, and the benchmark of any other. The keys of
    `constraints` are added to those that a strategy has.
    """
    if not isinstance(defaults, dict):
        raise ConfigError("Write the defaults as a table: [defaults].")
    tables, used, known = copy.deepcopy(tables), set(), {_POLICY}
    for table in tables.values():
        settings = _settings(table)
        known |= settings
        for name, value in copy.deepcopy(defaults).items():
            setting = ("prior" if "prior" in settings else "benchmark") if name == _POLICY else name
            if setting in settings:
                used.add(name)
                own = table.setdefault(setting, value)
                if _is_plain(own) and _is_plain(value) and setting == "constraints":
                    table[setting] = value | own
    for name in defaults.keys() - used:
        raise ConfigError(f"No strategy takes the default {name!r}. {suggestion(name, sorted(known))}")
    return tables


def _settings(table: Any) -> set[str]:
    kind = find_kind(str(table["kind"])) if isinstance(table, dict) and "kind" in table else None
    return {field.name for field in dataclasses.fields(kind)} if dataclasses.is_dataclass(kind) else set()


def _is_plain(value: Any) -> bool:
    return isinstance(value, dict) and "kind" not in value
