import csv
import gzip
import io
import json
import logging
import os
import threading

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from w2v import CorpusSettings, W2VError, count_words, train
from w2v.corpus import read_blocks, resolve_sources
from w2v.corpus.partitioning import partition_sources
from w2v.corpus.records import fields
from w2v.errors import SettingError

TEXTS = ['"Hi," she said', None, "one line\nthe café", "", "a,b;c\td", '"', " "]
PLAIN = '"Hi," she said\none line\nthe café\na,b;c\td\n"\n'
RECORDS = [{"id": number, "text": text} for number, text in enumerate(TEXTS)]


def encode_json(records):
    return "".join(json.dumps(record) + "\n" for record in records).encode()


def encode_csv(records, **dialect):
    writer = csv.DictWriter(text := io.StringIO(), list(records[0]), **dialect)
    writer.writeheader()
    writer.writerows(records)
    return text.getvalue().encode()


def encode_tsv(records):
    return encode_csv(records, delimiter="\t")


def encode_parquet(records, **options):
    pq.write_table(pa.Table.from_pylist(records), buffer := io.BytesIO(), **options)
    return buffer.getvalue()


FORMATS = [encode_json, encode_csv, encode_tsv, encode_parquet]


def read_text(source, field="text", encoding=None, **options):
    blocks = read_blocks(source, CorpusSettings(encoding, field=field), **options)
    return b"".join(block.text for block in blocks).decode("utf-8", "surrogateescape")


@pytest.mark.parametrize("encode", FORMATS)
def test_records_read_as_their_plain_text(write, read, caplog, encode):
    caplog.set_level(logging.INFO, "w2v")
    shards = [write("a", encode(RECORDS)), write("b.gz", gzip.compress(encode(RECORDS)))]
    assert read(shards, field="text") == read(write("plain", 2 * PLAIN))
    assert "Skipped 6 of 14 records, whose 'text' is empty or null" in caplog.text


@pytest.mark.parametrize("encode", FORMATS)
def test_records_come_through_a_pipe(tmp_path, encode):
    os.mkfifo(pipe := tmp_path / "pipe")
    (writer := threading.Thread(target=pipe.write_bytes, args=[encode(RECORDS)])).start()
    assert read_text(pipe) == PLAIN
    writer.join()


@pytest.mark.parametrize("encode", FORMATS)
def test_in_step_each_record_is_one_line(write, encode):
    lines = read_text(write("a", encode(RECORDS)), one_line_per_record=True, eager=True).split(
        "\n"
    )[:-1]
    assert lines == [(text or "").replace("\n", " ") for text in TEXTS]


@pytest.mark.parametrize("encode", FORMATS)
@pytest.mark.parametrize("readers", [2, 7])
def test_the_ranks_read_each_record_once(write, encode, readers):
    records = [{"id": n, "text": f"w{n}\nx y" + " z" * (n % 40)} for n in range(300)]
    content = (
        encode_parquet(records, row_group_size=20) if encode is encode_parquet else encode(records)
    )
    sources = resolve_sources([write("a", content), write("b", content)])
    parts = list(map(read_text, partition_sources(sources, CorpusSettings(field="text"), readers)))
    assert "".join(parts) == 2 * "".join(record["text"] + "\n" for record in records)
    assert sum(map(bool, parts)) == (2 if encode in (encode_csv, encode_tsv) else readers)


def test_a_rank_names_the_line_in_the_whole_file(write):
    sources = resolve_sources(write("a", encode_json(RECORDS * 9_999) + b'{"text": 1}\n'))
    with pytest.raises(W2VError, match="a: line 69994: 'text' holds a number"):
        read_text(partition_sources(sources, CorpusSettings(field="text"), 2)[1])


@pytest.mark.parametrize("encode", [encode_json, encode_parquet])
def test_a_dot_reaches_into_an_object_or_is_part_of_a_name(write, encode):
    records = [{"a": {"b": {"c": "deep"}, "d": 1}, "x.y": "flat"}, {"a": None, "x.y": None}]
    path = write("a", encode(records))
    assert read_text(path, "a.b.c", one_line_per_record=True) == "deep\n\n"
    assert read_text(path, "x.y") == "flat\n"
    with pytest.raises(W2VError, match=r"a\.b\.c, a\.d"):
        read_text(path, "a")


@pytest.mark.parametrize("encode", [encode_json, encode_parquet])
def test_a_list_is_tokens_as_they_stand(write, encode):
    records = [
        {"names": ["Oat Milk, 1 l", "C++"], "ids": [7, 10**12]},
        {"names": [], "ids": None},
        {"names": ["Oat Milk, 1 l", None], "ids": [7]},
    ]
    path = write("a", encode(records))
    names = count_words(path, CorpusSettings(normalize=True, field="names"))
    assert (names.words, names.counts.tolist()) == (["</s>", "Oat Milk, 1 l", "C++"], [2, 2, 1])
    assert read_text(path, "ids") == "7 1000000000000\n7\n"
    settings = CorpusSettings(field="ids")
    vectors = train(path, corpus_settings=settings, size=2, iter=1, min_count=1, sample=0)
    assert vectors.words == ["</s>", 7, 10**12]


def test_mappings_from_python_are_records():
    assert read_text(iter(RECORDS)) == PLAIN
    with pytest.raises(W2VError, match="record 2: is not an object"):
        read_text([{"text": "a"}, ["a"]])


@pytest.mark.parametrize(
    ("content", "text"),
    [
        (b'\xef\xbb\xbf{"text":"a"}\r\n\r\n {"text":"b"}', "a\nb\n"),
        (b'{"text":"a"}\r{"text":"b"}\r', "a\nb\n"),
        (b'{"id":1}\n{"text":NaN}\n{"text":"a","n":Infinity}\n', "a\n"),
        (b'{"text":"cut \\ud83d"}\n{"text":"caf\xe9"}\n', "cut \ufffd\ncaf\udce9\n"),
        (b"Reviews;\n\nid; Text\n1;a, b\n;\n", "a, b\n"),
        (b"id,text\n1,a\n\xef\xbb\xbfid,text\n2,b,\n", "a\nb\n"),
        (b'text\na, b\n"c\nd"\n', "a, b\nc\nd\n"),
        (b'id\ttext\n1\t"open\n2\tshut"\n3\t"both"\n', '"open\nshut"\n"both"\n'),
        (b'id\ttext\n1\t"Yes"\n2\t"No," I said\n', '"Yes"\n"No," I said\n'),
        (b'id\ttext\n1\t"two\nlines"\n', "two\nlines\n"),
        (b'id, text\n1, "a, b"\n', "a, b\n"),
        (b'id,text\n1,"a"\n2, b\n', "a\n b\n"),
        (b'id,text\n1,"a \\"b\\", c"\n2,C:\\temp\n', 'a "b", c\nC:\\temp\n'),
        (b'id\ttext\n1\t"f():\n\treturn"\n2\t"x = ""y"""\n', 'f():\n\treturn\nx = "y"\n'),
        (b",text\n0,a\n1,\n2\n3,b\n", "a\nb\n"),
        (b'"","text"\n"1","a"\n"2",NA\n', "a\n"),
        (b'"text","n"\n"7","a",1\n"9","b",2\n', "a\nb\n"),
        (b"text\tn\n1\ta\t5\n2\tb\t6\n", "a\nb\n"),
        (b'id,text\n1,"a\n2,b\n', '"a\nb\n'),
        (b'id,"first\r\nnote",text\n1,a,b\n', "b\n"),
        (b'"n" "text"\n"1" 5 "a b"\n"2" 6 "\\"c"\n', 'a b\n"c\n'),
        (b'id,text\n1,say \\"a\\"\n', 'say "a"\n'),
        (b"", ""),
    ],
)
def test_files_as_programs_write_them(write, content, text):
    assert read_text(write("a", content)) == text


@pytest.mark.parametrize("encode", [encode_json, encode_csv])
def test_records_in_another_encoding(write, encode):
    assert (
        read_text(write("a", encode(RECORDS).decode().encode("utf-16")), encoding="utf-16") == PLAIN
    )


@pytest.mark.parametrize("encode", FORMATS)
def test_a_record_may_be_longer_than_a_block(write, encode):
    assert (
        read_text(write("a", encode([{"id": 1, "text": "ab " * 500_000}])))
        == "ab " * 500_000 + "\n"
    )
    with pytest.raises(W2VError, match="a word is longer than 1 MiB"):
        read_text(write("a", encode([{"id": 1, "text": "ab" * 600_000}])))


@pytest.mark.parametrize("encode", [encode_json, encode_parquet])
@pytest.mark.parametrize("words", [1, 99_999])
def test_without_a_field_the_fields_are_listed(write, encode, words):
    path = write("a.txt", encode([{"text": "a " * words, "meta": {"url": "b"}}] * 3))
    with pytest.raises(W2VError, match=r"a\.txt: holds .* with `field`: text, meta\.url$"):
        read_text(path, None)


@pytest.mark.parametrize("encode", FORMATS)
def test_with_a_wrong_field_the_fields_are_listed(write, encode):
    with pytest.raises(W2VError, match=r"b: has no field 'text'; .*: id, body$"):
        read_text([write("a", encode(RECORDS)), write("b", encode([{"id": 1, "body": "a"}]))])


def test_a_wrong_field_is_refused_before_the_end(write, monkeypatch):
    monkeypatch.setattr(fields, "MAX_SEARCHED_RECORDS", 10)
    with pytest.raises(W2VError, match="has no field 'txt'"):
        read_text(write("a", encode_json(RECORDS * 999) + b"broken\n"), "txt")


@pytest.mark.parametrize(
    "text",
    ["id,text\n1,a\n", "a\tb\n", "{a} b\n", '{"a": 1}\nis JSON\nin prose\n', "[1]\n", "{}\n"],
)
def test_other_text_is_still_text(write, text):
    assert read_text(write("a.jsonl", text), None) == text


@pytest.mark.parametrize("field", [None, "text"])
@pytest.mark.parametrize("document", [RECORDS, RECORDS[0]])
def test_one_json_document_is_refused_with_the_remedy(write, field, document):
    with pytest.raises(W2VError, match="jq -c"):
        read_text(write("a", json.dumps(document, indent=2)), field)


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b'{"text":"a"}\n\n{"text":"b', "line 3: is not JSON"),
        (b'{"text":"a"}\n{"text":"a"}{"text":"b"}\n', "line 2: is not JSON"),
        (b'{"text":"a"}\n[1]\n', "line 2: is not an object"),
        (b'{"text":[1.5]}\n', "line 1: the list in 'text' holds a fraction"),
        (b'{"text":[["a"]]}\n', "line 1: the list in 'text' holds a list"),
        (b'{"text":true}\n', "line 1: 'text' holds true or false"),
        (b'{"text":' + b"[" * 999_999, "line 1: is nested too deeply"),
        (b'id,text\n1,"a\nb"\n2,c,d\n', "line 4: has 3 cells, but the header has 2"),
        (b"text,id\na,1\nb\n", "line 3: has 1 cell, but"),
        (b'id,text\n1,"a,b"\n2,"b\n3,c\n', "line 3: has a quotation mark that is not closed"),
        (b"text,text\na,b\n", "line 1: has 2 columns named 'text'"),
        (encode_parquet(RECORDS)[:-9], "is a Parquet file that is damaged or cut short"),
        (encode_parquet([{"text": None}, {"text": 1}]), "row 2: 'text' holds a number"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_broken_record_is_named(write, content, cause):
    with pytest.raises(W2VError, match=f"a: {cause}"):
        read_text(write("a", content))


@pytest.mark.parametrize("encode", [encode_json, encode_csv])
def test_a_record_has_a_size_limit(write, monkeypatch, encode):
    monkeypatch.setattr(fields, "MAX_RECORD_BYTES", 1 << 20)
    with pytest.raises(W2VError, match=r"a: line \d: is longer than 1 MiB, the limit"):
        read_text(write("a", encode([{"id": 1, "text": "a " * 999_999}])))


def test_without_pyarrow_the_message_says_what_to_install(write, monkeypatch):
    monkeypatch.setattr("w2v.io.parquet.find_spec", lambda _: None)
    with pytest.raises(W2VError, match="pip install pyarrow"):
        read_text(write("a", encode_parquet(RECORDS)))


def test_a_long_line_that_starts_with_a_citation_is_streamed(write):
    blocks = read_blocks(write("a", "[1] a rose " * 100_000))
    assert max(len(block.text) for block in blocks) < 300_000


def test_dictionaries_without_a_field_do_not_train_as_their_keys():
    with pytest.raises(W2VError, match=r"sentence 1: is a record; .*field=...\): id, doc.text$"):
        count_words([{"id": 1, "doc": {"text": "a rose"}}])


def test_a_dictionary_may_hold_its_tokens_as_pandas_does():
    records = [{"items": np.array(["oat milk", "tea"], object)}, {"items": [np.int64(7), "tea"]}]
    vocabulary = count_words(records, CorpusSettings(field="items"))
    assert vocabulary.words == ["</s>", "tea", "oat milk", "7"]


def test_backslash_escapes_may_start_late(write):
    rows = ['1,"a, b"\n'] * 2500 + ['2,"c\n\\"d\\""\n', "3,e\n"]
    path = write("a", "".join(["id,text\n", *rows]))
    assert read_text(path) == "a, b\n" * 2500 + 'c\n"d"\ne\n'
    with pytest.raises(W2VError, match="a: line 2505: has 3 cells"):
        read_text(write("a", path.read_text() + "4,f,g\n"))


def read_cell_tokens(write, cells):
    path = write("a.csv", encode_csv([{"id": 1, "text": cell} for cell in cells]))
    return count_words(path, CorpusSettings(field="text")).words[1:]


@pytest.mark.parametrize(
    "format_list",
    [repr, json.dumps, lambda items: repr(tuple(items)), lambda items: str(np.array(items))],
)
@pytest.mark.parametrize(
    "items",
    [
        ["oat milk", "it's", 'a "b", c', "a\\b\n", "é😀", "[x]", "..."],
        ["tea"],
        list(range(-5, 60)),
    ],
)
def test_a_printed_list_is_that_list(write, format_list, items):
    cells = [format_list(items), format_list([]), ""]
    assert read_cell_tokens(write, cells) == list(map(str, items))


@pytest.mark.parametrize(
    ("cells", "tokens"),
    [
        (["[np.str_('a b'), None, nan, np.int64(7)]"], ["a b", "7"]),
        (["{'a b'}"], ["a b"]),
        (["[a, b]", "[c, NULL]", "[d, e]", "[f g]"], ["a", "b", "c", "d", "e", "f g"]),
        (["[a, b c]", "[]", "[d]", r"['it\'s, e', f]"], ["a", "b c", "d", "it's, e", "f"]),
        (["prose", "more", "['a b', 'c']"], ["prose", "more", "a b", "c"]),
    ],
)
def test_other_printed_lists(write, cells, tokens):
    assert read_cell_tokens(write, cells) == tokens


@pytest.mark.parametrize(
    "cell",
    ["[citation needed]", "[laughs]", "[...]", "(1)", "[1] a [2]", "[a, b c]", "['tis so']x"],
)
@pytest.mark.parametrize("others", [[], ["more", "prose"]])
def test_prose_in_brackets_is_prose(write, cell, others):
    assert read_cell_tokens(write, [cell, *others]) == cell.split() + others


def test_a_citation_in_a_column_of_prose_is_prose(write):
    assert read_cell_tokens(write, ["a", "[1]", "b"]) == ["a", "[1]", "b"]


@pytest.mark.parametrize(
    ("cell", "cause"),
    [
        (str(np.arange(2000)), r"was abbreviated with \.\.\."),
        (str(np.array(["a"] * 2000)), "was abbreviated"),
        ("[1.5, 2.0]", "holds a fraction"),
        ("[['a'], ['b']]", "holds a list"),
    ],
)
def test_a_printed_list_without_tokens_is_refused(write, cell, cause):
    with pytest.raises(W2VError, match=f"a.csv: line 3: the list in 'text' {cause}"):
        read_cell_tokens(write, ["[1, 2]", cell])


@pytest.mark.parametrize("encode", FORMATS)
def test_several_fields_are_read_in_turn(write, encode):
    records = [{"body": "b\nc", "title": "a"}, {"body": None, "title": "d"}] * 2
    path = write("a", encode(records))
    assert read_text(path, ["title", "body"]) == "a\nb\nc\nd\n" * 2
    assert read_text(path, ["title", "body"], one_line_per_record=True) == "a b c\nd \n" * 2
    with pytest.raises(W2VError, match=r"has no field 'txt'.*: body, title$"):
        read_text(path, ["title", "txt"])


def test_a_text_field_and_a_list_field_make_one_line():
    records = [{"title": "A!", "tags": ["B!"]}, {"tags": ["C"]}]
    settings = CorpusSettings(normalize=True, field=["title", "tags"])
    assert count_words(records, settings).words == ["</s>", "a", "B!", "C"]
    assert read_text(records, settings.field, one_line_per_record=True) == "A! B!\n C\n"


@pytest.mark.parametrize("field", ["", ["a", ""], ["a", "a"], 1, [1]])
def test_invalid_field_names_are_refused(field):
    with pytest.raises(SettingError, match="`field`"):
        CorpusSettings(field=field)


@pytest.mark.parametrize("encode", FORMATS)
@pytest.mark.parametrize("field", ["a\\b", 'a"b', "a.b", ".a.", "a, b", "a\tb"])
def test_any_field_name_can_be_selected(write, encode, field):
    assert read_text(write("a", encode([{field: "text", "a": None}])), field) == "text\n"


@pytest.mark.parametrize("encode", [encode_json, encode_parquet])
def test_a_nested_key_may_hold_a_dot(write, encode):
    path = write("a", encode([{"a.b": {"c.d": "x"}, "a": {"e": 1}}]))
    assert read_text(path, "a.b.c.d") == "x\n"


def test_duplicate_parquet_columns_are_refused(tmp_path):
    table = pa.Table.from_arrays([pa.array([text]) for text in "abc"], ["text", "text", "other"])
    pq.write_table(table, tmp_path / "a")
    assert read_text(tmp_path / "a", "other") == "c\n"
    with pytest.raises(W2VError, match="a: has 2 columns named 'text'"):
        read_text(tmp_path / "a")


def test_a_long_json_line_is_refused_from_its_start(write, monkeypatch):
    monkeypatch.setattr("w2v.corpus.records.json_lines.SAMPLE_BYTES", 1000)
    with pytest.raises(W2VError, match="a: holds JSON whose first line"):
        read_text(write("a", json.dumps({"data": RECORDS * 100})), None)


@pytest.mark.parametrize(
    ("name", "content", "columns"),
    [
        ("a.csv", 'id,label,text\n1,bad,"late, again"\n', "id, label, text"),
        ("a.CSV", "Export\n\nFrage;Antwort\nWo ist es;Dort ist es\n", "Frage, Antwort"),
        ("a.csv", ',0\n0,"a b"\n1,c d\n', "0"),
        ("a.csv", 'review\n"good, cheap"\nvery bad\n', "review"),
        ("a.csv", "text\nyes, it is\nno, it is not\n", "text"),
        ("a.csv", '"x"\n"a b"\n"c d"\n', "x"),
        ("a.csv", "Why did you leave?,Age\nToo dear,31\n", r"Why did you leave\?, Age"),
        ("a.tsv", "question\tanswer\nwhere is it\tover there\n", "question, answer"),
        ("a.csv", "No.,2024,Comment\n1,5,good tea\n", "No., 2024, Comment"),
        ("a.csv", "Day,What did you like most about it?\n01-31,the tea\n", r"Day, What .* it\?"),
        ("a.csv", "Product Name;Customer Review\nred cup;it broke\n", "Product Name, Customer .*"),
        ("a.csv", 'id,"full\ntext"\n1,good tea\n', "id, full text"),
        ("a.tsv", "q1\tq2\nwhere is it\tover there\n", "q1, q2"),
        ("a.tsv", "user\tproduct\n17\tB001\n", "user, product"),
        ("a.tsv", "review\tstars\n1\tgood tea\t5\n", "review, stars"),
    ],
)
def test_a_table_with_a_header_needs_a_field(write, name, content, columns):
    for path in (write(name, content), write(f"{name}.gz", gzip.compress(content.encode()))):
        with pytest.raises(W2VError, match=f"with a header; .* with `field`: {columns}$"):
            read_text(path, None)
        assert read_text(path, None, allow_tables=True) == content


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("a.tsv", "the cat sat\ta dog ran\nit rains\tit pours\n"),
        ("a.tsv", "milk\tbread\ntea\tmilk\n"),
        ("a.tsv", "i1\ti2\ni3\ti1\n"),
        ("a.tsv", "1\tgood\n2\tvery bad\n"),
        ("a.tsv", "good\tit is fine\nbad\tit broke\ngood\tit works\n"),
        ("a.csv", "the cat sat\nyes, it did\nand then it left\n"),
        ("a.csv", "well, it is so\nyes, it did\n"),
        ("a.csv", "it ran.\nit sat.\n"),
        ("a.csv", "good tea,positive\nbad tea,negative\n"),
        ("a.csv", ""),
    ],
)
def test_a_table_without_a_header_is_text(write, name, content):
    assert read_text(write(name, content), None) == content


def test_a_line_break_in_a_column_name_is_typed_as_a_space(write):
    assert read_text(write("a.csv", 'id,"full\ntext"\n1,good tea\n'), "full text") == "good tea\n"
