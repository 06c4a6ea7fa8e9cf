import json

import numpy as np
import pytest

from w2v import W2VError, WordVectors, evaluate_analogies
from w2v.cli.commands.eval_questions import _format_classic_report
from w2v.evaluation.analogies import Metrics, answer_analogies, read_questions

# The step from a word to its partner is always along the last axis.
WORDS = ["man", "woman", "king", "queen", "boy", "girl"]
VECTORS = WordVectors(
    WORDS, np.array([[*np.eye(3)[row // 2], row % 2] for row in range(6)], np.float32)
)
RIGHT, WRONG = ("man", "woman", "king", "queen"), ("man", "woman", "king", "girl")
UNKNOWN = ("man", "woman", "duke", "duchess")
CLEAN = ": family\nman woman king queen\nman woman boy girl\n"


def format_lines(*questions):
    return "".join(" ".join(question) + "\n" for question in questions)


@pytest.fixture
def vectors_path(tmp_path):
    VECTORS.save(tmp_path / "vectors.txt")
    return "vectors.txt"


@pytest.mark.parametrize("method", ["add", "mul"])
def test_answers_match_a_plain_search(method):
    random = np.random.default_rng(1)
    matrix = random.normal(size=(300, 9)).astype(np.float32)
    units = matrix / np.linalg.norm(matrix, axis=1, keepdims=True)
    questions = []
    for rows in (random.choice(40, 3, replace=False) for _ in range(200)):
        a, b, c = units[rows] @ units.T
        scores = b - a + c if method == "add" else (b + 1) * (c + 1) / 4 / ((a + 1) / 2 + 0.001)
        scores[rows] = -np.inf
        questions.append(tuple(f"w{row}" for row in [*rows, scores.argmax()]))
    vectors = WordVectors([f"w{row}" for row in range(300)], matrix)
    scores = evaluate_analogies(vectors, [("all", questions)], method=method)
    assert scores.total == Metrics(200, 200, 200)


def test_a_section_is_syntactic_by_its_name_and_in_the_classic_report_by_its_position():
    names = ["gram1-adverb", "Gram2", "syn1_case", "syntactic", "gram5"]
    scores = evaluate_analogies(
        VECTORS, [(name, [RIGHT]) for name in names] + [("synonyms", [WRONG, UNKNOWN])]
    )
    assert (scores.syntactic, scores.semantic) == (Metrics(5, 5, 5), Metrics(0, 1, 2))
    classic_totals = list(_format_classic_report(scores))[-2]
    assert classic_totals.endswith("Semantic accuracy: 100.00 %   Syntactic accuracy: 0.00 % ")
    assert scores.mistakes == [("synonyms", WRONG, "queen")]


def test_the_threshold_limits_questions_and_candidates():
    questions = [("s", [RIGHT, WRONG, ("queen", "king", "woman", "man")])]
    assert evaluate_analogies(VECTORS, questions, 4).total == Metrics(2, 2, 3)
    no_candidates = evaluate_analogies(VECTORS, [("s", [("man", "woman", "king", "man")])], 3)
    assert no_candidates.total == Metrics(0, 1, 1)


def test_case_is_ignored_by_default():
    questions = [("s", [("MAN", "Woman", "king", "QUEEN")])]
    assert evaluate_analogies(VECTORS, questions).total == Metrics(1, 1, 1)
    assert evaluate_analogies(VECTORS, questions, case_sensitive=True).total == Metrics(0, 0, 1)


def test_another_casing_of_a_query_word_can_win_as_in_the_classic_tool():
    vectors = WordVectors([*WORDS, "King"], np.vstack([VECTORS.vectors, [[-0.3, 1, 0, 0.7]]]))
    assert evaluate_analogies(vectors, [("s", [RIGHT])]).mistakes[0].answer == "King"
    casings = {"man": [0], "woman": [1], "king": [2, 6], "queen": [3]}
    answers = answer_analogies(vectors.index, [RIGHT, UNKNOWN], casings, 7, exclude_casings=True)
    assert answers == {RIGHT: 3}


@pytest.mark.parametrize("threshold", [0, 5])
def test_the_sentence_end_is_an_answer_only_in_the_classic_program(threshold):
    vectors = WordVectors(["</s>", *WORDS], np.vstack([[[-0.3, 1, 0, 0.7]], VECTORS.vectors]))
    assert evaluate_analogies(vectors, [("s", [RIGHT])], threshold).total.right == 1
    vectors.include_sentence_end = True
    assert evaluate_analogies(vectors, [("s", [RIGHT])], threshold).mistakes[0].answer == "</s>"


@pytest.mark.parametrize(
    "text",
    [
        CLEAN.replace(" ", "\t"),
        CLEAN.replace("\n", "\r"),
        ": family\nman, woman, king, queen\nman, woman, boy, girl\n",
        "\ufeff" + CLEAN.replace("\n", " \r\n\r\n"),
        "My questions\n" + CLEAN.rstrip(),
        ': family,,,\nman,woman,king,queen\n,,,\n"man","woman","boy","girl"\n',
        ":family\nman;woman;king;queen\n# a note\nman; woman; boy; girl\n",
    ],
)
def test_questions_read_the_same_however_they_were_written(tmp_path, text):
    (tmp_path / "q").write_bytes(text.encode())
    assert read_questions(tmp_path / "q") == [("family", [RIGHT, ("man", "woman", "boy", "girl")])]


@pytest.mark.parametrize(
    ("header", "row"),
    [
        (",type,word1,word2,word3,target", "{n},{section},{a},{b},{c},{d}"),
        ("D;C;B;A;note;Category", "{d};{c};{b};{a};x;{section}"),
        ('"section" "V1" "V2" "V3" "V4"', '"{n}" "{section}" "{a}" "{b}" "{c}" "{d}"'),
        ("id\tp\tq\tr\ts\trelation", "{n}\t{a}\t{b}\t{c}\t{d}\t{section}"),
    ],
)
def test_columns_are_found_by_name(tmp_path, header, row):
    rows = [
        row.format(n=n, section="xyx"[n], **dict(zip("abcd", question, strict=True)))
        for n, question in enumerate([RIGHT, WRONG, UNKNOWN])
    ]
    (tmp_path / "q").write_text("\n".join([header, *rows]))
    assert read_questions(tmp_path / "q") == [("x", [RIGHT, UNKNOWN]), ("y", [WRONG])]


@pytest.mark.parametrize(
    "start", ["word1,word2,word3,word4\n", "a,b,c,d\n", "0,1,2,3\n", ",0,1,2,3\n0,", ",p,q,r,s\n0,"]
)
def test_a_header_is_no_question(tmp_path, start):
    (tmp_path / "q").write_text(start + ",".join(RIGHT))
    assert read_questions(tmp_path / "q") == [("questions", [RIGHT])]


def test_questions_need_no_section_and_may_hold_any_word(tmp_path):
    (tmp_path / "q").write_text(":) :( exit a\xa0b\n", "utf-8")
    assert read_questions(tmp_path / "q") == [("questions", [(":)", ":(", "exit", "a\xa0b")])]


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (CLEAN.encode() + b"a b c\n", "line 4: expected four words, and found 'a', 'b', 'c'"),
        (b"x,e,f,g,h\n", "line 1: .*'x', 'e', 'f', 'g', 'h'; .* word1, word2, word3 and word4"),
        (b",p,q,r,s,t\n0,e,f,g,h,i\n", "line 2: .*'0', 'e', .* word1, word2, word3 and word4"),
        (b"word1,word2,word3,word4\n", "has no rows"),
        (b"type,word1,word2,word3\nx,e,f,g\n", "line 2: expected four words"),
        (b",p,q,r\n0,e,f,g\n", "line 2: expected four words"),
        (b": empty\n", "has no questions"),
        (CLEAN.encode("utf-16"), "UTF-16"),
    ],
)
def test_bad_questions_are_refused_by_cause(tmp_path, content, cause):
    (tmp_path / "q").write_bytes(content)
    with pytest.raises(W2VError, match=cause):
        read_questions(tmp_path / "q")


def test_the_command_prints_the_classic_report_and_lists_mistakes(w2v, vectors_path, tmp_path):
    questions = ": empty\n: family\n" + format_lines(*[RIGHT] * 3, *[WRONG] * 3, *[UNKNOWN] * 4)
    result = w2v("eval-questions", vectors_path, "-wrong", "wrong.tsv", input=questions)
    assert result.stdout == (
        "empty:\nACCURACY TOP1: 0.00 %  (0 / 0)\n"
        "Total accuracy: 0.00 %   Semantic accuracy: 0.00 %   Syntactic accuracy: 0.00 % \n"
        "family:\nACCURACY TOP1: 50.00 %  (3 / 6)\n"
        "Total accuracy: 50.00 %   Semantic accuracy: 50.00 %   Syntactic accuracy: 0.00 % \n"
        "Questions seen / total: 6 10   60.00 % \n"
    )
    assert "3 of 6 answered (50.00 %), 3 of 10 overall (30.00 %), from the first 6" in result.stderr
    assert (tmp_path / "wrong.tsv").read_text() == "family\tman\twoman\tking\tgirl\tqueen\n" * 3


def test_the_command_says_when_nothing_can_be_answered(w2v, vectors_path):
    result = w2v("eval-questions", vectors_path, 3, "-format", "json", input=format_lines(RIGHT))
    report = json.loads(result.stdout)
    assert [report[key] for key in ("accuracy", "right", "scored", "total")] == [0, 0, 0, 1]
    assert "No question can be answered" in result.stderr


def test_vectors_may_come_through_a_pipe_and_mistakes_go_to_json(w2v, vectors_path, tmp_path):
    (tmp_path / "q").write_text(CLEAN + format_lines(WRONG))
    arguments = ["eval-questions", "-", "-questions", "q", "-wrong", "wrong.json"]
    assert "(2 / 3)" in w2v(*arguments, input=(tmp_path / vectors_path).read_text()).stdout
    (mistake,) = json.loads((tmp_path / "wrong.json").read_text())
    assert (mistake["d"], mistake["answer"]) == ("girl", "queen")
    assert "-questions" in w2v.refuses("eval-questions", "-", status=2)
