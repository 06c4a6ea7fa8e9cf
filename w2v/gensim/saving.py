"""`save`, `load` and pickles, in w2v's container. Every w2v command reads a file's vectors."""

import ast
import copyreg
import io
import logging
import os
import pickle
import shutil
import tempfile
from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field, replace
from datetime import datetime
from typing import IO, TYPE_CHECKING, Any, ClassVar, Self

import numpy as np
from numpy.typing import NDArray

from w2v.corpus import parse_token
from w2v.errors import W2VError
from w2v.gensim.errors import reraise_os_errors
from w2v.io import Location, get_display_name, open_input
from w2v.runtime.log import get_logger
from w2v.storage import (
    DTYPES,
    ModelFile,
    is_model,
    open_model,
    pack_words,
    restore_object,
    save_model,
    serialize_model,
)
from w2v.vectors import Placeholder as Placeholder
from w2v.vectors import SavedObject as SavedObject
from w2v.vectors import SavedVectors, is_pickle, parse_pickle, read_gensim_pickle

KIND = "gensim model"
CACHE_ATTRIBUTES = "_inferrer"

log = get_logger(__name__)

if TYPE_CHECKING:
    from builtins import classmethod as class_only
else:

    class class_only(classmethod):
        """`model.load(path)` looks as if it filled `model`, so an instance does not have it."""

        def __get__(self, instance, owner=None):
            if instance is not None:
                raise AttributeError(f"load returns a new object; call {owner.__name__}.load")
            return super().__get__(instance, owner)


@dataclass
class Contents:
    details: dict[str, Any] = field(default_factory=dict)
    tensors: dict[str, NDArray[Any]] = field(default_factory=dict)
    ignore: Collection[str] = ()
    # For a pickle, only what loads with its exact type is stored. Pickle itself stores the rest.
    is_pickle: bool = False
    stored_attributes: set[str] = field(default_factory=set)

    def add_attributes(self, section: str, attributes: dict[str, Any]) -> None:
        """Public attributes and a caller's own: as JSON, tensors or pickles of plain data."""
        values = self.details[section] = {}
        for name, value in attributes.items():
            is_private = name.startswith("_") and (self.is_pickle or _is_declared(name))
            if is_private or name in self.ignore:
                continue
            is_array = type(value) in (np.ndarray, np.memmap) and value.ndim and value.size
            if is_array and value.dtype in DTYPES.values():
                self.tensors[f"{section}.{name}"], values[name] = value, None
            elif type(value) in (float, bool) or (type(value) is int and value.bit_length() <= 64):
                values[name] = value
            elif self.is_pickle:
                continue
            elif data := _serialize_plain_value(value):
                self.tensors[f"pickle.{section}.{name}"] = np.frombuffer(data, np.uint8)
                values[name] = None
            else:
                log.warning("The attribute %s is not saved, since it is not plain data", name)

    def add_keys(self, keys: Sequence[Any]) -> None:
        """Each key as a string, and as Python literals the keys that a string does not restore."""
        if not (types := set(map(type, keys))) <= {str, int}:
            keys = [key.item() if isinstance(key, np.generic) else key for key in keys]
            types = set(map(type, keys))
        words, integers, others = list(map(str, keys)), int in types, "{}"
        is_plain = keys == list(range(len(keys))) if integers else "\n" not in "".join(words)
        if not (is_plain and types in ({str}, {int})):
            words = [word.replace("\n", " ") for word in words]
            read_back = map(parse_token, words) if integers else words
            pairs = enumerate(zip(keys, read_back, strict=True))
            others = ascii({row: key for row, (key, restored) in pairs if key != restored})
        try:
            ast.literal_eval(others)
        except SyntaxError, ValueError:
            raise W2VError(
                "save takes keys that are strings, numbers, bytes or tuples of those;"
                f" pickle a model with others, such as {others[:60]}"
            ) from None
        self.details["integers"] = integers
        self.tensors |= {"words": pack_words(words), "keys": pack_words([others])}


def _is_declared(attribute: str) -> bool:
    """Whether one of our classes defines `attribute`, or assigns it through `self`."""
    return any(
        attribute in vars(base) or attribute in getattr(base, "__static_attributes__", ())
        for cls in Saveable._classes.values()
        for base in cls.__mro__
    )


class _PlaceholderDetector(pickle.Pickler):
    def reducer_override(self, value: object) -> Any:
        if isinstance(value, Placeholder):
            raise TypeError(value)
        return NotImplemented


def _serialize_plain_value(value: object) -> bytes | None:
    """A pickle of `value`, or None unless reading it as data restores all of it."""
    try:
        data = pickle.dumps(value, protocol=4)
        _PlaceholderDetector(io.BytesIO()).dump(parse_pickle(data))
    except Exception:  # a caller's `__reduce__` may raise anything
        return None
    return data


def read_attributes(file: ModelFile, section: str) -> dict[str, Any]:
    attributes = dict(file.details[section])
    for name in attributes:
        if (tensor := f"{section}.{name}") in file:
            attributes[name] = file.read_tensor(tensor)
        elif f"pickle.{tensor}" in file:
            try:
                attributes[name] = parse_pickle(file.read_tensor(f"pickle.{tensor}").tobytes())
            except (EOFError, ValueError) as error:
                raise W2VError(f"{file.name}: is damaged: {name} cannot be read") from error
    return attributes


def read_keys(file: ModelFile) -> list[Any]:
    words = file.read_words()[: file.get_shape("vectors")[0]]
    keys: list[Any] = list(map(parse_token, words)) if file.details["integers"] else words
    for row, key in ast.literal_eval(file.read_tensor("keys").tobytes().decode()).items():
        keys[row] = key
    return keys


class Saveable:
    _classes: ClassVar[dict[str, type[Saveable]]] = {}
    _saved_as: ClassVar[str]

    def __init_subclass__(cls) -> None:
        if cls.__module__.startswith(f"{__package__}."):
            cls._saved_as = cls.__name__
            cls._classes[cls.__name__] = cls

    @classmethod
    def _is_keyed_vectors(cls) -> bool:
        return cls._saved_as.endswith("KeyedVectors")

    def _write(self, contents: Contents) -> None:
        raise NotImplementedError

    def _read(self, file: ModelFile) -> None:
        """Fill an object whose `__init__` has not run."""
        raise NotImplementedError

    def _read_gensim(self, saved: SavedObject) -> None:
        """Fill an object whose `__init__` has not run, from a file that gensim saved.

        This serves any model with a `wv`, and `KeyedVectors`. Other classes override it.
        """
        if self._is_keyed_vectors():
            _restore_vectors(self, saved)
        else:
            _restore_model(self, saved)

    @classmethod
    def _load_gensim(cls, saved: SavedObject) -> Any:
        if (saved_class := cls._classes.get(saved.kind or "")) is None:
            raise W2VError(
                f"{saved.name}: is a Python pickle of type {saved.class_name}, not one of gensim's"
                " word vector or phrase classes"
            )
        is_vectors = saved_class._is_keyed_vectors()
        if is_vectors and not cls._is_keyed_vectors():
            raise AttributeError(f"{saved.name}: holds no {cls.__name__}; try KeyedVectors.load")
        loaded = object.__new__(cls if cls._saved_as == saved.kind else saved_class)
        with saved.translate_errors():
            loaded._read_gensim(saved)
        return loaded

    @classmethod
    def _load_other_format(cls, location: Location) -> Any:
        name = get_display_name(location)
        raise AttributeError(f"{name}: holds no {cls.__name__}; try KeyedVectors.load")

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name not in CACHE_ATTRIBUTES}

    def __copy__(self) -> Self:
        duplicate = object.__new__(type(self))
        vars(duplicate).update(self.__getstate__())
        return duplicate

    def __reduce__(self) -> tuple[object, ...]:
        """A container, and as state the attributes that it does not store."""
        cls, state = type(self), self.__getstate__()
        # A subclass that manages its own state needs all of it.
        if cls.__getstate__ is Saveable.__getstate__ and not hasattr(cls, "__setstate__"):
            self._write(contents := Contents({"class": self._saved_as}, is_pickle=True))
            if {tensor.dtype for tensor in contents.tensors.values()} <= {*DTYPES.values()}:
                data = serialize_model(KIND, contents.details, contents.tensors)
                state = {k: v for k, v in state.items() if k not in contents.stored_attributes}
                return restore_object, (cls, data), state
        return copyreg.__newobj__, (cls,), state  # type: ignore[attr-defined]

    @classmethod
    def _from_container(cls, file: ModelFile) -> Self:
        loaded = object.__new__(cls)
        loaded._read(file)
        return loaded

    def add_lifecycle_event(
        self, event_name: str, log_level: int = logging.INFO, **event: Any
    ) -> None:
        """Log `event`, and append it to `lifecycle_events` unless that is None."""
        event |= {"datetime": datetime.now().isoformat(), "event": event_name}
        if log_level:
            log.log(log_level, "%s lifecycle event %s", type(self).__name__, event)
        if (events := vars(self).setdefault("lifecycle_events", [])) is not None:
            events.append(event)

    def save(
        self,
        fname_or_handle: Location | IO[bytes],
        separately: object = None,
        sep_limit: object = None,
        ignore: Collection[str] = (),
        pickle_protocol: object = None,
    ) -> None:
        """Write one file. `ignore` names attributes to leave out."""
        contents = Contents({"class": self._saved_as}, ignore=ignore)
        self._write(contents)
        with reraise_os_errors(), _as_path(fname_or_handle, "wb") as location:
            save_model(location, KIND, contents.details, contents.tensors)

    @class_only
    def load(cls, fname: Location | IO[bytes], mmap: str | None = None) -> Any:
        """What `save` wrote, here or in gensim, as an object of the class that wrote it.

        With `mmap="r"`, processes share the arrays. With another mode, a write stays in memory.
        """
        with reraise_os_errors(), _as_path(fname, "rb") as location, open_input(location) as stream:
            head = stream.read(16)
            if is_pickle(head):
                return cls._load_gensim(read_gensim_pickle(location, head, stream, mmap))
            if not is_model(head):
                return cls._load_other_format(location)
            with open_model(location, opened=(head, stream)) as file:
                if file.kind != KIND:
                    return cls._load_other_format(location)
                file.mmap = mmap
                saved = cls._classes[file.details["class"]]
                if "model" not in file.details and not cls._is_keyed_vectors():
                    return cls._load_other_format(location)
                return (cls if cls._saved_as == saved._saved_as else saved)._from_container(file)


def _restore_model(model: Any, saved: SavedObject) -> None:
    model._classes[model._saved_as].__init__(model)
    _restore_attributes(model, saved)
    for name in ("wv", "dv") if "dv" in saved.attributes else ("wv",):
        child = saved.get_child(name)
        class_name = "FastTextKeyedVectors" if "max_n" in child.attributes else "KeyedVectors"
        _restore_vectors(vectors := object.__new__(model._classes[class_name]), child)
        setattr(model, name, vectors)
    model.vector_size, is_doc2vec = model.wv.vector_size, saved.kind == "Doc2Vec"
    if (locks := saved.read_array("vectors_lockf")) is not None:  # before gensim 4
        model.wv.vectors_lockf = locks
    for name in ("syn1neg", "syn1"):
        if saved.attributes.get(name) is not None:
            outputs = saved.open_matrix(name, None if is_doc2vec else model.vector_size)
            setattr(model, name, saved.load_array(outputs))


def _restore_vectors(wv: Any, saved: SavedObject) -> None:
    vectors, has_ngrams = SavedVectors(saved), wv._saved_as == "FastTextKeyedVectors"
    wv._classes[wv._saved_as].__init__(wv, vectors.size, *[0, 0, 0] * has_ngrams)
    if "window" not in saved.attributes:  # as it is in a model from before gensim 1.0
        _restore_attributes(wv, saved)
    wv.index_to_key, wv.key_to_index = list(vectors.keys), vectors.key_to_index
    wv.key_to_index.pop(None, None)  # of rows that were allocated and never filled
    indexed = saved.attributes.get("key_to_index", saved.attributes.get("doctags"))
    if isinstance(indexed, dict) and len(indexed) < len(wv):  # Doc2Vec omits its integer tags
        keys = saved.budget.iterate_keys(list(wv.key_to_index))
        wv.key_to_index = {key: wv.key_to_index[key] for key in keys if key in indexed}
    wv.next_index = wv.next_index if "next_index" in saved.attributes else len(vectors.keys)
    wv.vector_size, wv.expandos = vectors.size, vectors.expandos
    if (locks := saved.read_array("vectors_lockf")) is not None:
        wv.vectors_lockf = locks
    if subwords := vectors.subwords:  # first, so that composing reads no second copy
        vectors.subwords = replace(subwords, table=saved.load_array(subwords.table))
    is_composed = vectors.is_composed
    wv.vectors = vectors.compose_vectors(len(wv)) if is_composed else saved.load_array(vectors.rows)
    if has_ngrams:
        wv.vectors_vocab = vectors.read_own_rows()
        if subwords := vectors.subwords:
            wv._buckets, wv._bucket_rows = subwords.buckets, subwords.table
            wv.bucket = subwords.ngrams.bucket


def _restore_attributes(target: Saveable, saved: SavedObject) -> None:
    """A file replaces no method and no private state, and a numeric setting only by a number."""
    for name, value in saved.read_attributes().items():
        is_private = name.startswith("_") and _is_declared(name)
        if not (is_private or callable(getattr(type(target), name, None))):
            is_number = isinstance(vars(target).get(name), int | float)
            with suppress(AttributeError):  # a read-only property
                setattr(target, name, saved.get_number(name) if is_number else value)


@contextmanager
def _as_path(file: Location | IO[bytes], mode: str) -> Iterator[Location]:
    """The container needs a path, so an open file goes through a temporary copy."""
    if isinstance(file, str | os.PathLike):
        yield os.path.expanduser(file)
        return
    with tempfile.TemporaryDirectory() as directory:
        path = os.path.join(directory, "model")
        if mode == "rb":
            with open(path, "wb") as copy:
                shutil.copyfileobj(file, copy)
        yield path
        if mode == "wb":
            with open(path, "rb") as copy:
                shutil.copyfileobj(copy, file)
