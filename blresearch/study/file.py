"""Study files: the same study as in Python, written in TOML."""

import copy
import dataclasses
from collections.abc import Container
from pathlib import Path
from typing import Any, NamedTuple

from blresearch.backtest.plan import blaming
from blresearch.core.components.fields import relative_to
from blresearch.core.components.grids import grid, parts_at
from blresearch.core.components.identity import kind_of
from blresearch.core.components.kinds import TomlTable, build, find_kind, read_toml
from blresearch.core.errors import ConfigError, suggestion, within
from blresearch.io.file import as_table_input
from blresearch.sources.base import Source
from blresearch.strategies import Strategy
from blresearch.strategies.ablation import ablate
from blresearch.study.study import Study

ACCOUNT = "allocate"
"""The table of what `blresearch allocate` starts from. It is no part of the study."""
_POLICY = "policy"
_WRAPPED = "strategy"


class StudyFile(NamedTuple):
    """What a study file holds. Run it with `study.run(source)`."""

    study: Study
    source: Source


def load_study(path: str | Path) -> StudyFile:
    """Read a study file. It gives the study and the source of its market.

    Parameters
    ----------
    path
        A TOML file. Paths and modules that it names are looked for beside it.

    Examples
    --------
    >>> import pathlib, blresearch as bl
    >>> text = "market.kind = 'Simulated'\\nstrategies.least.kind = 'MinimumVariance'"
    >>> _ = pathlib.Path("study.toml").write_text(text)
    >>> study, source = bl.load_study("study.toml")
    >>> list(study.strategies)
    ['least']
    """
    path = Path(path).expanduser()
    settings = read_toml(path)
    settings.pop(ACCOUNT, None)
    with within(path.name), relative_to(path.parent):
        for table in ("market", "strategies"):
            if not isinstance(settings.get(table), dict):
                raise ConfigError(f"It needs a [{table}] table. `blresearch init` writes an example.")
        source = _source(settings.pop("market"))
        tables = with_defaults(settings.pop("strategies"), settings.pop("defaults", {}))
        return StudyFile(Study(_strategies(tables), **build(settings)), source)


def read_account_table(path: Path) -> TomlTable:
    """Those of `holdings`, `prices` and `lots` that a file states. Paths are looked for beside it."""
    path, known = path.expanduser(), ["holdings", "prices", "lots"]
    table = read_toml(path).get(ACCOUNT, {})
    with within(path.name), relative_to(path.parent):
        if not isinstance(table, dict):
            raise ConfigError(f"Write the holdings, prices and lots in a table: [{ACCOUNT}].")
        for name in table.keys() - known:
            raise ConfigError(f"[{ACCOUNT}] has no setting {name!r}. {suggestion(name, known)}")
        return {
            name: as_table_input(each)
            if isinstance(each, str) or (isinstance(each, dict) and "path" in each)
            else each
            for name, each in table.items()
        }


def _source(table: TomlTable) -> Source:
    source = build(table)
    if not isinstance(source, Source):
        raise ConfigError('[market] needs a kind: "Files", "Yahoo", "French" or "Simulated".')
    return source


def _strategies(tables: TomlTable) -> dict[str, Strategy]:
    strategies: dict[str, Strategy] = {}
    for name, table in tables.items():
        with blaming(name):
            made = _variants(name, table)
            for repeated in made.keys() & strategies.keys():
                raise ConfigError(f"The name {repeated!r} is used twice. Rename one.")
        strategies |= made
    return strategies


def _variants(name: str, table: object) -> dict[str, Strategy]:
    if not isinstance(table, dict) or "kind" not in table:
        raise ConfigError(
            f'It needs a table [strategies.{name}] with a kind, such as kind = "BlackLitterman".'
        )
    axes, ablated = table.pop("grid", None), table.pop("ablate", False)
    if not isinstance(ablated, bool) or not isinstance(axes, dict | None):
        raise ConfigError('Write ablate = true, and a grid as grid = { "covariance.window" = ["1y", "3y"] }.')
    base = build(table)
    made = {name: base} if axes is None else grid(name, base, _axes(axes, base))
    if ablated:
        return {label: variant for each in made.items() for label, variant in ablate(*each).items()}
    return made


def _axes(table: TomlTable, base: object) -> TomlTable:
    """Grid axes by dotted path. TOML reads an unquoted covariance.window as a table inside a table."""
    axes: TomlTable = {}
    for path, values in table.items():
        if isinstance(values, dict) and values.keys() <= parts_at(base, path).keys():
            axes |= _axes({f"{path}.{name}": each for name, each in values.items()}, base)
        else:
            axes[path] = build(values)
    return axes


def with_defaults(tables: TomlTable, defaults: object) -> TomlTable:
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


def _take(table: TomlTable, settings: Container[str], defaults: TomlTable) -> set[str]:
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


def _fields(strategy: str, table: object) -> dict[str, dataclasses.Field[Any]]:
    with blaming(strategy):
        kind = find_kind(str(table["kind"])) if isinstance(table, dict) and "kind" in table else None
    return {field.name: field for field in dataclasses.fields(kind)} if dataclasses.is_dataclass(kind) else {}
