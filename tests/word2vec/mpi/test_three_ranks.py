"""The results of scenarios.py on the ranks of one real job."""

import logging
import pickle
import re
from pathlib import Path

import numpy as np
import pytest

from w2v import CorpusSettings, WordVectors, count_words, train_model

RANKS = 3


@pytest.fixture(scope="module")
def ranks(shared_mpi, topics):
    job = shared_mpi.finish(shared_mpi.start(RANKS, Path(__file__).parent / "scenarios.py", topics))
    assert job.returncode == 0, job.stderr
    return [pickle.loads((shared_mpi.directory / f"{r}.pickle").read_bytes()) for r in range(RANKS)]


@pytest.fixture
def results(ranks):
    return ranks[0]


def parse_log_field(log, field):
    return re.findall(rf"{field}=([\d.]+)", log)


@pytest.mark.parametrize(
    "run",
    ["plain", "tree and subwords", "positions", "adagrad", "threads", "Hogwild", "uneven"],
)
def test_all_ranks_end_with_the_same_good_model(ranks, purity, run):
    assert len({results[run]["digest"] for results in ranks}) == 1
    assert purity(WordVectors(ranks[0][run]["words"], ranks[0][run]["vectors"])) > 0.95
    assert " ranks: more" not in ranks[0][run]["log"]


@pytest.mark.parametrize("run", ["plain", "uneven"])
def test_rate_and_words_are_those_of_one_process(results, topics, caplog, run):
    with caplog.at_level(logging.INFO, "w2v"):
        train_model(topics, size=16, iter=3)
    assert parse_log_field(results[run]["log"], "alpha") == parse_log_field(caplog.text, "alpha")
    words, expected = (
        np.array(parse_log_field(x, "trained"), int) for x in (results[run]["log"], caplog.text)
    )
    assert words == pytest.approx(expected, rel=0.02)


def test_timing_does_not_change_the_result(results):
    assert results["slow rank"]["digest"] == results["plain"]["digest"]
    assert results["threads again"]["digest"] == results["threads"]["digest"]


def test_only_rank_0_logs_and_watches(ranks):
    assert [bool(results["plain"]["log"]) for results in ranks] == [True, False, False]
    assert [results["log level"] for results in ranks] == [logging.INFO] * RANKS
    assert [len(results["seen"]) for results in ranks] == [2, 0, 0]
    assert np.array_equal(ranks[0]["seen"][-1], ranks[1]["watched"]["vectors"])


def test_rank_0_stops_all_ranks_early(ranks):
    losses, vectors = zip(*(results["stopped"] for results in ranks), strict=True)
    assert len(losses[0]) == 2
    assert all(result == losses[0] for result in losses)
    assert all(np.array_equal(result, vectors[0]) for result in vectors)


def test_the_accumulators_of_ranks_add_up(results, topics):
    single_process = train_model(topics, optimizer="adagrad", size=16, iter=1, alpha=1e-6)
    expected = single_process.weights.matrix[:, 16:].sum()
    assert results["adagrad at rest"]["sums"] == pytest.approx(expected, rel=0.03)


def test_the_calling_scripts_messages_are_left_alone(ranks):
    assert [results["own message"] for results in ranks] == ["mine"] * RANKS


def test_a_script_can_train_again_after_a_run_has_diverged(ranks):
    assert all("diverged" in results["diverging"] for results in ranks)
    assert ranks[0]["slow rank"]["digest"] == ranks[0]["plain"]["digest"]


def test_ranks_without_text_take_part(ranks):
    assert {results["one line"]["digest"] for results in ranks} == {ranks[0]["one line"]["digest"]}
    assert parse_log_field(ranks[0]["one line"]["log"], "trained") == ["4"] * 3


def test_a_given_vocabulary_holds(results):
    assert results["given words"]["words"] == ["</s>", "t1w1", "t1w2"]


def test_frozen_words_stay_and_new_ones_are_learned(results):
    old, new = (
        WordVectors(results[r]["words"], results[r]["vectors"]) for r in ("plain", "frozen")
    )
    assert all(np.array_equal(new[word], old[word]) for word in old)
    assert new.nearest("novel", top=1)[0].word.startswith("t3w")


def test_rank_0_hands_a_checkpoint_to_all(ranks):
    assert "nothing is trained again" in ranks[0]["saved again"]["log"]
    assert {results["saved again"]["digest"] for results in ranks} == {ranks[0]["saved"]["digest"]}


def test_the_vocabulary_is_that_of_one_process(ranks, topics, shared_mpi):
    odd = shared_mpi.directory / "odd.txt"
    expected = [
        count_words(topics, min_count=5, max_vocab=700),
        count_words(odd),
        count_words(odd, CorpusSettings(normalize=True), min_count=2),
    ]
    assert all(results["vocabularies"][:3] == expected for results in ranks)


def test_a_corpus_that_cannot_be_used_is_refused(results):
    rare, blank, piped, sentences = results["vocabularies"][3:]
    assert "no word reaches `min_count=99`: the highest count is 14" in rare
    assert blank == "blank.txt: holds no words"
    assert piped.startswith("standard input: `distributed=True` reads files")
    assert "reads files, not sentences" in sentences


def test_waiting_does_not_spin(ranks):
    assert all(results["seconds of waiting"] < 0.1 for results in ranks)  # of half a second


def test_phrases_are_those_of_one_process(ranks, shared_mpi):
    single_process = train_model(
        shared_mpi.directory / "names.txt", phrases=(20, 10), size=2, iter=1
    )
    assert "hong_kong_bay" in single_process.vocabulary.words
    for results in ranks:
        assert results["phrase table"] == single_process.phrases.table
        assert (
            results["phrases"]["words"]
            == results["old phrases"]["words"]
            == single_process.vocabulary.words
        )


def test_all_ranks_refuse_unsegmented_text(ranks):
    assert all("run a word segmenter" in results["unsegmented"] for results in ranks)
