from typing import Any, Literal

import click

from w2v.cli.flags import FILE, add_setting_flags, debug_flag, declare_command, flag
from w2v.cli.options.corpus import threads_flag
from w2v.graphs.settings import WalkSettings
from w2v.graphs.walks import generate_walks
from w2v.io import check_outputs


@declare_command(
    "w2v walks edges.txt | w2v train -train - -preset graph -output nodes.txt\n"
    "w2v walks edges.txt -p 0.25 -q 4 -format json -output walks.jsonl"
)
@click.argument("edges", type=FILE)
@flag("output", type=FILE, metavar="FILE", default="-", help="Where to write the walks.")
@flag(
    "format",
    "output_format",
    type=click.Choice(["text", "json"]),
    show_default="json for a .json or .jsonl name, else text",
    help="json allows spaces in names, and is read by `train -field walk`.",
)
@add_setting_flags(WalkSettings)
@threads_flag
@debug_flag
def command(
    edges: str, output: str, output_format: Literal["text", "json"] | None, **options: Any
) -> None:
    """Write random walks on a graph, one on each line, to train node vectors on.

    Each row of EDGES has two nodes, and may have a weight. -p and -q are those of node2vec.
    """
    check_outputs([output], [edges])
    generate_walks(edges, **options).save(output, output_format)
