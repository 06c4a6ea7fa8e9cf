"""Partitions a corpus among MPI ranks. The partitions, concatenated, are the whole text."""

import codecs
import os
import re
from itertools import pairwise
from typing import NamedTuple

from w2v.corpus.settings import CorpusSettings
from w2v.corpus.sources import Sources
from w2v.corpus.tokens import MAX_WORD_BYTES
from w2v.io import is_remote
from w2v.io.compression import DECOMPRESSORS
from w2v.io.locations import get_suffix, translate_os_errors

COMPRESSION_RATIO = 3  # of typical text
LINE_BREAK = re.compile(rb"\n|\r(?=[^\n])")
WORD_SEPARATOR = re.compile(rb"[ \t]")


class Split(NamedTuple):
    file_index: int
    offset: int = 0


def partition_sources(sources: Sources, settings: CorpusSettings, count: int) -> list[Sources]:
    """Return partitions of about equal size. Only local, uncompressed UTF-8 files are split.

    The reader of records or of an archive moves a boundary forward to a valid offset.
    """
    if settings.group_by:  # a group's events may be anywhere
        return [Sources(() if rank else sources.files, is_partition=True) for rank in range(count)]
    files, sizes = sources.files, _estimate_sizes(sources.files)
    total, splits, start = sum(sizes), [Split(0)], 0
    for index, (file, size) in enumerate(zip(files, sizes, strict=True)):
        while len(splits) < count and (offset := total * len(splits) // count - start) < size:
            if _is_splittable(file, settings):
                offset = _find_next_boundary(file, offset) if offset else 0
            else:
                offset = size if 2 * offset >= size else 0
            split = Split(index, offset) if offset < size else Split(index + 1)
            splits.append(max(splits[-1], split))
        start += size
    splits += [Split(len(files))] * (count + 1 - len(splits))
    return [_create_partition(files, first, last) for first, last in pairwise(splits)]


def _create_partition(files: tuple[str, ...], first: Split, last: Split) -> Sources:
    selected = files[first.file_index : last.file_index + (last.offset > 0)] if first < last else ()
    return Sources(selected, is_partition=True, start=first.offset, stop=last.offset or None)


def _estimate_sizes(files: tuple[str, ...]) -> list[int]:
    """Estimate each file's bytes of text. A remote file counts as an average local one."""
    local_sizes = {}
    for file in files:
        if not is_remote(file):
            with translate_os_errors(file):
                ratio = COMPRESSION_RATIO if _is_compressed(file) else 1
                local_sizes[file] = os.path.getsize(file) * ratio
    average = max(sum(local_sizes.values()) // max(len(local_sizes), 1), MAX_WORD_BYTES)
    return [local_sizes.get(file, average) for file in files]


def _is_compressed(file: str) -> bool:
    return get_suffix(file) in (*DECOMPRESSORS, ".zip")


def _is_splittable(file: str, settings: CorpusSettings) -> bool:
    is_utf8 = codecs.lookup(settings.encoding or "utf-8").name == "utf-8"
    return is_utf8 and not (is_remote(file) or _is_compressed(file))


def _find_next_boundary(file: str, offset: int) -> int:
    """Return the start of the next line or, if that is far, of the next word."""
    with translate_os_errors(file), open(file, "rb") as stream:
        stream.seek(offset)
        text = stream.read(MAX_WORD_BYTES + 2)
    separator = LINE_BREAK.search(text) or WORD_SEPARATOR.search(text)
    # Without a separator the file ends, or its reader will refuse the word as too long.
    return offset + (separator.end() if separator else len(text))
