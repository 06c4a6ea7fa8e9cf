"""Draws a scatter with matplotlib. Lengths are in typographic points."""

import unicodedata
import warnings
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from threading import RLock

import matplotlib
import numpy as np
from matplotlib import font_manager
from matplotlib.axes import Axes
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.collections import LineCollection
from matplotlib.figure import Figure
from matplotlib.ft2font import FT2Font
from matplotlib.patches import FancyArrowPatch
from matplotlib.text import Text
from numpy.typing import NDArray

from w2v.errors import W2VError
from w2v.io import Location, open_output
from w2v.runtime.log import get_logger

type Array = NDArray[np.float64]

POINTS_PER_INCH, DOTS_PER_INCH = 72, 144
FONT_SIZE = 10
MAX_LABEL_LENGTH = 40
MIN_CANVAS_SIZE = np.array([600.0, 420.0])
MARGIN_BEFORE, MARGIN_AFTER = np.array([64.0, 48.0]), np.array([20.0, 36.0])
# Most words lie near the middle, so the canvas grows until labels cover LABEL_DENSITY of it.
LABEL_DENSITY, MAX_CANVAS_SCALE = 0.05, 6
# Beyond this many arrows, labels may cover arrows, or else they would not fit.
MAX_AVOIDED_ARROWS = 40
COLOURS = ["#0b62a4", "#c8500a", "#1b7f4b", "#a8327f", "#6a4fb3", "#8a6d00", "#007c86", "#b3261e"]
GREY = "#8c8c8c"

# Matplotlib's settings belong to the process, so plots on several threads are serialised.
_STYLE_LOCK = RLock()

MARKER_RADIUS = 3.0
LABEL_GAP = np.array([4.0, 1.0])
FIRST_RING = 4.0
RING_STEP = 6.0

DEFAULT_FAMILY = "DejaVu Sans"


log = get_logger(__name__)


@dataclass(frozen=True, eq=False)
class Scatter:
    words: list[str]
    points: Array
    axis_names: tuple[str, str]
    groups: list[int]  # words of one group share a colour
    emphasized: int  # the number of leading words that get a larger font
    arrows: list[tuple[int, int]]


def draw_scatter(scatter: Scatter, title: str = "") -> Figure:
    with _use_style():
        figure = Figure(dpi=DOTS_PER_INCH)
        FigureCanvasAgg(figure)
        axes = figure.add_axes((0, 0, 1, 1))
        texts, title = (
            list(map(_format_label, map(str, scatter.words))),
            _replace_unprintable(title),
        )
        families = find_font_families([*texts, title])
        colours = [COLOURS[group % len(COLOURS)] for group in scatter.groups]
        labels = [
            axes.text(0, 0, text, color=colour, family=families, ha="center", va="center")
            for text, colour in zip(texts, colours, strict=True)
        ]
        for label in labels[: scatter.emphasized]:
            label.set_fontsize(FONT_SIZE * 1.35)
        _lay_out(figure, axes, scatter, labels)

        x, y = scatter.points.T
        axes.scatter(x, y, s=14, c=colours, linewidths=0, zorder=3)
        for tail, head in scatter.arrows:
            ends = scatter.points[tail], scatter.points[head]
            axes.add_artist(
                FancyArrowPatch(
                    *ends, arrowstyle="-|>", mutation_scale=11, color=GREY, linewidth=0.8
                )
            )
        axes.set(xlabel=scatter.axis_names[0], ylabel=scatter.axis_names[1])
        axes.set_title(title, family=families)
        axes.spines[["top", "right"]].set_visible(False)
        return figure


def save_figure(figure: Figure, output: Location, image_format: str) -> None:
    with _use_style(), open_output(output) as stream:
        figure.savefig(stream, format=image_format, metadata={"Date": None})


@contextmanager
def _use_style() -> Iterator[None]:
    """Ignore the user's matplotlibrc, and keep text as text: no TeX, no math and no outlines."""
    with _STYLE_LOCK, matplotlib.rc_context(), warnings.catch_warnings():
        matplotlib.rcdefaults()
        matplotlib.rcParams.update(
            {
                "font.size": FONT_SIZE,
                "text.parse_math": False,
                "svg.fonttype": "none",
                "svg.hashsalt": "w2v",
            }
        )
        # find_font_families has already warned once about missing glyphs.
        warnings.filterwarnings("ignore", "Glyph|Matplotlib currently does not support")
        yield


def _lay_out(figure: Figure, axes: Axes, scatter: Scatter, labels: list[Text]) -> None:
    """Size the figure, give both axes one scale, and move the labels to free positions."""
    sizes = np.array([label.get_window_extent().size for label in labels])
    sizes *= POINTS_PER_INCH / DOTS_PER_INCH
    scale = np.sqrt(sizes.prod(axis=1).sum() / LABEL_DENSITY / MIN_CANVAS_SIZE.prod())
    canvas = MIN_CANVAS_SIZE * np.clip(scale, 1, MAX_CANVAS_SCALE)
    page = MARGIN_BEFORE + canvas + MARGIN_AFTER
    figure.set_size_inches(*page / POINTS_PER_INCH)
    axes.set_position((*MARGIN_BEFORE / page, *canvas / page))

    low, high = scatter.points.min(axis=0), scatter.points.max(axis=0)
    padding = np.minimum(sizes.max(axis=0) + 12, canvas / 8)
    unit = np.max((high - low) / (canvas - 2 * padding)) or 1 / canvas[0]
    corner = (low + high - unit * canvas) / 2
    far_corner = corner + unit * canvas
    axes.set(xlim=(corner[0], far_corner[0]), ylim=(corner[1], far_corner[1]))

    points = (scatter.points - corner) / unit
    centres = place_labels(
        points, sizes, canvas, *_compute_arrow_constraints(points, scatter.arrows)
    )
    for label, centre in zip(labels, corner + unit * centres, strict=True):
        label.set_position(centre)
    # A label that lies far from its point gets a leader line.
    edges = np.clip(points, centres - sizes / 2, centres + sizes / 2)
    is_far = np.hypot(*(edges - points).T) > FIRST_RING + RING_STEP / 2
    leader_lines = corner + unit * np.stack([points, edges], axis=1)[is_far]
    axes.add_collection(
        LineCollection(list(leader_lines), colors=GREY, linewidths=0.4), autolim=False
    )


def _compute_arrow_constraints(points: Array, arrows: list[tuple[int, int]]) -> tuple[Array, Array]:
    """The side that each label prefers, and the points along arrows that labels must avoid."""
    preferred = np.tile([1.0, 0.1], (len(points), 1))
    arrow_points = [np.empty((0, 2))]
    for tail, head in arrows:
        step = points[head] - points[tail]
        preferred[tail], preferred[head] = -step, step
        if len(arrows) <= MAX_AVOIDED_ARROWS:
            arrow_points.append(np.linspace(points[tail], points[head], int(np.hypot(*step) / 6)))
    return preferred, np.concatenate(arrow_points)


def _format_label(word: str) -> str:
    return _replace_unprintable(
        word if len(word) <= MAX_LABEL_LENGTH else f"{word[: MAX_LABEL_LENGTH - 1]}…"
    )


def _replace_unprintable(text: str) -> str:
    """Without control characters and bytes that are not UTF-8, which no SVG file may hold."""
    return "".join(
        "\N{REPLACEMENT CHARACTER}"
        if unicodedata.category(c) in ("Cc", "Cs") or c in "\ufffe\uffff"
        else c
        for c in text
    )


def place_labels(
    points: Array, sizes: Array, canvas: Array, preferred: Array, lines: Array
) -> Array:
    """The label centres. No label covers a point or a label. Earlier labels lie nearer.

    All arguments hold (x, y) rows: the points, the extent of each label, the extent of the canvas,
    the direction from its point that each label prefers, and points along `lines` that no
    label may cover.
    """
    count = len(lines) + len(points)
    # The obstacles, as centres and half extents: lines, markers, then the labels so far.
    centres = np.concatenate([lines, points, np.zeros_like(points)])
    half_extents = np.concatenate(
        [np.ones_like(lines), np.full_like(points, MARKER_RADIUS), sizes / 2 + LABEL_GAP]
    )
    for label in range(len(points)):
        obstacle_count = count + label
        half_extent = sizes[label] / 2
        for radius in np.arange(FIRST_RING, np.hypot(*canvas), RING_STEP):
            positions = points[label] + _compute_ring_offsets(radius, half_extent, preferred[label])
            positions = positions[
                np.all((positions >= half_extent) & (positions <= canvas - half_extent), axis=1)
            ]
            clearance = half_extents[:obstacle_count] + half_extent
            # Only obstacles within the ring can collide.
            distances = np.abs(centres[:obstacle_count] - points[label])
            is_near = np.all(distances < clearance + half_extent + radius, axis=1)
            collisions = (
                np.abs(positions[:, None] - centres[:obstacle_count][is_near]) < clearance[is_near]
            )
            is_free = ~np.any(collisions[..., 0] & collisions[..., 1], axis=1)
            if is_free.any():
                centres[obstacle_count] = positions[is_free.argmax()]
                break
        else:
            raise W2VError("the labels do not fit in the picture; plot fewer words")
    return centres[count:]


def _compute_ring_offsets(radius: float, half_extent: Array, preferred: Array) -> Array:
    """Offsets that put a label's edge about `radius` from its point, the preferred ones first."""
    angles = np.linspace(0, 2 * np.pi, 8 * min(1 + int(radius // 16), 6), endpoint=False)
    directions = np.column_stack([np.cos(angles), np.sin(angles)])
    directions = directions[np.argsort(-directions @ preferred, kind="stable")]
    edge_offsets = np.clip(directions * np.sqrt(2), -1, 1) * half_extent
    offsets: Array = directions * (radius + 0.5) + edge_offsets
    return offsets


def find_font_families(texts: Iterable[str]) -> list[str]:
    """Families that together draw `texts`, as far as the installed fonts allow."""
    families = [DEFAULT_FAMILY]
    missing = _find_missing_glyphs(
        FT2Font(font_manager.findfont(DEFAULT_FAMILY)), set("".join(texts))
    )
    # matplotlib's own list is cached, so it would miss a font installed since its first run.
    for path in sorted(font_manager.findSystemFonts() if missing else [], key=_rank_font):
        try:
            font = FT2Font(path)
            if font.scalable and (still_missing := _find_missing_glyphs(font, missing)) != missing:
                font_manager.fontManager.addfont(path)
                families.append(font.family_name)
                missing = still_missing
        except OSError, RuntimeError:
            continue  # a font that FreeType cannot read
        if not missing:
            break
    if missing:
        log.warning(
            "no installed font has %s; install one that does", "".join(sorted(missing)[:20])
        )
    return families


def _find_missing_glyphs(font: FT2Font, characters: set[str]) -> set[str]:
    return {character for character in characters if not font.get_char_index(ord(character))}


def _rank_font(path: str) -> tuple[bool, bool, str]:
    # East Asian fonts without serifs are called Gothic.
    return "Bold" in path, not ("Sans" in path or "Gothic" in path), path
