"""The commands that query vectors: distance, analogy, similarity, odd-one-out and lengths."""

import math
import sys
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import click

from w2v.cli.flags import FILE, add_count_flag, declare_command, flag, stack_decorators
from w2v.cli.options.vectors import format_flag, method_flag, vectors_argument
from w2v.cli.query_loop import QueryLoop
from w2v.cli.words import Words, decode_fields, require_known_words, split_fields
from w2v.corpus.tokens import to_bytes
from w2v.errors import require
from w2v.io.table_output import TEXT, format_json_line, format_rows, print_text
from w2v.io.terminal import escape_controls
from w2v.vectors import Method, Neighbor, Query, WordVectors
from w2v.vectors.search.index import compute_batch_size
from w2v.vectors.search.queries import check_group
lazy from w2v.vectors.formats.word_lists import read_word_list, select_known_words

SCORE_COLUMNS = (TEXT, TEXT, "%.6f")


@dataclass
class DistanceLoop(QueryLoop[list[Neighbor]]):
    top: int
    min_similarity: float | None
    minus: Sequence[str]
    candidates: str | None
    method: Method
    output_format: str

    classic_prompt = "Enter word or sentence (EXIT to break): "
    classic_title = "       Cosine distance"

    def create_query(self, words: Words) -> Query:
        return Query.near(words)

    def run(self, location: str, limit: int | None, arguments: Sequence[str]) -> None:
        require(not math.isnan(self.min_similarity or 0), "-min-similarity must be a number")
        require(
            self.candidates != "-" or (bool(arguments) and location != "-"),
            "-candidates cannot share standard input with the queries or the vectors",
        )
        if not self.output_format:
            is_terminal = sys.stdout.isatty() and (bool(arguments) or sys.stdin.isatty())
            self.output_format = "classic" if is_terminal else "tsv"
        if self.output_format == "classic":
            self.prompt = self.classic_prompt
        self._candidate_list = read_word_list(self.candidates) if self.candidates else None
        super().run(location, limit, arguments)

    def resolve_flags(self) -> None:
        self.extra_words = split_fields(self.vectors, decode_fields(self.minus))
        require_known_words(self.vectors, self.extra_words)
        self._candidate_rows = None
        if self.candidates and self._candidate_list:
            words = select_known_words(
                self.candidates, self._candidate_list, self.vectors.__contains__
            )
            self._candidate_rows = self.vectors.rows(words)

    def check_word_count(self, words: Words) -> None:
        self.create_query(words)

    def answer_queries(self, queries: list[Words]) -> Iterator[list[Neighbor]]:
        min_score = -math.inf if self.min_similarity is None else self.min_similarity
        step, rows = compute_batch_size(self.top), self._candidate_rows
        for start in range(0, len(queries), step):
            batch = map(self.create_query, queries[start : start + step])
            batch_queries = [query.minus(self.extra_words) for query in batch]
            yield from self.vectors.answer(batch_queries, self.top, self.method, rows, min_score)

    def format_answer(self, words: Words, answer: list[Neighbor] | None) -> str:
        if self.output_format == "json":
            return self.format_json(words, results=[match._asdict() for match in answer or []])
        if self.output_format == "classic":
            table = "" if answer is None else self._format_classic_table(answer)
            return self._format_positions(words) + table
        query = " ".join(words)
        return format_rows(SCORE_COLUMNS, [(query, word, score) for word, score in answer or []])

    def _format_positions(self, words: Words) -> str:
        text = ""
        for word in words:
            row = self.vectors.row(word)
            position = -1 if row is None else row
            text += f"\nWord: {escape_controls(word)}  Position in vocabulary: {position}\n"
            if self.vectors.get(word) is None:
                return text + "Out of dictionary word!\n"
        return text

    def _format_classic_table(self, answer: list[Neighbor]) -> str:
        heading = f"\n{'Word':>50}{self.classic_title}\n{'-' * 72}\n"
        rows = ((escape_controls(word), score) for word, score in answer)
        return heading + "".join(
            f"{' ' * (50 - len(to_bytes(word)))}{word}\t\t{score:.6f}\n" for word, score in rows
        )


class AnalogyLoop(DistanceLoop):
    classic_prompt = "Enter three words (EXIT to break): "
    classic_title = "              Distance"

    def create_query(self, words: Words) -> Query:
        return Query.analogy(words)


class SimilarityLoop(QueryLoop[float]):
    def check_word_count(self, words: Words) -> None:
        require(len(words) == 2, f"expected 2 words with a space or tab between; got {len(words)}")

    def answer_queries(self, queries: list[Words]) -> Iterator[float]:
        return (self.vectors.similarity(*pair) for pair in queries)

    def format_answer(self, words: Words, answer: float | None) -> str:
        if self.output_format == "json":
            return self.format_json(words, similarity=answer)
        if answer is None:
            return ""
        if self.output_format == "tsv":
            return format_rows(SCORE_COLUMNS, [(*words, answer)])
        return f"{answer:.6f}\n"


class OddOneOutLoop(QueryLoop[list[Neighbor]]):
    def check_word_count(self, words: Words) -> None:
        check_group(words)

    def answer_queries(self, queries: list[Words]) -> Iterator[list[Neighbor]]:
        return map(self.vectors.centrality, queries)

    def format_answer(self, words: Words, answer: list[Neighbor] | None) -> str:
        if self.output_format == "json":
            results = [member._asdict() for member in answer or []]
            return self.format_json(words, word=answer and answer[0].word, results=results)
        if answer is None:
            return ""
        if self.output_format == "tsv":
            return format_rows([TEXT, TEXT], [(" ".join(words), answer[0].word)])
        return escape_controls(answer[0].word) + "\n"


neighbor_flags = stack_decorators(
    vectors_argument,
    click.argument("words", nargs=-1),
    add_count_flag("top", 1, default=40, help="Words in an answer."),
    flag("min-similarity", type=float, metavar="X", help="Leave out the words that score under X."),
    flag("minus", multiple=True, metavar="WORD", help="Subtract this word. May be repeated."),
    flag("candidates", type=FILE, metavar="FILE", help="Answer only with the words in this list."),
    method_flag,
    format_flag(
        "classic", "tsv", "json", help="By default classic on a terminal and tsv in a pipeline."
    ),
)


@declare_command("w2v distance vectors.bin paris -top 10\nw2v distance vectors.bin < words.txt")
@neighbor_flags
def run_distance(vectors: str, limit: int | None, words: Sequence[str], **flags: Any) -> None:
    """List the words nearest to the sum of WORDS.

    Without WORDS, each line of standard input is a query. A query with an unknown word is
    reported and the others go on; the exit status is then 1.
    """
    DistanceLoop(**flags).run(vectors, limit, words)


@declare_command(
    "w2v analogy vectors.bin man king woman\n"
    "w2v analogy vectors.bin france paris italy rome japan -top 3"
)
@neighbor_flags
def run_analogy(vectors: str, limit: int | None, words: Sequence[str], **flags: Any) -> None:
    """Answer: A is to B as C is to what?

    WORDS are A B C, or several example pairs and then C. Without them, each line of standard
    input is a query. One that fails is reported and the others go on; the exit status is then 1.
    """
    AnalogyLoop(**flags).run(vectors, limit, words)


@declare_command("w2v similarity vectors.bin cat dog\nw2v similarity vectors.bin < pairs.txt")
@vectors_argument
@click.argument("words", nargs=-1, metavar="[A B]")
@format_flag(
    "plain", "tsv", "json", help="By default the cosine alone for A B, and tsv for piped pairs."
)
def run_similarity(
    vectors: str, limit: int | None, words: Sequence[str], output_format: str | None
) -> None:
    """Print the cosine of A and B, or of the pair on each line of standard input.

    A pair with an unknown word is reported and the others go on; the exit status is then 1.
    """
    SimilarityLoop(output_format or ("plain" if words else "tsv")).run(vectors, limit, words)


@declare_command("w2v odd-one-out vectors.bin breakfast cereal lunch dinner")
@vectors_argument
@click.argument("words", nargs=-1)
@format_flag(
    "plain", "tsv", "json", help="By default the word alone for WORDS, and tsv for piped lists."
)
def run_odd_one_out(
    vectors: str, limit: int | None, words: Sequence[str], output_format: str | None
) -> None:
    """Print the one of WORDS that lies furthest from their mean.

    Without WORDS, each line of standard input is a list. One with an unknown word is reported
    and the others go on; the exit status is then 1.
    """
    OddOneOutLoop(output_format or ("plain" if words else "tsv")).run(vectors, limit, words)


@declare_command("w2v lengths vectors.bin -top 10 -limit 20000")
@vectors_argument
@add_count_flag("top", 1, default=20, help="Words from each end.")
@format_flag("tsv", "json", default="tsv")
def run_lengths(vectors: str, limit: int | None, top: int, output_format: str) -> None:
    """List the vectors with the smallest and the largest norms.

    In a mean of vectors, a word's norm is its weight.
    """
    word_vectors = WordVectors.load(vectors, limit, mapped=True)
    word_vectors.use_spellings()
    ends = {"shortest": word_vectors.shortest(top), "longest": word_vectors.longest(top)}
    if output_format == "json":
        print_text(format_json_line({end: [row._asdict() for row in ends[end]] for end in ends}))
    else:
        rows = [(end, *row) for end in ends for row in ends[end]]
        print_text(format_rows([TEXT, TEXT, "%.6g"], rows))
