"""The plan of a CBOW or skip-gram run: every parameter that is derived from settings and corpus.

docs/training.md lists the rules for users.
"""

import math
from collections.abc import Mapping
from dataclasses import dataclass, replace
from itertools import pairwise
from typing import Any, Literal, Self, override

import numpy as np
from numpy.typing import NDArray

from w2v.corpus import Vocabulary
from w2v.training.corpus import TrainingCorpus, compute_frequencies, compute_perplexity
from w2v.training.schedule import SEGMENT_TOKENS, Plan, Schedule, plan_schedule
from w2v.training.weights import LINE_FLOATS, compute_row_stride
from w2v.word2vec.huffman import HuffmanTree
from w2v.word2vec.settings import CBOW_RATE, SHORT_RUN_RATE, TrainSettings
from w2v.word2vec.subwords import SubwordIds

# "word" predicts one word at a time (windows.pyx), and "blocks" four at once (blocks.pyx).
Step = Literal["word", "blocks"]
STEP_NAMES = frozendict(word="one word at a time", blocks="in blocks of 4 words")
LossName = Literal["negative sampling", "hierarchical softmax", "full softmax"]

# With few distinct tokens, concurrent updates often hit the same rows, and the approximations lose
# accuracy. Their strength rises from 0 to 1 between these unigram perplexities.
LOW_PERPLEXITY, TEXT_PERPLEXITY = 300, 2000
# Skip-gram's blocks sample pairs and negatives at level 0 (coarse), 1 (fine) or 2 (full), and each
# triple below has a value per level. Coarse sampling helps a short run, but its noise harms a long
# one. A run's length is tokens * epochs * rate / sqrt(size), since few dimensions saturate sooner.
RUN_LENGTHS = 130e3, 250e3, 500e3
# Coarse sampling also costs items and graph nodes a point. They are detected by their even counts:
# perplexity / vocabulary size is under 0.2 for text, which follows Zipf's law.
TEXT_EVENNESS, ITEM_EVENNESS = 0.2, 0.4

# `init_range` is this scale over `size`. Text gains from a wide range. With few distinct tokens the
# initial values persist as noise, so the scale falls to 1.
TEXT_INIT_SCALE, ITEM_INIT_SCALE = 16, 5

# The words of a block do not see each other's updates, which on text is safe up to this rate.
MAX_BLOCK_RATE = 0.1
# Without blocks, skip-gram scores this many context words against the outputs at once.
TILE_INPUTS = 4

# A negative is reused while its row is in the CPU cache. More reuse is faster, but gives a rare
# word's row correlated steps. That harms most at the high rates of position weights.
CBOW_REUSE, REUSE_WITH_POSITION_WEIGHTS = 32, 4
SKIP_GRAM_REUSE = 32, 8, 4
# A small corpus draws few negatives, so the reuse is at most tokens / TOKENS_PER_REUSE.
TOKENS_PER_REUSE = 400_000
# The pool of negatives serves this many predictions without a repeat, if it fits in POOL_BYTES.
# A pool of 12 predictions is 4% faster for CBOW, and costs over half a point on analogies.
POOL_PREDICTIONS, MIN_POOL_PREDICTIONS, POOL_BYTES = 40, 8, 192 << 10

# CBOW on text multiplies `ns_exponent` by this, from the second of these corpus sizes on. Rare
# negatives then weigh more, which adds a point on analogies at 17 million words and 3 at 50.
EXPONENT_SCALE, EXPONENT_SCALE_TOKENS = 2 / 3, (1e6, 4e6)
# From the first of those sizes on, the other targets of a tile are among a prediction's negatives.
# With those from the pool, they number a fraction of `negative` that falls with the corpus's size,
# and rises with the root of a high rate.
BATCH_NEGATIVES, BATCH_FRACTIONS, BATCH_FRACTION_TOKENS = 3, (1, 0.6), (8e6, 12e6)
# Targets are seldom rare words, so below this perplexity that size is scaled down in proportion.
BATCH_PERPLEXITY = 4500
# Such a CBOW underfits in a short run. Without `alpha`, its rate falls from SHORT_RUN_RATE to the
# classic one between these token counts of the whole run. That adds 4 points at 48 million.
SHORT_RUN_TOKENS = 55e6, 75e6
# A chunk needs this many segments. Otherwise a negative often lies in the paragraph of its context,
# which costs up to 6 points. A segment's ends cut windows, so it spans at least this many radii.
MIN_BATCH_SEGMENTS, MIN_SEGMENT_RADII = 8, 12
# The importance weights vary too much outside these exponents, and are clipped at BATCH_CLIP.
BATCH_EXPONENTS, BATCH_CLIP = (0.25, 1), 5

# Skip-gram's blocks draw MIN_NEGATIVE_FRACTION + NEGATIVE_FRACTION_PER_RATE * rate of the classic
# number of negatives, with weights that compensate, since a high rate magnifies sampling noise.
# Without their control variate, twice as many are needed for the same accuracy.
MIN_NEGATIVE_FRACTION, NEGATIVE_FRACTION_PER_RATE = (0.05, 0.2, 0.5), (4, 0, 0)
# A negative's weighted error is clipped where its product with the starting rate reaches
# MAX_NEGATIVE_STEP, but not below MIN_NEGATIVE_CLIP, which subwords and `topic_weight` always take.
MAX_NEGATIVE_STEP, MIN_NEGATIVE_CLIP = 0.1, 1.5
# Fewer negatives would save little time, and lose much accuracy at a low `window` or `negative`.
# This is divided by the fraction of inputs to this power, since there are then fewer blocks.
MIN_BLOCK_NEGATIVES, BLOCK_NEGATIVES_EXPONENT = 5, 0.7
# On text, this fraction of the tokens are skip-gram's inputs, from the second of these corpus sizes
# on. The others are frequent words, and remain neighbours, so no pair's optimal logit changes.
INPUT_FRACTION, INPUT_FRACTION_TOKENS = (0.52, 0.56, 0.6), (4e6, 16e6)
# It returns to 1 between these perplexities: a low `sample` has already removed the frequent words,
# and subsampling further would cost up to 8 points.
INPUT_FRACTION_PERPLEXITIES = 5500, 18_000
# A neighbour whose pair weights sum to at least this is always scored, and others are sampled.
FULL_PAIR_WEIGHT = 2.4, 0.5, 0.5

# The tree's top levels encode little but word frequency. Subsampling all but FULL_LEVELS of a mean
# path saves most of the work, and adds 4 points on analogies. Skip-gram, whose rate is lower,
# subsamples a fraction of those levels, and none on items.
FULL_LEVELS, SKIP_GRAM_LEVEL_FRACTION = 2.5, 0.6
# An epoch's loss is estimated from the complete paths, so a short epoch subsamples less.
MIN_COMPLETE_PATHS = 10_000

# With subwords, a word of N uses syncs with its n-grams in one of SYNC_PERIOD_FACTOR * sqrt(N)
# chunks that have it. A sync removes overlap, which divides the n-gram collision rate.
SYNC_PERIOD_FACTOR, MAX_SYNC_PERIOD, COLLISION_DIVISOR = 0.15, 16, 32
# A word's vector is the mean of many random rows, so `init_range` is multiplied by this.
SUBWORD_INIT_SCALE = 3
# A common n-gram sums the noise of thousands of words. So with subwords negatives are reused less,
# and skip-gram's blocks use one sampling level for any run length.
CBOW_SUBWORD_REUSE, SKIP_GRAM_SUBWORD_REUSE = 8, 4
# They lose a point on analogies with fewer negatives and the control variate.
SUBWORD_SAMPLING_LEVEL, SUBWORD_NEGATIVE_FRACTION = 2, 0.7

# The skip-gram of `topic_weight` is auxiliary, so its fraction of negatives ignores the rate.
TOPIC_NEGATIVE_FRACTION = 0.1

# For merge damping: this many skip-gram pairs move a row as far as one CBOW prediction. The tree's
# decisions have probabilities nearer 0.5 than negatives have, so its rows converge faster.
SKIP_GRAM_PAIRS_PER_ACCESS, TREE_RATE_MULTIPLIER = 5, 10

# Position weights are in every step, and train at this fraction of the rate. They take plain steps
# under Adagrad too, whose rate is five times as high.
POSITION_RATE, ADAGRAD_POSITION_RATE = 0.1, 0.02
# In blocks they are updated in 1 of this many blocks, at that multiple of the rate.
POSITION_INTERVAL = 4
# Decaying a row costs as much as a step, so a smaller decay is rounded up to this at random.
MIN_DECAY = 0.02
# A smaller corpus gets less weight decay, which would otherwise outweigh its gradients.
TOKENS_FOR_FULL_DECAY = 16e6


@dataclass(frozen=True)
class CorpusStatistics:
    """The corpus statistics that `make_plan` reads."""

    epoch_tokens: int  # that this process reads, rare words and line ends included
    tokens: int  # of the vocabulary's words, in the whole text
    line_length: float
    perplexity: float  # of the unigram distribution after subsampling
    words: int  # in the vocabulary
    # `tokens` and `perplexity` from the vocabulary's counts, which include any earlier text.
    vocabulary_tokens: int
    vocabulary_perplexity: float
    evenness: float = 0  # the perplexity before subsampling, for each word of the text
    tree_depth: float = 0  # the mean over the text
    ngram_collision_rate: float = 0


def measure_corpus(
    corpus: TrainingCorpus,
    vocabulary: Vocabulary,
    sample: float,
    tree: HuffmanTree | None = None,
    subword_ids: SubwordIds | None = None,
) -> CorpusStatistics:
    counts = corpus.sampling_counts
    frequencies = compute_frequencies(counts, sample)
    return CorpusStatistics(
        epoch_tokens=max(corpus.encoded.length, 1),
        tokens=int(counts.sum()),
        line_length=float(counts.sum() / max(counts[0], 1)),
        perplexity=compute_perplexity(counts, sample),
        evenness=compute_perplexity(counts, 0) / max(int(np.count_nonzero(counts[1:])), 1),
        words=len(counts),
        vocabulary_tokens=int(vocabulary.counts.sum()),
        vocabulary_perplexity=compute_perplexity(vocabulary.counts, sample),
        tree_depth=compute_tree_depth(tree, frequencies),
        ngram_collision_rate=subword_ids.estimate_collision_rate(frequencies) if subword_ids else 0,
    )


def compute_tree_depth(tree: HuffmanTree | None, frequencies: NDArray[np.float64]) -> float:
    """The mean length of a word's path."""
    return float(np.average(np.diff(tree.starts)[1:], weights=frequencies[1:])) if tree else 0


@dataclass(frozen=True)
class TrainingPlan(Plan):
    algorithm: str
    losses: tuple[LossName, ...]
    step: Step
    step_reason: str
    highest_block_rate: float  # above this rate, the "word" step replaces blocks
    init_range: float
    tile_inputs: int
    negatives: int  # for each prediction; 0 without negative sampling
    fresh_negatives: bool  # each prediction draws its own; the next two fields are then unused
    negative_reuse: int
    negative_pool: int
    # If above 0, a prediction's negatives are this many other targets and `pooled_negatives` draws.
    batch_negatives: int
    pooled_negatives: int
    exponent_scale: float  # multiplies `ns_exponent`
    negative_clip: float | None  # for weighted negatives
    # In skip-gram's blocks alone. None elsewhere.
    least_negative_share: float | None
    negative_share_per_rate: float | None
    fewest_block_negatives: int | None
    full_pair_weight: float | None
    input_fraction: float  # of the tokens that `sample` retains; below 1 only in skip-gram's blocks
    control_variate: bool  # for the negatives of skip-gram's blocks
    logit_offset: float  # negative sampling's logit is input · output - logit_offset
    # With subwords, a word with N uses syncs with its n-grams in one of factor * sqrt(N) chunks.
    sync_period_factor: float
    longest_sync_period: float
    subsampled_levels: int  # at the top of the tree
    position_rate: float  # as a fraction of the rate; 0 without position weights
    position_interval: int  # they are updated in 1 of this many blocks
    decay: float  # an epoch shrinks the rows by exp(-decay * rate)
    least_decay: float  # a smaller decay is rounded to this or to 0 at random
    topics: TrainingPlan | None  # the skip-gram of `topic_weight`, on the same schedule

    @property
    def starts_in_blocks(self) -> bool:
        return self.step == "blocks" and self.rate <= self.highest_block_rate

    @property
    def step_scale(self) -> float:
        """Multiplies the rate in skip-gram's blocks, to make up for part of the omitted inputs."""
        return 1 / math.sqrt(self.input_fraction)

    @override
    def to_dict(self) -> dict[str, Any]:
        topics = self.topics and {
            name: value for name, value in self.topics.to_dict().items() if name in vars(self)
        }
        return super().to_dict() | {"losses": list(self.losses), "topics": topics}

    @override
    def restore(self, record: Mapping[str, Any]) -> Self:
        topics = self.topics and self.topics.restore(record.get("topics") or {})
        losses = tuple(record.get("losses", self.losses))
        return super().restore({**record, "losses": losses, "topics": topics})

    def __str__(self) -> str:
        parts = [f"{self.algorithm} {self.model} with {' and '.join(self.losses)}"]
        parts.append(STEP_NAMES[self.step])
        if self.step == "blocks" and not self.starts_in_blocks:
            parts[1] += f" once the rate is below {self.highest_block_rate:.2g}"
        if self.step_reason:
            parts[1] += f", since {self.step_reason}"
        if self.negatives:
            reuse = "fresh" if self.fresh_negatives else f"each draw used {self.negative_reuse}x"
            parts.append(f"{self.negatives} negatives, {reuse}")
        if self.batch_negatives:
            parts[-1] = (
                f"{self.negatives} negatives, estimated from {self.batch_negatives} other targets"
                f" and {self.pooled_negatives} draws"
            )
        if self.exponent_scale != 1:
            parts[-1] += f", at {self.exponent_scale:.2g} times the exponent"
        if self.negative_clip:
            parts[-1] += f", shared by a block, each clipped at {self.negative_clip:.2g} steps"
        if self.input_fraction < 1:
            parts.append(f"{self.input_fraction:.0%} of the words as inputs")
        if self.subsampled_levels:
            parts.append(f"the tree's top {self.subsampled_levels} levels subsampled")
        if self.longest_sync_period >= 2:
            period = int(self.longest_sync_period)
            parts.append(f"frequent words sync with their n-grams in 1 of up to {period} chunks")
        if self.logit_offset:
            parts.append(f"logit offset {self.logit_offset:.2f}")
        if self.decay:
            parts.append(f"decay {self.decay:.3g}")
        parts.append(f"rate {self.rate:.3g}")
        if self.topics:
            parts.append(f"a skip-gram for topics at rate {self.topics.rate:.3g}")
        parts += [f"start ±{self.init_range:.2g}", str(self.schedule)]
        return "; ".join(parts)


def make_plan(settings: TrainSettings, corpus: CorpusStatistics, cores: int) -> TrainingPlan:
    settings = replace(settings, alpha=_compute_rate(settings, corpus))
    is_classic, has_subwords = settings.algorithm == "classic", settings.trains_subwords
    text_score = compute_text_score(corpus.perplexity)
    shortcut_strength = 0 if is_classic else text_score  # from 0 to 1
    sampling_level = _compute_sampling_level(settings, corpus)
    negatives = 0 if settings.softmax else max(settings.negative, 0)
    losses = _select_losses(settings, negatives)
    step, step_reason = _select_step(settings, corpus, losses)
    subsamples_negatives = step == "blocks" and not settings.cbow
    reuse = compute_reuse(corpus, _compute_max_reuse(settings, sampling_level), shortcut_strength)
    if subsamples_negatives:  # at a lower reuse, most draws would never be selected
        fraction = _interpolate(max(sampling_level, 1), MIN_NEGATIVE_FRACTION)
        reuse = max(reuse, round(TILE_INPUTS / (fraction * (settings.window + 1))))
    clip = max(0 if has_subwords else MAX_NEGATIVE_STEP / settings.rate, MIN_NEGATIVE_CLIP)
    is_plain_skip_gram = subsamples_negatives and not has_subwords
    input_fraction = _compute_input_fraction(corpus, sampling_level) if is_plain_skip_gram else 1
    min_negatives = MIN_BLOCK_NEGATIVES / math.pow(input_fraction, BLOCK_NEGATIVES_EXPONENT)
    deferral = shortcut_strength if has_subwords and step == "blocks" else 0

    def interpolate_if_subsampled(values: tuple[float, ...]) -> float | None:
        return _interpolate(sampling_level, values) if subsamples_negatives else None

    init_range = compute_init_range(settings.size, corpus, has_subwords)
    if is_classic:
        init_range = 0.5 / settings.size
    schedule = _plan_schedule(settings, corpus, negatives, deferral, cores)
    has_batch = bool(negatives) and step == "blocks" and _suits_batch_negatives(settings, corpus)
    if has_batch := has_batch and schedule.chunk_tokens >= compute_min_batch_chunk(settings):
        schedule = schedule.split_segments(MIN_BATCH_SEGMENTS)
    position_rate = ADAGRAD_POSITION_RATE if settings.adagrad else POSITION_RATE
    return TrainingPlan(
        algorithm=settings.algorithm,
        model="CBOW" if settings.cbow else "skip-gram",
        losses=losses,
        step=step,
        step_reason=step_reason,
        rate=settings.rate,
        highest_block_rate=MAX_BLOCK_RATE * text_score,
        init_range=settings.init_range or init_range,
        tile_inputs=round(TILE_INPUTS**shortcut_strength),
        negatives=negatives,
        fresh_negatives=is_classic,
        negative_reuse=reuse,
        negative_pool=compute_pool_size(settings.size, negatives, settings.adagrad),
        batch_negatives=BATCH_NEGATIVES if has_batch else 0,
        pooled_negatives=_count_pooled_negatives(settings, corpus) if has_batch else 0,
        exponent_scale=_compute_exponent_scale(settings, corpus) if negatives else 1,
        least_negative_share=interpolate_if_subsampled(
            (SUBWORD_NEGATIVE_FRACTION,) if has_subwords else MIN_NEGATIVE_FRACTION
        ),
        negative_share_per_rate=interpolate_if_subsampled(NEGATIVE_FRACTION_PER_RATE),
        negative_clip=BATCH_CLIP if has_batch else interpolate_if_subsampled((clip,)),
        fewest_block_negatives=round(min_negatives) if subsamples_negatives else None,
        full_pair_weight=interpolate_if_subsampled(FULL_PAIR_WEIGHT),
        input_fraction=input_fraction,
        control_variate=is_plain_skip_gram,
        logit_offset=compute_logit_offset(settings),
        sync_period_factor=SYNC_PERIOD_FACTOR,
        longest_sync_period=MAX_SYNC_PERIOD**deferral,
        subsampled_levels=round(shortcut_strength * _count_subsampled_levels(settings, corpus)),
        position_rate=position_rate if settings.position_weights else 0,
        position_interval=round(POSITION_INTERVAL**shortcut_strength),
        decay=settings.decay * math.sqrt(min(1, corpus.vocabulary_tokens / TOKENS_FOR_FULL_DECAY)),
        least_decay=MIN_DECAY * shortcut_strength,
        schedule=schedule,
        topics=_make_topic_plan(settings, corpus, cores) if settings.topic_weight else None,
    )


def compute_logit_offset(settings: TrainSettings) -> float:
    """Without an offset, skip-gram's rows must first learn a common direction that encodes the low
    prior of a pair. CBOW gains nothing from it.
    """
    is_plain = settings.softmax or settings.algorithm == "classic" or settings.cbow
    return 0 if is_plain or settings.negative <= 0 else math.log(settings.negative) + 1


def _is_plain_cbow(settings: TrainSettings) -> bool:
    return settings.cbow and settings.algorithm != "classic" and not settings.trains_subwords


def _compute_rate(settings: TrainSettings, corpus: CorpusStatistics) -> float:
    variants = settings.hs, settings.softmax, settings.adagrad, settings.position_weights
    if settings.alpha or any(variants):
        return settings.rate
    run_score = _interpolate_logarithmically(corpus.tokens * settings.iter, *SHORT_RUN_TOKENS)
    raised = replace(settings, alpha=round(_interpolate(run_score, (SHORT_RUN_RATE, CBOW_RATE)), 3))
    whole_corpus = replace(corpus, epoch_tokens=corpus.tokens)  # so that all ranks agree
    return raised.rate if _suits_batch_negatives(raised, whole_corpus) else settings.rate


def _compute_input_fraction(corpus: CorpusStatistics, sampling_level: float) -> float:
    strength = _interpolate_logarithmically(corpus.tokens, *INPUT_FRACTION_TOKENS)
    strength *= compute_text_score(corpus.perplexity) * (1 - _compute_item_score(corpus.evenness))
    strength *= 1 - _interpolate_logarithmically(corpus.perplexity, *INPUT_FRACTION_PERPLEXITIES)
    return math.pow(_interpolate(sampling_level, INPUT_FRACTION), strength)


def _compute_exponent_scale(settings: TrainSettings, corpus: CorpusStatistics) -> float:
    strength = _interpolate_logarithmically(corpus.vocabulary_tokens, *EXPONENT_SCALE_TOKENS)
    strength *= compute_text_score(corpus.vocabulary_perplexity)
    strength *= 1 - _compute_item_score(corpus.evenness)
    return 1 + strength * (EXPONENT_SCALE - 1) if _is_plain_cbow(settings) else 1


def _suits_batch_negatives(settings: TrainSettings, corpus: CorpusStatistics) -> bool:
    return (
        _is_plain_cbow(settings)
        and settings.rate <= MAX_BLOCK_RATE * compute_text_score(corpus.perplexity)
        and corpus.evenness <= TEXT_EVENNESS
        and corpus.epoch_tokens >= EXPONENT_SCALE_TOKENS[0]
        and BATCH_EXPONENTS[0] <= settings.ns_exponent <= BATCH_EXPONENTS[1]
    )


def compute_min_batch_chunk(settings: TrainSettings) -> int:
    """The fewest tokens in a chunk whose targets are each other's negatives."""
    return MIN_BATCH_SEGMENTS * MIN_SEGMENT_RADII * settings.window


def _count_pooled_negatives(settings: TrainSettings, corpus: CorpusStatistics) -> int:
    """An even number, since the kernel scores outputs two at a time."""
    size = corpus.tokens * min(corpus.perplexity / BATCH_PERPLEXITY, 1)
    size_score = _interpolate_logarithmically(size, *BATCH_FRACTION_TOKENS)
    fraction = _interpolate(size_score, BATCH_FRACTIONS)
    fraction = max(fraction, BATCH_FRACTIONS[1] * math.sqrt(settings.rate / CBOW_RATE))
    count = settings.negative * fraction - BATCH_NEGATIVES
    return 2 * max(math.ceil(round(count) / 2), 0)


def _make_topic_plan(settings: TrainSettings, corpus: CorpusStatistics, cores: int) -> TrainingPlan:
    plan = make_plan(replace(settings.create_topic_settings(), iter=1), corpus, cores)
    if plan.least_negative_share is None:
        return plan
    fraction = max(plan.least_negative_share, TOPIC_NEGATIVE_FRACTION)
    plan = replace(plan, least_negative_share=fraction, negative_share_per_rate=0)
    return replace(plan, negative_clip=MIN_NEGATIVE_CLIP)


def _compute_max_reuse(settings: TrainSettings, sampling_level: float) -> float:
    if settings.position_weights:
        return REUSE_WITH_POSITION_WEIGHTS
    if settings.trains_subwords:
        return CBOW_SUBWORD_REUSE if settings.cbow else SKIP_GRAM_SUBWORD_REUSE
    return CBOW_REUSE if settings.cbow else _interpolate(sampling_level, SKIP_GRAM_REUSE)


def compute_reuse(corpus: CorpusStatistics, max_reuse: float, shortcut_strength: float) -> int:
    reuse = min(max(corpus.tokens // TOKENS_PER_REUSE, 1), max_reuse)
    return round(math.pow(reuse, shortcut_strength))


def compute_pool_size(size: int, negatives: int, adagrad: bool = False) -> int:
    capacity = POOL_BYTES // (4 * compute_row_stride(size, LINE_FLOATS if adagrad else 0))
    return max(min(POOL_PREDICTIONS * negatives, capacity), MIN_POOL_PREDICTIONS * negatives)


def _count_subsampled_levels(settings: TrainSettings, corpus: CorpusStatistics) -> float:
    item_score = _compute_item_score(corpus.evenness)
    fraction = 1 if settings.cbow else SKIP_GRAM_LEVEL_FRACTION * (1 - item_score)
    max_levels = 2 * math.log2(corpus.epoch_tokens / MIN_COMPLETE_PATHS)
    return max(min(fraction * (corpus.tree_depth - FULL_LEVELS), max_levels), 0)


def _compute_sampling_level(settings: TrainSettings, corpus: CorpusStatistics) -> float:
    """The sampling level of skip-gram's blocks, from 0 (coarse) to 2 (full)."""
    if settings.trains_subwords:
        return SUBWORD_SAMPLING_LEVEL
    length = corpus.tokens * settings.iter * settings.rate / math.sqrt(settings.size)
    level = sum(_interpolate_logarithmically(length, *bounds) for bounds in pairwise(RUN_LENGTHS))
    text_score = compute_text_score(corpus.perplexity)
    return max(level, _compute_item_score(corpus.evenness), 1 - text_score)


def _interpolate_logarithmically(value: float, start: float, end: float) -> float:
    """0 up to `start`, 1 from `end` on, and linear in log(`value`) between them."""
    return math.log(min(max(value, start), end) / start) / math.log(end / start)


def _interpolate(sampling_level: float, values: tuple[float, ...]) -> float:
    return float(np.interp(sampling_level, range(len(values)), values))


def compute_text_score(perplexity: float) -> float:
    return _interpolate_logarithmically(perplexity, LOW_PERPLEXITY, TEXT_PERPLEXITY)


def _compute_item_score(evenness: float) -> float:
    return _interpolate_logarithmically(evenness, TEXT_EVENNESS, ITEM_EVENNESS)


def _select_losses(settings: TrainSettings, negatives: int) -> tuple[LossName, ...]:
    is_enabled: dict[LossName, object] = {
        "negative sampling": negatives,
        "hierarchical softmax": settings.hs,
        "full softmax": settings.softmax,
    }
    return tuple(loss for loss in is_enabled if is_enabled[loss])


def _select_step(
    settings: TrainSettings, corpus: CorpusStatistics, losses: tuple[LossName, ...]
) -> tuple[Step, str]:
    """Return the step, which is "blocks" unless an exclusion applies, and the reason for it."""
    perplexity = f"the unigram perplexity of {corpus.perplexity:,.0f}"
    is_skip_gram = not settings.cbow
    exclusion_reasons = {
        "the classic algorithm takes no shortcuts": settings.algorithm == "classic",
        "blocks have no Adagrad": settings.adagrad,
        "skip-gram's blocks have only negative sampling": is_skip_gram
        and losses != ("negative sampling",),
        f"{perplexity} is too low for text": not compute_text_score(corpus.perplexity),
    }
    for reason, applies in exclusion_reasons.items():
        if applies:
            return "word", reason
    qualifier = "near " if corpus.perplexity < TEXT_PERPLEXITY else ""
    return "blocks", f"{perplexity} is {qualifier}that of text"


def compute_init_range(size: int, corpus: CorpusStatistics, has_subwords: bool = False) -> float:
    item_score = _compute_item_score(corpus.evenness)
    scale = TEXT_INIT_SCALE + item_score * (ITEM_INIT_SCALE - TEXT_INIT_SCALE)
    text_score = compute_text_score(corpus.vocabulary_perplexity)
    subword_scale = math.pow(SUBWORD_INIT_SCALE, text_score) if has_subwords else 1
    return subword_scale * min(math.pow(scale, text_score) / size, 0.1)


def _plan_schedule(
    settings: TrainSettings, corpus: CorpusStatistics, negatives: int, deferral: float, cores: int
) -> Schedule:
    outputs = corpus.tree_depth + (negatives + 1 if negatives else 0)
    if settings.softmax:
        outputs = corpus.words
    context = min(2 * settings.window, corpus.line_length, SEGMENT_TOKENS)
    rows = context + outputs if settings.cbow else context * outputs
    tokens, flops = corpus.epoch_tokens * settings.iter, 6 * settings.size * rows
    rate = settings.rate * (1 if settings.cbow else context / SKIP_GRAM_PAIRS_PER_ACCESS)
    rate *= TREE_RATE_MULTIPLIER if settings.hs else 1
    collision_rate = corpus.ngram_collision_rate / COLLISION_DIVISOR**deferral
    return plan_schedule(settings, cores, tokens, corpus.perplexity, flops, collision_rate, rate)
