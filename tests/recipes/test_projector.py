import json
import re
import shlex
import subprocess
from contextlib import contextmanager
from pathlib import Path
from urllib.request import ProxyHandler, build_opener

import numpy as np

import w2v


@contextmanager
def start_tensorboard(command):
    """Start the page's command on a free port. Yields a function that queries its projector."""
    # Without --load_fast, there is no second server to stop.
    arguments = [*shlex.split(command), "--host=127.0.0.1", "--port=0", "--load_fast=false"]
    with subprocess.Popen(arguments, stderr=subprocess.PIPE, text=True) as server:
        try:
            addresses = (re.search(r"http://127\.0\.0\.1:\d+", line) for line in server.stderr)
            address = next(filter(None, addresses)).group()

            def get(route):
                url = f"{address}/data/plugin/projector/{route}?run=.&name=words"
                with build_opener(ProxyHandler({})).open(url, timeout=60) as response:
                    return response.read()

            yield get
        finally:
            server.kill()


def test_the_projector_serves_each_word_with_its_vector(recipe, vectors, escape_word):
    projector = recipe("The embedding projector")
    projector.run(0)
    with start_tensorboard(projector.blocks[1][1]) as get:
        [embedding] = json.loads(get("info"))["embeddings"]
        matrix = np.frombuffer(get("tensor"), np.float32).reshape(embedding["tensorShape"])
        lines = get("metadata").decode().split("\n")
    assert np.array_equal(matrix, vectors.vectors)
    # The projector's page drops blank lines, and takes a first line with a tab as the header.
    header, *rows = [line.split("\t") for line in lines if line.strip()]
    assert header == ["word", "rank"]
    assert [word for word, _ in rows] == [escape_word(word) for word in vectors.words]


def test_a_token_with_a_tab_or_a_line_end_keeps_to_its_cell(recipe):
    w2v.train_model([["a\tb", "c\r\nd"]] * 5, sample=0).save("vectors.bin")
    recipe("The embedding projector").run(0)
    rows = [line.split("\t") for line in Path("projector/metadata.tsv").read_text().splitlines()]
    assert sorted(word for word, _ in rows[1:]) == ["</s>", "a b", "c  d"]
