"""CSV and TSV with a header, and the printed lists that their cells may hold."""

import csv
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import chain, islice, tee
from typing import Any, NamedTuple
lazy import ast
lazy import json

from w2v.corpus.input_files import CHUNK_BYTES
from w2v.corpus.records.fields import (
    MAX_RECORD_BYTES,
    Batches,
    IdField,
    RecordError,
    Value,
    align_to_lines,
    convert_value,
    create_field_error,
    create_size_error,
    replace_lone_surrogates,
)
from w2v.corpus.tokens import parse_token, to_text
from w2v.errors import W2VError
from w2v.io.tables import (
    ANY_BLANKS,
    DELIMITERS,
    NO_DELIMITER,
    Dialect,
    count_index_columns,
    detect_dialect,
    escape_lone_backslashes,
    is_empty_row,
    is_majority,
    read_rows,
    trim_cells,
)

FORMAT = "CSV or TSV"
MAX_HEADER_LINE = 20
SAMPLE_LINES = 1000
SAMPLE_ROWS = 100
QUOTE_ERROR = "has a quotation mark that is not closed, or one in a quoted cell that is not doubled"
# Up to five words with a letter, and no full stop. An index column has no name.
COLUMN_NAME = re.compile(r"|(?=.*[^\W\d])(\S{1,60} ){0,4}\S{0,60}[^\s.!]")
COMMON_NAME = re.compile(r"(?i)(.*[ _.])?(id|text|title|body|content|sentence|label|items?)_?\w?")
QUOTED_NAMES = re.compile(r'"[^"]*"( "[^"]*")+\s*')  # as R's write.table separates them

BRACKETS = ("[", "(", "{")
# The items of a list as Python, NumPy and JSON print them.
_ESCAPE = r"""\\[\\'"/bfnrtxuU]"""
_STRING = rf"""'(?:[^'\\\n]++|{_ESCAPE})*+'|"(?:[^"\\\n]++|{_ESCAPE})*+\""""
_NUMBER = r"-?(?:0|[1-9][0-9]{0,999})(?:\.[0-9]*(?:e[-+][0-9]+)?)?"
_SCALAR = rf"(?:{_STRING}|{_NUMBER}|None|null|NULL|nan|NaN|<NA>|\.\.\.)"
_ITEM = rf"(?:{_SCALAR}|np\.\w+\({_SCALAR}\))"
LIST_ITEM = re.compile(rf"(?:np\.\w+\()?({_SCALAR})")
PRINTED_LIST = re.compile(
    rf"\[(?!\.)\s*(?:{_ITEM}(?:(?:,\s*|\s+){_ITEM})*+\s*)?\]"
    rf"|\((?:{_ITEM}(?:(?:, {_ITEM})++|,))?\)|\{{{_ITEM}(?:, {_ITEM})*+\}}"
)
NESTED_LIST = re.compile(rf"(?s)\[\s*(?:array\()?[\[({{]\s*{_ITEM}[\s,:\]].*[\])}}]\s*\]")
# As DuckDB and Spark print a list. An item has up to four words, or is quoted.
_NAME = rf"(?:{_STRING}|[^\s,\[\]]++(?: [^\s,\[\]]++){{0,3}})"
UNQUOTED_LIST = re.compile(rf"\[(?:{_NAME}(?:, {_NAME})*+)?\]")


type Rows = Iterator[tuple[list[str], int]]


class Header(NamedTuple):
    line_number: int  # of its last line
    line: str
    delimiter: str
    cells: list[str]


def refuse_table(head: bytes, name: str) -> None:
    """Raise if `head`, the start of a .csv or .tsv file, has a header row."""
    lines = list(map(to_text, head.splitlines(keepends=True)[:SAMPLE_ROWS]))
    detected = detect_dialect("".join(lines), DELIMITERS, is_complete=False)
    for dialect in (detected, Dialect(NO_DELIMITER)):
        rows = [cells for _, cells in read_rows(lines, dialect) if trim_cells(cells)]
        # A title has one cell, and a header may lack a cell for the index column.
        start = next((i for i, cells in enumerate(rows) if len(trim_cells(cells)) > 1), 0)
        header, *body = rows[start:] or [[]]
        is_table = is_majority(bool, [0 <= len(row) - len(header) <= 1 for row in rows[start:]])
        if is_table and _is_header(header, body, dialect.delimiter):
            raise create_field_error(
                name, None, map(_join_words, header), f"{FORMAT} with a header"
            )


def _is_header(cells: list[str], rows: list[list[str]], delimiter: str) -> bool:
    """Whether `cells` are names, and differ in kind from the `rows` below them."""
    names = trim_cells(cells)
    numbers = list(map(str, range(sum(map(bool, names)))))
    if len(names) > 1 and names in (numbers, ["", *numbers]):  # pandas' default names
        return True
    are_short = all(map(COLUMN_NAME.fullmatch, names))
    if are_short and (names[0] == "" or any(map(COMMON_NAME.fullmatch, names))):
        return len(names) > 1 or " " not in names[0]
    body = (row[-len(cells) :] for row in rows if len(row) >= len(cells) and row != cells)
    columns = list(zip(names, zip(*body, strict=True), strict=False))
    if any(name in column for name, column in columns) or cells[-1].startswith(" "):
        return False
    if (are_short or len(names) > 1) and any(
        not name[-1:].isdigit() and is_majority(lambda cell: cell[-1:].isdigit(), column)
        for name, column in columns
    ):
        return True
    # In plain text, a comma would join the names into one word.
    is_joined = delimiter in ",;|" and all(" " not in name or name.istitle() for name in names)
    return are_short and (
        is_joined
        or any(
            " " not in name and is_majority(lambda cell: " " in cell, column)
            for name, column in columns
        )
    )


def read_delimited(chunks: Iterator[bytes], name: str, fields: Sequence[str]) -> Batches:
    csv.field_size_limit(max(csv.field_size_limit(), MAX_RECORD_BYTES))
    lines = chain.from_iterable(
        [line.decode("utf-8", "surrogateescape") for line in text.splitlines(keepends=True)]
        for text in align_to_lines(chunks)
    )
    head: list[str] = []
    try:
        head += islice(lines, MAX_HEADER_LINE)
    except RecordError as error:
        raise W2VError(f"{name}: line {len(head) + 1}: {error}") from None
    if (header := _find_header(head, name, fields)) is None:
        return
    columns = [_find_column(field, header, name) for field in fields]
    rows = _read_data_rows(chain(head[header.line_number :], lines), header, name)
    sample = list(islice(rows, SAMPLE_ROWS))
    parsers = [_select_parser(cells[column] for _, cells in sample) for column in columns]
    are_ids = [isinstance(field, IdField) for field in fields]
    selection = list(zip(fields, columns, parsers, are_ids, strict=True))
    batch: list[Any] = []
    size = 0
    for line_number, cells in chain(sample, rows):
        for field, column, parse, is_id in selection:
            size += len(cell := cells[column]) + 1
            if is_id:
                batch.append(parse_token(cell.strip()))
                continue
            try:
                batch.append(parse(cell, field) if cell.startswith(BRACKETS) else cell)
            except RecordError as error:
                raise W2VError(f"{name}: line {line_number}: {error}") from None
        if size >= CHUNK_BYTES:
            yield batch
            batch, size = [], 0
    yield batch


def _find_header(lines: list[str], name: str, fields: Sequence[str]) -> Header | None:
    """The first row that has a field as a cell, which also determines the delimiter."""
    widest: list[str] = []
    for index, line in enumerate(lines):
        delimiters = ",\t;|" + ANY_BLANKS * bool(QUOTED_NAMES.fullmatch(line))
        splits = {item: next(read_rows(lines[index:], Dialect(item)))[1] for item in delimiters}
        for delimiter, cells in sorted(splits.items(), key=lambda item: -len(item[1])):
            if any(_match_columns(field, cells) for field in fields):
                end = index + 1 + len(re.findall(r"\r\n?|\n", ",".join(cells)))
                text = "".join(lines[index:end])
                return Header(end, text, delimiter if cells[1:] else NO_DELIMITER, cells)
        if len(widest) < 2:  # a title has one cell
            names = (list(filter(str.strip, cells)) for cells in splits.values())
            widest = max(widest, *names, key=len)
    if widest:
        raise create_field_error(name, fields[0], map(_join_words, widest), FORMAT)
    return None


def _join_words(name: str) -> str:
    """`name` with single spaces, so that one with a line break can be typed."""
    return " ".join(name.split())


def _match_columns(field: str, cells: list[str]) -> list[int]:
    names, field = list(map(_join_words, cells)), _join_words(field)
    # A lone cell in another case may be a title.
    if field not in names and sum(map(bool, names)) > 1:
        names, field = [name.casefold() for name in names], field.casefold()
    return [index for index, name in enumerate(names) if name == field]


def _find_column(field: str, header: Header, name: str) -> int:
    columns = _match_columns(field, header.cells)
    if not columns:
        raise create_field_error(name, field, map(_join_words, header.cells), FORMAT)
    if len(columns) > 1:
        problem = f"has {len(columns)} columns named {field!r}; rename one"
        raise W2VError(f"{name}: line {header.line_number}: {problem}")
    return columns[0]


def _read_data_rows(
    lines: Iterator[str], header: Header, name: str
) -> Iterator[tuple[int, list[str]]]:
    """Each row's first line number, and its cells in the order of the header's."""
    names = header.cells
    line_number = first_line_number = header.line_number + 1
    width, index_count = len(trim_cells(names)), count_index_columns(names)
    special_cells = (names[-1], "NA")  # at the end of a repeated header, or of an empty row
    try:
        for cells, line_count in _drop_row_names(_split_rows(lines, header), header):
            if len(cells) == width and cells[-1] not in special_cells:
                yield line_number, cells
            elif index_count and any(cells) and is_empty_row(cells, index_count):
                yield line_number, [""] * width
            elif len(cells) >= width and not trim_cells(cells[len(names) :]):
                if width == 1 or not _is_repeated_header(cells, names):
                    yield line_number, cells
            elif "".join(cells).strip():
                actual = f"{len(cells)} cells" if len(cells) > 1 else "1 cell"
                raise RecordError(f"has {actual}, but the header has {len(names)}")
            line_number = first_line_number + line_count
    except RecordError as error:
        raise W2VError(f"{name}: line {line_number}: {error}") from None
    except csv.Error as error:
        cause = create_size_error() if "field limit" in str(error) else QUOTE_ERROR
        raise W2VError(f"{name}: line {line_number}: {cause}") from None


def _split_rows(lines: Iterator[str], header: Header) -> Rows:
    """Each row's cells, and the number of lines read. Up to the first quote, `split` is faster."""
    delimiter, line_count = header.delimiter, 0
    for line in lines:
        if '"' in line:
            break
        yield line.rstrip("\r\n").split(delimiter), (line_count := line_count + 1)
    else:
        return
    dialect, lines = _detect_quoting(chain([line], lines), header)
    while True:
        lines, backup = tee(lines)
        reader = csv.reader(
            map(escape_lone_backslashes, lines) if dialect.escapechar else lines, dialect
        )
        start = line_count
        try:
            for cells in islice(reader, SAMPLE_LINES):
                yield cells or [""], (line_count := start + reader.line_num)
        except csv.Error:  # the first backslash escape may come after the sample
            if dialect.escapechar:
                raise
            dialect, lines = _detect_quoting(islice(backup, line_count - start, None), header)
            if not dialect.escapechar:
                raise
            continue
        if line_count == start:
            return


def _detect_quoting(lines: Iterator[str], header: Header) -> tuple[Dialect, Iterator[str]]:
    """The dialect of the first `lines`, and all the lines again."""
    sample = list(islice(lines, SAMPLE_LINES))
    text, is_complete = "".join([header.line, *sample]), len(sample) < SAMPLE_LINES
    return detect_dialect(text, [header.delimiter], is_complete=is_complete), chain(sample, lines)


def _drop_row_names(rows: Rows, header: Header) -> Rows:
    """R's write.table starts each row with its name, for which the header has no cell."""
    first_rows = list(islice(rows, 1))
    rows, cells = chain(first_rows, rows), first_rows[0][0] if first_rows else []
    if len(cells) == len(header.cells) + 1 and cells[-1]:
        is_numbered = cells[0] == "1" and header.delimiter == "\t"
        if is_numbered or header.line.startswith('"'):
            return ((cells[1:], line_count) for cells, line_count in rows)
    return rows


def _is_repeated_header(cells: list[str], names: list[str]) -> bool:
    """Shards that were joined with `cat` repeat the header, perhaps after a byte-order mark."""
    return cells[1:] == names[1:] and cells[0].strip('\ufeff"') == names[0]


def _select_parser(cells: Iterable[str]) -> Callable[[str, str], Value]:
    """The parser for the bracketed cells of the column that starts with `cells`."""
    cells = list(filter(str.strip, cells))
    others = [c for c in cells if not (PRINTED_LIST.fullmatch(c) or NESTED_LIST.match(c))]
    is_unquoted = any(", " in cell and UNQUOTED_LIST.fullmatch(cell) for cell in others)
    if is_unquoted and others[1:] and is_majority(UNQUOTED_LIST.fullmatch, cells):
        return _parse_unquoted_list
    return _parse_list if 2 * len(others) < len(cells) or not cells else _parse_prose


def _parse_list(cell: str, field: str) -> Value:
    """The items of a printed list, tuple, set or array. Any other cell is text."""
    if not PRINTED_LIST.fullmatch(cell):
        return convert_value([[]], field) if NESTED_LIST.fullmatch(cell) else cell
    items = LIST_ITEM.findall(cell)
    if "..." in items:
        raise RecordError(
            f"the list in {field!r} was abbreviated with ... when it was printed, so items are"
            " missing; convert arrays with .tolist() before saving, or save as Parquet"
        )
    try:
        return convert_value(list(map(_parse_item, items)), field)
    except ValueError, SyntaxError:  # an invalid escape
        return cell


def _parse_item(item: str) -> Any:
    if item[0] not in "'\"":
        return None if item[0] in "nN<" else float(item) if "." in item else int(item)
    if "\\" not in item:
        return item[1:-1]
    # Only JSON escapes a character as two surrogates, and only Python writes \x and \U.
    is_json = item[0] == '"' and not re.search(r"\\[xU']", item.replace("\\\\", ""))
    return replace_lone_surrogates(json.loads(item) if is_json else ast.literal_eval(item))


def _parse_unquoted_list(cell: str, field: str) -> Value:
    if PRINTED_LIST.fullmatch(cell) or cell[:1] + cell[-1:] != "[]":
        return _parse_list(cell, field)
    items = re.findall(rf"({_STRING}|.+?)(?:, |$)", cell[1:-1])
    return [
        re.sub(r"\\(.)", r"\1", item[1:-1]) if re.fullmatch("'.*'", item) else item
        for item in items
        if item not in ("NULL", "null")
    ]


def _parse_prose(cell: str, field: str) -> Value:
    """Among prose, `[1]` or `["sic"]` is prose too, and only several quoted items are a list."""
    return _parse_list(cell, field) if re.match(rf".(?:{_STRING}),?\s*['\"]", cell) else cell
