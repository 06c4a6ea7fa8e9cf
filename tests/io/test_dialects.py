import csv
import io

import pytest

from w2v.io.tables import (
    NO_DELIMITER,
    align_header,
    count_index_columns,
    detect_dialect,
    is_empty_row,
    read_rows,
)

ROWS = [["id", "text"], ["1", "def f():\n\treturn 1"], ["2", 'x = "y", z; a|b'], ["3", "C:\\temp"]]


def parse_table(text, **keywords):
    dialect = detect_dialect(text, **keywords)
    lines = io.StringIO(text, newline="")
    return [cells for _, cells in read_rows(lines, dialect, keywords.get("is_data_row"))]


def format_table(rows, **keywords):
    output = io.StringIO()
    csv.writer(output, **keywords).writerows(rows)
    return output.getvalue()


@pytest.mark.parametrize("delimiter", "\t,;|")
@pytest.mark.parametrize("quoting", [csv.QUOTE_MINIMAL, csv.QUOTE_ALL])
def test_the_output_of_csv_writer_is_read_back(delimiter, quoting):
    text = format_table(ROWS, delimiter=delimiter, quoting=quoting)
    assert parse_table(text) == ROWS
    assert list(csv.reader(io.StringIO(text, newline=""), detect_dialect(text))) == ROWS


@pytest.mark.parametrize("delimiter", "\t,")
def test_a_sample_may_end_anywhere(delimiter):
    text = format_table([*ROWS, ["4", "a\nb\nc\nd"], *ROWS[1:]], delimiter=delimiter)
    for length in range(10, len(text)):
        dialect = detect_dialect(text[:length], is_complete=False)
        assert (dialect.delimiter, dialect.quoting) == (delimiter, csv.QUOTE_MINIMAL), length


@pytest.mark.parametrize(
    ("text", "last_rows"),
    [
        ('id,text\n1,"a \\"b\\", c\\\\"\n2,C:\\temp\n', [["1", 'a "b", c\\'], ["2", "C:\\temp"]]),
        ('id\ttext\n1\t"a 5\\""\n2\t"\\"b\\""\n', [["1", 'a 5"'], ["2", '"b"']]),
        ('id,text\n1,"C:\\"\n', [["1", "C:\\"]]),
        ('id, text\n1, "a, b"\n', [["1", "a, b"]]),
        ('"V1" "V2"\n"tea" 1 2\n"a \\"b" 3 4\n', [["tea", "1", "2"], ['a "b', "3", "4"]]),
        ('tea 1 2\n"New York" 3 4\ncup 5 6\n', [["New York", "3", "4"], ["cup", "5", "6"]]),
        ('tea 1\t2\n"cup"  3 4\npot 5 6\n', [['"cup"', "3", "4"], ["pot", "5", "6"]]),
        ('a 1 2\n" 3 4\nb" 5 6\n', [['"', "3", "4"], ['b"', "5", "6"]]),
        ('id\ttext\n1\t"open\n2\tshut"\n', [["1", '"open'], ["2", 'shut"']]),
        ('id\ttext\na\t"Yes"\nb\t"No," I said\n', [["a", '"Yes"'], ["b", '"No," I said']]),
        ('id\ttext\na\t"Yes"\nb\tI said "no"\n', [["a", '"Yes"'], ["b", 'I said "no"']]),
        ('id,text\n1,"a,b"\n2,"c" d\n', [["1", "a,b"], ["2", '"c" d']]),
    ],
)
def test_quotation_marks_quote_only_in_a_valid_reading(text, last_rows):
    assert parse_table(text)[-len(last_rows) :] == last_rows


@pytest.mark.parametrize("is_complete", [True, False])
def test_an_unclosed_mark_in_a_tsv_is_text(is_complete):
    text = 'label\ttext\ngood\t"open\n' + "bad\tmore text\n" * 5
    assert detect_dialect(text, is_complete=is_complete).quoting == csv.QUOTE_NONE


def test_stray_marks_do_not_join_data_rows():
    rows = parse_table('"\tO\nyes\tO\n"\tO\n', is_data_row=lambda cells: cells[-1] == "O")
    assert rows == [['"', "O"], ["yes", "O"], ['"', "O"]]


def test_a_single_column_keeps_its_commas():
    rows = parse_table('text\na, b\n"c\nd"\n', delimiters=NO_DELIMITER)
    assert rows == [["text"], ["a, b"], ["c\nd"]]


def test_most_lines_decide_the_delimiter_and_the_earliest_wins_a_tie():
    assert detect_dialect("Title, subtitle\na;b\nc;d", ",;").delimiter == ";"
    assert detect_dialect("a;b,c", ",;").delimiter == ","


def test_rows_have_the_number_of_their_first_line_and_late_escapes_are_read():
    rows = read_rows(['1,"a', 'b"', '2,"\\"c\\""'], detect_dialect("id,text"))
    assert list(rows) == [(1, ["1", "a\nb"]), (3, ["2", '"c"'])]


@pytest.mark.parametrize(
    ("header", "count"),
    [(["", "a", "b"], 1), (["a", "b"], 1), (["", "Unnamed: 0", "a"], 2), (["a", "", "b"], 0)],
)
def test_index_columns_are_counted(header, count):
    assert count_index_columns(align_header(header, 3)) == count


def test_a_row_with_only_its_index_is_empty():
    assert is_empty_row(["3", "", ""], 1)
    assert is_empty_row(["3", "NA", "NA"], 1)
    assert not is_empty_row(["3", "", ""])
    assert not is_empty_row(["tea", ""], 1)
