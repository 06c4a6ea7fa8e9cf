import sys
from collections.abc import Iterable, Iterator
from itertools import chain

import click
import numpy as np

from w2v.cli.flags import FILE, SWITCH, check_standard_input, debug_flag, declare_command, flag
from w2v.cli.options.corpus import encoding_flag, event_flags, field_flag, threads_flag
from w2v.cli.options.pooling import add_pooling_flags
from w2v.cli.options.vectors import format_flag, vectors_argument
from w2v.corpus import CorpusSettings, resolve_sources
from w2v.corpus.records.ids import RecordIds
from w2v.errors import W2VError, require
from w2v.io import check_outputs, get_display_name, open_output, stage_path
from w2v.io.outputs import open_staged
from w2v.io.table_output import (
    INTEGER,
    TABLE_FORMATS,
    TEXT,
    VECTOR,
    check_table_output,
    get_table_format,
    write_table,
)
from w2v.runtime.log import get_logger
from w2v.runtime.progress import track_progress
from w2v.runtime.threads import parallel_map
from w2v.sentences import Embedded
from w2v.sentences.encoder import Field, PoolingSettings, read_lines
from w2v.vectors import WordVectors
from w2v.vectors.formats.opening import list_input_files
from w2v.vectors.formats.writing import (
    VectorOutput,
    detect_output_format,
    format_values,
    write_npy_header,
)
from w2v.vectors.geometry import Matrix

log = get_logger(__name__)


@declare_command(
    "w2v embed vectors.bin texts.txt -pooling idf -fit texts.txt -output texts.npy\n"
    "w2v embed vectors.bin tickets.csv -field text -id-field id -output tickets.w2v\n"
    "w2v embed vectors.bin pairs.tsv -pairs 1"
)
@vectors_argument
@click.argument("text", type=FILE, default="-")
@flag(
    "output",
    type=FILE,
    default="-",
    help="Its suffix sets the format: .npy, .parquet, .json, .jsonl, .csv or .tsv."
    " With ids, also .bin and .w2v.",
)
@format_flag(
    "text", "npy", "json", help="For standard output and other names. The default is text."
)
@flag("pairs", type=SWITCH, default=0, help="1 gives the cosine of two tab-separated sentences.")
@add_pooling_flags
@flag("save-sif", type=FILE, help="Save SIF's weights and direction, for -read-sif.")
@flag("save-idf", type=FILE, help="Save IDF's weights and whitening, for -read-idf.")
@field_flag
@flag("id-field", metavar="NAME", help="Write a vector file whose words are this field's values.")
@event_flags
@encoding_flag
@threads_flag
@debug_flag
def command(
    vectors: str,
    limit: int | None,
    text: str,
    output: str,
    output_format: str | None,
    pairs: bool,
    settings: PoolingSettings,
    save_sif: str | None,
    save_idf: str | None,
    field: Field,
    id_field: str | None,
    group_by: str | None,
    order_by: str | None,
    encoding: str | None,
    threads: int,
) -> None:
    """Write a vector for each line or record of TEXT, or of standard input.

    A line with no known word gets a zero vector, so the output has one row for each line.
    With -group-by, it is a vector file whose words are the groups.
    """
    inputs = [*list_input_files(vectors), *resolve_sources([text, *settings.inputs]).files]
    check_standard_input(*inputs)
    require(not save_sif or settings.pooling == "sif", "-save-sif needs -pooling sif")
    require(not save_idf or settings.pooling == "idf", "-save-idf needs -pooling idf")
    settings.require_fit()
    corpus_settings = CorpusSettings(encoding, field=field, group_by=group_by, order_by=order_by)
    ids, files = None, [output]
    if (key := group_by if id_field is None else id_field) is None:
        output_format = _resolve_format(output, output_format)
    else:
        require(bool(key and field), "-id-field needs a name, and -field for the text")
        require(group_by in (None, key), "with -group-by, the groups are the ids; drop -id-field")
        require(not pairs, "-pairs 1 gives cosines, which take no -id-field or -group-by")
        vector_output = _resolve_keyed_output(output, output_format)
        ids = RecordIds(key, vector_output.check_words if vector_output else lambda _: None)
        files = list(map(str, vector_output.files)) if vector_output else files
    check_outputs([*files, save_sif, save_idf], inputs)
    check_table_output(save_fit := save_sif or save_idf, formats=())
    if text == output == "-" and output_format == "text" and _is_interactive():
        threads = 1  # more would wait for further lines before they answer
    loaded = WordVectors.load(vectors, limit)
    encoder = settings.create_encoder(loaded, corpus_settings, threads)
    if save_fit and (fit := encoder.sif or encoder.idf):
        fit.save(save_fit, loaded)

    if ids:
        values = bytearray()  # it grows in place, where a concatenation would copy every batch
        blocks = read_lines(text, corpus_settings, ids=ids)
        for batch in _report_progress(encoder.stream_blocks(blocks)):
            values += batch.data
        if not values:
            raise W2VError(f"{get_display_name(text)}: has no records")
        matrix = np.frombuffer(values, np.float32).reshape(-1, loaded.size)
        if vector_output:
            WordVectors(ids.get_words(), matrix).save(output)
        else:
            _write_keyed_json(output, ids.get_words(), matrix)
        return
    stream = encoder.stream_cosines if pairs else encoder.stream
    rows = _report_progress(stream(text, encoding, field=field))
    match output_format:
        case "npy":
            _write_npy(output, rows, row_shape=() if pairs else (loaded.size,))
        case "json":
            _write_json(output, rows, pairs, threads)
        case "text":
            _write_text(output, rows, threads)
        case _ if pairs:
            cosines = chain.from_iterable(batch.tolist() for batch in rows)
            write_table(output, {"cosine": "%.9g"}, cosines)
        case _:
            write_table(output, {"vector": VECTOR}, zip(chain.from_iterable(rows)))


def _resolve_format(output: str, requested: str | None) -> str:
    """The format that the suffix of `output` names, or else the one that -format requests."""
    check_table_output(output, ("npy", *TABLE_FORMATS))
    named = get_table_format(output) or detect_output_format(
        output, ("text", "npy", "parquet", "json", "csv", "tsv")
    )
    if named == "text":
        return requested or named
    require(
        requested in (None, named) or (requested, named) == ("json", "jsonl"),
        f"-format {requested} conflicts with the .{named} suffix of -output; leave out -format",
    )
    return named


def _resolve_keyed_output(output: str, requested: str | None) -> VectorOutput | None:
    """The vector file that `output` names, or None for JSON."""
    if requested or get_table_format(output) in ("json", "jsonl"):
        if (output_format := _resolve_format(output, requested)) in ("json", "jsonl"):
            return None
        require(
            output_format != "npy" or get_table_format(output) == "npy",
            "with ids, -format npy needs an -output that ends in .npy, since it writes two files",
        )
    return VectorOutput(output)


def _write_keyed_json(location: str, ids: list[str] | list[int], matrix: Matrix) -> None:
    columns = {"id": INTEGER if isinstance(ids[0], int) else TEXT, "vector": VECTOR}
    write_table(location, columns, zip(ids, matrix, strict=True), default_format="json")


def _is_interactive() -> bool:
    """Whether a person or a program may be waiting for one line's answer to send the next."""
    return all(stream.isatty() or not stream.seekable() for stream in (sys.stdin, sys.stdout))


def _report_progress(batches: Iterable[Embedded]) -> Iterator[Matrix]:
    line_count = empty_count = 0
    with track_progress("embedding", "lines") as meter:
        for batch in batches:
            yield batch.values
            line_count, empty_count = line_count + len(batch.values), empty_count + batch.empty
            meter.update(line_count)
    if empty_count:
        log.warning(
            "Sentences with no known word, whose vector is zero: %d in %d lines",
            empty_count,
            line_count,
        )


def _write_text(location: str, batches: Iterable[Matrix], threads: int) -> None:
    with open_output(location) as output:
        for text in parallel_map(format_values, batches, threads):
            output.write(text)
            if location == "-":
                output.flush()


def _write_json(location: str, batches: Iterable[Matrix], pairs: bool, threads: int) -> None:
    """One object, with a list of `vectors` or of `cosines`."""

    def format_items(batch: Matrix) -> bytes:
        lines = format_values(batch, b",")[:-1]
        return lines.replace(b"\n", b",\n") if pairs else b"[%b]" % lines.replace(b"\n", b"],\n[")

    with open_output(location) as output:
        output.write(b'{"cosines": [' if pairs else b'{"vectors": [')
        for index, text in enumerate(parallel_map(format_items, batches, threads)):
            output.writelines([b",\n" if index else b"\n", text])
        output.write(b"\n]}\n")


def _write_npy(location: str, batches: Iterable[Matrix], row_shape: tuple[int, ...]) -> None:
    # The row count is known only at the end. NumPy pads the header, so it can be rewritten then.
    row_count = 0
    with stage_path(location) as path, open_staged(path) as output:
        write_npy_header(output, (row_count, *row_shape))
        for batch in batches:
            output.write(batch.data)
            row_count += len(batch)
        output.seek(0)
        write_npy_header(output, (row_count, *row_shape))
