"""Describes a file, from its header and its first rows."""

import io
import re
from collections.abc import Iterable
from functools import partial
from itertools import chain
from typing import Any, BinaryIO

from w2v.corpus.phrases.kept import KeptPhrases
from w2v.errors import W2VError
from w2v.io import Location, get_display_name, open_input
from w2v.io.random_access import RandomAccessFile
from w2v.io.signatures import Format
from w2v.lm.ngram.arpa import ArpaFile, is_arpa
from w2v.storage.checkpoints import KIND as CHECKPOINT
from w2v.storage.container import ModelFile, is_model, open_model
from w2v.storage.migrations import migrate_checkpoint
from w2v.vectors.formats.fasttext import FastTextModel, read_fasttext
from w2v.vectors.formats.gensim_pickles import SavedObject, read_gensim_pickle
from w2v.vectors.formats.gensim_vectors import open_word_vectors, read_settings
from w2v.vectors.formats.layout import MAX_ROW_BYTES, MAX_SIZE, SAMPLE_LINE_COUNT, Layout
from w2v.vectors.formats.list_tables import ListTable, read_list_rows
from w2v.vectors.formats.opening import identify_vectors, read_npy_header
from w2v.vectors.formats.parquet import is_directory, open_parts, read_parquet
from w2v.vectors.formats.reading import RowReader

BLOCK_BYTES = 1 << 20
# A line of a vocabulary. Vectors of size 1 would have fractions.
WORD_AND_COUNT = re.compile(rb"\S+[ \t]\d+\s*")
VOCABULARY_HEADER = re.compile(rb"word[\t,]count\r?\n")
PHRASE_HEADER = re.compile(rb"pass( \(escaped\))?[\t,]left[\t,]right[\t,]occurrences[\t,]score")
# In a model, the first of these tensors that exists has a row for each word.
WORD_TENSORS = ("vectors", "values.vectors", "1.log_probabilities")

type Facts = dict[str, Any]


def describe_file(location: Location) -> Facts:
    """JSON values that always include `kind`, `words` and `size`. None means unknown."""
    name = get_display_name(location)
    if is_directory(location):
        return _describe_parquet(name, open_parts(location))
    with open_input(location) as stream:
        head = stream.read(16)
        if is_model(head):
            with open_model(location, opened=(head, stream)) as file:
                return _describe_model(file)
        head += stream.read(MAX_ROW_BYTES - len(head))
        if facts := _describe_text(name, head, stream):
            return facts
        match identify_vectors(name, head):
            case Layout() as layout:
                return _describe_vectors(name, head, stream, layout)
            case ListTable() as table:
                sizes = [len(values) for _, values in read_list_rows(name, head, stream, table)]
                return _build_facts("word vectors", len(sizes), sizes[0], layout="table")
            case Format.NPY:
                row_count, size, dtype, *_ = read_npy_header(name, head)
                return _build_facts("matrix", row_count, size, layout="npy", precision=dtype.name)
            case Format.PARQUET:
                return _describe_parquet(name, [RandomAccessFile.from_stream(name, head, stream)])
            case Format.PICKLE:
                return _describe_gensim(read_gensim_pickle(location, head, stream))
            case _:
                return _describe_fasttext(
                    read_fasttext(RandomAccessFile.from_stream(name, head, stream))
                )


def _describe_text(name: str, head: bytes, stream: BinaryIO) -> Facts | None:
    """None unless the file is an ARPA file, a phrase table or a vocabulary."""
    if is_arpa(head):
        ngrams = ArpaFile(name, head, stream).sizes
        return _build_facts("ARPA language model", ngrams[0], order=len(ngrams), ngrams=ngrams)
    if PHRASE_HEADER.match(head):
        return _build_facts(
            "phrase table", phrases=_count_lines(head, stream) - 1 - head.count(b"\n#")
        )
    has_header = VOCABULARY_HEADER.match(head) is not None
    first_lines = head.strip().split(b"\n", SAMPLE_LINE_COUNT)[:SAMPLE_LINE_COUNT]
    if has_header or all(map(WORD_AND_COUNT.fullmatch, first_lines)):
        return _build_facts("vocabulary", _count_lines(head, stream) - has_header)
    return None


def _describe_parquet(name: str, parts: Iterable[RandomAccessFile]) -> Facts:
    _, first_row, row_count = read_parquet(name, parts, limit=1)
    return _build_facts("word vectors", row_count, first_row.shape[1], layout="parquet")


def _build_facts(
    kind: str, words: int | None = None, size: int | None = None, **extra_facts: Any
) -> Facts:
    return {"kind": kind, "words": words, "size": size, **extra_facts}


def _describe_model(file: ModelFile) -> Facts:
    try:
        return _build_facts(file.kind, **_read_model_facts(file))
    except (AttributeError, KeyError, TypeError, ValueError) as error:
        raise W2VError(f"{file.name}: is damaged: its header cannot be read") from error


def _read_model_facts(file: ModelFile) -> Facts:
    details, facts = file.details, dict[str, Any](format_version=file.version)
    if tensor := next((name for name in WORD_TENSORS if name in file), None):
        facts["words"] = file.get_shape(tensor)[0]
    if "fingerprint" in details:  # of the vectors that a SIF fit is for
        facts["words"], facts["size"], _ = details["fingerprint"]
    if "buckets" in file:
        facts["subwords"] = file.get_shape("buckets")[0]
    if (phrases := KeptPhrases.from_model(file)) is not None:
        facts["phrases"] = list(phrases.passes)
    keys = ("size", "precision", "order", "labels", "normalize")
    facts |= {key: details[key] for key in keys if key in details}
    if normalization := file.normalization:
        facts |= {"normalize": True, "normalization": normalization}
    settings = details.get("settings") or details.get("architecture") or {}
    if file.kind == CHECKPOINT:
        details = migrate_checkpoint(details)
        settings = details["parameters"]
        facts["progress"] = _describe_progress(details["trainer_state"], settings["iter"])
    # A migration may supply a few values for resuming, which are not a stored plan.
    plan = details["plan"] if "workers" in (details.get("plan") or ()) else None
    return {"size": settings.get("size")} | facts | {"settings": settings, "plan": plan}


def _describe_fasttext(model: FastTextModel) -> Facts:
    arguments = model.arguments
    extra_facts = {
        "format_version": model.version,
        "subwords": arguments.bucket if arguments.maxn else 0,
    }
    kind = "supervised fastText model" if model.is_classifier else "fastText model"
    return _build_facts(
        kind, len(model.words), arguments.dim, **extra_facts, settings=arguments._asdict()
    )


def _describe_gensim(saved: SavedObject) -> Facts:
    if saved.kind in ("Phrases", "FrozenPhrases"):
        return _build_facts(f"gensim {saved.kind}")
    vectors = open_word_vectors(saved)
    extra_facts: Facts = {"subwords": len(vectors.subwords.buckets)} if vectors.subwords else {}
    extra_facts["settings"] = read_settings(saved)
    return _build_facts(f"gensim {saved.kind}", len(vectors.keys), vectors.size, **extra_facts)


def _describe_progress(state: Facts, epochs: int) -> Facts:
    """A neural run counts its epochs. The others list a loss for each, or None if unrecorded."""
    tokens = state["token_count"] if "token_count" in state else state["tokens"]
    losses = state.get("losses")
    epochs_done = state.get("epochs", None if losses is None else len(losses))
    return {"epochs_done": epochs_done, "epochs": epochs, "tokens_done": tokens}


def _describe_vectors(name: str, head: bytes, stream: BinaryIO, layout: Layout) -> Facts:
    # Other text can start like a vector file, so parse the rows that must lie within `head`.
    limit = min(MAX_SIZE // layout.size, SAMPLE_LINE_COUNT) if len(head) == MAX_ROW_BYTES else None
    words, _ = RowReader(name, head, io.BytesIO(), layout, limit).read()
    row_count = (layout.row_count if limit else len(words)) or _count_lines(
        head[layout.start :], stream, layout.line_end, layout.delimiter
    )
    layout_name = "binary" if layout.binary else "table" if layout.delimiter else "text"
    kind = "word vectors" if layout.has_words else "matrix"
    return _build_facts(
        kind, row_count, layout.size, layout=layout_name, header=layout.row_count is not None
    )


def _count_lines(
    head: bytes, stream: BinaryIO, line_end: bytes = b"\n", delimiter: bytes = b""
) -> int:
    """Count the lines that are not blank, in `head` and the rest of the file."""
    count, partial_line, blanks = 0, b"", b" \t\r" + delimiter
    for block in chain([head], iter(partial(stream.read, BLOCK_BYTES), b""), [line_end]):
        *lines, partial_line = (partial_line + block).split(line_end)
        count += sum(1 for line in lines if line.lstrip(blanks))
        partial_line = partial_line.lstrip(blanks)[:1]  # enough to tell that it is not blank
    return count
