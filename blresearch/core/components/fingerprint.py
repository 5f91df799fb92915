"""What a study depends on beyond its settings: the files that it names and the user's own code."""

import dis
import hashlib
import importlib
import os
import sys
from collections.abc import Iterator, Mapping
from contextlib import suppress
from functools import cached_property, partial
from importlib import metadata
from pathlib import Path
from types import CodeType, FunctionType, MethodType, ModuleType

import numpy as np
import pandas as pd

from blresearch.core.components.code import SourceFile, is_users, packages_in, places_of, source_files
from blresearch.core.components.identity import (
    MARK,
    PLAIN,
    TIMES,
    digest,
    fields_of,
    is_component,
    json_digest,
    kind_of,
)

_LEAVES = (*PLAIN, *TIMES, bytes, complex, np.generic)
_METHODS = (FunctionType, staticmethod, classmethod)


class Fingerprint:
    """Digests of a value and of the user's code behind it, which are the same in every process.

    `source_digest` covers the whole source of the user's packages that the value reaches, and of those that
    they import. `digest` covers what source cannot show: the value, and the loaded code and globals that it
    names. That is all there is of a notebook. The source of the running script is left out too, as it holds
    the study's settings and dates. Files that the code opens for itself are out of sight.
    """

    def __init__(self, value: object) -> None:
        self.modules: set[ModuleType] = set()
        self.libraries: dict[str, str] = {}
        """The versions of the installed packages that it reaches."""
        self._sources: dict[str, set[str]] = {}
        self._texts: set[str] = set()
        self._packages: set[str] = set()
        self._imports_by_name = False
        hashed, waiting = hashlib.sha256(), [value]
        seen: dict[int, object] = {}
        while waiting:
            item = waiting.pop()
            if isinstance(item, _LEAVES):
                hashed.update(repr(item).encode())
                if isinstance(item, str):
                    self._texts.add(item)
            elif id(item) not in seen:
                # Code and objects may refer to themselves. Equal settings must hash alike, shared or not.
                if not isinstance(item, tuple) and not is_component(item):
                    seen[id(item)] = item
                parts = list(self._parts(item))
                hashed.update(f"({len(parts)})".encode())
                waiting += parts
        self.digest = hashed.hexdigest()

    @cached_property
    def source_files(self) -> dict[str, SourceFile]:
        """By module name, the user's source that it may run."""
        return source_files(self._packages | packages_in(self._texts if self._imports_by_name else ()))

    @cached_property
    def sources(self) -> dict[str, str]:
        """By name, a digest of each module of the user's, function of the script, and file that it names."""
        noted = {
            name: hashlib.sha256("".join(sorted(digests)).encode()).hexdigest()
            for name, digests in self._sources.items()
        }
        modules = {f"module {name}": file.digest for name, file in self.source_files.items()}
        return dict(sorted((noted | modules).items()))

    @property
    def source_digest(self) -> str:
        """One digest of all the `sources`."""
        return json_digest(self.sources)

    def files_in_texts(self) -> dict[str, str]:
        """A digest of each file whose path is one of the strings in the settings or the code.

        They are not part of `digest`, as such a file may be a log that the code writes.
        """
        found = {}
        for text in filter(os.path.isfile, sorted(text for text in self._texts if "." in text)):
            with suppress(OSError):  # The code cannot read it either.
                found[text] = file_digest(Path(text))
        return found

    def _parts(self, value: object) -> Iterator[object]:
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
            yield from (value.fget, value.fset)
        elif isinstance(value, cached_property):
            yield value.func
        elif is_component(value):
            yield from (type(value), fields_of(value))
        else:
            # Decorators such as lru_cache and staticmethod keep the function that they wrap.
            yield from (type(value), getattr(value, "__wrapped__", None))
            with suppress(Exception):  # What cannot be pickled, such as a connection, counts by its type.
                yield [list(part) if isinstance(part, Iterator) else part for part in value.__reduce_ex__(4)]

    def _code(self, value: object) -> Iterator[object]:
        module = value if isinstance(value, ModuleType) else sys.modules.get(value.__module__)
        yield value.__name__ if isinstance(value, ModuleType) else kind_of(value)
        if module is not None and not is_users(module):
            package = module.__name__.partition(".")[0]
            if isinstance(version := vars(sys.modules.get(package, module)).get("__version__"), str):
                self.libraries[package] = version
            return
        in_file = module is not None and module.__name__ != "__main__"
        if module is not None and in_file:
            self.modules.add(module)
            self._packages |= packages_in([module.__name__])
        if isinstance(value, FunctionType):
            names = [name for code in _nested(value.__code__) for name in code.co_names]
            self._imports_by_name |= not {"import_module", "__import__"}.isdisjoint(names)
            steps = _instructions(value.__code__)
            if any(step.opname == "LOAD_GLOBAL" and step.argval in ("globals", "eval") for step in steps):
                names += [name for name, item in value.__globals__.items() if _may_be_looked_up(name, item)]
            named = {name: value.__globals__[name] for name in names if name in value.__globals__}
            yield from (value.__code__, value.__defaults__, value.__kwdefaults__, named)
            for cell in value.__closure__ or ():
                with suppress(ValueError):  # The variable has no value yet.
                    yield cell.cell_contents
            yield from self._imported(value, steps)
            if not in_file:
                constants = {name: item for name, item in named.items() if isinstance(item, _LEAVES)}
                self._note(kind_of(value), Fingerprint((value.__code__, constants)).digest)
        else:
            yield getattr(value, "__bases__", None)
            # The methods that @component writes, and Python's own records, say nothing of the user's.
            generated = ("__init__",) if MARK in vars(value) else ()
            yield {
                name: item
                for name, item in vars(value).items()
                if not name.startswith(("__", "_abc"))
                or (isinstance(item, _METHODS) and name not in generated)
            }

    def _imported(self, function: FunctionType, steps: list[dis.Instruction]) -> Iterator[ModuleType]:
        """The user's modules that a function imports when it is called.

        They are imported now, so that the digest does not depend on whether it has been called yet.
        """
        for name, members, level in _imports(steps):
            package = name.partition(".")[0]
            if level or places_of(package):
                self._packages |= packages_in([] if level else [package])
                with suppress(Exception, SystemExit):  # The function will meet it too, if it gets that far.
                    yield importlib.__import__(name, function.__globals__, None, members or (), level)
            elif package not in sys.stdlib_module_names:
                with suppress(metadata.PackageNotFoundError):
                    self.libraries.setdefault(package, metadata.version(package))

    def _note(self, name: str, source_digest: str) -> str:
        self._sources.setdefault(name, set()).add(source_digest)
        return source_digest


def _may_be_looked_up(name: str, item: object) -> bool:
    """Whether code that reads its globals by a computed name may want this one."""
    return not name.startswith("_") and isinstance(item, (*_LEAVES, FunctionType, type))


def _nested(code: CodeType) -> Iterator[CodeType]:
    yield code
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _nested(constant)


def _instructions(code: CodeType) -> list[dis.Instruction]:
    return [
        step for each in _nested(code) for step in dis.get_instructions(each) if step.opname != "EXTENDED_ARG"
    ]


def _imports(steps: list[dis.Instruction]) -> Iterator[tuple[str, tuple[str, ...] | None, int]]:
    """For each import statement: the module, the names taken from it, and the number of leading dots."""
    for level, members, step in zip(steps, steps[1:], steps[2:], strict=False):
        if step.opname == "IMPORT_NAME":
            yield step.argval, members.argval, level.argval


def file_digest(path: Path) -> str:
    """The SHA-256 digest of a file's contents."""
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
