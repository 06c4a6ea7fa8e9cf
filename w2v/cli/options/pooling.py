"""The flags of the commands that pool word vectors into sentence vectors."""

from dataclasses import fields
from functools import wraps
from typing import Any

from w2v.cli.flags import Callback, add_setting_flags, select_explicit_values
from w2v.sentences.encoder import PoolingSettings


def add_pooling_flags(command: Callback) -> Callback:
    """Add the flags that are passed together as `settings`."""

    @add_setting_flags(PoolingSettings)
    @wraps(command)
    def gather_settings(**values: Any) -> None:
        typed_values = select_explicit_values(
            {field.name: values.pop(field.name) for field in fields(PoolingSettings)}
        )
        for pooling in ("sif", "idf"):
            if typed_values.get(f"read_{pooling}"):
                typed_values.setdefault("pooling", pooling)
        command(settings=PoolingSettings(**typed_values), **values)

    return gather_settings
