"""Language models, and the scoring of text with them."""

from w2v.errors import W2VError
from w2v.io import Location
from w2v.lm.language_model import LanguageModel
from w2v.lm.mixture import Mixture
from w2v.lm.ngram.kneser_ney import NgramSettings, train_ngram
from w2v.lm.ngram.model import KIND as NGRAM_KIND
from w2v.lm.ngram.model import NgramModel, open_model_or_arpa
from w2v.lm.scoring import LineScores, TextScore, score_lines, score_text
from w2v.runtime.resources import apply_limits
from w2v.storage.container import ModelFile
lazy from w2v.lm.neural.model import KIND as NEURAL_KIND
lazy from w2v.lm.neural.model import NeuralModel

__all__ = [
    "LanguageModel",
    "LineScores",
    "Mixture",
    "NgramModel",
    "NgramSettings",
    "TextScore",
    "load_language_model",
    "score_lines",
    "score_text",
    "train_ngram",
]


@apply_limits
def load_language_model(location: Location, threads: int | None = None) -> NgramModel | NeuralModel:
    """Read a model that `train-lm` saved, or an ARPA file."""
    with open_model_or_arpa(location) as file:
        if not isinstance(file, ModelFile) or file.kind == NGRAM_KIND:
            return NgramModel.from_file(file, threads)
        if file.kind == NEURAL_KIND:
            return NeuralModel.from_file(file)
        raise W2VError(f"{file.name}: is a {file.kind}, and a language model is needed here")
