import hashlib
import random

import pytest

import w2v
from w2v import CorpusSettings, W2VError
from w2v.corpus import count_words

HAN = "天地人山水火木金土日月年中大小上下学生先"
KANA = "あいうえおかきくけこアイウエオ日本語"


def create_sentences(alphabet, count=200):
    """Each as a list of words, with a comma in the middle and a full stop."""
    generator = random.Random(1)
    words = ["".join(generator.choices(alphabet, k=generator.randint(1, 3))) for _ in range(80)]
    return [
        [*generator.choices(words, k=6), "、", *generator.choices(words, k=6), "。"]
        for _ in range(count)
    ]


def create_prose(alphabet):
    return [["".join(words)] for words in create_sentences(alphabet)]


@pytest.mark.parametrize(
    "train", [w2v.train, w2v.train_sentences, w2v.train_lsa, w2v.train_ngram, w2v.train_neural]
)
def test_every_trainer_names_a_segmenter(write, train):
    file = write("prose.txt", "".join(f"{line}\n" for (line,) in create_prose(HAN)))
    with pytest.raises(W2VError, match=r"prose.txt: is Chinese or Japanese .*100%.*jieba.*MeCab"):
        train(file, min_count=1)


@pytest.mark.parametrize(
    ("lines", "normalize"),
    [(create_prose(KANA), False), (create_prose(HAN), True), (create_prose(HAN) * 2, False)],
    ids=["Japanese", "cut at its punctuation", "each line twice"],
)
def test_prose_is_refused(lines, normalize):
    with pytest.raises(W2VError, match="segmenter"):
        count_words(lines, CorpusSettings(normalize=normalize))


@pytest.mark.parametrize(
    "lines",
    [
        create_sentences(HAN),
        create_prose(HAN) + [["the", "cat", "sat", "on", "the", "mat"]] * 200,
        [["".join(words[:6])] for words in create_sentences(KANA)] * 2,
        create_prose("가나다라마바사아자차"),
        create_prose(HAN)[:3],
    ],
    ids=["segmented", "mixed", "item names", "Korean", "a few tokens"],
)
def test_other_text_is_counted(lines):
    assert count_words(lines).counts[1:].sum() == sum(map(len, lines))


def create_tokens(words, word_count, separator, suffix=""):
    """Lines of three distinct tokens, each of `word_count` words."""
    generator = random.Random(1)
    return [
        [separator.join(generator.choices(words.split(), k=word_count)) + suffix for _ in range(3)]
        for _ in range(50)
    ]


ENGLISH = "river city bridge road north south market tower park station"


@pytest.mark.parametrize(
    "words",
    [
        "การ เรียน ภาษา ไทย ไม่ ยาก ถ้า ฝึก",
        "ການ ຮຽນ ພາສາ ລາວ ບໍ່ ຍາກ",
        "ការ រៀន ភាសា ខ្មែរ មិន ពិបាក",
        "မြန်မာ စာ သင် ရတာ မခက် ပါဘူး",
        ENGLISH,
        "река город мост дорога север рынок",
    ],
)
def test_any_script_needs_spaces(words):
    with pytest.raises(W2VError, match="segmenter"):
        count_words(create_tokens(words, 10, ""))
    segmented = [" ".join(line).split() for line in create_tokens(words, 10, " ")]
    assert len(count_words(segmented)) == len(words.split()) + 1


@pytest.mark.parametrize(
    ("words", "word_count", "suffix"),
    [(ENGLISH, 60, ""), (ENGLISH, 7, "."), ("서울 은 한국 의 수도 이다", 15, "")],
)
def test_lists_of_paragraphs_are_refused(words, word_count, suffix):
    records = [{"text": line} for line in create_tokens(words, word_count, " ", suffix)]
    with pytest.raises(W2VError, match="lists hold sentences or paragraphs"):
        count_words(records, CorpusSettings(field="text"))


def test_items_between_commas_are_refused():
    with pytest.raises(W2VError, match="put spaces between the words"):
        count_words(create_tokens("1 22 333 44 5", 8, ","))


@pytest.mark.parametrize(
    "lines",
    [
        create_tokens(ENGLISH, 6, " "),
        create_tokens(ENGLISH.title(), 18, " ", " 250 g"),
        create_tokens(ENGLISH, 20, " ") * 2,
        create_tokens(ENGLISH, 12, "-", "/index.html"),
        create_tokens(ENGLISH, 12, "_"),
        [[hashlib.sha512(bytes(size)).hexdigest()] for size in range(100)],
        create_tokens(ENGLISH, 60, " ")[:1],
    ],
    ids=["names", "titles", "recurring", "URLs", "identifiers", "hashes", "one line"],
)
def test_long_items_are_counted(lines):
    assert count_words(lines).counts[1:].sum() == sum(map(len, lines))
