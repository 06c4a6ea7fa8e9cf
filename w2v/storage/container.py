"""The one container for saved models and checkpoints: safetensors, with a version and checksums."""

import copy
import json
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from typing import Any, BinaryIO, Self

import numpy as np
from numpy.typing import NDArray
from safetensors import SafetensorError
from safetensors.numpy import save, save_file
from xxhash import xxh3_64

from w2v.errors import W2VError
from w2v.io.inputs import open_input
from w2v.io.locations import Location, get_display_name, translate_os_errors
from w2v.io.outputs import stage_path
from w2v.io.random_access import RandomAccessFile
from w2v.io.signatures import HEAD_BYTES, Format, create_format_error, identify_format
from w2v.settings import NORMALIZATIONS, Normalization, resolve_normalization
from w2v.storage.migrations import migrate_model
from w2v.storage.tensors import Checksums, StoredTensor, compute_block_checksums

FORMAT_VERSION = 3
# One key, because safetensors writes several in a changing order.
METADATA_KEY = "w2v"
# The tensor with a checksum for each block of the other tensors, in the order of their names.
CHECKSUMS = "checksums"
LINE_BREAK_IN_WORD = "\x10\x1f\x1e\x14"  # as the corpus escapes it
MAX_HEADER_BYTES = 100_000_000  # as in safetensors
DTYPES = frozendict(
    {f"{dtype.kind.upper()}{8 * dtype.itemsize}": dtype for dtype in map(np.dtype, "bBhHiIlLefd")},
    BOOL=np.dtype(np.bool_),
)
# Formats that may contain or point to a model, so that their default remedy applies.
WRAPPER_FORMATS = (
    *(Format.GZIP, Format.BZIP2, Format.XZ, Format.ZSTD, Format.ZLIB, Format.OTHER_COMPRESSION),
    *(Format.TAR, Format.DAMAGED_TAR, Format.ZIP, Format.HTML),
    *(Format.LFS_POINTER, Format.ANNEX_POINTER, Format.DVC_POINTER),
)


def is_model(head: bytes) -> bool:
    """Whether a file that starts with these bytes (16 are enough) is a safetensors file."""
    return head[4:10] == b'\0\0\0\0{"'


def refuse_known_format(head: bytes, name: str, expected: str, remedy: str) -> None:
    """Raise W2VError if `head`, which is no model's, matches a signature other than plain text."""
    if file_format := identify_format(head):
        is_wrapper = file_format in WRAPPER_FORMATS
        raise create_format_error(file_format, name, expected, None if is_wrapper else remedy)


def save_model(
    location: Location, kind: str, details: Mapping[str, Any], tensors: Mapping[str, NDArray[Any]]
) -> None:
    """Write `tensors` and the JSON values in `details`, replacing any old file atomically."""
    arrays, metadata = _prepare_contents(kind, details, tensors)
    with stage_path(location) as path:
        try:
            save_file(arrays, path, metadata)
        except SafetensorError as error:
            raise W2VError(f"{get_display_name(location, 'standard output')}: {error}") from error


def serialize_model(
    kind: str, details: Mapping[str, Any], tensors: Mapping[str, NDArray[Any]]
) -> bytes:
    """The bytes that `save_model` would write."""
    return save(*_prepare_contents(kind, details, tensors))


def deserialize_model(data: bytes) -> ModelFile:
    return ModelFile(_MemoryFile("the pickle", data))


def restore_object(cls: type[Any], data: bytes, *arguments: Any) -> Any:
    """The loader that every pickle names, so its name, module and parameters are permanent.

    A class's `__reduce__` returns `restore_object, (type(self), serialize_model(...))`, and its
    classmethod `_from_container` builds the object from the `ModelFile` and any `arguments`.
    """
    return cls._from_container(deserialize_model(data), *arguments)


def _prepare_contents(
    kind: str, details: Mapping[str, Any], tensors: Mapping[str, NDArray[Any]]
) -> tuple[dict[str, NDArray[Any]], dict[str, str]]:
    """The tensors and the metadata for safetensors, with the version and checksums added."""
    # safetensors would save the wrong values for a strided view.
    contiguous = {name: np.ascontiguousarray(tensors[name]) for name in sorted(tensors)}
    checksums = np.concatenate(
        [np.empty(0, np.uint64), *map(compute_block_checksums, contiguous.values())]
    )
    # Checksum the header as it will be read: JSON turns keys into text, which sorts differently.
    header = json.loads(json.dumps({"version": FORMAT_VERSION, "kind": kind, **details}))
    header["checksum"] = _compute_header_checksum(header, contiguous, checksums)
    return contiguous | {CHECKSUMS: checksums}, {METADATA_KEY: json.dumps(header, sort_keys=True)}


def _compute_header_checksum(
    details: Mapping[str, Any],
    tensors: Mapping[str, NDArray[Any] | StoredTensor],
    checksums: Checksums,
) -> str:
    layouts = {name: [tensor.dtype.str, tensor.shape] for name, tensor in tensors.items()}
    digest = xxh3_64(json.dumps([details, layouts], sort_keys=True).encode())
    digest.update(checksums.data)
    return digest.hexdigest()


def pack_words(words: Sequence[str]) -> NDArray[np.uint8]:
    """Words as a tensor, since the header is limited to 100 MB."""
    if (text := "\n".join(words)).count("\n") >= len(words):
        text = "\n".join(word.replace("\n", LINE_BREAK_IN_WORD) for word in words)
    return np.frombuffer(text.encode("utf-8", "surrogateescape"), np.uint8)


class _MemoryFile(RandomAccessFile):
    """Container bytes in memory, which cannot change."""

    def __init__(self, name: str, data: bytes) -> None:
        self.name, self.size, self._data = name, len(data), memoryview(data)

    def read_into(self, start: int, target: memoryview) -> None:
        target[:] = self._data[start : start + len(target)]

    def check(self) -> None:
        pass


class ModelFile:
    """A model's `kind`, format `version`, `details` and tensors.

    The file stays open while this object or one of its `lazy` tensors lives. It is parsed here
    because the safetensors library would open it again by name, and map it.
    """

    mmap: str | None = None  # if set, `read_tensor` returns a memory map with this mode

    def __init__(self, file: RandomAccessFile) -> None:
        self.name, self._file = file.name, file
        try:
            entries, data_start = self._read_header()
            self.details = self._parse_metadata(entries.pop("__metadata__", None))
            self.kind: str = self.details["kind"]
            self.version: int = self.details["version"]
            self._tensors = self._locate_tensors(entries, data_start)
            if CHECKSUMS in self._tensors or "checksum" in self.details:
                self._attach_checksums()
            self.details = migrate_model(self.details)
        except (KeyError, RecursionError, TypeError, ValueError) as error:
            raise self._create_damage_error("its header cannot be read") from error
        file.check()

    @property
    def normalization(self) -> Normalization:
        """How the model's text was normalised, which is how new text must be read."""
        if (name := self.details.get("normalize")) not in (None, False, True, *NORMALIZATIONS):
            raise W2VError(f"{self.name}: has the unknown normalisation {name!r:.40}; upgrade w2v")
        return resolve_normalization(name)

    def __contains__(self, tensor: str) -> bool:
        return tensor in self._tensors

    def get_section(self, name: str) -> Self:
        """A view of `details[name]`, and of the tensors whose names start with `name` and a dot."""
        section, prefix = copy.copy(self), f"{name}."
        section.details = self.details[name]
        section._tensors = {
            key.removeprefix(prefix): tensor
            for key, tensor in self._tensors.items()
            if key.startswith(prefix)
        }
        return section

    def get_shape(self, tensor: str) -> tuple[int, ...]:
        return self.get_lazy_tensor(tensor).shape

    def read_tensor(self, tensor: str) -> NDArray[Any]:
        stored = self.get_lazy_tensor(tensor)
        return stored.map(self.mmap) if self.mmap else stored[:]

    def get_lazy_tensor(self, tensor: str) -> StoredTensor:
        """A tensor that is read only as it is indexed."""
        if tensor not in self._tensors:
            raise self._create_damage_error(f"it has no tensor {tensor}")
        return self._tensors[tensor]

    def read_words(self) -> list[str]:
        text = str(self.read_tensor("words").data, "utf-8", "surrogateescape")
        if LINE_BREAK_IN_WORD not in text:
            return text.split("\n")
        return [word.replace(LINE_BREAK_IN_WORD, "\n") for word in text.split("\n")]

    def read_into(self, tensor: str, target: NDArray[Any]) -> None:
        """Fill `target` from a tensor's first rows and columns, with no second copy in memory."""
        self.get_lazy_tensor(tensor).read_into(target)

    def _read_header(self) -> tuple[dict[str, Any], int]:
        length = int.from_bytes(self._file.read(0, 8).data, "little")
        if length > min(self._file.size - 8, MAX_HEADER_BYTES):
            raise self._create_damage_error("its header has no end")
        return json.loads(str(self._file.read(8, length).data, "utf-8")), 8 + length

    def _parse_metadata(self, metadata: Mapping[str, str] | None) -> dict[str, Any]:
        if not metadata or METADATA_KEY not in metadata:
            raise W2VError(f"{self.name}: is a safetensors file, but not a w2v model")
        details: dict[str, Any] = json.loads(metadata[METADATA_KEY])
        if details["version"] > FORMAT_VERSION:
            raise W2VError(
                f"{self.name}: has model format {details['version']} and this release reads"
                f" up to {FORMAT_VERSION}; upgrade w2v"
            )
        return details

    def _locate_tensors(
        self, entries: Mapping[str, Any], data_start: int
    ) -> dict[str, StoredTensor]:
        """The tensors, which must fill the rest of the file exactly."""
        tensors, end = {}, 0
        for name, entry in sorted(entries.items(), key=lambda item: item[1]["data_offsets"]):
            shape = tuple(entry["shape"]) or (1,)
            if not all(type(length) is int and length >= 0 for length in shape):
                raise ValueError(shape)
            tensor = StoredTensor(self._file, name, data_start + end, DTYPES[entry["dtype"]], shape)
            if entry["data_offsets"] != [end, end + tensor.nbytes]:
                raise ValueError(entry)
            tensors[name], end = tensor, end + tensor.nbytes
        if data_start + end != self._file.size:
            raise self._create_damage_error(
                f"expected {data_start + end:,} bytes, found {self._file.size:,}"
            )
        return tensors

    def _attach_checksums(self) -> None:
        expected, checksums = self.details.pop("checksum"), self._tensors.pop(CHECKSUMS)[:]
        if expected != _compute_header_checksum(self.details, self._tensors, checksums):
            raise self._create_damage_error("its header fails its checksum")
        for _, tensor in sorted(self._tensors.items()):
            tensor.checksums, checksums = np.split(checksums, [tensor.block_count])

    def _create_damage_error(self, cause: str) -> W2VError:
        self._file.check()
        return W2VError(f"{self.name}: is damaged or cut short: {cause}")


@contextmanager
def open_model(
    location: Location, kind: str | None = None, opened: tuple[bytes, BinaryIO] | None = None
) -> Iterator[ModelFile]:
    """Open a model, which must be of `kind` unless that is None.

    A pipe can be read only once, so a caller that has read its head passes (head, stream).
    """
    name = get_display_name(location)
    with ExitStack() as stack:
        source = opened[1] if opened else stack.enter_context(open_input(location))
        head = opened[0] if opened else source.read(16)
        if not is_model(head):
            expected = f"a {kind or 'model'}"
            head += source.read(HEAD_BYTES)
            if identify_format(head) is not Format.NUL_BYTES:  # as in a damaged model
                refuse_known_format(head, name, expected, f"name {expected} that w2v saved")
            raise W2VError(f"{name}: is not a {kind or 'model'} that w2v saved")
        with translate_os_errors(name):
            model = ModelFile(RandomAccessFile.from_stream(name, head, source))
    if kind is not None and model.kind != kind:
        raise W2VError(f"{name}: is a {model.kind}, and a {kind} is needed here")
    yield model
