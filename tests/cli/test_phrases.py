import gzip
import os
import resource

import pytest

TEXT = "".join(f"new york city w{i}\n" for i in range(2000))


@pytest.fixture(autouse=True)
def corpus(tmp_path):
    (tmp_path / "text").write_text(TEXT)


def test_learning_in_passes_and_applying_the_table(w2v):
    learning = ("-train", "text", "-threshold", "2,2", "-save-phrases", "table")
    assert w2v("phrases", *learning, "-output", "-").stdout.startswith(" new_york_city w0\n")
    applying = ("phrases", "-train", "-", "-output", "-", "-read-phrases", "table")
    assert w2v(*applying, input="in new york city").stdout == " in new_york_city\n"
    assert w2v(*applying, "-threshold", "2,9", input="new york city").stdout == " new_york city\n"


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ((), "give -output"),
        (("-output", "x", "-threshold", "high"), "'high' is not numbers"),
        (("-output", "x", "-read-phrases", "table", "-min-count", 2), "finds none"),
    ],
)
def test_wrong_usage(w2v, arguments, cause):
    assert cause in w2v.refuses("phrases", "-train", "text", *arguments, status=2)


@pytest.mark.parametrize(
    ("source", "file_limit", "cause"),
    [
        ("cut.gz", resource.RLIM_INFINITY, "cut.gz: is cut short"),
        ("text", 1000, "-temp-dir"),
        ("text", 40_000, "joined: File too large"),  # room for the ids, and not for the text
    ],
)
def test_a_failure_leaves_the_earlier_output_whole(w2v, tmp_path, source, file_limit, cause):
    (tmp_path / "cut.gz").write_bytes(gzip.compress(TEXT.encode())[:2000])
    (tmp_path / "joined").write_text("earlier")
    message = w2v.refuses(
        *("phrases", "-train", source, "-output", "joined", "-temp-dir", "."),
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (file_limit, file_limit)),
        env={"PYTHONDONTWRITEBYTECODE": "1"},
    )
    assert cause in message
    assert sorted(os.listdir(tmp_path)) == ["cut.gz", "joined", "text"]
    assert (tmp_path / "joined").read_text() == "earlier"
