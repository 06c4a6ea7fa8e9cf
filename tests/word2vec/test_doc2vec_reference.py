"""Doc2Vec's compiled training and inference against NumPy, with the same random draws."""

import itertools

import numpy as np
import pytest
from numpy.testing import assert_allclose

from tests.word2vec.test_reference import COUNTS, IDS, SEED, TEXT, WorkersDraws, get_random
from w2v import Vocabulary, Word2Vec
from w2v.corpus import encode_corpus
from w2v.runtime.kernel import list_supported_kernels
from w2v.training.corpus import TrainingCorpus
from w2v.training.trainer import Trainer
from w2v.word2vec.doc2vec import DocumentObjective, DocumentTags, InputLayout
from w2v.word2vec.documents import VectorInferrer
from w2v.word2vec.reference import Reference, compute_logistic_loss
from w2v.word2vec.settings import TrainSettings

SIZE, DBOW_BLOCK = 21, 4
SINGLE_TAGS = [[3], [1], [0], [], [3], [2], [1]]
SEVERAL_TAGS = [[3, 0], [1], [0], [], [3, 3], [2, 1], [1, 0, 2]]
RATE_SCALES = np.array([1, 0, 0.5, 1], np.float32)
NEGATIVE, TREE, BOTH = {}, {"hs": True, "negative": 0}, {"hs": True}


def list_inputs(layout, tags, words, left, right):
    """Views of the input rows. `left` and `right` are the word ids on each side."""
    if layout.mode == "concat":
        padding = [layout.padding_row + 1] * layout.window
        left, right = (padding + left)[len(left) :], (right + padding)[: layout.window]
    return [*tags, *(words[word - 1] for word in left + right)]


def combine_inputs(mode, rows):
    return np.hstack(rows) if mode == "concat" else sum(rows) / (1 if mode == "sum" else len(rows))


def split_step(mode, step, count):
    return (
        np.split(step, count)
        if mode == "concat"
        else [step / (count if mode == "sum" else 1)] * count
    )


class DocumentReference(Reference):
    def __init__(self, model, layout, tags, tag_vectors, word_vectors):
        super().__init__(model, WorkersDraws(model))
        self.layout, self.tag_vectors = layout, tag_vectors.astype(float)
        self.tags = [line_tags for line_tags, line in zip(tags, IDS, strict=True) if line[1:]]
        self.word_vectors = self.rows[1:] if word_vectors is None else word_vectors.astype(float)

    def draw_radius(self, position):
        return self.layout.radius if self.layout.has_fixed_radius else super().draw_radius(position)

    def list_rows(self, centre, context, tags):
        left = [self.words[index] for index in context if index < centre]
        right = [self.words[index] for index in context if index > centre]
        tag_rows = [self.tag_vectors[tag] for tag in tags]
        return list_inputs(self.layout, tag_rows, self.word_vectors, left, right)

    def update_rows(self, rows, tags, step):
        scales = [*RATE_SCALES[tags], *[1] * len(rows)]
        for row, scale, part in zip(
            rows, scales, split_step(self.layout.mode, step, len(rows)), strict=False
        ):
            row += scale * part

    def train_cbow(self, centre):
        tags, mode = self.tags[self.sentence[centre]], self.layout.mode
        if mode == "concat" and len(tags) != self.layout.tag_count:
            return
        for group in [[tag] for tag in tags] if mode == "dbow" else [tags]:
            rows = self.list_rows(centre, self.get_context(centre, self.draw_radius(centre)), group)
            step = self.predict(combine_inputs(mode, rows), self.words[centre], self.losses)
            self.update_rows(rows, group, step)

    # The blocks call these two.

    def compute_mean(self, centre, context):
        rows = self.list_rows(centre, context, self.tags[self.sentence[centre]])
        return combine_inputs("mean", rows or [np.zeros(SIZE)])

    def scatter(self, first, windows):
        for centre, (context, step) in windows.items():
            tags = self.tags[self.sentence[centre]]
            self.update_rows(self.list_rows(centre, context, tags), tags, step)


def create_run(encoded, layout, loss, tags):
    """An objective with random weights, and its tag and word vectors."""
    random, counts = np.random.default_rng(0), np.array(list(COUNTS.values()))
    vocabulary = Vocabulary(list(COUNTS), counts)
    id_map = encoded.build_id_map(vocabulary)
    id_map[id_map == list(COUNTS).index("alone")] = -1  # `Reference` skips lines of one word
    corpus = TrainingCorpus(encoded, vocabulary, id_map, counts, counts)
    options = {"size": layout.hidden_size, "window": layout.window, "sample": 0, "iter": 1}
    model = Word2Vec(
        vocabulary, TrainSettings(seed=SEED, threads=1, **options | loss), corpus=corpus
    )
    for table in model.weights.rows:
        model.weights[table][:] = random.normal(0, 0.2, model.weights[table].shape)
    tag_vectors, word_vectors = (random.normal(0, 0.4, (n, SIZE)).astype("f4") for n in (4, 7))
    word_vectors = word_vectors if layout.mode == "concat" else None
    documents = DocumentTags.create(encoded, list(map(len, tags)), [*itertools.chain(*tags)])
    arguments = layout, documents, tag_vectors, RATE_SCALES, word_vectors
    return DocumentObjective(model, corpus, *arguments), tag_vectors, word_vectors


@pytest.fixture(scope="module")
def encoded():
    with encode_corpus(TEXT) as corpus:
        yield corpus


@pytest.mark.parametrize("loss", [NEGATIVE, TREE, BOTH], ids=str)
@pytest.mark.parametrize(
    ("mode", "step", "tags"),
    [
        ("mean", "blocks", SEVERAL_TAGS),
        ("dbow", "blocks", SINGLE_TAGS),
        *((mode, "word", SEVERAL_TAGS) for mode in ("mean", "dbow", "sum", "concat")),
    ],
)
def test_training_follows_the_reference(plan_for_text, encoded, loss, mode, step, tags):
    plan_for_text(step=step)
    layout = InputLayout(mode, SIZE, 2, False, tag_count=2, padding_row=6)
    objective, tag_vectors, word_vectors = create_run(encoded, layout, loss, tags)
    model, start = objective.model, tag_vectors.copy()
    reference = DocumentReference(model, layout, tags, tag_vectors, word_vectors)
    Trainer(objective, encoded, model.settings, check_epoch_loss=False).run()
    reference.train(IDS)
    assert (tag_vectors != start).any(axis=1).tolist() == [True, False, True, True]
    assert_allclose(tag_vectors, reference.tag_vectors, atol=2e-5)
    assert_allclose(model.weights.matrix[:, : layout.hidden_size], reference.rows, atol=2e-5)
    if word_vectors is not None:
        assert_allclose(word_vectors, reference.word_vectors, atol=2e-5)


@pytest.mark.parametrize("kernel", list_supported_kernels())
@pytest.mark.parametrize("mode", ["dbow", "mean", "sum", "concat"])
def test_inference_follows_the_reference(monkeypatch, plan_for_text, encoded, kernel, mode):
    monkeypatch.setenv("W2V_KERNEL", kernel)
    plan_for_text(logit_offset=1.5)
    layout = InputLayout(mode, SIZE, 2, True, tag_count=2, padding_row=6)
    objective, _, word_vectors = create_run(encoded, layout, BOTH, SINGLE_TAGS)
    weights, tree, negatives = objective.weights, objective.model.tree, objective.negatives
    inputs = weights["input"][1:].copy() if word_vectors is None else word_vectors
    context, nodes = weights["context"][1:].copy(), weights["tree"].copy()
    inferrer = VectorInferrer(layout, objective.keep_thresholds, negatives, tree)
    words, rates, start, actual = IDS[0], [0.2, 0.1], np.empty(SIZE, "f4"), np.empty(SIZE, "f4")
    inferrer.train_vector(start, words, [], SEED, inputs, context, nodes)
    inferrer.train_vector(actual, words, rates, SEED, inputs, context, nodes)

    draws = (get_random(SEED, index) for index in itertools.count(SIZE))
    expected, tag_count = start.astype(float), 2 if mode == "concat" else 1
    for rate, (centre, target) in itertools.product(rates, enumerate(words)):
        sampled = [target]
        for bits in list(itertools.islice(draws, 6))[1:]:  # the first is for subsampling
            column = (bits >> 32) * len(COUNTS) >> 32
            threshold, alias = negatives.table[column].tolist()
            sampled.append(column if bits % 2**32 < threshold else alias)
        sampled[1:] = [word for word in sampled[1:] if word != target]
        left, right = words[max(centre - layout.radius, 0) : centre], words[centre + 1 :]
        rows = list_inputs(layout, [expected] * tag_count, inputs, left, right[: layout.radius])
        if mode != "dbow" or centre % DBOW_BLOCK == 0:
            hidden = combine_inputs(mode, rows)
        path = slice(*tree.starts[target : target + 2])
        outputs = np.vstack([context[np.array(sampled) - 1], nodes[tree.nodes[path]]])
        labels = np.r_[1, [-1] * (len(sampled) - 1), 2.0 * tree.labels[path] - 1]
        logits = outputs @ hidden - 1.5 * (np.arange(len(outputs)) < len(sampled))
        step = rate * compute_logistic_loss(logits, labels)[1] @ outputs
        expected = expected + sum(split_step(mode, step, len(rows))[:tag_count])
    assert_allclose(actual, expected, atol=2e-5)
