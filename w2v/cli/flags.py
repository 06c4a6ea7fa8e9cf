"""Declares commands and their flags on Click, in the classic form: one dash, a name and a value."""

import logging
import textwrap
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import nullcontext, suppress
from dataclasses import fields
from itertools import pairwise
from math import inf
from types import NoneType, UnionType
from typing import Any, Literal, get_args, get_origin

import click
from click.core import ParameterSource
from click.types import FuncParamType

from w2v.cli.signals import is_distributed, unblock_signals
from w2v.cli.streams import check_streams, is_output_parameter
from w2v.cli.unused_options import warn_unused_options
from w2v.errors import W2VError, require
from w2v.runtime.log import get_logger
from w2v.settings import (
    IntegerRange,
    NormalizeOption,
    Settings,
    check,
    format_flag,
    get_declaration,
    resolve_normalization,
)
lazy from w2v.cli.job import coordinate_ranks
lazy from w2v.cli.suggestions import suggest_flag

type Callback = Callable[..., Any]
type Decorator = Callable[[Callback], Callback]

log = get_logger(__name__)


def _parse_switch(value: Any) -> bool:
    """0 is off and any other integer is on."""
    try:
        return int(value) != 0
    except ValueError:
        raise ValueError(f"{value!r} is not 0 or 1") from None


def _parse_normalization(value: Any) -> NormalizeOption:
    """A switch, or the name of a normalisation."""
    with suppress(ValueError):
        value = int(value)
    return resolve_normalization(value)


def _parse_numbers(value: Any) -> tuple[float, ...]:
    """A list such as 0.7,0.3."""
    try:
        return tuple(map(float, value.split(",") if isinstance(value, str) else value))
    except ValueError:
        raise ValueError(f"{value!r} is not numbers with commas between") from None


SWITCH, NUMBERS = FuncParamType(_parse_switch), FuncParamType(_parse_numbers)
FILE = click.Path(allow_dash=True, readable=False)  # completes as a path, but may be a URL or `-`
SWITCH.name, NUMBERS.name, FILE.name = "0|1", "numbers", "file"
NORMALIZATION = FuncParamType(_parse_normalization)
NORMALIZATION.name = "0|1|basic"


def check_standard_input(*inputs: object) -> None:
    require(inputs.count("-") <= 1, "only one input can be standard input; name the others")


def flag(name: str, parameter: str | None = None, **options: Any) -> Decorator:
    """Declare `-name VALUE`, passed as `parameter` or else as `name` with underscores.

    A flag with `multiple=True` and a metavar such as `TEXT...` takes every value up to the next
    flag, as a shell expands `-train shards/*.txt`.
    """
    parameter = parameter or name.replace("-", "_")
    options.setdefault("show_default", True)
    return click.option(f"-{name}", f"--{name}", parameter, **options)


def add_count_flag(name: str, min_value: int, **options: Any) -> Decorator:
    """Declare `-name N` for an integer."""
    return flag(name, type=click.IntRange(min=min_value), metavar="N", **options)


def stack_decorators(*decorators: Decorator) -> Decorator:
    """One decorator that is equivalent to `decorators` written one above another."""

    def decorate(command: Callback) -> Callback:
        for decorator in reversed(decorators):
            command = decorator(command)
        return command

    return decorate


class ClassicCommand(click.Command):
    """Flags work with two dashes too, but help and errors show only the classic spelling."""

    def __init__(
        self, *arguments: Any, example: str, groups: Mapping[str, str], **options: Any
    ) -> None:
        super().__init__(*arguments, **options)
        self.example, self.groups = example, groups
        self.epilog = f"\b\nExample:\n{textwrap.indent(example, '  ')}"

    def get_flags(self, ctx: click.Context) -> list[click.Option]:
        return [param for param in self.get_params(ctx) if isinstance(param, click.Option)]

    def group_flags(self, ctx: click.Context) -> dict[str, list[click.Option]]:
        """The flags under each heading of the help. Those that no group names come last."""
        others = {option.opts[0]: option for option in self.get_flags(ctx)}
        groups = {title: [*map(others.pop, names.split())] for title, names in self.groups.items()}
        return groups | {"Other flags" if groups else "Flags": list(others.values())}

    def format_options(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        for title, options in self.group_flags(ctx).items():
            with formatter.section(title):
                formatter.write_dl([_format_help_record(ctx, option) for option in options])

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        try:
            warnings = [] if ctx.resilient_parsing else self._check_flags(ctx, args)
            remaining = super().parse_args(ctx, list(self._expand_list_flags(ctx, args)))
        except (click.ClickException, W2VError) as error:
            if isinstance(error, click.BadParameter) and isinstance(error.param, click.Option):
                error.param_hint = error.param.opts[0]
            if is_distributed(args) and any(param.name == "distributed" for param in self.params):
                with coordinate_ranks():  # so that only one rank reports the error
                    raise
            raise
        ctx.meta["flag warnings"] = warnings
        return remaining

    def invoke(self, ctx: click.Context) -> Any:
        if not (distributed := ctx.params.get("distributed")):
            unblock_signals()
        with coordinate_ranks() if distributed else nullcontext():
            check_streams(ctx)
            for warning in ctx.meta["flag warnings"]:
                log.warning("%s", warning)
            result = super().invoke(ctx)
            warn_unused_options()
        return result

    def _expand_list_flags(self, ctx: click.Context, args: list[str]) -> Iterator[str]:
        """Rewrite `-train a b` as `-train a -train b`."""
        list_flags = {
            spelling
            for option in self.get_flags(ctx)
            if option.multiple and (option.metavar or "").endswith("...")
            for spelling in option.opts
        }
        current_flag = ""
        for previous, argument in pairwise(["", *args]):
            if argument.startswith("-") and argument != "-":
                current_flag = argument.partition("=")[0]
            elif current_flag in list_flags and previous != current_flag:
                yield current_flag
            yield argument

    def _check_flags(self, ctx: click.Context, args: list[str]) -> list[str]:
        """Refuse a repeated input, and return a warning for each output that is overridden."""
        files: dict[str, str] = {}
        warnings = []
        for option, value in self._parse_flags(ctx, args):
            name = option.opts[0]
            if option.type is FILE and not option.multiple and files.get(name, value) != value:
                if not is_output_parameter(option.name):
                    ctx.fail(f"{name} reads one file, but was given {files[name]} and {value}")
                warnings.append(f"{name} {files[name]} is not written, since {name} is repeated")
            files[name] = value
        return warnings

    def _parse_flags(
        self, ctx: click.Context, args: list[str]
    ) -> Iterator[tuple[click.Option, str]]:
        """Runs before Click, which would read `-sise` as `-s`, and take a flag for a value."""
        options = {spelling: option for option in self.get_flags(ctx) for spelling in option.opts}
        remaining = iter(args)
        for argument in remaining:
            if argument == "--":
                return
            if argument == "-" or not argument.startswith("-"):
                continue
            name, separator, value = argument.partition("=")
            if name not in options:
                names = [option.opts[0] for option in self.get_flags(ctx) if not option.is_flag]
                hint = suggest_flag(name, names) or f"`{ctx.command_path} --help` lists the flags"
                ctx.fail(f"no such flag: {name}; {hint}")
            if not separator and not options[name].is_flag:
                following = next(remaining, None)
                if following is None or following in options:
                    ctx.fail(f"{name} needs a value")
                value = following
            yield options[name], value


def _format_help_record(ctx: click.Context, option: click.Option) -> tuple[str, str]:
    usage, text = option.get_help_record(ctx) or ("", "")
    return usage if option.is_flag else f"{option.opts[0]} {option.make_metavar(ctx)}", text


def declare_command(
    example: str, groups: Mapping[str, str] = frozendict()
) -> Callable[[Callback], click.Command]:
    """Declare a command. Its help ends with `example`, and is shown when it has no arguments.

    `groups` maps each heading of the help to its flags, separated by spaces.
    """
    return click.command(cls=ClassicCommand, no_args_is_help=True, example=example, groups=groups)


LEVELS = [logging.ERROR, logging.INFO, logging.DEBUG]


def show_log(debug: int = 1) -> None:
    """0 is silent, 1 shows results and warnings, and 2 shows progress too."""
    logger = logging.getLogger("w2v")
    logger.handlers = [logging.StreamHandler()]
    logger.setLevel(LEVELS[min(max(debug, 0), 2)])


def _apply_debug_flag(_ctx: click.Context, _param: click.Parameter, debug: int) -> None:
    show_log(debug)


debug_flag = flag(
    "debug",
    default=2,
    metavar="0|1|2",
    is_eager=True,  # since other flags may log as they are read
    expose_value=False,
    callback=_apply_debug_flag,
    help="0 is silent, 1 logs each stage and 2 adds progress.",
)


FLAG_TYPES = frozendict[object, object](
    {bool: SWITCH, int: int, float: float, str: str, tuple: NUMBERS, Sequence: NUMBERS}
    | {NormalizeOption: NORMALIZATION}
)


def add_setting_flags(settings: type[Settings]) -> Decorator:
    """A flag for each field that has help."""
    names = [field.name for field in fields(settings) if get_declaration(field).help]
    return stack_decorators(*(add_setting_flag(settings, name) for name in names))


def add_setting_flag(
    settings: type[Settings], name: str, spelled: str | None = None, **overrides: Any
) -> Decorator:
    """The flag for the field `name`. `overrides` are options for Click."""
    field = settings.__dataclass_fields__[name]
    help, allowed, shown, metavar = get_declaration(field)
    flag_type = _get_flag_type(field.type)
    # Limits on integers only guard against typing errors, so the help omits them.
    if allowed and not isinstance(allowed, IntegerRange) and min(allowed.le, allowed.lt) < inf:
        help += f" {str(allowed).capitalize()}."

    def check_value(_ctx: click.Context, _param: click.Parameter, value: Any) -> Any:
        check(field, value)
        return value

    options = {
        "type": flag_type,
        "default": int(field.default) if isinstance(field.default, bool) else field.default,
        "show_default": shown or True,
        "metavar": metavar
        or {int: "N", float: "X", NORMALIZATION: NORMALIZATION.name}.get(flag_type),
        "help": help,
        "callback": check_value,
    }
    return flag(spelled or format_flag(name)[1:], name, **options | overrides)


def _get_flag_type(annotation: Any) -> Any:
    if get_origin(annotation) is Literal:
        return click.Choice(get_args(annotation))
    if isinstance(annotation, UnionType):
        flag_type, *others = (member for member in get_args(annotation) if member is not NoneType)
        return FILE if others else _get_flag_type(flag_type)  # a Location is a str or a path
    return FLAG_TYPES[get_origin(annotation) or annotation]


def select_explicit_values(values: dict[str, Any]) -> dict[str, Any]:
    """The `values` that the user typed, so that presets can supply the rest."""
    get_source = click.get_current_context().get_parameter_source
    return {
        name: values[name] for name in values if get_source(name) is not ParameterSource.DEFAULT
    }
