import gzip

import pytest

from w2v import W2VError
from w2v.tagging.bio import Span, TaggedSentence, find_spans
from w2v.tagging.conll import load_tagged_sentences, read_tagged

SENTENCES = [
    TaggedSentence(["#", "1", "fish", "soup"], ["B-OPINION", "I-OPINION", "B-TARGET", "I-TARGET"]),
    TaggedSentence(["#yum", ",", '"', "I", "café"], ["B-OPINION", "O", "O", "O", "B-TARGET"]),
]


def format_rows(row="{token}\t{tag}", above="", between="\n", token=str, tag=str):
    def format_sentence(sentence):
        return "".join(
            row.format(token=token(word), tag=tag(label), n=n) + "\n"
            for n, (word, label) in enumerate(zip(*sentence, strict=True), 1)
        )

    return between.join(above + format_sentence(sentence) for sentence in SENTENCES)


def quote_cell(cell):
    return '"' + cell.replace('"', '""') + '"' if cell in '",' else cell


def write_file(directory, text):
    (directory / "a.tsv").write_bytes(text.encode())
    return directory / "a.tsv"


FORMS = {
    "tabs": format_rows(),
    "spaces": format_rows("  {token}   {tag} "),
    "windows": "\ufeff" + format_rows().replace("\n", "\r\n").rstrip(),
    "blank separators": format_rows(between=" \t\n\n\n"),
    "conll-2003": format_rows("{token} {token} I-NP {tag}", above="-DOCSTART- -X- -X- O\n\n"),
    "conll-2003 with tabs": format_rows("{token}\t{token}\tO\t{tag}"),
    "document starts alone": format_rows(above="-DOCSTART-\n", between=""),
    "comments": format_rows(above="# id = 1\n#\n# text = type O\n#\tnote\n"),
    "comments and spaces": format_rows("{token} {tag}", above="# id 1\n# comment\n# O no !\n"),
    "numbered": format_rows("{n}\t{token}\tNN\t{tag}\t_"),
    "tag first": format_rows("{tag}\t{token}"),
    "title and header": "Tags of reviews\n\nWord\tNER_tag\n" + format_rows(),
    "named token column": "id\ttoken\tlabel\n" + format_rows("w{n}\t{token}\t{tag}"),
    "spreadsheet tabs": format_rows(token=quote_cell, between="\t\n"),
    "commas": "token,tag\n" + format_rows("{token},{tag}", token=quote_cell, between=",\n"),
    "commas and spaces": format_rows("{n}, {token}, {tag}", token=quote_cell),
    "pandas": ",token,tag\n" + format_rows("{n},{token},{tag}", token=quote_cell, between="9,,\n"),
    "semicolons": format_rows("{token};{tag}"),
    "lower case": format_rows(tag=str.lower),
    "mixed case": format_rows(tag=lambda tag: tag.lower() if tag[0] == "I" else tag),
    "iob1": format_rows(tag=lambda tag: tag.replace("B-", "I-")),
    "naver": format_rows(
        "{n}\t{token}\t{tag}", tag=lambda t: "-" if t == "O" else f"{t[2:]}_{t[0]}"
    ),
    "underscores": format_rows(tag=lambda tag: tag.replace("-", "_")),
    "germeval": format_rows("{n}\t{token}\t{tag}\tO", above="#\tsource\t[2009-10-17]\t\n").replace(
        "I-TARGET\tO", "I-TARGET\tB-OPINION"
    ),
    "universal ner": format_rows("{n}\t{token}\t{tag}\t-\t-", above="# sent_id = a\n"),
    "conll-2003 in german": format_rows("{token} {token} NN I-NC {tag}"),
    "conll-u": format_rows(
        "{n}\t{token}\t{token}\tX\t_\tCase=Nom|Number=Sing\t0\tdep\t_\tname={tag}",
        above="# text = a b\n1-2\tzum" + "\t_" * 8 + "\n",
    )
    .replace("name=O", "SpaceAfter=No|name=O")
    .replace("name=B-TARGET", "NER=B-TARGET|SpaceAfter=No"),
    "multiconer": format_rows("{token} _ _ {tag}", above="# id 7a\tdomain=en\n"),
    "wikiann": format_rows("en:{token}\t{tag}"),
    "document ids": format_rows("review12\t{token}\t{tag}"),
}


@pytest.mark.parametrize("form", FORMS)
def test_files_are_read_as_they_come(tmp_path, form):
    assert (
        load_tagged_sentences(write_file(tmp_path, FORMS[form]), labels=["OPINION", "TARGET"])
        == SENTENCES
    )


@pytest.mark.parametrize(
    "text",
    [
        "sentence_id,word,tag\n1,hot,B-A\n1,soup,O\n2,tea,B-A\n",
        "Sentence #,Word,POS,Tag\nSentence: 1,hot,JJ,B-A\n,soup,NN,O\nSentence: 2,tea,NN,B-A\n",
    ],
)
def test_a_column_may_name_the_sentences(tmp_path, text):
    sentences = read_tagged(write_file(tmp_path, text))
    assert [sentence.tokens for sentence in sentences] == [["hot", "soup"], ["tea"]]


@pytest.mark.parametrize("letters", ["SSBIEOBE", "UUBILOBL", "ssbmeobe", "EEIIEOII"])
@pytest.mark.parametrize("label", ["-PER", ""])
def test_schemes_that_mark_ends_are_read_as_bio(tmp_path, letters, label):
    def build_tags(letters):
        return [letter if letter in "Oo" else letter + label for letter in letters]

    path = write_file(tmp_path, "".join(f"word\tB-NP\t{tag}\n" for tag in build_tags(letters)))
    assert read_tagged(path)[0].tags == build_tags("BBBIIOBI")


def test_a_quoted_token_may_be_a_line_break_and_formula_escapes_are_undone(tmp_path):
    path = write_file(tmp_path, 'token,tag\n"\n",O\n\\x3d),B-A\n')
    assert read_tagged(path) == [(["\n", "=)"], ["O", "B-A"])]


def test_quotation_marks_after_the_sample_join_no_rows(tmp_path):
    path = write_file(tmp_path, "a\tO\nb\tO\n\n" * 400 + '"\tO\nc\tO\n\n# note\n"\tO\n')
    assert [sentence.tokens for sentence in read_tagged(path)[-2:]] == [['"', "c"], ['"']]


def test_the_output_of_write_table_in_r_is_read(tmp_path):
    path = write_file(tmp_path, '"token" "tag"\n"1" "New York" "B-A"\n"2" "\\"" "O"\n')
    assert read_tagged(path) == [(["New York", '"'], ["B-A", "O"])]


def test_compressed_files_are_read(tmp_path):
    (tmp_path / "a.gz").write_bytes(gzip.compress(format_rows().encode()))
    assert read_tagged(tmp_path / "a.gz") == SENTENCES


def test_columns_can_be_chosen(tmp_path):
    path = write_file(tmp_path, format_rows("x {token} {tag} O"))
    assert read_tagged(path, columns=(2, 3)) == SENTENCES


@pytest.mark.parametrize("separator", ["\t", " ", ","])
def test_a_space_may_be_a_token(tmp_path, separator):
    rows = [("가", "B-LC"), (" ", "I-LC"), ("나", "I-LC"), (" ", "O"), ("#", "O")]
    text = "## 컬럼명 : CHAR\tNE_TAG\n## 1\t<가 나:LC> #\n" + "\n".join(map(separator.join, rows))
    assert read_tagged(write_file(tmp_path, text)) == [tuple(map(list, zip(*rows, strict=True)))]


def test_a_token_between_tabs_may_hold_a_space(tmp_path):
    assert read_tagged(write_file(tmp_path, "New York\tB\n")) == [(["New York"], ["B"])]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("a\tO\nb\n", "line 2: 'b' has no tag in column 2"),
        ("a\nb\tO\n", "line 1: 'a' has no tag"),
        ("a DT O\nb NN O\n\nc NN\n", "line 4: 'c' has no tag in column 3"),
        ("a\tX-FOO\nb\tO\n", "line 1: 'X-FOO' is not a BIO"),
        ("a\tO\nb\tB-\n", "line 2: 'B-' is not a BIO"),
        ("a\tO\n#\t0\n", "line 2: '0' is not a BIO"),
        ("I\tPRP\nam\tVBP\n", "line 1: 'PRP' is not a BIO"),
        ("a B-NP X-PER\nb B-NP B-LOC\nc I-NP Y-LOC\nd O O\n", "line 1: 'X-PER' is not"),
        ("a B-NP X-PER\nb B-NP X-LOC\nc I-NP X-LOC\nd O O\n", "line 1: 'X-PER' is not"),
        ("a\tO\n\tO\nb\tO\n", "line 2: 'O' has no t"),
        ("The soup was cold\nand I left\n", "line 1: 'soup' is not a BIO"),
        ("I B-NP O\nsaw B-VP O\nNew York B-NP B-LOC\n", "line 3: has 4 columns"),
        ("token\ttag\n", "has no rows"),
        ("", "is empty"),
        ("Ada B-PER B-ARTIST\nsang O O\n", "line 1: .*'Ada', 'B-PER', 'B-ARTIST'.* `columns="),
        ("w1 Ada B-PER\nw2 sang O\n", "line 1: expected the tokens before .* `columns="),
        ("a\tO\n\n" * 30, "has an empty line after every token"),
    ],
)
def test_bad_rows_are_named(tmp_path, text, message):
    with pytest.raises(W2VError, match=f"a.tsv: {message}"):
        read_tagged(write_file(tmp_path, text))


def test_a_span_may_begin_with_inside():
    assert find_spans(["I-A", "I-A", "B-A", "I-B", "O", "I-B"]) == [
        Span(0, 2, "A"),
        Span(2, 3, "A"),
        Span(3, 4, "B"),
        Span(5, 6, "B"),
    ]
