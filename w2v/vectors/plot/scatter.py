"""`plot_words`: selects words and projects them on a plane, for a PNG or SVG scatter plot."""

from collections.abc import Sequence
from importlib.util import find_spec
from itertools import islice
from pathlib import PurePath

import numpy as np

from w2v.corpus import SENTENCE_END
from w2v.errors import W2VError, require, truncate_text
from w2v.io import Location, get_display_name
from w2v.runtime.log import get_logger
from w2v.vectors.search.queries import Query, require_list
from w2v.vectors.word_vectors import WordVectors
lazy from w2v.vectors.plot.drawing import Array, Scatter, draw_scatter, save_figure

IMAGE_FORMATS = ("png", "svg")


DEFAULT_TOP = 100
MAX_WORDS = 2000


log = get_logger(__name__)


def plot_words(
    vectors: WordVectors,
    output: Location,
    words: Sequence[str] = (),
    *,
    neighbors: int = 0,
    top: int = DEFAULT_TOP,
    arrows: bool = False,
    title: str = "",
) -> None:
    """Draw `words` and the `neighbors` of each, or else the `top` most frequent words.

    With `arrows` the words are pairs. `output` ends in .png or .svg.
    """
    image_format = check_image(output)
    save_figure(
        draw_scatter(arrange_words(vectors, words, neighbors, top, arrows), title),
        output,
        image_format,
    )


def check_image(output: Location) -> str:
    """The format that `output` names, if it can be drawn here."""
    name = get_display_name(output, "-")
    image_format = "png" if name == "-" else PurePath(name).suffix.lower()[1:]
    require(image_format in IMAGE_FORMATS, f"{name}: an image's name must end in .png or .svg")
    if find_spec("matplotlib") is None:
        raise W2VError("plots need matplotlib; install it with: pip install matplotlib")
    return image_format


def arrange_words(
    vectors: WordVectors,
    words: Sequence[str] = (),
    neighbors: int = 0,
    top: int = DEFAULT_TOP,
    arrows: bool = False,
) -> Scatter:
    require_list(words)
    require(neighbors >= 0 and top >= 1, t"`neighbors` must be 0 or more, and `top` 1 or more")
    require(bool(words) or not (arrows or neighbors), t"`arrows` and `neighbors` need words")
    require(not (arrows and len(words) % 2), t"`arrows` needs pairs, and got {len(words)} words")
    query_words = _filter_known(vectors, words) if words else _select_most_frequent(vectors, top)
    word_count = min(len(query_words) * (1 + neighbors), len(query_words) + len(vectors))
    require(
        word_count <= MAX_WORDS, f"a plot holds up to {MAX_WORDS} words, and this has {word_count}"
    )

    pairs = list(zip(words[::2], words[1::2], strict=True)) if arrows else []
    heads = {second for _, second in pairs}
    groups = {word: i if neighbors else int(word in heads) for i, word in enumerate(query_words)}
    if neighbors:
        neighbor_lists = vectors.answer([Query.near([word]) for word in query_words], neighbors)
        candidates = [
            (cosine, word, group)
            for group, row in enumerate(neighbor_lists)
            for word, cosine in row
        ]
        # A neighbour of several words takes the colour of the nearest one.
        for _, word, group in sorted(candidates, reverse=True):
            groups.setdefault(word, group)
    plotted_words = list(groups)
    return Scatter(
        plotted_words,
        *_project(vectors, plotted_words),
        groups=list(groups.values()),
        emphasized=len(query_words) if neighbors else 0,
        arrows=[
            (plotted_words.index(a), plotted_words.index(b))
            for a, b in pairs
            if a in groups and b in groups
        ],
    )


def _filter_known(vectors: WordVectors, words: Sequence[str]) -> list[str]:
    is_known = {word: vectors.get(word) is not None for word in words}
    unknown = " ".join(word for word, known in is_known.items() if not known)
    if not any(is_known.values()):
        raise W2VError(f"nothing to plot, as no word is known: {truncate_text(unknown, 200)}")
    if unknown:
        log.warning("Unknown words are left out: %s", unknown)
    if composed := vectors.composed(words):
        log.info("Words composed from n-grams: %s", " ".join(composed))
    return [word for word, known in is_known.items() if known]


def _select_most_frequent(vectors: WordVectors, top: int) -> list[str]:
    counts = vectors.counts
    ranked = vectors if counts is None else map(vectors.word, np.argsort(-counts, kind="stable"))
    words = (word for word in ranked if word != SENTENCE_END or len(vectors) == 1)
    return list(dict.fromkeys(islice(words, top)))


def _project(vectors: WordVectors, words: list[str]) -> tuple[Array, tuple[str, str]]:
    """The raw values if `vectors.size` <= 2, else the principal components of the unit vectors."""
    points = np.zeros((len(words), 2))
    if vectors.size <= 2:
        points[:, : vectors.size] = [vectors[word] for word in words]
        return points, ("first value", "second value")
    units = vectors.unit_vectors(words).astype(np.float64)
    centered = units - units.mean(axis=0)
    directions = np.linalg.eigh(centered.T @ centered)[1][:, :-3:-1]
    points = centered @ directions
    # A direction's sign is arbitrary. This puts the first word left and low on any machine.
    points *= np.where(points[0] > 0, -1, 1)
    first, second = np.sum(points**2, axis=0) / (np.sum(centered**2) or 1)
    return points, (
        f"first component, {first:.0%} of the variance",
        f"second component, {second:.0%}",
    )
