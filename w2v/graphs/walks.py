"""Random walks on a graph (DeepWalk and node2vec), as lists of tokens or as a corpus file."""

import json
import os
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import closing
from dataclasses import replace
from functools import cached_property
from typing import Any, Literal, Unpack

import numpy as np
from numpy.typing import NDArray

from w2v.corpus._words import WordTable, release_freed_memory
from w2v.corpus.string_pool import find_word_offsets, get_words
from w2v.corpus.tokens import (
    DOCUMENT_END,
    ESCAPE,
    LINE_END,
    SENTENCE_END,
    to_bytes,
    to_text,
    unescape_token,
)
from w2v.errors import W2VError, require
from w2v.graphs._walks import Graph, format_walks, shuffle_nodes
from w2v.graphs.edge_lists import EdgeBatch, convert_edges, read_edge_file
from w2v.graphs.settings import WalkKeywords, WalkSettings
from w2v.io import Location, get_display_name, open_output
from w2v.io.random_access import ScratchFile
from w2v.io.table_output import get_table_format
from w2v.runtime.log import get_logger
from w2v.runtime.progress import track_progress
from w2v.runtime.resources import get_temp_directory, require_memory, set_limits
from w2v.runtime.threads import parallel_map

type Indices = NDArray[np.uint32]

TASK_TOKENS, TASK_NODES, MAX_TASK_BYTES = 1 << 16, 1 << 12, 1 << 26
NODE_BYTES = 48  # besides its name
MEMORY_HINT = "use a machine with more memory"
JSON_PREFIX, JSON_SEPARATOR, JSON_SUFFIX = b'{"walk": ["', b'", "', b'"]}\n'
JSON_ESCAPED = re.compile(f'{ESCAPE}.|["\\\\\0-\t\v-\x1f\x85\u2028\u2029\udc80-\udcff]')

log = get_logger(__name__)


def generate_walks(
    edges: Location | Iterable[Sequence[Any]],
    settings: WalkSettings | None = None,
    **changes: Unpack[WalkKeywords],
) -> Walks:
    """Read a graph and return its walks, which `train` takes as a corpus.

    `edges` is a file, or holds (source, target) or (source, target, weight) for each edge.
    `changes` are fields of `WalkSettings`.
    """
    settings = replace(settings or WalkSettings(), **changes)
    if isinstance(edges, str | os.PathLike):
        name, batches = get_display_name(edges), read_edge_file(edges, settings)
    else:
        name, batches = "the edge list", convert_edges(edges)
    with set_limits(settings.threads, settings.temp_dir), closing(batches):
        return Walks(batches, settings, name)


class Walks:
    """The walks of a graph. Each iteration generates the same lists of `tokens` again."""

    def __init__(self, batches: Iterable[EdgeBatch], settings: WalkSettings, name: str) -> None:
        self.settings, self._name, self._are_integers = settings, name, True
        table = WordTable(lambda _, size: require_memory(size, f"the nodes of {name}", MEMORY_HINT))
        edge_counts, is_weighted, self._has_sentence_end = [], False, False
        # The edges wait on disk until the degrees are known, so they are in memory only once.
        with ScratchFile(get_temp_directory()) as scratch:
            with track_progress("Reading", "edges") as progress:
                edge_count = 0
                for pool, weights, are_integers in batches:
                    table.assign_ids(pool, nodes := table.look_up(pool))
                    table.count(nodes[::2].copy() if settings.directed else nodes)
                    scratch.append(nodes.data)
                    if weights is not None:
                        scratch.append(weights.data)
                        is_weighted = True
                    self._are_integers &= are_integers
                    self._has_sentence_end |= LINE_END in nodes
                    edge_counts.append(len(nodes) // 2)
                    progress.update(edge_count := edge_count + edge_counts[-1])
            if not edge_count:
                raise W2VError(f"{name}: has no edges")
            alias = self._choose_alias(table) if self._has_sentence_end else SENTENCE_END
            pool, capacities = table.finish()
            del table
            release_freed_memory()
            byte_count = 4 * (1 + is_weighted) * int(capacities.sum()) + NODE_BYTES * len(
                capacities
            )
            require_memory(byte_count + len(pool), f"the graph of {name}", MEMORY_HINT)
            self._graph, offset = Graph(capacities, is_weighted, settings.directed), 0
            row_count = len(capacities)
            del capacities
            for count in edge_counts:
                batch = np.empty(count * (1 + is_weighted))  # pairs of uint32, then the weights
                scratch.read_into(offset, batch.data)
                self._graph.add_edges(batch[:count].view(np.uint32), batch[count:])
                offset += batch.nbytes
        for _ in parallel_map(
            lambda start: self._graph.finish_nodes(start, min(start + TASK_NODES, row_count)),
            range(0, row_count, TASK_NODES),
        ):
            pass
        self._pool = to_bytes(alias) + pool.removeprefix(to_bytes(SENTENCE_END))
        # The table's second row is never a node, and its first only if one is named </s>.
        first_id = DOCUMENT_END + 1 - self._has_sentence_end
        self._node_ids = np.arange(first_id, row_count, dtype=np.uint32)
        if self._has_sentence_end:
            self._node_ids[0] = LINE_END
        kind = f"{'' if is_weighted else 'un'}weighted, {'' if settings.directed else 'un'}directed"
        log.info("%s: %d nodes and %d edges, %s", name, len(self._node_ids), edge_count, kind)

    def _choose_alias(self, table: WordTable) -> str:
        """An unused name for the node </s>, which in a corpus would end a line."""
        alias = f"{SENTENCE_END}_"
        while table.look_up(to_bytes(alias), table.size)[0] < table.size:
            alias += "_"
        log.warning("%s: the node %s is written as %s", self._name, SENTENCE_END, alias)
        return alias

    def __len__(self) -> int:
        return len(self._node_ids) * self.settings.walk_count

    @cached_property
    def tokens(self) -> list[Any]:
        """`nodes` as the walks spell them, which differs only for a node named </s>."""
        names = get_words(self._pool, self._node_ids.astype(np.intp))
        return list(map(int, names)) if self._are_integers else names

    @property
    def nodes(self) -> list[Any]:
        """The nodes' names."""
        return [SENTENCE_END, *self.tokens[1:]] if self._has_sentence_end else list(self.tokens)

    def __iter__(self) -> Iterator[list[Any]]:
        tokens = np.empty(self._node_ids[-1] + 1, object)
        tokens[self._node_ids] = self.tokens
        for walks, lengths in self._map_walks(lambda *arrays: arrays, TASK_TOKENS):
            for walk, length in zip(tokens[walks].tolist(), lengths.tolist(), strict=True):
                del walk[length:]
                yield walk

    def save(self, location: Location, format: Literal["text", "json"] | None = None) -> None:
        """Write a walk on each line. `format` defaults to json for a .json or .jsonl name."""
        require(format in ("text", "json", None), t"`format` must be text or json")
        table_format = get_table_format(location)
        require(table_format != "parquet", "walks are written as text or JSON lines, not Parquet")
        if format == "json" or (not format and table_format in ("json", "jsonl")):
            prefix, separator, suffix = JSON_PREFIX, JSON_SEPARATOR, JSON_SUFFIX
            pool, offsets = self._create_json_pool()
        else:
            prefix, separator, suffix = b"", b" ", b"\n"
            pool, offsets = self._pool, find_word_offsets(self._pool)
            if (position := pool.find(to_bytes(ESCAPE))) >= 0:
                node = get_words(pool, np.searchsorted(offsets, [position], "right") - 1)[0]
                raise W2VError(
                    t"{self._name}: the node {node[:60]!r} has white space in its name;"
                    t" add `format=json`, and train with `field=walk`"
                )
        results = self._map_walks(
            lambda walks, lengths: format_walks(
                walks, lengths, pool, offsets, prefix, suffix, len(separator)
            ),
            min(TASK_TOKENS, MAX_TASK_BYTES // int(np.diff(offsets).max())),
        )
        with open_output(location) as output:
            for text in results:
                output.write(text)

    def _create_json_pool(self) -> tuple[bytes, NDArray[np.int64]]:
        """Each name as the inside of a JSON string followed by the separator, and the offsets."""
        text = to_text(self._pool).replace("\n", "").replace(" ", "\n")
        lines = to_bytes(JSON_ESCAPED.sub(lambda m: json.dumps(unescape_token(m[0]))[1:-1], text))
        offsets = np.append(0, np.flatnonzero(np.frombuffer(lines, np.uint8) == ord("\n")) + 1)
        offsets += np.arange(len(offsets)) * (len(JSON_SEPARATOR) - 1)
        return lines.replace(b"\n", JSON_SEPARATOR), offsets

    def _map_walks[Result](
        self, convert: Callable[[Indices, Indices], Result], token_count: int
    ) -> Iterator[Result]:
        """Yield `convert(walks, lengths)` for each batch of about `token_count` tokens."""
        settings, node_count = self.settings, len(self._node_ids)
        batch_size = max(token_count // settings.walk_length, 1)

        def list_tasks() -> Iterator[tuple[Indices, int]]:
            nodes = self._node_ids.copy()
            for round_index in range(settings.walk_count):
                shuffle_nodes(nodes, settings.seed, round_index)
                for start in range(0, node_count, batch_size):
                    index = round_index * node_count + start
                    progress.update(index)
                    yield nodes[start : start + batch_size].copy(), index

        def run_task(task: tuple[Indices, int]) -> Result:
            options = settings.walk_length, settings.p, settings.q, settings.seed
            return convert(*self._graph.walk(task[0], *options, task[1]))

        with track_progress("Walking", "walks", len(self)) as progress:
            yield from parallel_map(run_task, list_tasks(), settings.threads)
