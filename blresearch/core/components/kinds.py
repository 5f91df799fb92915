"""Components from the tables of a study file."""

import dataclasses
import importlib
import sys
import tomllib
from pathlib import Path
from types import ModuleType
from typing import Any

from blresearch.core.components.code import is_users
from blresearch.core.components.fields import base_folder
from blresearch.core.errors import ConfigError, Error, suggestion

TomlTable = dict[str, Any]
_study_folders: set[Path] = set()


def read_toml(path: Path) -> TomlTable:
    """The tables of a TOML file."""
    try:
        return tomllib.loads(path.read_text(encoding="utf-8-sig"))
    except OSError as error:
        raise ConfigError(f"Cannot read {path}: {error.strerror}.") from None
    except UnicodeDecodeError:
        raise ConfigError(f"{path} is not UTF-8 text. Save it as UTF-8.") from None
    except tomllib.TOMLDecodeError as error:
        raise ConfigError(f"{path} is not valid TOML: {error}.") from None


def build(value: Any) -> Any:
    """`value` with each table that has a `kind` replaced by the object that it describes."""
    if isinstance(value, list):
        return [build(item) for item in value]
    if not isinstance(value, dict):
        return value
    settings = {name: build(item) for name, item in value.items() if name != "kind"}
    if "kind" not in value:
        return settings
    made = find_kind(str(value["kind"]))
    try:
        return made(**settings)
    except Error:
        raise
    except Exception as error:
        raise ConfigError(f"{value['kind']} cannot be made from these settings: {error}") from error


def find_kind(kind: str) -> Any:
    """The class that a study file's `kind` names."""
    module_name, colon, name = kind.rpartition(":")
    module = _import(module_name) if colon else importlib.import_module("blresearch")
    found = getattr(module, name, None)
    if callable(found) and (colon or dataclasses.is_dataclass(found)):
        return found
    choices = [choice for choice in dir(module) if choice[0].isupper()]
    own = "" if colon else ' A class of your own is written "module:Class".'
    raise ConfigError(f"There is no kind {kind!r}. {suggestion(name, choices)}{own}")


def _import(name: str) -> ModuleType:
    """Import a module that lies beside the study file, or is installed."""
    folder = base_folder()
    name = name.removesuffix(".py")
    beside = folder / f"{name}.py"
    loaded = getattr(sys.modules.get(name), "__file__", None)
    if beside.is_file() and loaded and Path(loaded) != beside:
        if not is_users(sys.modules[name]):
            raise ConfigError(f"{beside.name} has the name of an installed module. Rename the file.")
        del sys.modules[name]  # Another study's module of the same name.
    _keep_importable(folder)
    sys.path.insert(0, str(folder))
    importlib.invalidate_caches()
    try:
        return importlib.import_module(name)
    except Exception as error:
        absent = isinstance(error, ModuleNotFoundError) and error.name == name
        remedy = f" Put {name}.py beside the study file, or install it." if absent else ""
        raise ConfigError(f"Cannot import {name!r}: {type(error).__name__}: {error}.{remedy}") from error
    finally:
        sys.path.remove(str(folder))


def _keep_importable(folder: Path) -> None:
    """Let a method import a module beside this study file when it runs, and not another study's namesake."""
    others = _study_folders - {folder}
    for name, module in list(sys.modules.items()):
        path = Path(getattr(module, "__dict__", {}).get("__file__") or "")
        if path.parent in others and name != "__main__" and (folder / path.name).is_file():
            del sys.modules[name]
    place = next((at for at, each in enumerate(sys.path) if Path(each) in others), len(sys.path))
    if str(folder) not in sys.path[:place]:
        sys.path.insert(place, str(folder))
    _study_folders.add(folder)
