"""Tables of events become one line for each group, whatever their format."""

import csv
import gzip
import json
import random
from datetime import UTC, datetime, timedelta
from uuid import UUID

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from w2v import CorpusSettings, W2VError, count_words, train
from w2v.corpus import resolve_sources
from w2v.corpus.events import reading, sessions
from w2v.corpus.events.times import TimeParser
from w2v.corpus.partitioning import partition_sources
from w2v.corpus.text import read_blocks
from w2v.corpus.tokens import to_text, unescape_token

EVENTS = [("bo", "tea", 30), ("al", "oat milk", 9), ("bo", "cup", 4), ("al", "jam", 10)]
EVENTS += [("bo", 'a "b", c', 30), ("al", "bun", 10)]
EXPECTED = [["cup", "tea", 'a "b", c'], ["oat milk", "jam", "bun"]]
NAMES = ("user", "item", "time")
SETTINGS = {"field": "item", "group_by": "user", "order_by": "time"}


def read_lines(source, **overrides):
    blocks = read_blocks(source, CorpusSettings(**SETTINGS | overrides))
    text = to_text(b"".join(block.text for block in blocks))
    return [list(map(unescape_token, line.split(" "))) for line in text.split("\n")[:-1]]


@pytest.fixture
def write_table(tmp_path):
    def write(rows, name="events.csv", names=NAMES, prefix=""):
        path, records = tmp_path / name, [dict(zip(names, row, strict=False)) for row in rows]
        if name.endswith(".parquet"):
            pq.write_table(pa.Table.from_pylist(records), path)
        elif name.endswith(".jsonl"):
            path.write_text("".join(json.dumps(record) + "\n" for record in records))
        else:
            open_file = gzip.open if name.endswith(".gz") else open
            with open_file(path, "wt", newline="", errors="surrogateescape") as file:
                file.write(prefix)
                csv.writer(file, delimiter="\t" if ".tsv" in name else ",").writerows(
                    [names, *rows]
                )
        return path

    return write


@pytest.mark.parametrize("name", ["a.csv", "a.tsv.gz", "a.jsonl", "a.parquet"])
def test_groups_are_ordered_by_time_and_ties_by_the_file(write_table, name):
    assert read_lines(write_table(EVENTS, name)) == EXPECTED


def test_a_title_and_another_case_give_the_same_sessions(write_table):
    path = write_table(EVENTS, names=("User", "Item", "Time"), prefix="\ufeffOrders\n\n")
    assert read_lines(path) == EXPECTED


def test_a_group_spans_files_and_batches(write_table, monkeypatch):
    monkeypatch.setattr(sessions, "BATCH_ROWS", 2)
    monkeypatch.setattr(reading, "BATCH_ROWS", 1)
    assert read_lines([write_table(EVENTS[:3]), write_table(EVENTS[3:], "b.parquet")]) == EXPECTED


def test_without_a_time_the_order_is_that_of_the_file():
    records = [dict(zip(NAMES, event, strict=True)) for event in EVENTS]
    assert read_lines(records, order_by=None) == [["tea", "cup", 'a "b", c'], EXPECTED[1]]


@pytest.mark.parametrize(
    "times",
    [
        (9, 10, 100),
        (-0.5, -0.25, 1e3),
        (2**62, 2**62 + 1, 2**62 + 2),
        ("2026-03-02", "2026-03-02 09:14", "2026-03-02T10:00:00.5"),
        ("2026-03-02T09:00:00+05:00", "2026-03-02T05:00:00Z", "2026-03-02T01:00:00-08:00"),
        ("2019-10-01 00:00:09 UTC", "2019-10-01 00:00:10 UTC", "2019-11-01 00:00:00 UTC"),
        ("12/1/2010 8:26", "12/1/2010 10:03", "1/13/2011 8:00"),
        ("02.03.2026", "13.03.2026", "01.04.2026"),
        ("2026/3/2 12:30 AM", "2026/3/2 9:00 AM", "2026/3/2 1:00 PM"),
        ("3/2/26 9:00\u202fAM", "3/2/26 1:00\u202fPM", "3/13/26 8:00\u202fAM"),
        ("31-Dec-25", "2-Mar-26 09:00", "01-APR-26"),
        ("2 Mar 2026", "April 1, 2026 09:00", "1-May-2026"),
    ],
    ids=lambda times: str(times[0]),
)
def test_times_sort_by_value(write_table, times):
    rows = [("al", "c", times[2]), ("al", "a", times[0]), ("al", "b", times[1])]
    assert read_lines(write_table(rows)) == [["a", "b", "c"]]


@pytest.mark.parametrize(
    "template",
    [
        "%m/%d/%Y %H:%M:%S.%f",
        "%-m/%-d/%Y %-H:%M",
        "%d.%m.%Y, %H:%M:%S,%f123",
        "%b %d, %Y %-I:%M:%S %p",
        "%Y/%m/%d %I:%M %p",
        "%Y/%m/%dT%H:%M:%S+05:30",
        "%Y%m%dT%H%M+05:30",
    ],
)
def test_a_time_of_day_in_text_is_exact(template):
    generator = random.Random(1)
    offsets = (timedelta(days=generator.uniform(0, 2)) for _ in range(300))
    texts = [(datetime(2026, 3, 13) + offset).strftime(template) for offset in offsets]
    parser, reference_format = TimeParser(), template.replace("%-", "%").replace("+05:30", "%z")
    times = pa.array(["skipped", *texts])[1:]
    keys = parser.convert(times)[parser.sort_columns == ["day_first"]]
    dates = [datetime.strptime(text, reference_format) for text in texts]
    expected = [(date - dates[0]) // timedelta(microseconds=1) for date in dates]
    assert (keys - keys[0]).tolist() == expected
    assert times.to_pylist() == texts


def test_timestamps_and_integer_items_keep_their_types(write_table):
    rows = [(1, item, datetime(2026, 1, 9 - item, tzinfo=UTC)) for item in (1, 2, 3)] * 5
    path = write_table(rows, "a.parquet")
    assert read_lines(path) == [["3"] * 5 + ["2"] * 5 + ["1"] * 5]
    assert 3 in train(path, corpus_settings=CorpusSettings(**SETTINGS), sample=0).words


@pytest.mark.parametrize(
    ("times", "message"),
    [
        (("01/02/2026", "03/04/2026"), "'01/02/2026' may start with the day or with the month"),
        (("25/12/31", "26/01/02"), "'25/12/31' may start with the day or with the year"),
        (("1", str(2**63)), "row 2: 'time' is not a finite number"),
        (("13/02/2026", "02/13/2026"), "row 2: 'time' '02/13/2026' has its day and month in"),
        (("2026-03-02", "soon"), "row 2: 'time' 'soon' is no date"),
        (("3/13/26 9:14", "3/13/26 9:60"), "row 2: 'time' '3/13/26 9:60' is no date"),
        (("3/13/26 19:14", "3/13/26 25:14"), "row 2: 'time' '3/13/26 25:14' is no date"),
        (("3/13/26 9:14:00", "3/13/26 9:14:0"), "row 2: 'time' '3/13/26 9:14:0' is no date"),
        (("1", "soon"), "row 2: 'time' is not a number"),
        (("1", ""), "row 2: 'time' is empty"),
        (("1", "inf"), "row 2: 'time' is not a finite number"),
        (("2026-03-02", "2026-03-02T09:00Z"), "row 2: 'time' is a date with a time zone"),
    ],
)
def test_invalid_times_are_refused(write_table, times, message):
    with pytest.raises(W2VError, match=f"events.csv: .*{message}"):
        read_lines(write_table([("al", "a", time) for time in times]))


@pytest.mark.parametrize("name", ["a.csv", "a.jsonl", "a.parquet"])
def test_events_without_an_item_or_a_group_are_skipped(write_table, name, caplog):
    caplog.set_level("INFO", "w2v")
    rows = [(None, "x", None), *EVENTS, ("al", None, 1), ("al", " ", 2)]
    assert read_lines(write_table(rows, name)) == EXPECTED
    assert "Skipped 3 of 9 events" in caplog.text


@pytest.mark.parametrize("name", ["a.csv", "a.jsonl", "a.parquet"])
@pytest.mark.parametrize("parameter", SETTINGS)
def test_a_missing_field_is_named(write_table, name, parameter):
    with pytest.raises(W2VError, match=f"{name}: has no field 'other'.*user, item, time"):
        read_lines(write_table(EVENTS, name), **{parameter: "other"})


def test_field_names_and_items_are_only_data(write_table):
    names = ('"; DROP TABLE events; --', "a.b c", "select")
    path = write_table([("al", "caf\udce9", 2), ("al", "');", 1)], names=names)
    overrides = dict(zip(["group_by", "field", "order_by"], names, strict=True))
    assert read_lines(path, **overrides) == [["');", "caf\udce9"]]


def test_a_row_of_another_width_is_refused(write_table):
    with pytest.raises(W2VError, match="row 2,001: has 2 cells, but the header has 3"):
        read_lines(write_table([("al", "a", 1)] * 2000 + [("al", "b")]))


@pytest.mark.parametrize("name", ["a.jsonl", "a.parquet"])
def test_a_field_may_lie_in_a_list_of_objects(write_table, name):
    events = [{"item": 17, "time": 9}, {"item": None, "time": 1}, {"item": 23, "time": 2}]
    path = write_table([("al", events), ("bo", []), ("al", events[2:])], name, ("user", "events"))
    assert read_lines(path, field="events.item", order_by="events.time") == [["23", "23", "17"]]
    lines = read_lines(path, field="events.item", group_by=None, order_by=None)
    assert lines == [["17", "23"], ["23"]]
    with pytest.raises(W2VError, match=r"fields.*events\.item, events\.time"):
        count_words(path, CorpusSettings(field="events"))


@pytest.fixture
def write_json_blocks(tmp_path, monkeypatch):
    """Each line is a block of its own, so that pyarrow parses it with the earlier lines' types."""
    read_objects = reading.read_objects

    def read_each_line(blocks, *arguments):
        return read_objects(b"".join(blocks).splitlines(keepends=True), *arguments)

    def write(*records):
        lines = (record if isinstance(record, str) else json.dumps(record) for record in records)
        (path := tmp_path / "a.jsonl").write_text("\n".join(lines) + "\n")
        return path

    monkeypatch.setattr(reading, "read_objects", read_each_line)
    return write


@pytest.mark.parametrize(
    ("first", "later", "expected"),
    [
        ("a", {"item": {"id": "b", "price": 3}, "note": [{}]}, ["b"]),
        ("a", {"item": {"id": "2026-03-02"}}, ["2026-03-02"]),
        ("a", {"item": {"id": 7}}, ["7"]),
        ("a", {"item.id": "b"}, ["b"]),
        ("a", {"item": [{"id": "b"}, {"id": "c"}]}, ["b", "c"]),
        ("a", {"item": None}, []),
        ("a", {}, []),
        ("a", {"item": {"id": "b"}, "note": float("nan")}, ["b"]),
        (1, {"item": {"id": 2**63}}, [str(2**63)]),
        (1.0, {"item": {"id": 2**53 + 1}}, [str(2**53 + 1)]),
        (["a"], {"item": {"id": ["b", None, "c"]}}, ["b", "c"]),
        (["a"], {"item": {"id": "bc"}}, ["bc"]),
    ],
)
def test_json_lines_may_change_their_types(write_json_blocks, first, later, expected):
    record = {"user": "al", "item": {"id": first}, "time": 1}
    for time in 2, 1.5:
        path = write_json_blocks(record, record, {"user": "al", "time": time} | later, record)
        assert read_lines(path, field="item.id")[0][3:] == expected


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ('{"user": "al", "item": ["b"], "time": [1', "line 3: is not JSON"),
        ("null", "row 3: is not an object"),
        ('{"user": "al", "item": ["b", "c"], "time": [1]}', "row 3: its lists differ in length"),
        ('{"user": "al", "item": ["b", "c"], "time": [1, null]}', "row 3: 'time' is empty"),
    ],
)
def test_an_error_in_a_later_block_of_json_has_its_position(write_json_blocks, line, message):
    record = {"user": "al", "item": ["a", "b"], "time": [1, 2]}
    with pytest.raises(W2VError, match=message):
        read_lines(write_json_blocks(record, record, line))


def test_regular_nested_records_need_no_python_objects(write_table, write_json_blocks, monkeypatch):
    events = [{"item": "b", "time": 2}, {"item": "a", "time": 1}]
    rows, find_value, records = (
        [({"id": 1}, events), ({"id": 2}, events[:1])],
        reading.find_value,
        [],
    )
    monkeypatch.setattr(reading, "find_value", lambda *a: records.append(a[0]) or find_value(*a))
    fields = {"field": "events.item", "group_by": "user.id", "order_by": "events.time"}
    lines = [{"user": user, "events": entries} for user, entries in rows]
    for path in write_table(rows, "a.parquet", ("user", "events")), write_json_blocks(*lines):
        assert read_lines(path, **fields) == [["a", "b"], ["b"]]
    assert records == [lines[0]] * len(fields)


@pytest.mark.parametrize("prefix", ["", "Orders\n"])
def test_integers_that_pandas_wrote_as_floats_are_restored(write_table, prefix):
    floats = write_table([(7.0, 17.0, 1), (None, None, 2), (7.0, 20.0, 3)], prefix=prefix)
    versions = write_table([(7, "1.0", 2), (7, "1.5", 4)], "b.csv")
    assert read_lines([floats, versions]) == [["17", "1.0", "20", "1.5"]]


def test_a_cell_may_hold_a_printed_list(write_table):
    assert read_lines(write_table([("al", [3, 4], 2), ("al", [5], 1)])) == [["5", "3", "4"]]


@pytest.mark.parametrize("rows_before", [0, 2000])
@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ('al,"5\\" pot",1,\nal,"6\\" pot",2,\n', ['5" pot', '6" pot']),
        ('al,a,1,"unclosed\nal,b,2,\nal,c,3,\n', ["a", "b", "c"]),
        ('al,"a,1,\nal,b,2,\nal,"c,3,\n', ['"a', "b", '"c']),
        ('al,"NA",1,\nal,NA,2,\nal,"null",3,\n', ["NA", "null"]),
        ("al,a,1,\n\ufeffuser,item,time,note\nal,b,2,\n", ["a", "b"]),
    ],
    ids=["backslash", "unclosed", "stray", "quoted null", "repeated header"],
)
def test_quoting_is_the_same_in_any_row(tmp_path, rows_before, text, expected):
    path = tmp_path / "events.csv"
    path.write_text("user,item,time,note\n" + "bo,x,1,\n" * rows_before + text)
    assert read_lines(path)[-1] == expected


@pytest.mark.parametrize(
    ("row", "message"), [("al,b", "line 60,?003: has 2 cells"), ("al,b,x", "row 60,002: 'time'")]
)
def test_positions_count_from_the_start_after_a_stray_quote(tmp_path, monkeypatch, row, message):
    monkeypatch.setattr(reading, "CSV_BLOCK_BYTES", 1)
    path = tmp_path / "events.csv"
    path.write_text("user,item,time\n" + f"bo,{'x' * 60},1\n" * 60_000 + f'al,5" pot,1\n{row}\n')
    with pytest.raises(W2VError, match=message):
        read_lines(path)


def test_uuids_are_read_as_text(write_table, monkeypatch):
    monkeypatch.setattr(reading, "BATCH_ROWS", 2)
    first, second = UUID(int=0x20 << 120), UUID(int=0xABC0A)
    rows = [(first, first, 2), (first, None, 3), (first, second, 1)]
    records = [dict(zip(NAMES, row, strict=True)) for row in rows]
    for source in write_table(rows, "a.parquet"), records:
        assert read_lines(source) == [[str(second), str(first)]]


@pytest.mark.parametrize("name", ["a.jsonl", "a.parquet"])
@pytest.mark.parametrize(
    ("row", "message"),
    [
        ((["al"], "a", 1), "'user' holds a list"),
        (("al", [{"id": "a"}], 1), "'item' holds an object; choose one of its fields: item.id"),
        (("al", "a", {"date": "x"}), "'time' holds an object; choose one of its fields: time.date"),
    ],
)
def test_nested_values_are_refused(write_table, name, row, message):
    with pytest.raises(W2VError, match=f"{name}: {message}"):
        read_lines(write_table([row], name))


def test_a_date_out_of_range_is_refused(tmp_path):
    times = pa.array([1, 2**31 - 1], pa.date32())
    pq.write_table(pa.table([[1, 1], [2, 3], times], NAMES), path := tmp_path / "a.parquet")
    with pytest.raises(W2VError, match="row 2: 'time' is a date out of range"):
        read_lines(path)


def test_one_rank_reads_all_the_events(write_table):
    sources = resolve_sources(write_table(EVENTS))
    partitions = partition_sources(sources, CorpusSettings(**SETTINGS), 2)
    assert [read_lines(partition) for partition in partitions] == [EXPECTED, []]


def test_the_flags_reach_a_command(w2v, write_table):
    flags = ["build-vocab", "-train", write_table(EVENTS[:1] + EVENTS[2:4]), "-field", "item"]
    result = w2v(*flags, "-group-by", "user", "-order-by", "time", "-min-count", 1, "-output", "-")
    assert result.stdout == "</s> 2\ncup 1\ntea 1\njam 1\n"
    message = w2v.refuses(*flags, "-order-by", "time", "-output", "-", status=2)
    assert "-order-by needs -group-by" in message
