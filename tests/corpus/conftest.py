import numpy as np
import pytest

from w2v.corpus import CorpusSettings, encode_corpus


@pytest.fixture
def write(tmp_path):
    def write(name, content):
        path = tmp_path / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return path

    return write


@pytest.fixture(scope="session")
def read():
    """The tokens that a model would see, with </s> for each line end."""

    def read(source, threads=1, **settings):
        with encode_corpus(source, CorpusSettings(**settings), threads) as corpus:
            vocabulary = corpus.build_vocabulary(1)
            entries = corpus.build_id_map(vocabulary)[np.concatenate(list(corpus.read_blocks()))]
        return [vocabulary.words[entry] for entry in entries.tolist()]

    return read


@pytest.fixture(scope="session")
def zipf_lines():
    """About 1 MB of text whose short and long words keep arriving to the end."""
    random = np.random.default_rng(1)
    words = [f"w{n}" + "é" * (n % 9) for n in random.zipf(1.2, 100_000).tolist()]
    ends = np.cumsum(random.integers(0, 30, 6_000)).tolist()
    return [words[start:end] for start, end in zip([0, *ends], ends, strict=False)]
