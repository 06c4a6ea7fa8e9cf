"""Feeds damaged files to the parsers. `make fuzz` runs this under AddressSanitizer.

A parser may return or raise W2VError, and a result must match a reference implementation or
survive a round trip. Anything else stops the run and leaves the input in the file `case`.
"""

import argparse
import codecs
import faulthandler
import gzip
import io
import logging
import pickle
import pickletools
import re
import struct
import tarfile
import time
import tracemalloc
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from itertools import product
from pathlib import Path
from random import Random
from types import SimpleNamespace

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from w2v import load_language_model, score_lines
from w2v.corpus import (
    CorpusSettings,
    PhraseSettings,
    PhraseTable,
    Vocabulary,
    apply_phrases,
    encode_corpus,
    input_files,
    learn_phrases,
    text,
)
from w2v.corpus.tokens import normalize_block, to_bytes
from w2v.errors import W2VError
from w2v.evaluation.analogies import read_questions
from w2v.evaluation.completion import read_completion_questions
from w2v.evaluation.ratings import read_pairs
from w2v.gensim import KeyedVectors
from w2v.info import describe_file
from w2v.tagging.conll import read_tagged
from w2v.vectors import WordVectors
from w2v.vectors.formats import fasttext
from w2v.vectors.formats.precision import PRECISIONS
from w2v.word2vec.warm_start import load_warm_start

MAX_CASE_BYTES = 1 << 16
MAX_SECONDS, MAX_ALLOCATION = 30, 200_000_000
MAX_PARENT_BYTES = 1000  # large cases are slow, and would soon dominate the pool
SPLICES = [
    *(bytes([byte]) for byte in b' \t\r\n\0\x0b\x80\xff0129-+.,e_#"'),
    *b"</s> nan inf 1e-50 1e39 4294967296 9223372036854775808 \xef\xbb\xbf \xed\xa0\x80".split(),
    b"\r\n",
    b"x" * 11,
    b"9" * 70,
    b" ".join(b"%d" % n for n in range(800)),  # enough words for the tables to grow
]
ROW = struct.pack("<3f", 0.5, -2, 1e-3)
TEXTS = ["new york is a city\nIt’s new york, 서울!\r\n\ninternationalisation </s> a a a".encode()]
RECORDS = [
    b'{"text": "a b\\u00e9"}\n{"id": 1, "text": ["c", 2]}\n\n{"text": null}\n',
    b'Title\nid,text\n1,"a, ""b""\nc"\n2,\n',
    b'text\tid\r\n"a b\t1\r\nc\t2\r\n',
]
ARPA_FILES = [
    b"\\data\\\nngram 1=4\nngram 2=2\n\n\\1-grams:\n-1\t<unk>\n-99\t<s>\t-0.5\n-1\t</s>\n"
    b"-0.5\ta\t-0.25\n\n\\2-grams:\n-0.25\t<s> a\n-0.5\ta </s>\n\n\\end\\\n"
]
VOCABULARIES = [b"</s> 3\nthe 20\ncaf\xc3\xa9 7\n", b"word\tcount\r\na\t1\r\n"]
PHRASE_TABLES = [b"pass left right occurrences score\n1 new york 9 10.5\n2 new_york is 6 3\n"]
TABLES = [
    b": family\nman woman king queen\n",
    b'id,word1,word2,score\n1,"a,b",c,1.5\n2,d,e,NA\n3,f,g,2\n',
    b'news\t2012test\t0001\t5.0\t"A b.\tC d."\nnews\t2014\t0002\t1\tE f.\tG h.\tx\ty\n',
    b"id,text,a,b,c,answer\n1,A ___ b.,x,y,z,b\n2,___ c,u,v,w,a\n",
    b"# note\n1\tAda\tB-PER\tO\n2\t \tO\tO\n\n1\tBo\tPER_B\tB-PER\n2\tsang\t-\tO\n",
]
VECTOR_FILES = [
    b"2 3\n</s> 0.1 -0.2 3e-4 \nword 1 2 3 \n",
    b"a 0.1 0.2\r\nb\xc2\xa0c 0.3 0.4\r\n",
    b"2 3\na " + ROW + b"\nbc " + ROW + b"\n",
    b"2 3\na " + ROW + b"bc " + ROW,
    b"2 2\nnew york 0.125 0.25\nRoute 9\t1 2\n<unk> 0.5 0.5\n",
    b'word,x,y\n"a, ""b""",0.1,0.2\nc,"0.3",0.4\n',
]
# The largest and smallest values of the integers in a binary header.
FIELDS = [struct.pack("<i", value) for value in (0, 1, 2, 3, -1, 100, 2**31 - 1, -(2**31))]
# Octal and base-256 numbers, and the type flags of links, long names and sparse files.
TAR_FIELDS = [
    b"7777",
    b"0000",
    b"\x80\0\0\1",
    b"\xff" * 4,
    *(bytes([flag]) for flag in b"125LKSxg"),
]
PICKLE_OPCODES = [opcode.code.encode("latin-1") for opcode in pickletools.opcodes]
MATRIX = np.linspace(-1, 1, 6, dtype=np.float32).reshape(3, 2)
WORD_LISTS = [b"a\nb c\nd\n", b"</s> 0\na 9\nb 2\n", b"id\tword\n1\ta\n2\tb\n3\tc\n"]


def create_fasttext_models() -> list[bytes]:
    arguments = fasttext.Arguments(2, 5, 5, 1, 5, 1, 2, 2, 1, 1, 3, 100, 1e-4)
    counts, stream = [("cat", 3), ("ёж", 2)], io.BytesIO()
    fasttext.write_fasttext(stream, arguments, counts, 5, MATRIX, MATRIX[:2])
    model = stream.getvalue()
    # The oldest layout lacks the magic number, the version, and all that is about quantising.
    oldest = re.sub(rb"\xff{8}|\0(?=[\x02\x03]\0{7}\x02\0{7})", b"", model[fasttext.START.size :])
    return [model, oldest]


def create_matrix_files() -> list[bytes]:
    files = [b"0.5\t1\n-2\t3e-1\n0.25\t4\n"]
    for matrix in MATRIX, np.asfortranarray(MATRIX, ">f8"):
        np.save(stream := io.BytesIO(), matrix)
        files.append(stream.getvalue())
    return files


def create_gensim_pickles() -> list[bytes]:
    """The layouts of gensim 3 and 4. The reader ignores the names of their classes."""
    keys, saved = ["a", "b", "ёж"], SimpleNamespace
    paths = {"code": [[0], [1, 0], [1, 1]], "point": [[1], [1, 0], [1, 0]]}
    expandos = {name: np.fromiter(map(np.array, rows), object) for name, rows in paths.items()}
    vocab = {key: saved(count=3, index=index) for index, key in enumerate(keys)}
    new = {"index_to_key": keys, "expandos": expandos | {"count": np.arange(3)}}
    old = {"index2word": keys, "vocab": vocab, "syn0": MATRIX}
    ngrams = {"min_n": 2, "max_n": 3, "bucket": 3, "vectors_ngrams": MATRIX}
    values = [{(1, b"a"): {2.5}}, np.array(["a"]), np.zeros(1, "i4,M8[D]"), np.float32(1)]
    all_vectors = [
        saved(**new, __numpys=["vectors"], values=values),
        saved(**new, **ngrams, vectors_vocab=MATRIX, compatible_hash=True),
        saved(**old, **ngrams, hash2index={2: 1}),
    ]
    models = [saved(wv=wv, window=2, hs=1, trainables=saved(syn1=MATRIX)) for wv in all_vectors]
    return [pickle.dumps(*pair) for pair in product([*all_vectors, *models], (2, 5))]


def create_tar_archives() -> list[bytes]:
    """Return an archive in each header format, without the padding to a whole record."""
    members = {"a": TEXTS[0], "b.gz": gzip.compress(b"c d", mtime=0), "é/" * 40 + "e": b"f"}
    archives = []
    for header_format in tarfile.USTAR_FORMAT, tarfile.GNU_FORMAT, tarfile.PAX_FORMAT:
        stream = io.BytesIO()
        with tarfile.open(fileobj=stream, mode="w", format=header_format) as archive:
            for path, content in members.items():
                member = tarfile.TarInfo(path)
                member.size = len(content)
                archive.addfile(member, io.BytesIO(content))
            link = tarfile.TarInfo("link")
            link.type, link.linkname = tarfile.LNKTYPE, "a"
            archive.addfile(link)
            end = archive.offset + 2 * tarfile.BLOCKSIZE
        archives.append(stream.getvalue()[:end])
    return archives


def create_parquet_files() -> list[bytes]:
    tables = [
        pa.table({"id": [1, 2, 3], "text": ["a b", None, "é"]}),
        pa.table({"text": [["a b", None], [], ["c"]]}),
        pa.table({"word": ["a", "b c", "d"], "text": MATRIX.tolist()}),
    ]
    files = []
    for table, codec in product(tables, ("none", "snappy")):
        stream = io.BytesIO()
        pq.write_table(table, stream, compression=codec, row_group_size=2, store_schema=False)
        files.append(stream.getvalue())
    return files


def check_tokens(case: Path, random: Random) -> None:
    input_files.HEAD_BYTES, text.BLOCK_BYTES = random.randint(3, 99), random.choice([7, 64, 4096])
    settings = CorpusSettings(normalize=random.random() < 0.3, temp_dir=case.parent)
    with encode_corpus(case, settings, threads=random.randint(1, 3)) as corpus:
        vocabulary = corpus.build_vocabulary(1)
        entries = corpus.build_id_map(vocabulary)[np.concatenate(list(corpus.read_blocks()))]
    raw = case.read_bytes().removeprefix(codecs.BOM_UTF8)
    if settings.normalize:
        raw = normalize_block(raw)
    lines = (re.findall(rb"[^ \t]+", line) for line in raw.splitlines())
    expected = [word for line in lines for word in [*line, b"</s>"]]
    actual = [to_bytes(vocabulary.words[entry]) for entry in entries.tolist()]
    if settings.normalize:  # which may delete all that stands between a CR and an LF
        actual, expected = ([w for w in words if w != b"</s>"] for words in (actual, expected))
    assert actual == expected


def check_records(case: Path, random: Random, field: str | None = "text") -> None:
    input_files.HEAD_BYTES, text.BLOCK_BYTES = 4096, random.choice([7, 64, 4096])
    settings = CorpusSettings(field=field, temp_dir=case.parent)
    with encode_corpus(case, settings, threads=random.randint(1, 3)) as corpus:
        corpus.build_vocabulary(1)


def check_tar(case: Path, random: Random) -> None:
    """Most cases get valid checksums, so that the damage reaches the headers' fields."""
    data = overwrite_fields(case, TARGETS[check_tar], TAR_FIELDS, random)
    if random.random() < 0.8:
        for start in range(0, len(data), tarfile.BLOCKSIZE):
            header = data[start : start + tarfile.BLOCKSIZE]
            if header[257:262] == b"ustar":
                checksum = sum(header[:148] + b" " * 8 + header[156:])
                data[start + 148 : start + 156] = b"%06o\0 " % checksum
        case.write_bytes(data)
    check_records(case, random, field=None)


def check_parquet(case: Path, random: Random) -> None:
    overwrite_fields(case, TARGETS[check_parquet], FIELDS, random)
    with suppress(W2VError):
        check_vectors(case, random)
    check_records(case, random)


def check_arpa(case: Path, _: Random) -> None:
    list(score_lines(load_language_model(case), [["a", "b", "a"], []]))


def check_phrases(case: Path, random: Random) -> None:
    settings = PhraseSettings((1, 0), random.randint(0, 2), strongest_first=random.random() < 0.5)
    learn_phrases(case, joined := case.with_name("joined"), settings, threads=random.randint(1, 2))
    before = case.read_bytes().removeprefix(codecs.BOM_UTF8)
    assert _split_phrases(joined.read_bytes()) == _split_phrases(before)


def _split_phrases(raw: bytes) -> list[bytes]:
    return [part for part in re.findall(rb"[^ \t\r\n_]+", raw) if part != b"</s>"]


def check_vocabulary(case: Path, _: Random) -> None:
    vocabulary = Vocabulary.load(case)
    vocabulary.save(copy := case.with_name("copy"))
    assert _reload(Vocabulary.load, copy) == vocabulary


def check_phrase_table(case: Path, _: Random) -> None:
    table = PhraseTable.load(case)
    table.save(copy := case.with_name("copy"))
    assert _reload(PhraseTable.load, copy) == table
    apply_phrases(table, [["new", "york", "is", "a"]], copy, threads=1)


def check_tables(case: Path, random: Random) -> None:
    encoding = random.choice([None, None, None, "utf-8", "cp949"])
    has_columns = random.random() < 0.2
    readers: list[Callable[[], object]] = [
        lambda: read_questions(case, encoding),
        lambda: read_pairs(
            case, (2, 3, 1) if has_columns else None, encoding, random.random() < 0.5
        ),
        lambda: read_completion_questions(case, None, (2, 3, 5) if has_columns else None, encoding),
        lambda: read_tagged(case, (2, 3) if has_columns else None, encoding),
    ]
    for read in readers:
        with suppress(W2VError):
            read()
            return
    raise W2VError("no reader accepts it")


def check_vectors(case: Path, random: Random) -> None:
    with suppress(W2VError):
        describe_file(case)
    limit, mapped = random.choice([None, None, 1]), random.random() < 0.5
    vectors = WordVectors.load(case, limit, mapped=mapped)
    assert np.isfinite(vectors.vectors).all()
    assert len(vectors.words) == len(vectors.vectors)
    vectors.get("unseen")
    vectors.save(copy := case.with_name("copy"), precision=random.choice(PRECISIONS))
    assert _reload(lambda path: WordVectors.load(path).words, copy) == vectors.words
    vectors.save(copy, binary=random.random() < 0.5)


def check_fasttext(case: Path, random: Random) -> None:
    overwrite_fields(case, TARGETS[check_fasttext], FIELDS, random)
    check_vectors(case, random)


def check_gensim(case: Path, random: Random) -> None:
    overwrite_fields(case, TARGETS[check_gensim], PICKLE_OPCODES, random)
    is_compressed = random.random() < 0.5
    if is_compressed:
        np.savez_compressed(stream := io.BytesIO(), val=MATRIX)
    else:
        np.save(stream := io.BytesIO(), MATRIX)
    sidecar = case.with_name("case.gz.vectors.npz" if is_compressed else "case.vectors.npy")
    case.with_name("case.vectors.npy").unlink(missing_ok=True)
    data = stream.getvalue()
    sidecar.write_bytes(mutate(data, random) if random.random() < 0.5 else data)
    with suppress(W2VError):
        load_warm_start(case)
    with suppress(W2VError, FileNotFoundError):
        KeyedVectors.load(case, mmap=None if is_compressed else "r")
    check_vectors(case, random)


def check_matrices(case: Path, random: Random) -> None:
    words, word_list = random.choice(WORD_LISTS), case.with_name("case.words.txt")
    word_list.write_bytes(mutate(words, random) if random.random() < 0.5 else words)
    check_vectors(case, random)


def _reload(load: Callable[[Path], object], path: Path) -> object:
    try:
        return load(path)
    except W2VError as error:
        raise AssertionError("a file that w2v wrote was refused") from error


TARGETS: dict[Callable[[Path, Random], None], list[bytes]] = {
    check_tokens: TEXTS,
    check_records: RECORDS,
    check_tar: create_tar_archives(),
    check_parquet: create_parquet_files(),
    check_arpa: ARPA_FILES,
    check_phrases: TEXTS,
    check_vocabulary: VOCABULARIES,
    check_phrase_table: PHRASE_TABLES,
    check_tables: TABLES,
    check_vectors: VECTOR_FILES,
    check_fasttext: create_fasttext_models(),
    check_gensim: create_gensim_pickles(),
    check_matrices: create_matrix_files(),
}


def mutate(sample: bytes, random: Random) -> bytes:
    data = bytearray(sample)
    for _ in range(random.choice([1, 1, 2, 4, 16])):
        start = random.randint(0, len(data))
        span = slice(start, start + random.choice([0, 1, 1, 2, 8, 100]))
        noise = random.randbytes(random.choice([1, 4, 3000]))
        repeated = data[span] * random.choice([2, 3, 70])
        data[span] = random.choice([b"", noise, repeated, *random.choices(SPLICES, k=4)])
    return bytes(data[:MAX_CASE_BYTES])


def overwrite_fields(
    case: Path, samples: list[bytes], fields: list[bytes], random: Random
) -> bytearray:
    """Replace most cases by damage that shifts no bytes, as a shift spoils most binary files."""
    if random.random() >= 0.8:
        return bytearray(case.read_bytes())
    data = bytearray(random.choice(samples))
    for _ in range(random.choice([1, 1, 2, 3])):
        field = random.choice([*fields, random.randbytes(1)])
        start = random.randrange(0, len(data) - len(field), len(field))
        data[start : start + len(field)] = field
    case.write_bytes(data)
    return data


@contextmanager
def limit_resources() -> Iterator[None]:
    """End the run if a case hangs, or if Python and NumPy allocate far more than it needs."""
    faulthandler.dump_traceback_later(MAX_SECONDS, exit=True)
    tracemalloc.start()
    yield
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    faulthandler.cancel_dump_traceback_later()
    assert peak < MAX_ALLOCATION, f"the case took {peak:,} bytes"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("directory", type=Path, help="where the case is written")
    parser.add_argument("--seconds", type=float, default=60)
    parser.add_argument("--seed", type=int, default=time.time_ns() % 10**6)
    parser.add_argument("--only", default="", help="a pattern for the targets' names")
    arguments = parser.parse_args()
    logging.disable()
    case = arguments.directory / "case"
    print(f"seed {arguments.seed}; a failing input stays in {case}", flush=True)
    targets = [check for check in TARGETS if re.search(arguments.only, check.__name__)]
    for check in targets:
        samples = TARGETS[check]
        random, pool, case_count, accepted = Random(arguments.seed), list(samples), 0, 0
        deadline = time.monotonic() + arguments.seconds / len(targets)
        while time.monotonic() < deadline:
            case.write_bytes(data := mutate(random.choice(pool), random))
            case_count += 1
            with limit_resources(), suppress(W2VError):
                check(case, random)
                accepted += 1
                # An accepted case is mutated again, so that damage accumulates within the format.
                if len(data) <= MAX_PARENT_BYTES:
                    pool = [*samples, *pool[len(samples) :][-20:], data]
        print(f"{check.__name__}: {case_count:,} cases, {accepted:,} accepted", flush=True)


if __name__ == "__main__":
    main()
