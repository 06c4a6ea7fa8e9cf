"""The flags and the formatting that the evaluation commands share."""

import math

from w2v.cli.flags import SWITCH, flag

case_flag = flag(
    "case-sensitive",
    type=SWITCH,
    default=0,
    help="1 matches case exactly. With 0, a word takes the vector of its most frequent casing.",
)
columns_flag = flag(
    "columns",
    type=(int, int, int),
    metavar="A B SCORE",
    help="The columns of the pair and its score, from 1, in a table that has others too.",
)


def format_correlation(value: float) -> str:
    return "undefined" if math.isnan(value) else f"{value:.4f}"


def convert_correlations(pearson: float, spearman: float) -> dict[str, float | None]:
    """The JSON members for two correlations. An undefined one is null."""
    values = {"pearson": pearson, "spearman": spearman}
    return {key: None if math.isnan(value) else value for key, value in values.items()}
