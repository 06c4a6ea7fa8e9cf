import gzip
import json
import os
import pty
import select

import numpy as np
import pytest

from w2v.storage.container import pack_words, save_model

VECTORS = "6 3\nman 1 0 0\nwoman 0 1 0\nking 1 0 1\nqueen 0 1 1\n사과 -1 -1 -3\ncut\udcd0 0 0 0\n"


@pytest.fixture(autouse=True)
def vector_file(tmp_path):
    (tmp_path / "v").write_bytes(VECTORS.encode(errors="surrogateescape"))


def read_until(descriptor, ending):
    output = b""
    while ending not in output:
        assert select.select([descriptor], [], [], 60)[0], output
        chunk = os.read(descriptor, 4096)
        assert chunk, output
        output += chunk
    return output


def test_piped_queries_continue_after_an_unknown_word(w2v):
    result = w2v.run("distance", "v", "-top", 1, input="\ufeffman\r\n\r\nkign\rwoman \tqueen")
    assert result.stdout == "man\tking\t0.707107\nwoman queen\tking\t0.270598\n"
    assert (result.returncode, result.stderr) == (
        1,
        "w2v: unknown word: kign (did you mean king?)\n",
    )


def test_a_program_that_waits_gets_each_answer(w2v):
    with w2v.start("distance", "v", "-top", 1, "-format", "json", bufsize=0) as process:
        for word, expected, unknown in [("man", ["king"], []), ("pear", [], ["pear"])]:
            process.stdin.write(f"{word}\n".encode())
            answer = json.loads(read_until(process.stdout.fileno(), b"\n"))
            assert [match["word"] for match in answer["results"]] == expected
            assert (answer["query"], answer["unknown"]) == ([word], unknown)


def test_the_classic_format_is_kept_to_the_byte(w2v):
    prompt = "Enter word or sentence (EXIT to break): "
    result = w2v.run("distance", "v", "-top", 1, "-format", "classic", input="man\nx\nEXIT\nman\n")
    assert result.stdout == (
        f"{prompt}\nWord: man  Position in vocabulary: 0\n"
        f"\n{' ' * 46}Word       Cosine distance\n{'-' * 72}\n{'king':>50}\t\t0.707107\n"
        f"{prompt}\nWord: x  Position in vocabulary: -1\nOut of dictionary word!\n{prompt}"
    )


def test_a_terminal_gets_a_prompt_with_history(w2v):
    pytest.importorskip("readline")
    controller, terminal = pty.openpty()
    with w2v.start(
        "analogy", "v", stdin=terminal, stdout=terminal, env={"TERM": "xterm"}
    ) as process:
        try:
            read_until(controller, b"Enter three words (EXIT to break): ")
            for keys in (b"man king woman\n", b"\x1b[A\n"):
                os.write(controller, keys)
                assert b"queen\t\t" in read_until(controller, b"break): ")
            os.write(controller, b"EXIT\n")
            assert process.wait(60) == 0
        finally:
            process.kill()
            os.close(controller)
            os.close(terminal)


def test_flags_narrow_the_answer(w2v, tmp_path):
    (tmp_path / "list").write_text("사과\npear\nqueen\n")
    flags = ["-minus", "man", "-candidates", "list", "-min-similarity", 0]
    result = w2v("distance", "v", "king woman", *flags)
    assert [line.split("\t")[:2] for line in result.stdout.splitlines()] == [
        ["king woman", "queen"]
    ]
    assert "1 of 3 words have no vector" in result.stderr


def test_a_line_that_is_no_analogy_is_reported(w2v):
    result = w2v.run(
        "analogy", "v", "-top", 1, "-method", "mul", input="man king\nman king woman\n"
    )
    assert result.stdout == "man king woman\tqueen\t1.277775\n"
    assert (result.returncode, "got 2 words" in result.stderr) == (1, True)


def test_words_pass_unchanged_in_the_c_locale(w2v):
    locale = {"LC_ALL": "C", "PYTHONUTF8": "0", "PYTHONCOERCECLOCALE": "0"}
    result = w2v("distance", "v", "사과", "-top", 1, env=locale)
    assert result.stdout == "사과\tcut\udcd0\t0.000000\n"


def test_a_closed_pipe_ends_quietly(w2v):
    with w2v.start("distance", "v") as process:
        process.stdout.close()
        assert process.communicate(b"man\n" * 100)[1] == b""


def test_similarity_of_arguments_and_of_piped_pairs(w2v):
    assert w2v("similarity", "-", "king", "queen", input=VECTORS).stdout == "0.500000\n"
    assert w2v("similarity", "v", input="man woman\n").stdout == "man\twoman\t0.000000\n"


def test_odd_one_out(w2v):
    assert w2v("odd-one-out", "v", "man", "사과", "king").stdout == "사과\n"


def test_lengths(w2v):
    assert w2v("lengths", "v", "-top", 1, "-limit", 5).stdout == (
        "shortest\tman\t1\nlongest\t사과\t3.31662\n"
    )


def test_a_model_may_come_through_a_pipe(w2v, tmp_path):
    tensors = {"words": pack_words(["a", "b"]), "vectors": np.float32([[3, 4], [0, 1]])}
    save_model(tmp_path / "model", "word model", {"size": 2}, tensors)
    result = w2v("similarity", "-", "a", "b", input=(tmp_path / "model").read_bytes())
    assert result.stdout == b"0.800000\n"


@pytest.mark.parametrize(
    ("arguments", "status", "message"),
    [
        ("analogy missing man king", 2, "got 2 words"),
        ("distance -", 2, "standard input holds the vectors"),
        ("distance v man -minus pear", 1, "unknown word: pear"),
        ("odd-one-out v man king pear", 1, "unknown word: pear"),
        ("convert v out man pear", 1, "unknown word: pear"),
        ("convert v v", 1, "is also an input"),
        ("convert v out -binary 1 -header 0", 2, "needs its header"),
    ],
)
def test_bad_requests_get_one_line(w2v, tmp_path, arguments, status, message):
    assert message in w2v.refuses(*arguments.split(), status=status)
    assert not (tmp_path / "out").exists()


def test_convert_goes_to_binary_and_back(w2v):
    binary = w2v("convert", "v", "-", "-binary", 1, input=b"").stdout
    text = w2v("convert", "-", "-", "-header", 0, input=binary).stdout
    assert text.decode(errors="surrogateescape") == VECTORS.removeprefix("6 3\n")


def test_convert_centres_all_rows_and_then_selects(w2v, tmp_path):
    (tmp_path / "list").write_text("man\npear\n")
    w2v("convert", "v", "out.npy", "queen", "-words", "list", "-remove-directions", 0, "-limit", 4)
    assert np.load(tmp_path / "out.npy").tolist() == [[-0.5, 0.5, 0.5], [0.5, -0.5, -0.5]]
    assert (tmp_path / "out.words.txt").read_text() == "queen\nman\n"


def test_a_compressed_npy_is_not_written_as_text(w2v, tmp_path):
    w2v("convert", "v", "out.npy.gz", "queen")
    with gzip.open(tmp_path / "out.npy.gz") as file:
        assert np.load(file).shape == (1, 3)
    assert (tmp_path / "out.words.txt").read_text() == "queen\n"


@pytest.mark.parametrize(
    ("typed", "expected"),
    [
        ("w2v odd", "plain,odd-one-out"),
        ("w2v distance v -min-", "plain,-min-similarity"),
        ("w2v distance v -format j", "plain,json"),
        ("w2v convert v ou", "file,ou"),
    ],
)
def test_the_shell_completes_commands_flags_values_and_files(w2v, typed, expected):
    request = {"COMP_WORDS": typed, "COMP_CWORD": str(typed.count(" "))}
    assert w2v(env={"_W2V_COMPLETE": "bash_complete", **request}).stdout == expected + "\n"
