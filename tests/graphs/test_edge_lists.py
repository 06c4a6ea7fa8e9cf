import gzip
from uuid import UUID

import numpy as np
import pyarrow as pa
import pytest
from pyarrow.parquet import write_table

from w2v.corpus.tokens import to_bytes, to_text, unescape_token
from w2v.errors import W2VError
from w2v.graphs import edge_lists
from w2v.graphs.settings import WalkSettings
from w2v.graphs.walks import generate_walks

NAMES, NUMBERS = [("ann", "bob"), ("bob", "cy")], [("1", "2"), ("2", "3")]
WEIGHTED = [("ann", "bob", 2.5), ("bob", "cy", 1.0)]


def read_edges(path, **settings):
    edges = []
    for pool, weights, _ in edge_lists.read_edge_file(path, WalkSettings(**settings)):
        names = [unescape_token(name) for name in to_text(pool).split(" ")[:-1]]
        edges += zip(names[::2], names[1::2], *[] if weights is None else [weights], strict=True)
    return edges


@pytest.fixture
def parse(tmp_path):
    def parse_text(text, **settings):
        (path := tmp_path / "edges.txt").write_bytes(to_bytes(text))
        return read_edges(path, **settings)

    return parse_text


@pytest.mark.parametrize("has_fast_path", [True, False])
@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("ann bob\nbob cy", NAMES),
        ("\ufeffann\tbob\r\n\r\n  bob  cy \r\n", NAMES),
        ("ann|bob\rbob|cy\r", NAMES),
        ('"ann", "bob"\n"bob", "cy"\n,\n', NAMES),
        ("a b\n", [("a", "b")]),
        ("a b\nc d\n", [("a", "b"), ("c", "d")]),
        ("node1 node2\nnode2 node3\n", [("node1", "node2"), ("node2", "node3")]),
        ("New York,Rome\nRome,San José\n", [("New York", "Rome"), ("Rome", "San José")]),
        ('"a,b","c ""d"""\n"a,b","e\nf"\n', [("a,b", 'c "d"'), ("a,b", "e\nf")]),
        ("007 7\n7 7.0\n", [("007", "7"), ("7", "7.0")]),
        ("1,2.0\n2,3.0\n", NUMBERS),
        ("1.0 1.1\n2.0 2.1\n", [("1.0", "1.1"), ("2.0", "2.1")]),
        # Headers
        ("u,v\n1,2\n2,3\n", NUMBERS),
        ("Source,Target\nann,bob\nbob,cy\n", NAMES),
        ("to,from\nbob,ann\ncy,bob\n", NAMES),
        ("Friends in May\n\nsrc,dst\nann,bob\nsrc,dst\nbob,cy\n", NAMES),
        ("follower followee\n1 2\n2 3\n", NUMBERS),
        ("0,1\nann,bob\nbob,cy\n", NAMES),
        (",who,whom\n0,ann,bob\n1,bob,cy\n", NAMES),
        ('"from" "to"\n"1" "ann" "bob"\n"2" "bob" "cy"\n', NAMES),
        ("id,paper,cited\n8,1,2\n9,2,3\n", NUMBERS),
        ("who,whom,calls\nann,bob,2.5\nbob,cy,1\n", WEIGHTED),
        ("Source,Target,Type,Id,Weight\nann,bob,x,0,2.5\nbob,cy,x,1,1\n", WEIGHTED),
        ("source,target,timestamp\nann,bob,5\nbob,cy,6\n", NAMES),
        ("source,verb,target\nann,likes,bob\nbob,knows,cy\n", NAMES),
        ("# src dst time\n1 2 5\n2 3 6\n", NUMBERS),
        ("#source,target\nann,bob\nbob,cy\n", NAMES),
        # Comments
        ("# Nodes: 3 Edges: 2\n# FromNodeId\tToNodeId\n1\t2\n2\t3\n", NUMBERS),
        ("#my graph\n1 2 # first, and best\n#1 3\n2 3\n", NUMBERS),
        ("#nodes 3\n1 2\n2 3\n", NUMBERS),
        ("1,2 # first\n2,3\n", NUMBERS),
        ("# friends\nann bob\n  # more\nbob cy #last\n", NAMES),
        ("# one, two\nann,bob\nbob,cy\n", NAMES),
        ("%%MatrixMarket matrix coordinate pattern general\n% x\n3 3 2\n1 2\n2 3\n", NUMBERS),
        ("C# F#\nF# C\n", [("C#", "F#"), ("F#", "C")]),
        ("# tags\n#ai #ml\n#ml #go\n", [("#ai", "#ml"), ("#ml", "#go")]),
        ("ann #ai\n#ml ann\n", [("ann", "#ai"), ("#ml", "ann")]),
        ("#,Apt #5\nb,Apt #5\n", [("#", "Apt #5"), ("b", "Apt #5")]),
        # Weights
        ("ann bob 25e-1\nbob cy +1 # one\n", WEIGHTED),
        ("ann;bob;2,5\nbob;cy;1\n", WEIGHTED),
        ("ann bob {'weight': 2.5, 'color': 'red'}\nbob cy {}\n", WEIGHTED),
        ("% sym\nann bob 2.5 1262304000\nbob cy 1 1262304001\n", WEIGHTED),
    ],
)
def test_layouts(parse, monkeypatch, has_fast_path, text, expected):
    if not has_fast_path:
        monkeypatch.setattr(edge_lists, "split_edges", lambda *_: None)
    assert parse(text) == expected


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("a b 1\nb c -2\n", "line 2: the weight -2 is negative"),
        ("a b heavy\nb c 2\n", "line 1: the weight 'heavy' is not a number"),
        ("a b 1\n\nb c nan\n", "line 3: the weight 'nan' is not a number"),
        ("a b 1\nb c 1e999\n", "line 2: the weight 1e999 is too large"),
        ("a\tb\t1\nb\tc\t1,000\n", "line 2: the weight '1,000' is not a plain number"),
        ("a b 1\nb c\nc d 1\n", "line 2: expected two nodes and a weight"),
        ("a b\nb c 2\nc d\n", "line 2: expected two nodes, and found 'b c 2'"),
        ("a,b\nb,\nb,c\n", "line 2: expected two nodes"),
        ("a\nb\n", "line 1: expected two nodes"),
        ("person,friend\nann,bob\nbob,cy\n", "line 1: .* could be a header or an edge"),
        ("source,target\nsource,code\ncode,target\n", "line 1: .* could be a header or an edge"),
        ("1 2 1262304000\n2 3 1262304001\n", "column 3 could hold times or weights"),
        ("target,weight\nann,1\nbob,2\n", "column 2 is named 'weight'"),
        ("1 2 3 4\n2 3 4 5\n", "several could hold the weights"),
        ('{"source": 1, "target": 2}\n', "holds JSON lines, not an edge list"),
        ("", "has no edges"),
        ("# nothing\nsource,target\n", "has no edges"),
    ],
)
def test_refusals(tmp_path, text, message):
    (path := tmp_path / "edges.txt").write_text(text)
    with pytest.raises(W2VError, match=message):
        generate_walks(path)


def test_settings_resolve_ambiguity(parse):
    text = "person,friend\nann,bob\nbob,cy\n"
    assert parse(text, header=True) == NAMES
    assert parse(text, header=False) == [("person", "friend"), *NAMES]
    assert parse("1 2 1262304000\n2 3 1262304001\n", columns=[1, 2]) == NUMBERS
    assert parse("2.5 bob x ann\n1 cy x bob\n", columns=[4, 2, 1]) == WEIGHTED
    with pytest.raises(W2VError, match="2 or 3 different columns"):
        parse(text, columns=[1, 1])


def test_the_first_row_is_an_edge_if_a_name_recurs_after_the_sample(parse):
    edges = [("ann", "bob"), *[("cy", "di")] * 2000, ("cy", "ann")]
    assert parse("".join(f"{a} {b}\n" for a, b in edges)) == edges


def test_records_and_line_numbers_span_blocks(parse):
    edges = [(f"{index}\n{'x' * 190}", f"n{index}", 1.0) for index in range(3000)]
    text = "from,to,weight\r\n" + "".join(f'"{a}",{b},1\r\n' for a, b, _ in edges)
    assert len(text) > 2 * edge_lists.BLOCK_BYTES
    assert parse(text) == edges
    with pytest.raises(W2VError, match="line 6002: the weight -1 is negative"):
        parse(f"{text}a,b,-1\r\n")


def test_compression_and_encoding(tmp_path):
    (path := tmp_path / "edges.gz").write_bytes(gzip.compress("é ü\n".encode("utf-16")))
    assert read_edges(path, encoding="utf-16") == [("é", "ü")]


def test_a_point_among_decimal_commas_is_refused(parse):
    with pytest.raises(W2VError, match=r"line 2: the weight '1\.200' is not a plain number"):
        parse("ann;bob;2,5\nbob;cy;1.200\n")


def test_uuids_in_parquet_are_read_as_text(tmp_path):
    source, target = UUID(int=1), UUID(int=0xAB << 120)
    write_table(pa.table({"src": [source], "dst": [target]}), path := tmp_path / "edges.parquet")
    assert read_edges(path) == [(str(source), str(target))]


def test_parquet(tmp_path):
    path = tmp_path / "edges.parquet"
    columns = {"who": ["ann", "bob"], "tags": [[1], []], "whom": ["bob", "cy"]}
    write_table(pa.table(columns | {"calls": [2.5, 1]}), path)
    assert read_edges(path) == WEIGHTED
    write_table(pa.table(columns | {"calls": [2.5, None]}), path)
    with pytest.raises(W2VError, match="row 2: expected two nodes and a weight"):
        read_edges(path)


@pytest.mark.parametrize(
    ("edges", "message"),
    [
        ([(1, 2), "ab"], r"edge 2: expected \(source, target\)"),
        ([(1, 2, 1), (2, 3)], r"edge 2: expected \(source, target, weight\)"),
        ([(1, None)], "edge 1: the node None"),
        (np.array([[1, 2, np.nan]]), "edge 1: the weight nan"),
    ],
)
def test_invalid_python_edges(edges, message):
    with pytest.raises(W2VError, match=message):
        generate_walks(edges)
