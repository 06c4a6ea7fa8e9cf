"""The hooks of a run."""

from typing import Any


class CallbackAny2Vec:
    """Override any of these. Each may query the model, save it, or change its weights."""

    def on_train_begin(self, model: Any) -> None:
        pass

    def on_epoch_begin(self, model: Any) -> None:
        pass

    def on_epoch_end(self, model: Any) -> None:
        pass

    def on_train_end(self, model: Any) -> None:
        pass
