"""The user's own modules: telling them from libraries, reading their source, and sending it to workers."""

import ast
import hashlib
import importlib.abc
import importlib.util
import sys
import uuid
import warnings
from collections.abc import Iterable, Iterator, Sequence
from functools import lru_cache
from importlib.machinery import ModuleSpec
from pathlib import Path
from types import ModuleType
from typing import NamedTuple

_NAMESPACE = b"__path__ = __import__('pkgutil').extend_path(__path__, __name__)"
"""Stands for the `__init__.py` of a package that has none."""
_PROCESS = uuid.uuid4().hex


def is_users(module: ModuleType | None) -> bool:
    """Whether a module is the user's own code, and not Python's, ours or an installed package's."""
    if module is None or module.__name__ == "__main__":
        return True
    path = getattr(module, "__file__", None)
    return path is not None and _is_users(module.__name__.partition(".")[0], path)


def _is_users(package: str, path: str) -> bool:
    """A package that is installed as editable lies outside site-packages, so it is the user's."""
    installed = {"site-packages", "dist-packages"} & set(Path(path).parts)
    return not installed and package != "blresearch" and package not in sys.stdlib_module_names


def places_of(package: str) -> list[Path]:
    """The file or the folders of a top-level module, if it is the user's. It is not imported."""
    try:
        spec = None if package == "__main__" else importlib.util.find_spec(package)
    except (ImportError, ValueError):
        return []
    if spec is None:
        return []
    places = spec.submodule_search_locations or [spec.origin or ""]
    return [Path(place) for place in places if place and _is_users(package, place) and Path(place).exists()]


class SourceFile(NamedTuple):
    """One module of the user's."""

    path: Path
    text: bytes

    @property
    def digest(self) -> str:
        """A digest of its syntax, which comments and layout do not change."""
        return _parsed(self.text)[0]


def source_files(packages: Iterable[str]) -> dict[str, SourceFile]:
    """By module name, the whole of these top-level packages, and of all the user's that they import."""
    files: dict[str, SourceFile] = {}
    waiting, seen = set(packages), set()
    while waiting:
        seen.add(package := waiting.pop())
        for place in places_of(package):
            for name, file in _files_in(package, place):
                files.setdefault(name, file)  # Of a package in several folders, the first is imported.
                waiting |= _parsed(file.text)[1] - seen
    return files


def _files_in(name: str, place: Path) -> Iterator[tuple[str, SourceFile]]:
    if place.suffix == ".py" and place.is_file():
        yield name, SourceFile(place, place.read_bytes())
    elif place.is_dir() and _is_users(name, str(place)):
        start = place / "__init__.py"
        inside = [
            found
            for each in sorted(place.glob("*"))
            if each.name.removesuffix(".py").isidentifier() and each != start
            if not (each.is_symlink() and place.resolve().is_relative_to(each.resolve()))
            for found in _files_in(f"{name}.{each.stem}", each)
        ]
        if inside or start.is_file():
            yield name, SourceFile(start, start.read_bytes() if start.is_file() else _NAMESPACE)
        yield from inside


@lru_cache(maxsize=4096)
def _parsed(text: bytes) -> tuple[str, frozenset[str]]:
    """A digest of a module's syntax, and the top-level packages that it imports anywhere."""
    try:
        with warnings.catch_warnings(action="ignore"):
            tree = ast.parse(text)
    except (SyntaxError, ValueError):
        return hashlib.sha256(text).hexdigest(), frozenset()
    names, texts = [], []
    for node in ast.walk(tree):
        if isinstance(node, ast.Import):
            names += [alias.name for alias in node.names]
        elif isinstance(node, ast.ImportFrom) and not node.level:
            names.append(node.module or "")
        elif isinstance(node, ast.Constant) and isinstance(node.value, str):
            texts.append(node.value)
    if b"import_module" in text or b"__import__" in text:
        names += texts
    return hashlib.sha256(ast.dump(tree).encode()).hexdigest(), packages_in(names)


def packages_in(names: Iterable[str]) -> frozenset[str]:
    """The top-level package of each text that could be the name of a module."""
    return frozenset(filter(str.isidentifier, (name.partition(".")[0] for name in names)))


class SentSource(importlib.abc.MetaPathFinder, importlib.abc.SourceLoader):  # type: ignore[misc]
    """Source that travels with a task, so that the task's imports find it, and not a stale copy or none."""

    def __init__(self, files: dict[str, SourceFile]) -> None:
        self._files, self._sender = files, _PROCESS

    def install(self) -> None:
        """In a worker, make this source what `import` finds."""
        earlier = next((each for each in sys.meta_path if isinstance(each, SentSource)), SentSource({}))
        if self._sender == _PROCESS or earlier._files == self._files:
            return
        for name in (*earlier._files, *self._files):
            sys.modules.pop(name, None)
        sys.meta_path[:] = [self, *(each for each in sys.meta_path if each is not earlier)]

    def find_spec(
        self, fullname: str, path: Sequence[str] | None, target: ModuleType | None = None
    ) -> ModuleSpec | None:
        return importlib.util.spec_from_loader(fullname, self) if fullname in self._files else None

    def get_filename(self, fullname: str) -> str:
        return str(self._files[fullname].path)

    def get_data(self, path: str) -> bytes:
        sent = next((file.text for file in self._files.values() if str(file.path) == path), None)
        return Path(path).read_bytes() if sent is None else sent
