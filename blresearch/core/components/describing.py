"""What `help()` shows of a component: a plain signature, and every setting in its docstring."""

import dataclasses
import inspect
import re
from typing import Any

from blresearch.core.components.identity import label

_PARAMETERS = re.compile(r"^Parameters\n-+\n(.*?)(?=^\w[\w ]*\n---|\Z)", re.MULTILINE | re.DOTALL)
_ENTRY = re.compile(r"^(\w[\w, ]*).*\n(?:(?: .*)?\n)*", re.MULTILINE)


class PlainSignature:
    """A class's `__signature__`: its settings and their defaults, without the validators' annotations."""

    def __get__(self, instance: Any, owner: Any) -> inspect.Signature:
        fields = sorted(
            (each for each in dataclasses.fields(owner) if each.init), key=lambda each: bool(each.kw_only)
        )
        return inspect.Signature([_parameter(each) for each in fields])


class _Shown(str):
    """A default that prints as the code that makes it."""

    def __repr__(self) -> str:
        return str(self)


def _parameter(field: dataclasses.Field[Any]) -> inspect.Parameter:
    default = inspect.Parameter.empty if field.default is dataclasses.MISSING else field.default
    if field.default_factory is not dataclasses.MISSING:
        made = field.default_factory()
        default = _Shown(f"{label(made)}()") if dataclasses.is_dataclass(made) else made
    kind = inspect.Parameter.KEYWORD_ONLY if field.kw_only else inspect.Parameter.POSITIONAL_OR_KEYWORD
    return inspect.Parameter(field.name, kind, default=default)


def with_inherited_parameters(cls: type) -> str | None:
    """A class's docstring, with its bases' entries added to its Parameters section where it has none."""
    text = inspect.cleandoc(cls.__doc__ or "") + "\n"
    section = _PARAMETERS.search(text)
    if section is None:
        return cls.__doc__
    entries = _entries(section[1])
    for base in cls.__bases__:
        if inherited := _PARAMETERS.search(inspect.cleandoc(base.__doc__ or "") + "\n"):
            named = {name for names in entries for name in names.split(", ")}
            entries |= {names: entry for names, entry in _entries(inherited[1]).items() if names not in named}
    return f"{text[: section.start(1)]}{''.join(entries.values())}\n{text[section.end(1) :]}".rstrip()


def _entries(section: str) -> dict[str, str]:
    return {entry[1].strip(): entry[0].rstrip() + "\n" for entry in _ENTRY.finditer(section)}
