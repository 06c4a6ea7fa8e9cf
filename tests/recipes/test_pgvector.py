import os
import secrets
import shutil
import socket
import subprocess
import tempfile
from functools import partial
from pathlib import Path

import numpy as np
import psycopg
import pytest
from pgvector.psycopg import register_vector


def find_free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


@pytest.fixture
def postgres(monkeypatch):
    """A new server on loopback, which is the only one that `psycopg.connect()` can find."""
    for name in [name for name in os.environ if name.startswith("PG")]:
        monkeypatch.delenv(name)
    port, password = find_free_port(), secrets.token_hex()
    settings = {"HOST": "127.0.0.1", "PORT": port, "USER": "postgres", "PASSWORD": password}
    for name, value in settings.items():
        monkeypatch.setenv(f"PG{name}", str(value))
    # PostgreSQL refuses to run as root, and another user cannot enter pytest's directories.
    user = "nobody" if os.getuid() == 0 else None
    with tempfile.TemporaryDirectory() as directory:
        Path(directory, "password").write_text(password)
        shutil.chown(directory, user or os.getuid())
        run = partial(subprocess.run, cwd=directory, user=user, check=True)
        login = ["--username=postgres", "--auth=scram-sha-256", "--pwfile=password"]
        run(["initdb", "--no-sync", "--no-locale", "--encoding=UTF8", *login, "data"])
        run(["pg_ctl", "start", "-D", "data", "-o", f"-h 127.0.0.1 -p {port} -k ''"])
        yield
        run(["pg_ctl", "stop", "-D", "data", "--mode=immediate"])


def test_pgvector_gives_the_neighbours_of_distance(
    recipe, postgres, vectors, distance, escape_word
):
    query = recipe("pgvector").run()["NEAREST"]
    stored = {word: escape_word(word).replace("\0", r"\x00") for word in vectors.words}
    with psycopg.connect(prepare_threshold=None) as db:
        register_vector(db)
        table = dict(db.execute("SELECT word, embedding FROM words"))
        assert table.keys() == set(stored.values())
        assert np.array_equal([table[word].to_numpy() for word in stored.values()], vectors.vectors)

        def query_neighbors(word):
            return dict(db.execute(query, [word]))

        assert query_neighbors("unheard-of") == {}
        db.execute("SET enable_indexscan = off")
        for word, expected in distance.items():
            expected = {stored[other]: cosine for other, cosine in expected.items()}
            assert query_neighbors(stored[word]) == pytest.approx(expected, abs=1e-5)

        # The table is so small that the planner might skip the indexes.
        db.execute("SET enable_indexscan = on; SET enable_seqscan = off")
        plan = str(db.execute(f"EXPLAIN {query}", ["paris"]).fetchall())
        assert "words_embedding_idx" in plan and "words_word_idx" in plan
        hits = [
            stored[other] in neighbors
            for word in distance
            for neighbors in [query_neighbors(stored[word])]
            for other in distance[word]
        ]
        assert np.mean(hits) > 0.98
