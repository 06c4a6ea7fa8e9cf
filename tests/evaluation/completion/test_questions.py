import pytest

from w2v import W2VError, read_completion_questions
from w2v.evaluation.completion import Question
from w2v.evaluation.completion.tokenizer import VocabularyTokenizer

TABLE = """id,question,a),b),c)
7,"Well, the _____ barked.",cat,dog,hen
8,She ate ___ apple.,an,a,"1,200"
"""
QUESTIONS = [
    Question("7", "Well, the _____ barked.", ["cat", "dog", "hen"], 1),
    Question("8", "She ate ___ apple.", ["an", "a", "1,200"], 0),
]
TABS = "7\tWell, the _____ barked.\tcat\tdog\then\t1\n8\tShe ate ___ apple.\tan\ta\t1,200\t0\n"
ANSWERS = "id,answer\n7,b\n8,a\n"
ANSWERS_FIRST = """id;text;Correct answer;a;b;c
7;Well, the _____ barked.;b;cat;dog;hen
8;She ate ___ apple.;a;an;a;1,200
"""


@pytest.fixture
def read(tmp_path):
    def read_texts(questions, answers=None):
        (tmp_path / "q").write_bytes(questions.encode())
        (tmp_path / "a").write_bytes((answers or "").encode())
        return read_completion_questions(tmp_path / "q", answers and tmp_path / "a")

    return read_texts


@pytest.mark.parametrize(
    ("questions", "answers"),
    [
        (TABLE, ANSWERS),
        (TABLE, "8;A)\n9;c\n7;(B)\n"),
        (TABLE, "answer\nb\na\n"),
        (TABLE, "7 1\n8 0\n"),
        (TABLE, "7\tb\tdog\n8\ta\tan\n"),
        (TABLE, TABS),
        (TABS, None),
        (TABS.replace("\t1\n", "\t2\n"), ANSWERS),
        (TABLE, ",id,answer,note\n0,8,a,x\n1,7,b,y\n"),
        (
            TABLE.replace("id,", ",id,").replace("7,", "0,7,").replace("8,", "1,8,") + "2,,,,",
            ANSWERS,
        ),
        (TABLE.replace("a),b),c)", "option 1,option 2,option 3"), "7,2\n8,1\n"),
        (
            "id;a;b;c;text\n7;cat;dog;hen;Well, the _____ barked.\n8;an;a;1,200;She ate ___ apple.",
            ANSWERS,
        ),
        ("\ufeffA quiz\r\n\r\n" + TABLE.replace("\n", ",,\r\n,,\r\n"), ANSWERS),
        (TABS.replace("\t", ";"), None),
        ("id\ttext\t1\t2\t3\tAnswer\n" + TABS.replace("1\n", "dog\n").replace("\t0", "\tan"), None),
        (TABS.replace("1\n", "dog\n").replace("\t0", "\tan"), None),
        (TABS.replace("1\n", "1.0\n").replace("\t0", "\t0.0"), None),
        (ANSWERS_FIRST, None),
        (ANSWERS_FIRST, ANSWERS),
        (TABLE.replace("c)", "c),source").replace("hen", "hen,Doyle"), ANSWERS),
        (TABLE.replace("c)", "c),answer"), ANSWERS),
        (TABLE.replace("hen", "hen,Doyle").replace('0"', '0",Poe'), ANSWERS),
        (TABLE.removeprefix("id,"), ANSWERS),
        ("id\ttext\tA\tB\tC\tkey\n" + TABS, None),
        ("id\ttext\tword 1\tword 2\tword 3\tlabel\tlevel\n" + TABS.replace("\n", "\t2\n"), None),
    ],
)
def test_tables_as_people_save_them_give_the_same_questions(questions, answers, read):
    assert read(questions, answers) == QUESTIONS


@pytest.mark.parametrize("candidates", [["the", "an", "a"], ["3", "2", "1"], ["one", "1"]])
def test_a_last_candidate_is_not_taken_for_the_answer(candidates, read):
    assert read(",".join(["___ pie", *candidates]))[0].candidates == candidates


@pytest.mark.parametrize("extra", ["easy", "0.{n}", "page {n} of the novel", "b,note{n}"])
def test_an_extra_column_without_a_name_is_refused(extra, read):
    row = "{n},The ___ barked.,cat{n},dog{n},hen{n}," + extra + "\n"
    table = "".join(row.format(n=n) for n in range(6))
    with pytest.raises(W2VError, match=r"q: line 1: .* in column 6, .* `columns="):
        read(table)
    assert len(read("id,text,a,b,c,d,notes\n" + table)[0].candidates) == 4


def test_the_right_word_beside_wrong_ones_is_a_candidate(read):
    [question] = read("text,correct,wrong,wrong\n___ pie,pork,rock,sock\n")
    assert question.candidates == ["pork", "rock", "sock"]


@pytest.mark.parametrize(
    ("names", "answers", "expected"),
    [
        ("option 1,option 2,option 3", "12", [0, 1]),
        ("option0,option1,option2", "12", [1, 2]),
        ("option 3,option 1,option 2", "12", [0, 1]),
        ("a,b,c", "13", [0, 2]),
        ("a,b,c", "10", [1, 0]),
    ],
)
def test_numbered_answers_follow_the_header_or_their_range(read, names, answers, expected):
    rows = "".join(f'"The ___\nran",cat,dog,hen,{answer}\n' for answer in answers)
    assert [question.answer for question in read(f"text,{names},answer\n{rows}")] == expected


def test_candidates_are_ordered_by_their_labels(read):
    (question,) = read("text,b,a,answer\nThe ___ ran,cat,dog,a\n")
    assert (question.candidates, question.answer) == (["dog", "cat"], 0)


def test_questions_without_ids_are_numbered(read):
    first, second = read("a ___,x,y\n___ b,y,z\n")
    assert (first.id, second.id, second.sides, second.answer) == ("1", "2", ["", " b"], None)


@pytest.mark.parametrize(
    ("questions", "answers", "message"),
    [
        ("", None, "q: is empty"),
        (TABLE.replace("_____", "dog"), None, "q: line 2: the sentence needs one blank.* has 0"),
        (TABLE.replace(" ___ ", " "), None, "q: line 3: the sentence needs one blank.* has 0"),
        (TABLE.replace("apple", "___"), None, "q: line 3: .* has 2"),
        (TABLE.replace('"1,200"', "1,200"), None, "q: line 3: expected 5 columns, .*'1', '200'"),
        (TABLE.replace("dog", ""), None, "q: line 2: a candidate is empty"),
        (TABLE.replace("8,", "7,"), None, "q: line 3: the id '7' is used twice"),
        (TABS.replace("\t0", "\t4"), None, "q: line 2: the answer '4' is not .* from 0 to 2"),
        (TABS.replace("\t0", "\t2"), None, "q: line 1: the answer '1' may mean 'dog' or 'cat'"),
        ("text,a,b,answer\n___ up,2,1,2\n", None, "q: line 2: the answer '2' may mean '1' or '2'"),
        ("id,question,a,b\n", None, "q: has no rows"),
        (TABLE, "id,answer\n", "a: has no rows"),
        (TABS.replace("\t0", "\t?"), None, "q: line 2: the answer '\\?'"),
        (TABLE, TABLE, "a: line 2: holds a question, and no answer"),
        (TABLE, "7,b\n", "a: has no answer to question '8'"),
        (TABLE, "7,b\n8,d\n", "a: line 2: the answer 'd' is not a letter from a to c"),
        (TABLE, ANSWERS + "7,c\n", "a: line 4: question '7' is answered twice"),
    ],
)
def test_a_bad_table_is_refused_with_its_line_number(questions, answers, message, read):
    with pytest.raises(W2VError, match=message):
        read(questions, answers)


@pytest.mark.parametrize(
    ("vocabulary", "expected"),
    [
        ("mr lee's bell-rope broke", "mr lee's bell-rope broke"),
        ("\" Mr. Lee 's bell rope - broke .", '" Mr. Lee \'s bell - rope broke . "'),
        ("mr lee s bell rope broke", "mr lee s bell rope broke"),
        ('"Mr. Lee’s bell-rope broke."', '"Mr. Lee’s bell-rope broke."'),
        ("broke", "Mr Lee s bell rope broke"),
    ],
)
def test_text_is_divided_as_the_vocabulary_was(vocabulary, expected):
    assert (
        VocabularyTokenizer(vocabulary.split()).tokenize('"Mr. Lee’s  bell-rope broke."')
        == expected.split()
    )


def test_a_long_run_of_marks_is_one_unknown_word():
    assert VocabularyTokenizer(["a"]).tokenize("-" * 5000 + " " + "-" * 100) == ["-" * 5000]


def test_a_column_before_the_candidates_is_refused_unless_they_are_named(read, tmp_path):
    table = "".join(f"{n},The ___ barked.,noun,cat{n},dog{n},hen{n},b\n" for n in range(6))
    with pytest.raises(W2VError, match=r"line 1: .* column 3, .*'noun'.* `columns="):
        read(table)
    expected = Question("0", "The ___ barked.", ["cat0", "dog0", "hen0"], 1)
    assert read_completion_questions(tmp_path / "q", columns=(2, 4, 6))[0] == expected
    assert read("id,text,kind,a,b,c,key\n" + table)[0] == expected
