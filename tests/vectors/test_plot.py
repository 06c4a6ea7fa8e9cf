from itertools import combinations
from xml.etree import ElementTree

import numpy as np
import pytest

from w2v import W2VError, WordVectors, plot_words
from w2v.vectors.plot.drawing import draw_scatter, find_font_families
from w2v.vectors.plot.scatter import MAX_WORDS, arrange_words


def create_vectors(words, size=8):
    return WordVectors(words, np.random.default_rng(1).normal(size=(len(words), size)))


VECTORS = create_vectors(["</s>", *(f"word{'s' * (i % 7)}{i}" for i in range(80))])


def test_two_values_are_drawn_as_they_are():
    vectors = create_vectors(["</s>", "a", "b"], size=2)
    scatter = arrange_words(vectors)
    assert scatter.words == ["a", "b"]
    assert np.array_equal(scatter.points, vectors.vectors[1:])


def test_more_values_are_projected_on_the_principal_components():
    scatter = arrange_words(VECTORS, top=20)
    units = VECTORS.unit_vectors(scatter.words)
    left, values, _ = np.linalg.svd(units - units.mean(axis=0))
    np.testing.assert_allclose(abs(scatter.points), abs(left[:, :2] * values[:2]), atol=1e-5)


def test_neighbours_join_their_word():
    scatter = arrange_words(VECTORS, ["word0"], neighbors=3)
    assert scatter.words == ["word0", *(word for word, _ in VECTORS.nearest("word0", top=3))]


def test_an_unknown_word_loses_only_its_own_arrow(caplog):
    scatter = arrange_words(VECTORS, ["word0", "yak", "word7", "word14"], arrows=True)
    assert (scatter.words, scatter.arrows) == (["word0", "word7", "word14"], [(1, 2)])
    assert "yak" in caplog.text


@pytest.mark.parametrize("vectors", [VECTORS, WordVectors(VECTORS.words, np.zeros((81, 3)))])
def test_labels_neither_overlap_nor_leave_the_picture(vectors):
    (axes,) = draw_scatter(arrange_words(vectors)).axes
    boxes = [label.get_window_extent() for label in axes.texts]
    assert len(boxes) == 80
    assert not any(one.overlaps(other) for one, other in combinations(boxes, 2))
    assert all(axes.bbox.padded(0.01).count_contains(box.corners()) == 4 for box in boxes)


def test_words_stay_text_in_an_svg(tmp_path):
    words = ["$x^$", "<b>&amp;", r"\frac", "고양이", "caf\udce9\x01"]
    plot_words(create_vectors(words), tmp_path / "p.svg", title="$1 < $2")
    texts = {node.text for node in ElementTree.parse(tmp_path / "p.svg").iterfind(".//{*}text")}
    assert {*words[:4], "caf\ufffd\ufffd", "$1 < $2"} <= texts


def test_korean_gets_a_font_or_a_warning(caplog):
    assert (len(find_font_families(["고양이"])) == 2) != (
        "no installed font has 고양이" in caplog.text
    )


@pytest.mark.parametrize(
    ("name", "options", "cause"),
    [
        ("p.gif", {}, "must end in .png or .svg"),
        ("p.png", {"words": ["yak"]}, "no word is known: yak"),
        ("p.png", {"words": ["0"], "arrows": True}, "needs pairs"),
        ("p.png", {"top": MAX_WORDS + 1}, f"up to {MAX_WORDS} words"),
    ],
)
def test_bad_requests_are_refused_by_cause(tmp_path, name, options, cause):
    with pytest.raises(W2VError, match=cause):
        plot_words(create_vectors(list(map(str, range(3000)))), tmp_path / name, **options)
    assert not list(tmp_path.iterdir())


def test_the_command_writes_a_png(w2v, tmp_path):
    VECTORS.save(tmp_path / "vectors.txt")
    w2v("plot", "vectors.txt", "word0", "word7", "-arrows", 1, "-output", "p.PNG")
    assert (tmp_path / "p.PNG").read_bytes().startswith(b"\x89PNG")
