import re
from dataclasses import dataclass
from math import inf, nan
from typing import Literal

import click
import pytest

from w2v.cli import SUMMARIES, program
from w2v.cli.flags import add_setting_flags, declare_command
from w2v.errors import SettingError
from w2v.settings import IntegerRange, Range, Settings, declare_field, inherit_field


@dataclass(frozen=True)
class Example(Settings):
    cell: Literal["a", "b", "c"] = declare_field("a", "The cell.")
    layers: int = declare_field(2, "Layers.", IntegerRange(1, 1000))
    drop_rate: float | None = declare_field(None, "Dropout.", Range(0, lt=1), shown="by the text")
    rate: float = declare_field(0.5, allowed=Range(gt=0))
    tie: bool = declare_field(True, "Tie.")


@dataclass(frozen=True)
class Deeper(Example):
    layers: int = inherit_field(Example, "layers", default=8)


@declare_command("example", groups={"First": "-tie -layers"})
@add_setting_flags(Deeper)
def command(**values):
    return values


@pytest.mark.parametrize(
    ("values", "message"),
    [
        ({"cell": "d"}, "`cell` must be a, b or c"),
        ({"layers": 0}, "`layers` must be a whole number, from 1 to 1,000, not 0"),
        ({"layers": 2.0}, "`layers` must be a whole number, from 1 to 1,000, not 2.0"),
        ({"layers": None}, "`layers` needs a value, not None"),
        ({"drop_rate": 1}, "`drop_rate` must be 0 or more and below 1, not 1"),
        ({"rate": 0}, "`rate` must be above 0, not 0"),
        ({"rate": nan}, "`rate` must be above 0, not nan"),
        ({"rate": inf}, "`rate` must be a finite number, not inf"),
    ],
)
def test_a_value_out_of_range_is_refused_by_its_name(values, message):
    with pytest.raises(SettingError, match=f"^{message}$") as raised:
        Deeper(**values)
    assert [raised.value.parameter] == list(values)


def test_flags_take_their_types_defaults_and_ranges_from_the_fields():
    values = command.main(["-drop-rate", "0", "-tie", "0"], standalone_mode=False)
    assert values == {"cell": "a", "layers": 8, "drop_rate": 0.0, "tie": False}
    with pytest.raises(SettingError, match="`layers` must be"):
        command.main(["-layers", "1001"], standalone_mode=False)


def test_help_lists_the_groups_and_then_the_other_flags():
    text = " ".join(command.get_help(click.Context(command)).split())
    assert (
        "First: -tie 0|1 Tie. [default: 1] -layers N Layers. [default: 8] Other flags:"
        " -cell [a|b|c] The cell. [default: a]"
        " -drop-rate X Dropout. 0 or more and below 1. [default: (by the text)]"
    ) in text


@pytest.mark.parametrize("name", SUMMARIES)
def test_help_shows_each_flag_once(name, monkeypatch):
    monkeypatch.setattr("w2v.cli._limit_blas_threads", lambda: None)
    monkeypatch.setattr("gc.freeze", lambda: None)
    subcommand = program.get_command(click.Context(program), name)
    listed_flags = re.findall(
        r"(?m)^  (-[a-z-]+) (?:[A-Z\[0])\S*", subcommand.get_help(click.Context(subcommand))
    )
    flags = [flag.opts[0] for flag in subcommand.params if isinstance(flag, click.Option)]
    assert sorted(listed_flags) == sorted(flags)
