"""Named sets of tuned settings, and how they are fitted to a corpus of another size or script."""

import math
from collections.abc import Collection, Mapping, Sequence
from dataclasses import asdict, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from w2v.corpus.kinds import detect_corpus_kind
from w2v.corpus.tokens import MARK_COUNT, split_words, to_text
from w2v.errors import Message, require
from w2v.training.corpus import TrainingCorpus, compute_frequencies
from w2v.vectors.subwords import compute_syllabic_fraction
from w2v.word2vec.settings import DEFAULT_MAXN, TrainSettings

SMOOTH = 0.45
_FOR_TEXT = frozendict(alpha=0.1, add_context=1, whiten=0.3, smooth=SMOOTH, minn=4)
PRESETS = frozendict[str, Mapping[str, Any]](
    fast=_FOR_TEXT
    | frozendict(size=96, iter=2, window=6, sample=1e-4, negative=5, decay=5, maxn=6),
    best=_FOR_TEXT
    | frozendict(size=300, iter=10, window=10, sample=5e-5, decay=15, maxn=7)
    | frozendict(position_weights=True, topic_weight=0.5),
    items=frozendict(cbow=False, iter=60, window=7, sample=5e-4, alpha=0.05, ns_exponent=-0.15)
    | frozendict(decay=15, add_context=1, position_weights=False),
    graph=frozendict(cbow=False, size=128, iter=3, window=5, negative=2, min_count=1)
    | frozendict(decay=200, add_context=1, position_weights=False),
)

# These may change with the corpus or the release. The others distinguish the presets.
FITTED_FIELDS = ("iter", "sample", "minn", "maxn", "smooth", "window", "topic_weight")
# A smaller corpus than a preset's gets more epochs, by the square root of the ratio.
TUNING_TOKEN_COUNTS = frozendict(fast=16e6, best=16e6, items=150e3, graph=8e6)
MAX_EPOCH_FACTOR = 8
# A larger one can drop more of its frequent words, so `sample` falls likewise, down to this.
MIN_SAMPLES = frozendict(best=2.5e-5)
# Subsampling must retain these fractions of a tiny corpus and of a large one.
CORPUS_TOKEN_COUNTS, MIN_RETAINED_FRACTIONS = (1e5, 16e6), (0.7, 0.35)
SAMPLE_STEP = 1.5
# For a script whose characters are syllables. They were tuned on Korean.
SYLLABLE_MINN, SYLLABLE_MAXN, SYLLABLE_SMOOTH = 2, 4, 0.8
# The defaults need a large corpus. On a small one, more epochs give most of a preset's gain.
SMALL_CORPUS_TOKENS, MIN_SUFFICIENT_EPOCHS = 1_000_000, 10
KIND_SAMPLE_BYTES = 1 << 17


def suggest_preset(
    settings: TrainSettings, corpus: TrainingCorpus, has_sessions: bool
) -> Message | None:
    """Advice for a new model without a preset, if one would do far better."""
    token_count = int(corpus.encoded.counts[MARK_COUNT:].sum())
    if token_count >= SMALL_CORPUS_TOKENS or settings.iter >= MIN_SUFFICIENT_EPOCHS:
        return None
    lines = corpus.encoded.word_counts.sample[:KIND_SAMPLE_BYTES].splitlines()
    kind = detect_corpus_kind([split_words(to_text(line)) for line in lines])
    advice = t"On only {token_count:,} words, a preset would do far better: add "
    if has_sessions or kind == "sessions":
        return advice + t"`preset=items`"
    if kind == "walks" and not settings.cbow:  # skip-gram is most of that preset's gain
        return None
    if kind:
        return advice + (t"`preset=graph`" if kind == "walks" else t"`preset=best`")
    return advice + t"`preset=best` for text, `preset=items` for sessions, `preset=graph` for walks"


def apply_overrides(
    settings: TrainSettings, preset: str | None = None, **overrides: Any
) -> TrainSettings:
    """`settings`, overridden by a preset and then by `overrides`."""
    base = asdict(settings)
    if settings.smooth and overrides.get("smooth") == 0:
        base["maxn"] = 0  # derived subwords do not turn into trained ones
    if overrides.get("maxn", base["maxn"]) == 0:
        base |= {"smooth": 0, "nfd": False}  # both need n-grams
    changes = (_resolve_preset(preset, base, overrides) if preset else {}) | overrides
    # `minn` or `smooth` alone turns subwords on.
    if (overrides.get("minn") or overrides.get("smooth")) and not base["maxn"]:
        changes.setdefault("maxn", max(DEFAULT_MAXN, overrides.get("minn", 0)))
    return replace(settings, **base | changes)


def _resolve_preset(
    name: str, base: Mapping[str, Any], overrides: Mapping[str, Any]
) -> dict[str, Any]:
    """The settings of a preset, without those that conflict with the other settings.

    `base` has every setting. The preset takes precedence over it, and `overrides` over both.
    """
    require(name in PRESETS, t"`preset` must be one of {', '.join(PRESETS)}")
    preset, dropped = PRESETS[name], set()
    merged = {**base, **preset, **overrides}
    if not merged["cbow"] and preset.get("cbow", True):
        dropped |= {"position_weights", "topic_weight", "alpha"}
    if merged["negative"] <= 0:
        dropped |= {"topic_weight"}
    if merged["negative"] <= 0 and not merged["softmax"]:
        dropped |= {"add_context", "decay", "alpha"}
    if merged["optimizer"] == "adagrad":
        dropped |= {"alpha"}
    if merged["minn"] > merged["maxn"]:
        dropped |= {"minn", "maxn"}
    if not merged["maxn"]:
        dropped |= {"smooth"}
    if not merged["smooth"]:
        dropped |= {"minn", "maxn"}
        if overrides.get("maxn", overrides.get("minn") or base["maxn"]):
            dropped |= {"whiten", "alpha"}
    return {key: value for key, value in preset.items() if key not in dropped}


def find_preset_fields(name: str, settings: TrainSettings, overrides: Collection[str]) -> set[str]:
    """The fitted fields whose value in `settings` comes from the preset."""
    preset = PRESETS[name]
    candidates = (preset.keys() & set(FITTED_FIELDS)) - set(overrides)
    return {field for field in candidates if getattr(settings, field) == preset[field]}


def scale_to_corpus(
    name: str,
    settings: TrainSettings,
    fields: Collection[str],
    words: Sequence[str],
    counts: NDArray[np.int64],
) -> TrainSettings:
    """Change only `fields`."""
    token_count = max(int(counts[1:].sum()), 1)
    scale = math.sqrt(TUNING_TOKEN_COUNTS[name] / token_count)
    sample = max(settings.sample * min(scale, 1), MIN_SAMPLES.get(name, settings.sample))
    sample = float(f"{sample:.2g}")
    limits = np.log(CORPUS_TOKEN_COUNTS), MIN_RETAINED_FRACTIONS
    min_retained = token_count * np.interp(math.log(token_count), *limits)
    while (
        0 < sample < 1 and compute_frequencies(counts, sample).sum() * counts.sum() < min_retained
    ):
        sample = float(f"{sample * SAMPLE_STEP:.2g}")
    fitted = {"iter": round(settings.iter * min(max(scale, 1), MAX_EPOCH_FACTOR)), "sample": sample}
    if settings.smooth and not settings.nfd:
        fraction = compute_syllabic_fraction(words)
        fitted["minn"] = round(settings.minn + fraction * (SYLLABLE_MINN - settings.minn))
        fitted["maxn"] = round(settings.maxn + fraction * (SYLLABLE_MAXN - settings.maxn))
        fitted["smooth"] = round(
            settings.smooth + fraction * (SYLLABLE_SMOOTH - settings.smooth), 2
        )
        if "minn" not in fields:
            fitted["maxn"] = max(fitted["maxn"], settings.minn)
    changes: dict[str, Any] = {field: fitted[field] for field in fitted if field in fields}
    return replace(settings, **changes)
