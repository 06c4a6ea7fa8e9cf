"""Declares a setting once: its default, range and help text are on its dataclass field.

`Settings` validates the values, and the command line generates the flags.
"""

from dataclasses import Field, dataclass, field, fields
from math import inf
from types import NoneType
from typing import Any, Literal, NamedTuple, get_args, get_origin

from w2v.errors import SettingError, format_parameter

# The rules that a text was normalised by. "basic" handles only case and punctuation.
type Normalization = Literal[False, "full", "basic"]
type NormalizeOption = bool | Normalization  # True means "full"
NORMALIZATIONS = ("full", "basic")


@dataclass(frozen=True)
class Range:
    """Finite numbers. `ge` and `le` are inclusive bounds, and `gt` and `lt` exclusive ones."""

    ge: float = -inf
    le: float = inf
    gt: float = -inf
    lt: float = inf

    def __contains__(self, value: Any) -> bool:
        return bool(self.ge <= value <= self.le and self.gt < value < self.lt)

    def __str__(self) -> str:
        if self.ge > -inf and self.le < inf:
            return f"from {self.ge:,} to {self.le:,}"
        bounds = {
            "{:,} or more": self.ge,
            "above {:,}": self.gt,
            "at most {:,}": self.le,
            "below {:,}": self.lt,
        }
        clauses = [text.format(bound) for text, bound in bounds.items() if abs(bound) < inf]
        return " and ".join(clauses) or "a finite number"


class IntegerRange(Range):
    def __contains__(self, value: Any) -> bool:
        return hasattr(value, "__index__") and super().__contains__(value)

    def __str__(self) -> str:
        return f"a whole number, {super().__str__()}"


class Setting(NamedTuple):
    help: str = ""  # empty if the command declares the flag itself, or has none
    allowed: Range | None = None
    shown: str = ""  # the default in words, where it depends on other settings or on the data
    metavar: str | None = None  # by default N for an int and X for a float


def declare_field(default: Any, help: str = "", allowed: Range | None = None, **extra: str) -> Any:
    """A dataclass field with a `Setting`. A `Literal` type gives its choices."""
    return field(default=default, metadata={"setting": Setting(help, allowed, **extra)})


def inherit_field(settings: type[Settings], name: str, **overrides: Any) -> Any:
    """A field declared as `name` is in another class, apart from `overrides`."""
    original = settings.__dataclass_fields__[name]
    default = overrides.pop("default", original.default)
    return declare_field(default, **get_declaration(original)._asdict() | overrides)


def get_declaration(field: Field[Any]) -> Setting:
    declaration: Setting = field.metadata.get("setting", Setting())
    return declaration


def format_flag(name: str) -> str:
    return f"-{name.replace('_', '-')}"


def resolve_normalization(requested: object, *recorded: object) -> Normalization:
    """The first normalisation that a model or table has `recorded`, or else `requested`."""
    value = next(filter(None, recorded), requested)
    if isinstance(value, str) and value not in NORMALIZATIONS:
        raise SettingError(t"`normalize` must be 0, 1 or basic, not {value[:40]!r}", "normalize")
    return "basic" if value == "basic" else "full" if value else False


def check(field: Field[Any], value: Any) -> None:
    """Raise `SettingError` for a value outside the field's range or choices."""
    allowed, problem = get_declaration(field).allowed, ""
    if value is None:
        problem = "" if NoneType in get_args(field.type) else "needs a value, not None"
    elif get_origin(field.type) is Literal:
        *others, last = choices = get_args(field.type)
        problem = "" if value in choices else f"must be {', '.join(others)} or {last}"
    elif allowed and value not in allowed:
        problem = f"must be {'a finite number' if value == inf else allowed}, not {value!r}"
    if problem:
        raise SettingError(f"{format_parameter(field.name)} {problem}", field.name)


@dataclass(frozen=True)
class Settings:
    """Validates each field alone. A subclass adds the rules that involve several fields."""

    def __post_init__(self) -> None:
        for declared in fields(self):
            if (value := getattr(self, declared.name)) is not declared.default:
                check(declared, value)
