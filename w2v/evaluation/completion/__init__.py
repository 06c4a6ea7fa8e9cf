"""Sentence completion: which of a few candidates belongs in a sentence's blank."""

from w2v.evaluation.completion.choices import Completion as Completion
from w2v.evaluation.completion.choices import MixSettings as MixSettings
from w2v.evaluation.completion.choices import evaluate_completion as evaluate_completion
from w2v.evaluation.completion.questions import Question as Question
from w2v.evaluation.completion.questions import (
    read_completion_questions as read_completion_questions,
)
