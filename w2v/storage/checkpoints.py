"""Saves a run part-way, and resumes it."""

import json
import os
import time
from collections.abc import Mapping
from dataclasses import asdict, dataclass, replace
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from w2v.errors import W2VError, format_parameter, require
from w2v.io import Location, check_outputs, is_remote, open_input
from w2v.io.locations import is_stream
from w2v.runtime.log import get_logger
from w2v.storage.container import is_model, open_model, pack_words, save_model
from w2v.storage.migrations import (
    CountedWords,
    Details,
    migrate_checkpoint,
    migrate_losses,
    migrate_vocabulary,
)

if TYPE_CHECKING:
    from _typeshed import DataclassInstance

KIND = "checkpoint"
DEFAULT_INTERVAL = 600.0
# The longest that a save waits for the threads to finish their shuffle buffer.
SAVE_TIMEOUT_SECONDS = 5.0

log = get_logger(__name__)


@dataclass(frozen=True)
class Checkpoint:
    """A local file to save to every `interval` seconds, and to resume from if it exists."""

    location: Location
    interval: float = DEFAULT_INTERVAL

    def __post_init__(self) -> None:
        require(self.interval >= 0, t"`checkpoint_interval` must be 0 or more")
        require(
            not (is_remote(self.location) or is_stream(self.location)),
            t"`checkpoint` must name a file on a local or shared disk",
        )

    def is_saved_at(self, file: Location) -> bool:
        """Whether this file is the checkpoint, which may be in the corpus directory."""
        is_same = os.path.realpath(file) == os.path.realpath(self.location)
        if not (is_same and os.path.exists(self.location)):
            return False
        with open_input(self.location) as saved:
            return is_model(saved.read(16))


def read_checkpoint(checkpoint: Checkpoint) -> Details:
    """The details of the saved run, or {} if there is none. Refuses an unwritable location."""
    check_outputs([checkpoint.location])
    if not os.path.exists(checkpoint.location):
        return {}
    with open_model(checkpoint.location, KIND) as file:
        return migrate_checkpoint(file.details)


class CheckpointManager:
    """Ties a checkpoint to one run. `saved` is the result of `read_checkpoint`.

    Its `parameters` and `digests` are the run's fingerprint, which must be the same to resume.
    Its `settings`, `options` and `plan` are what the run resolved at its start, and keeps.
    Its `environment`, such as the threads, may differ, which changes only the result's bytes.
    Its `trainer_state` is a dataclass of JSON values that says how far the run has come.
    """

    def __init__(self, checkpoint: Checkpoint, saved: Details) -> None:
        self._checkpoint, self.saved = checkpoint, saved
        self._name = os.fspath(checkpoint.location)
        self._details: Details = {"parameters": {}, "digests": {}, "options": {}}
        self._arrays: dict[str, NDArray[Any]] = {}
        self._saved_state: Details = {}
        self._save_time = time.monotonic()
        self._save_error: str | None = None  # of the latest save

    @property
    def is_due(self) -> bool:
        return time.monotonic() - self._save_time >= self._checkpoint.interval

    @property
    def is_overdue(self) -> bool:
        elapsed = time.monotonic() - self._save_time
        return elapsed >= self._checkpoint.interval + SAVE_TIMEOUT_SECONDS

    def check_fingerprint(
        self,
        parameters: Mapping[str, Any] = frozendict(),
        digests: Mapping[str, Any] = frozendict(),
    ) -> None:
        """Add JSON values to the fingerprint, and refuse a saved run that has other values."""
        for key, values in (("parameters", parameters), ("digests", digests)):
            self._details[key] |= values
            if difference := _find_difference(self.saved.get(key, {}), values, key == "digests"):
                raise W2VError(
                    f"{self._name}: was saved with {difference};"
                    " run the same command to resume, or remove the file to start afresh"
                )

    def resolve_option[Value](self, name: str, default: Value) -> Value:
        """The JSON value that the saved run began with, or else `default`, which is recorded."""
        value: Value = self.saved.get("options", {}).get(name, default)
        self._details["options"][name] = value
        return value

    def read_vocabulary(
        self, corpus: CountedWords, pretrained: CountedWords | None = None
    ) -> CountedWords | None:
        """The saved run's words and counts, or None if it has none.

        The arguments are the words of the text and of a warm start, which a migration may need.
        """
        if not self.saved:
            return None
        with open_model(self._checkpoint.location, KIND) as file:
            if "words" in file:
                return file.read_words(), file.read_tensor("counts")
            return migrate_vocabulary(file.details, corpus, pretrained)

    def record(
        self, settings: DataclassInstance, vocabulary: CountedWords, plan: Details | None = None
    ) -> None:
        """Store the run's resolved values in every later save."""
        self._details |= {"settings": asdict(settings), "plan": plan}
        self._arrays |= {"words": pack_words(vocabulary[0]), "counts": vocabulary[1]}

    def restore[State: DataclassInstance](
        self,
        state: State,
        arrays: Mapping[str, NDArray[Any]],
        environment: Mapping[str, Any],
        epoch_length: int,
    ) -> State:
        """Fill `arrays` and return the saved state, or `state` in a new run. `save` writes both."""
        self._arrays |= arrays
        self._details["environment"] = dict(environment)
        if self.saved:
            with open_model(self._checkpoint.location, KIND) as file:
                for name, array in arrays.items():
                    file.read_into(name, array)
            if difference := _find_difference(self.saved["environment"], environment):
                message = "%s was saved with %s, so the result's bytes will differ"
                log.info(message, self._name, difference)
            state = _rebuild(state, migrate_losses(self.saved["trainer_state"], epoch_length))
        self._saved_state, self._save_time = asdict(state), time.monotonic()
        return state

    def restore_cache(self, name: str, array: NDArray[np.float32]) -> bool:
        """After `restore`, also save an array that the run can compute from the others.

        Returns whether it was filled, which needs the same shape and environment.
        """
        self._arrays[name] = array
        if self.saved.get("environment") != self._details["environment"]:
            return False
        with open_model(self._checkpoint.location, KIND) as file:
            if is_usable := name in file and file.get_shape(name) == array.shape:
                file.read_into(name, array)
        return is_usable

    def save(self, state: DataclassInstance) -> None:
        """A failure is logged and the run continues, since its result may yet be saved."""
        if (values := asdict(state)) == self._saved_state:
            return
        details = self._details | {"trainer_state": values}
        try:
            save_model(self._checkpoint.location, KIND, details, self._arrays)
        except W2VError as error:
            if not self._save_error:
                log.error("The checkpoint was not saved: %s", error)
            self._save_error = str(error)
        else:
            self._save_error, self._saved_state = None, values
            log.info("Saved checkpoint %s", self._name)
        self._save_time = time.monotonic()

    def confirm_saved(self) -> None:
        """For an interrupted run: raise unless its last `save` succeeded."""
        if self._save_error:
            start = "an earlier checkpoint" if os.path.isfile(self._name) else "the beginning"
            raise W2VError(
                f"{self._save_error}; the interrupted run was not saved,"
                f" and would start from {start}"
            )


def _rebuild(template: Any, values: Any) -> Any:
    """Invert `asdict`, with the dataclass types of `template`."""
    if not isinstance(values, dict):
        return values
    fields = {name: _rebuild(getattr(template, name), value) for name, value in values.items()}
    return replace(template, **fields)


def _find_difference(
    saved: Mapping[str, Any], current: Mapping[str, Any], are_digests: bool = False
) -> str | None:
    """Describe the first key that both have with different values."""
    for name, value in json.loads(json.dumps(dict(current))).items():
        if saved.get(name, value) != value:
            if are_digests or not name.isidentifier():
                return f"another {name}"
            old, new = (_format_value(side) for side in (saved[name], value))
            return f"{format_parameter(name, old)}, not {new}"
    return None


def _format_value(value: object) -> object:
    return "unset" if value is None else int(value) if isinstance(value, bool) else value
