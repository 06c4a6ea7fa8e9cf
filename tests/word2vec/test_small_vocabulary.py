import numpy as np
import pytest

from w2v import Vocabulary, W2VError, train

TEXT = [["The", "train", "to", "Paris", "left", "on", "Monday", "with", "the", "mail"]] * 200


def list_words(words):
    return Vocabulary(["</s>", *words.split()], np.full(len(words.split()) + 1, 100))


def test_a_short_list_of_lower_case_words_trains_on_text_with_capitals():
    result = train(TEXT, vocabulary=list_words("the train mail"), size=4, sample=0, iter=1)
    assert result.words == ["</s>", "the", "train", "mail"]


def test_a_short_list_whose_words_occur_only_with_capitals_is_refused():
    with pytest.raises(W2VError, match=r"normalised and the text is not.*'paris'"):
        train(TEXT, vocabulary=list_words("train paris"), size=4, sample=0, iter=1)
