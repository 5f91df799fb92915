"""The `component` decorator: validation with plain messages, and the signature and docstring for `help()`."""

import dataclasses
import functools
import inspect
import re
from collections.abc import Callable
from typing import Any, TypeVar, dataclass_transform

import pydantic
from pydantic_core import ErrorDetails

from blresearch.core.components.identity import MARK, is_component, key, label
from blresearch.core.errors import ConfigError, suggestion

T = TypeVar("T")
_HASH = "_hash"
_TYPE_NAMES = ("bool", "float", "int", "str")  # In an error's location, these mark members of a union.
_CONFIG = pydantic.ConfigDict(extra="forbid", arbitrary_types_allowed=True, allow_inf_nan=False)
_PARAMETERS = re.compile(r"^Parameters\n-+\n(.*?)(?=^\w[\w ]*\n---|\Z)", re.MULTILINE | re.DOTALL)
_ENTRY = re.compile(r"^(\w[\w, ]*).*\n(?:(?: .*)?\n)*", re.MULTILINE)


@dataclass_transform(frozen_default=True, field_specifiers=(dataclasses.field,))
def component(cls: type[T]) -> type[T]:
    """Make a class a component: its annotated attributes become validated, read-only settings.

    A component can be named in a study file, swept by `grid`, and is recorded in the manifest.
    Equal components are computed once per study.

    Parameters
    ----------
    cls
        A class with annotated attributes and no `__init__`. It may check them in `__post_init__`.

    Examples
    --------
    >>> import blresearch as bl
    >>> @bl.component
    ... class Trend:
    ...     bars: int = 126
    ...     def forecast(self, history):
    ...         return history.excess_returns.tail(self.bars).mean() * history.periods_per_year
    >>> Trend(63) == Trend(bars=63)
    True
    """
    if "__init__" in vars(cls):
        raise ConfigError(
            f"@component writes the __init__ of {cls.__name__}. Declare its settings as annotated "
            "attributes, without @dataclass; or leave @component off."
        )
    check: Any = classmethod(_known_names)
    cls._known_names = pydantic.model_validator(mode="before")(check)  # type: ignore[attr-defined]
    try:
        made: Any = pydantic.dataclasses.dataclass(cls, frozen=True, eq=False, config=_CONFIG)
    except (TypeError, ValueError) as error:
        raise ConfigError(f"{cls.__name__} cannot be a component: {error}.") from None
    setattr(made, MARK, True)
    validate = made.__init__

    @functools.wraps(validate)
    def initialise(self: object, /, *args: object, **kwargs: object) -> None:
        try:
            validate(self, *args, **kwargs)
        except pydantic.ValidationError as error:
            raise ConfigError(_explain(type(self), error)).at(type(self).__name__) from None

    made.__init__ = initialise
    made.__eq__ = _equal
    made.__hash__ = _hash
    made.__getstate__ = vars(cls).get("__getstate__", _state)
    made.__signature__ = PlainSignature()
    made.__doc__ = with_inherited_parameters(cls)
    return made


def _known_names(cls: type, given: object) -> object:
    """Refuse a misspelt setting, whether it came as an argument or in a table that stands for `cls`."""
    names = [field.name for field in dataclasses.fields(cls)]
    for name in given if isinstance(given, dict) else getattr(given, "kwargs", None) or ():
        if name not in names:
            raise ConfigError(f"there is no setting {name!r}. {suggestion(name, names)}")
    return given


def _equal(self: object, other: object) -> bool:
    return self is other or (type(self) is type(other) and key(self) == key(other))


def _hash(self: object) -> int:
    """Worked out once, as components are keys on every date. Only a decorated class is known to be frozen."""
    if _HASH not in (kept := vars(self)):
        if not is_component(self):
            return hash(key(self))
        kept[_HASH] = hash(key(self))
    return kept[_HASH]


def _state(self: object) -> dict[str, object]:
    """What a copy or a pickle takes along. A hash is valid in one process only."""
    return {name: value for name, value in vars(self).items() if name != _HASH}


def role(
    base: type, what: str, adapt: Callable[[Any], Any] | None = None, method: str = ""
) -> pydantic.PlainValidator:
    """Validator for a field that takes any instance of `base`, what `adapt` turns into one, or a user's
    object with the `method` of a protocol.
    """

    def check(value: object) -> object:
        if isinstance(value, type):
            raise ConfigError(f"got the class {value.__name__}. Call it: {value.__name__}().")
        adapted = value if isinstance(value, base) or adapt is None else adapt(value)
        if isinstance(adapted, base) or callable(getattr(adapted, method, None)):
            return adapted
        hint = ' In a study file, write { kind = "..." }.' if isinstance(value, dict | str) else ""
        shown = repr(value) if isinstance(value, str | int | float) else type(value).__name__
        raise ConfigError(f"expected {what}, not {shown}.{hint}")

    return pydantic.PlainValidator(check)


def _explain(cls: type, error: pydantic.ValidationError) -> str:
    names = [field.name for field in dataclasses.fields(cls)]
    problems: dict[str, str] = {}
    # A union reports once per member; the deepest report comes from the member that nearly fitted.
    for details in sorted(error.errors(), key=lambda details: -len(details["loc"])):
        where = details["loc"][0] if details["loc"] else ""
        name = names[where] if isinstance(where, int) and where < len(names) else str(where)
        problems.setdefault(name, _problem(name, details, names))
    return " ".join(problems.values())


def _problem(name: str, details: ErrorDetails, names: list[str]) -> str:
    kind = details["type"]
    inner = [step for step in details["loc"][1:] if str(step).isidentifier() and step not in _TYPE_NAMES]
    name = ".".join(map(str, [name, *inner]))
    if kind == "unexpected_positional_argument":
        return f"too many values. Name them; the settings are {', '.join(names)}."
    if kind.startswith("missing"):
        return f"{name} is required."
    if kind == "value_error":
        cause = str(details["ctx"]["error"])
        return f"{name}: {cause}" if name else cause
    given = repr(details["input"])
    shown = given if len(given) < 60 and "\n" not in given else type(details["input"]).__name__
    return f"{name} {details['msg'].removeprefix('Input ')}, not {shown}."


class PlainSignature:
    """A class's `__signature__`: its settings and their defaults, without the validators' annotations."""

    def __get__(self, instance: object, owner: type) -> inspect.Signature:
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
