"""Converts what earlier releases stored to the current form. No other module knows an old format.

Format 2 added checksums, and a checkpoint's plan and losses. Format 3 added a checkpoint's
vocabulary, resolved settings and options, and renamed its keys. It also names a model's
normalisation, where earlier formats have a boolean.
"""

import math
from collections import Counter
from collections.abc import Mapping, Sequence
from typing import Any, Final

import numpy as np
from numpy.typing import NDArray

type Details = dict[str, Any]
type CountedWords = tuple[Sequence[str], NDArray[np.int64]]

# A checkpoint from before a parameter existed was trained with this value.
ADDED_PARAMETERS = frozendict(field=None, phrases=None, algorithm="fast", topic_weight=0)
ADDED_PLAN_VALUES = frozendict(
    batch_negatives=0,
    pooled_negatives=0,
    exponent_scale=1,
    control_variate=False,
    input_fraction=1,
)
DIGEST_NAMES = frozendict(
    {
        "starting point (-init, -freeze)": "starting point",
        "choice of flags beside -preset": "choice of settings beside the preset",
    }
)
STATE_KEYS = frozendict(done="token_count", predicted_ever="has_predictions", tally="epoch_metrics")
METRIC_KEYS = frozendict(predictions="prediction_count", words="word_count")
FASTSENT_RATE_IN_VERSION_0_1, CBOW_RATE_IN_VERSION_0_1 = 0.1, 0.05
NORMALIZATION_BEFORE_FORMAT_3: Final = "basic"


def migrate_normalization(stored: Any) -> Any:
    """Files and pickles name their normalisation. Before format 3 they had True, or 1 in text."""
    return NORMALIZATION_BEFORE_FORMAT_3 if stored in (True, "1") else stored


def migrate_model(details: Details) -> Details:
    """The details of any container, with its normalisation named. A SIF fit recorded none."""
    if details["version"] < 3 and details.get("normalize", "fingerprint" in details):
        return details | {"normalize": NORMALIZATION_BEFORE_FORMAT_3}
    return details


def migrate_vectors_normalization(normalize: Any, is_word_list: bool) -> Any:
    """A pickle before format 3 calls `WordVectors` with a `WordList` and a boolean.

    Users have no `WordList`, and current code passes a name.
    """
    return migrate_normalization(normalize) if is_word_list else normalize


def migrate_phrases_state(state: Details) -> Details:
    """The pickled attributes of `KeptPhrases` or `PhraseTable`."""
    return state | {"normalize": migrate_normalization(state["normalize"])}


def migrate_checkpoint(details: Details) -> Details:
    """The details of a checkpoint in format 3. What an older one did not record is None."""
    if details["version"] >= 3:
        return details
    parameters, digests = dict[str, Any](ADDED_PARAMETERS), {}
    for key, value in details["identity"].items():
        if key.startswith("-"):
            parameters[_convert_flag(key)] = value
        else:
            digests[DIGEST_NAMES.get(key, key)] = value
    if flags := digests.get(key := DIGEST_NAMES["choice of flags beside -preset"]):
        digests[key] = " ".join(map(_convert_flag, flags.split()))
    state = _rename_keys(details["standing"], STATE_KEYS)
    if "epoch_metrics" in state:
        state["epoch_metrics"] = _rename_keys(state["epoch_metrics"], METRIC_KEYS)
    migrated = {
        "parameters": parameters,
        "digests": digests,
        "settings": None,
        "options": {"normalize": NORMALIZATION_BEFORE_FORMAT_3},  # if the run normalises
        "plan": _migrate_plan(details.get("plan")),
        "environment": {_convert_flag(k): v for k, v in details["circumstances"].items()},
        "trainer_state": {"losses": None} | state,
    }
    return migrated | _get_version_0_1_run(migrated) if _began_in_version_0_1(details) else migrated


def _migrate_plan(plan: Details | None) -> Details | None:
    return plan and {**ADDED_PLAN_VALUES, **plan, "topics": _migrate_plan(plan.get("topics"))}


def _began_in_version_0_1(details: Details) -> bool:
    """Version 0.2 saves such a run in format 2, with `rules` = 1."""
    return bool(details["version"] < 3 and details.get("rules", 1) == 1)


def _get_version_0_1_run(migrated: Details) -> Details:
    """Version 0.1 trained on pretrained vectors as they are, with the parameters as given."""
    parameters, plan = migrated["parameters"], migrated["plan"]
    settings = dict(parameters)
    if settings.get("model") == "fastsent":
        settings["alpha"] = settings["alpha"] or FASTSENT_RATE_IN_VERSION_0_1
    options: Details = migrated["options"] | {
        "keep_dotted_i": True,
        "interpolate_updates": False,
        "transform_pretrained": False,
        "keep_row_numbers": False,
    }
    if parameters.get("freeze"):  # only language models have this parameter
        options["embedding_scale"] = 1
    if not plan and parameters.get("maxn") and not parameters["smooth"]:
        plan = {"logit_offset": 0}
    if parameters.get("cbow"):
        plan = {"exponent_scale": 1, **(plan or {})}
        if parameters["optimizer"] == "sgd":
            plan.setdefault("rate", parameters["alpha"] or CBOW_RATE_IN_VERSION_0_1)
    return {"settings": settings, "options": options, "plan": plan}


def migrate_vocabulary(
    details: Details, corpus: CountedWords, pretrained: CountedWords | None
) -> CountedWords | None:
    """Rebuild a vocabulary of which only a CRC was stored. None if the current rules give it.

    `details` are as stored. `corpus` has the words that the run selects from its text.
    """
    if not _began_in_version_0_1(details):
        return None
    if pretrained is None:
        return corpus
    counts = Counter({corpus[0][0]: 0})
    for words, word_counts in (pretrained, corpus):
        counts.update(dict(zip(words, word_counts.tolist(), strict=True)))
    sentence_end, *words = counts
    if pretrained[1].any():
        words.sort(key=counts.__getitem__, reverse=True)
    words.insert(0, sentence_end)
    return words, np.array([counts[word] for word in words], np.int64)


def migrate_losses(state: Details, epoch_length: int) -> Details:
    """Format 1 has no losses, so the epochs that were finished in it get NaN."""
    epoch_count = state["epochs"] if "epochs" in state else state["token_count"] // epoch_length
    losses = state["losses"] or []
    return state | {"losses": [math.nan] * (epoch_count - len(losses)) + losses}


def migrate_tokenizer_state(state: Mapping[str, Any]) -> tuple[Sequence[str], Any, bool]:
    """The arguments of `Tokenizer`, from the attributes that version 0.1 pickled."""
    return state["_index"].words, state["_normalize"], state["_spell_unknown"]


def migrate_subwords_state(state: Details) -> Details:
    """In the pickles of version 0.1, the attribute `table` of `Subwords` is named `rows`."""
    return _rename_keys(state, {"rows": "table"})


def _convert_flag(flag: str) -> str:
    return flag.removeprefix("-").replace("-", "_")


def _rename_keys(values: Details, new_names: Mapping[str, str]) -> Details:
    return {new_names.get(key, key): value for key, value in values.items()}
