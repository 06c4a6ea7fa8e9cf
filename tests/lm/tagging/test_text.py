import pickle

import pytest

from w2v import W2VError
from w2v.tagging.bio import TaggedSentence
from w2v.tagging.lexicon import compute_shape, generate_spellings
from w2v.tagging.offsets import TaggedText
from w2v.tagging.text import (
    as_record,
    format_conll,
    format_highlighted,
    read_sentences,
    split_punctuation,
)

SENTENCE = TaggedSentence(["Top", "notch", "bread", "."], ["B-OP", "I-OP", "B-T", "O"])


def write_and_read(directory, text):
    (directory / "a.txt").write_bytes(text.encode())
    return [sentence for batch in read_sentences(directory / "a.txt") for sentence in batch]


def test_every_line_is_a_sentence(tmp_path):
    assert write_and_read(tmp_path, "\ufeffa b\r\n\r\nc\xa0d\re") == ["a b", "", "c\xa0d", "e"]


def test_a_line_may_span_many_blocks(tmp_path):
    actual = write_and_read(tmp_path, "a\n" + "word " * 200_000 + "\nb\n")
    assert list(map(len, actual)) == [1, 1_000_000, 1]


def test_a_line_that_cannot_fit_in_memory_is_refused(tmp_path, monkeypatch):
    monkeypatch.setattr("w2v.tagging.text.MEMORY_PER_BYTE", 1 << 40)
    with pytest.raises(W2VError, match="each sentence on its own line"):
        write_and_read(tmp_path, "word " * 200_000)


@pytest.mark.parametrize(
    ("line", "tokens"),
    [
        ('It isn\'t "new".', 'It is n\'t " new " .'),
        ("(Tom’s) high-end 3.5 GHz, wow...", "( Tom ’s ) high-end 3.5 GHz , wow ..."),
        ("it 's fine , is n't it", "it 's fine , is n't it"),
    ],
)
def test_punctuation_is_split_off(line, tokens):
    assert split_punctuation(line) == tokens.split()


def test_shapes_hold_in_any_script():
    tokens = ["Paris", "NATO", "3.14", "high-end", "Москва", "Cafe\u0301", "서울"]
    assert list(map(compute_shape, tokens)) == ["Xx", "X", "0.0", "x-x", "Xx", "Xx", "o"]


def test_spellings_are_tried_from_the_exact_to_the_loose():
    tried = dict.fromkeys(generate_spellings("High-end,"))
    assert list(tried) == ["High-end,", "high-end,", "highend", "end"]


def test_output_formats():
    assert format_conll([SENTENCE]) == "Top\tB-OP\nnotch\tI-OP\nbread\tB-T\n.\tO\n\n"
    assert format_conll([TaggedSentence([], [])]) == "\n"
    span = {
        "start": 0,
        "end": 2,
        "label": "OP",
        "start_char": 0,
        "end_char": 9,
        "text": "Top notch",
    }
    assert as_record(TaggedText.from_sentence(SENTENCE, None))["spans"][0] == span | {
        "text": "Top notch"
    }
    assert format_highlighted(SENTENCE, ["OP", "T"], color=False) == "[OP Top notch] [T bread] .\n"


def test_conll_cells_are_escaped_and_quoted():
    sentence = TaggedSentence(["a\u2028b", '"', "=1+1", "="], ["O"] * 4)
    assert format_conll([sentence]) == 'a\\u2028b\tO\n""""\tO\n\\x3d1+1\tO\n=\tO\n\n'


def test_spans_count_characters_in_the_text_as_it_was():
    line = " 😀\t(İs)  isn't...\nis"
    tokens = split_punctuation(line)
    assert tokens == ["😀", "(", "İs", ")", "is", "n't", "...", "is"]
    tags = ["O", "O", "B", "O", "B", "I", "O", "B"]
    tagged = pickle.loads(
        pickle.dumps(TaggedText.from_sentence(TaggedSentence(tokens, tags), line))
    )
    actual = [(span.start_char, span.end_char, span.text) for span in tagged.spans]
    assert actual == [(4, 6, "İs"), (9, 14, "isn't"), (18, 20, "is")]
    assert (tagged, tagged.spans) == ((tokens, tags), [(2, 3, ""), (4, 6, ""), (7, 8, "")])


def test_highlighted_text_cannot_command_the_terminal():
    sentence = TaggedSentence(["\x1b[2J", "\x9b\u202e\udcff"], ["B-\x07", "O"])
    line = format_highlighted(sentence, ["\x07"], color=True)
    assert line == "\x1b[1;32m[\\x07 \\x1b[2J]\x1b[0m \\x9b\\u202e\\udcff\n"
