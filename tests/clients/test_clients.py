import copy
import json
import sys

import networkx as nx
import numpy as np
import pytest

from w2v.gensim import Word2Vec

pytestmark = pytest.mark.filterwarnings("ignore")  # the libraries' own deprecations


def compute_neighbor_accuracy(vectors, labels):
    """The fraction of rows whose nearest other row has the same label."""
    vectors, labels = np.asarray(vectors), np.asarray(labels)
    vectors = vectors / np.linalg.norm(vectors, axis=1, keepdims=True)
    cosines = vectors @ vectors.T
    np.fill_diagonal(cosines, -1)
    return np.mean(labels[cosines.argmax(axis=1)] == labels)


@pytest.fixture
def cliques():
    return nx.ring_of_cliques(4, 10), np.arange(40) // 10


def test_karateclub_deepwalk(cliques):
    from karateclub import DeepWalk

    graph, labels = cliques
    embedder = DeepWalk(dimensions=16, epochs=3)
    embedder.fit(graph)
    assert compute_neighbor_accuracy(embedder.get_embedding(), labels) > 0.9


def test_karateclub_graph2vec():
    from karateclub import Graph2Vec

    graphs = [create(size) for size in range(20, 40) for create in (nx.path_graph, nx.wheel_graph)]
    embedder = Graph2Vec(dimensions=16, epochs=50, down_sampling=0)
    embedder.fit(graphs)
    assert compute_neighbor_accuracy(embedder.get_embedding(), np.arange(40) % 2) > 0.9
    assert compute_neighbor_accuracy(embedder.infer(graphs), np.arange(40) % 2) > 0.9


@pytest.mark.parametrize("workers", [1, 2])  # 2 imports gensim in joblib's processes
def test_node2vec(cliques, workers):
    from node2vec import Node2Vec
    from node2vec.edges import HadamardEmbedder

    graph, labels = cliques
    walker = Node2Vec(graph, dimensions=16, num_walks=20, workers=workers, quiet=True)
    vectors = walker.fit(min_count=1).wv
    assert compute_neighbor_accuracy(vectors[list(map(str, range(40)))], labels) > 0.9
    assert len(HadamardEmbedder(vectors, quiet=True).as_keyed_vectors()) == 40 * 41 // 2


def test_top2vec(sentences, stub_modules, tmp_path):
    stub_modules("torch", "torch.utils", "torch.utils.data", "transformers")
    from top2vec import Top2Vec

    documents = [f"<p>{' '.join(sentence * 10)}</p>" for sentence in sentences[:150]]
    topics = Top2Vec(
        documents,
        embedding_model="doc2vec",
        ngram_vocab=True,
        ngram_vocab_args={"threshold": 0.03},
        workers=1,
        verbose=False,
    )
    topics.save(tmp_path / "topics")
    topics = Top2Vec.load(tmp_path / "topics")
    assert any(" " in word for word in topics.vocab)
    assert topics.get_num_topics() >= 3
    _, _, indexes = topics.search_documents_by_documents([0], num_docs=10)
    assert set(indexes % 3) == {0}
    _, _, indexes = topics.query_documents(documents[1], num_docs=10)
    assert set(indexes % 3) == {1}


def test_keybert(model):
    from keybert import KeyBERT

    keywords = KeyBERT(model.wv).extract_keywords("cata catb catc catd cara teaa", top_n=3)
    assert [word[:3] for word, _ in keywords] == ["cat"] * 3


def test_zeugma(model, stub_modules, tmp_path, monkeypatch):
    preprocessing = "tensorflow.keras.preprocessing"
    stub_modules(f"{preprocessing}.sequence", f"{preprocessing}.text")
    sys.modules[f"{preprocessing}.text"].Tokenizer = type("Tokenizer", (), {})
    from zeugma import EmbeddingTransformer

    (tmp_path / "glove-twitter-25").mkdir()
    model.wv.save_word2vec_format(tmp_path / "glove-twitter-25/glove-twitter-25.gz")
    monkeypatch.setattr("gensim.downloader.BASE_DIR", str(tmp_path))
    for source in (model.wv, "glove"):
        rows = EmbeddingTransformer(source).transform(["cata unknown teaa"])
        assert np.allclose(rows, model.wv[["cata", "teaa"]].mean(axis=0), atol=1e-5)


def test_spec2vec(tmp_path):
    from matchms import Spectrum
    from spec2vec import Spec2Vec, SpectrumDocument
    from spec2vec.model_building import train_new_word2vec_model
    from spec2vec.serialization import export_model, import_model

    random = np.random.default_rng(0)
    masses = [
        100.0 * (1 + index % 2) + np.sort(random.permutation(40)[:20]) for index in range(200)
    ]
    documents = [
        SpectrumDocument(Spectrum(mz, np.ones(20), {"precursor_mz": 400})) for mz in masses
    ]
    path = str(tmp_path / "spectra.model")
    train_new_word2vec_model(documents, [5, 10], path, vector_size=16)
    model = Word2Vec.load(path)
    scores = Spec2Vec(model).matrix(documents[:1], documents[1:3])
    assert scores[0, 1] > scores[0, 0]

    export_model(model, tmp_path / "model.json", tmp_path / "weights.npy")
    # spec2vec imports only these attributes, and so not its own export from gensim 4.4.
    attributes = json.loads((tmp_path / "model.json").read_text())
    names = ("vector_size", "index_to_key", "key_to_index", "norms", "__weights_format")
    attributes = {name: attributes[name] for name in names}
    attributes |= {
        f"__{key}": [] for key in ("numpys", "scipys", "ignoreds", "recursive_saveloads")
    }
    (tmp_path / "model.json").write_text(json.dumps(attributes))
    exported = import_model(tmp_path / "model.json", tmp_path / "weights.npy")
    assert np.allclose(Spec2Vec(exported).matrix(documents[:1], documents[1:3]), scores)


@pytest.mark.parametrize("embedder_name", ["Word2Vec", "FastText"])
def test_pyrdf2vec(embedder_name):
    from pyrdf2vec import RDF2VecTransformer, embedders
    from pyrdf2vec.graphs import KG, Vertex
    from pyrdf2vec.walkers import RandomWalker

    graph, entities = KG(), [f"http://example.org/graph#node{index}" for index in range(20)]
    for left, right in nx.DiGraph(nx.disjoint_union_all([nx.complete_graph(10)] * 2)).edges:
        subject, target = Vertex(entities[left]), Vertex(entities[right])
        graph.add_walk(subject, Vertex("link", True, subject, target), target)
    options = {"bucket": 1000} if embedder_name == "FastText" else {}
    embedder = getattr(embedders, embedder_name)(vector_size=16, epochs=20, sample=0, **options)
    walker = RandomWalker(3, 50, random_state=0, md5_bytes=None, n_jobs=2)
    vectors, _ = RDF2VecTransformer(embedder, [walker]).fit_transform(graph, entities)
    assert compute_neighbor_accuracy(vectors, np.arange(20) // 10) > 0.9


def test_wefe(model):
    from wefe.debias.hard_debias import HardDebias
    from wefe.metrics import WEAT
    from wefe.query import Query
    from wefe.word_embedding_model import WordEmbeddingModel

    embeddings = WordEmbeddingModel(copy.deepcopy(model.wv), "topics")
    query = Query([["cata", "catb"], ["cara", "carb"]], [["catc", "catd"], ["carc", "card"]])
    bias = WEAT().run_query(query, embeddings)["weat"]
    pairs = [[f"cat{letter}", f"car{letter}"] for letter in "cdefghijkl"]
    debiased = HardDebias().fit(embeddings, pairs, pairs[-1:]).transform(embeddings)
    assert abs(WEAT().run_query(query, debiased)["weat"]) < bias / 2


@pytest.mark.parametrize("model_type", ["word2vec", "fasttext", "glove"])
def test_nlpaug(model, model_type, tmp_path):
    from nlpaug.augmenter.word import WordEmbsAug

    path = str(tmp_path / "vectors")
    options = {"binary": model_type == "word2vec", "write_header": model_type != "glove"}
    model.wv.save_word2vec_format(path, **options)
    [text] = WordEmbsAug(model_type, path, top_k=3, aug_p=1).augment("cata teaa")
    assert text != "cata teaa"
    assert [word[:3] for word in text.split()] == ["cat", "tea"]


def test_textaugment(model, tmp_path):
    from textaugment import Word2vec

    model.save(path := str(tmp_path / "topics.model"))
    for source in (model, path):
        text = Word2vec(model=source, v=True, p=0.5).augment("cata teaa", top_n=3)
        assert text != "cata teaa"
        assert [word[:3] for word in text.split()] == ["cat", "tea"]
