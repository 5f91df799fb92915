"""Components from the tables of a study file."""

import dataclasses
import importlib
import sys
import tomllib
from pathlib import Path
from types import ModuleType
from typing import Any

from blresearch.components.fields import base_folder
from blresearch.errors import ConfigError, Error, suggestion


def read_toml(path: Path) -> dict[str, Any]:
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


def is_users(module: ModuleType | None) -> bool:
    """Whether a module is the user's own code, and not Python's, ours or an installed package's."""
    if module is None:
        return True
    top = module.__name__.partition(".")[0]
    if top == "__main__":
        return True
    if top == "blresearch" or top in sys.stdlib_module_names:
        return False
    path = getattr(module, "__file__", None)
    return path is not None and not {"site-packages", "dist-packages"} & set(Path(path).parts)
