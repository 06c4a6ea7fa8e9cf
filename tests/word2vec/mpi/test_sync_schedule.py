from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest

from w2v import CorpusSettings, TrainSettings, Word2Vec
from w2v.training.config import resolve_config
from w2v.training.mpi.exchange import count_trainers, plan_rounds
from w2v.word2vec.objective import WordObjective
from w2v.word2vec.plan import MIN_BATCH_SEGMENTS
from w2v.word2vec.training import _create_trainer

ACCESS_RATES = np.append(0.1 / np.arange(1, 5000) ** 1.5, 0)


def count_exchanges(sync_schedule):
    due = [
        sync_schedule.get_due_rows(round_index) for round_index in range(len(sync_schedule.ends))
    ]
    assert max(map(len, due)) == len(due[0])  # which the buffers are sized by
    return np.bincount(np.concatenate(due), minlength=len(ACCESS_RATES))


def test_frequent_rows_travel_more_often_and_merge_with_more_damping():
    sync_schedule = plan_rounds(ACCESS_RATES, 10**7, 5, 4, 0.075)  # with a rate multiplier of 1
    counts = count_exchanges(sync_schedule)
    assert counts[0] == len(sync_schedule.ends)
    assert counts[0] > counts[30] > counts[300] > counts[3000] > counts[-1] == 0
    assert sync_schedule.damping[0] == 1 > sync_schedule.damping[3000] > 0


def test_decay_makes_even_rare_rows_travel():
    plain, decayed = (plan_rounds(ACCESS_RATES, 10**7, 5, 2, 0.05, d) for d in (0, 40))
    assert count_exchanges(plain)[:-1].min() < 5 < 14 < count_exchanges(decayed).min()


def test_a_lone_trainer_sends_nothing_before_the_end():
    assert not count_exchanges(plan_rounds(ACCESS_RATES, 10**7, 5, 1, 0.05)).any()


@pytest.mark.parametrize("length", [1, 999, 10**11])
def test_every_epoch_ends_a_round(length):
    ends = plan_rounds(ACCESS_RATES, length, 3, 8, 0.05).ends
    assert ends[0] > 0
    assert (np.diff(ends) > 0).all()
    assert {length, 2 * length} < set(ends.tolist())
    assert ends[-1] == 3 * length


@pytest.mark.parametrize(
    ("tokens", "unigram_perplexity", "trainers"),
    [(10**9, 3000, 8), (10**7, 3000, 2), (10**9, 300, 1), (5, 3000, 1)],
)
def test_short_runs_and_few_distinct_words_get_fewer_trainers(tokens, unigram_perplexity, trainers):
    assert count_trainers(tokens, unigram_perplexity, 8) == trainers


@pytest.mark.parametrize(
    ("trainer_count", "rate", "options", "expected"),
    [
        (2, 0.05, {}, 1.5),
        (8, 0.01, {}, 1.5),
        (2, 0.06, {}, 1.25),
        (2, 0.2, {}, 1),
        (2, 0.05, {"effective_rate": 0.5}, 1),
        (2, 0.05, {"adagrad": True}, 1),
        (1, 0.05, {}, 1),
    ],
)
def test_only_a_low_sgd_rate_is_multiplied(trainer_count, rate, options, expected):
    sync_schedule = plan_rounds(ACCESS_RATES, 10**7, 5, trainer_count, rate, **options)
    assert sync_schedule.rate_multiplier == pytest.approx(expected)


def test_short_rounds_keep_the_chunks_that_batch_negatives_need():
    communicator = SimpleNamespace(
        allgather=lambda value: [value] * 2,
        bcast=lambda value: value,
        is_root=True,
        rank=0,
        core_count=1,
    )
    config = resolve_config([list("abcd")] * 9000, TrainSettings(size=16), CorpusSettings())
    with config.corpus.encoded:
        model = Word2Vec.create(config)
        model.plan = replace(model.plan, batch_negatives=3, negative_clip=5)
        trainer = _create_trainer(WordObjective(model, config.corpus), config, communicator, False)
    assert trainer._schedule.chunk_tokens == 480
    assert trainer._schedule.segments_per_chunk == MIN_BATCH_SEGMENTS
