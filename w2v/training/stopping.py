"""Decides when any trainer stops early: on divergence, or at a callback's request."""

import math

import numpy as np

from w2v.errors import Message, W2VError

# Within an epoch, a loss of this many times that of untrained weights does not recover.
DIVERGED_LOSS_RATIO = 4
# A whole epoch fails if loss > untrained_loss * (1 + LOSS_NOISE + LOSS_DEVIATIONS / sqrt(n)), for
# n predictions. LOSS_NOISE allows for SGD's noise on data with nothing to learn.
LOSS_NOISE, LOSS_DEVIATIONS = 0.04, 3


def check_divergence(
    loss: float,
    untrained_loss: float,
    epoch: int,
    remedy: Message,
    epoch_prediction_count: int | None = None,
) -> None:
    """Raise if the mean `loss` is NaN or too high.

    The limit is tighter for a finished epoch, for which `epoch_prediction_count` is given.
    """
    max_ratio: float = DIVERGED_LOSS_RATIO
    if epoch_prediction_count:
        deviations = LOSS_DEVIATIONS / math.sqrt(epoch_prediction_count)
        max_ratio = min(max_ratio, 1 + LOSS_NOISE + deviations)
    if not loss <= untrained_loss * max_ratio:
        raise W2VError(
            t"training diverged in epoch {epoch}: its loss is {loss:.3g}, and that of untrained"
            t" weights {untrained_loss:.3g}; try {remedy}"
        )


def is_stop_request(result: object) -> bool:
    """Whether an `after_epoch` callback returned True, as Python's or NumPy's boolean."""
    return isinstance(result, bool | np.bool_) and bool(result)
