"""What a study depends on beyond its settings: the files that it names and the user's own code."""

import hashlib
import os
import sys
from collections.abc import Iterator, Mapping
from contextlib import suppress
from functools import cached_property, partial
from pathlib import Path
from types import CodeType, FunctionType, MethodType, ModuleType
from typing import Any

import numpy as np
import pandas as pd

from blresearch.components.identity import PLAIN, TIMES, digest, fields_of, is_component, kind_of
from blresearch.components.kinds import is_users

_LEAVES = (*PLAIN, *TIMES, bytes, complex, np.generic)


class Fingerprint:
    """A digest of a value that is the same in every process, and the user's modules that it reaches.

    Code is read as compiled, with the globals and closures that it names. So an edit to a forecaster or
    to a function that it calls changes the digest, and an edit to a comment or to the rest of a script
    does not. Files that the code opens for itself are out of sight.
    """

    def __init__(self, value: Any) -> None:
        self.modules: set[ModuleType] = set()
        self.libraries: dict[str, str] = {}
        """The versions of the installed packages that it reaches."""
        self._sources: dict[str, set[str]] = {}
        self._texts: set[str] = set()
        hashed, waiting = hashlib.sha256(), [value]
        seen: dict[int, Any] = {}
        while waiting:
            item = waiting.pop()
            if isinstance(item, _LEAVES):
                hashed.update(repr(item).encode())
                if isinstance(item, str) and "." in item:
                    self._texts.add(item)
            elif id(item) not in seen:
                # Code and objects may refer to themselves. Equal settings must hash alike, shared or not.
                if not isinstance(item, tuple) and not is_component(item):
                    seen[id(item)] = item
                parts = list(self._parts(item))
                hashed.update(f"({len(parts)})".encode())
                waiting += parts
        self.digest = hashed.hexdigest()

    @property
    def sources(self) -> dict[str, str]:
        """By name, a digest of each of the user's functions and files that it reaches."""
        return {name: _sha256(*sorted(digests)) for name, digests in sorted(self._sources.items())}

    def files_in_texts(self) -> dict[str, str]:
        """A digest of each file whose path is one of the strings in the settings or the code.

        They are not part of `digest`, as such a file may be a log that the code writes.
        """
        found = {}
        for text in filter(os.path.isfile, sorted(self._texts)):
            with suppress(OSError):  # The code cannot read it either.
                found[text] = file_digest(Path(text))
        return found

    def _parts(self, value: Any) -> Iterator[Any]:
        if isinstance(value, list | tuple):
            yield from value
        elif isinstance(value, set | frozenset):
            yield from sorted(value, key=repr)
        elif isinstance(value, Mapping):
            yield from value.items()
        elif isinstance(value, pd.DataFrame | pd.Series | np.ndarray):
            yield digest(value)
        elif isinstance(value, Path):
            files = [value] if value.is_file() else sorted(value.glob("*.*"))
            for file in filter(Path.is_file, files):
                yield self._note(file.name, file_digest(file))
        elif isinstance(value, CodeType):
            yield from (value.co_code, value.co_consts, value.co_names)
        elif isinstance(value, type | FunctionType | ModuleType):
            yield from self._code(value)
        elif isinstance(value, partial):
            yield from (value.func, value.args, value.keywords)
        elif isinstance(value, MethodType):
            yield from (value.__func__, value.__self__)
        elif isinstance(value, property):
            yield value.fget
        elif isinstance(value, cached_property):
            yield value.func
        elif is_component(value):
            yield from (type(value), fields_of(value))
        else:
            # Decorators such as lru_cache and staticmethod keep the function that they wrap.
            yield from (type(value), getattr(value, "__wrapped__", None))
            with suppress(Exception):  # What cannot be pickled, such as a connection, counts by its type.
                yield [list(part) if isinstance(part, Iterator) else part for part in value.__reduce_ex__(4)]

    def _code(self, value: Any) -> Iterator[Any]:
        module = value if isinstance(value, ModuleType) else sys.modules.get(value.__module__)
        yield value.__name__ if isinstance(value, ModuleType) else kind_of(value)
        if module is not None and not is_users(module):
            package = module.__name__.partition(".")[0]
            if isinstance(version := vars(sys.modules.get(package, module)).get("__version__"), str):
                self.libraries[package] = version
            return
        if module is not None and module.__name__ != "__main__":
            self.modules.add(module)
        if isinstance(value, FunctionType):
            yield from (value.__code__, value.__defaults__, value.__kwdefaults__)
            yield [cell.cell_contents for cell in value.__closure__ or ()]
            named = {
                name: value.__globals__[name] for name in _names(value.__code__) if name in value.__globals__
            }
            yield named
            constants = {name: item for name, item in named.items() if isinstance(item, _LEAVES)}
            self._note(kind_of(value), Fingerprint((value.__code__, constants)).digest)
        else:
            yield getattr(value, "__bases__", None)
            own = vars(value).items()
            yield {
                name: item
                for name, item in own
                if name in ("__post_init__", "__call__") or not name.startswith(("__", "_abc"))
            }

    def _note(self, name: str, source_digest: str) -> str:
        self._sources.setdefault(name, set()).add(source_digest)
        return source_digest


def _sha256(*texts: str) -> str:
    return hashlib.sha256("".join(texts).encode()).hexdigest()


def _names(code: CodeType) -> list[str]:
    inner = (
        name for constant in code.co_consts if isinstance(constant, CodeType) for name in _names(constant)
    )
    return [*code.co_names, *inner]


def file_digest(path: Path) -> str:
    """The SHA-256 digest of a file's contents."""
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
