"""How a corpus is read."""

import os
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self

from w2v.errors import require
from w2v.io import Location
from w2v.io.inputs import check_encoding
from w2v.runtime.resources import get_limits
from w2v.settings import NormalizeOption, Settings, declare_field, resolve_normalization


@dataclass(frozen=True)
class CorpusSettings(Settings):
    # None passes the bytes through, which suits UTF-8.
    encoding: str | None = declare_field(
        None, "The text's encoding if not UTF-8, such as utf-16 or cp949.", metavar="NAME"
    )
    normalize: NormalizeOption = declare_field(
        False,
        "1 lower-cases raw text, decodes HTML entities, drops punctuation and URLs, and makes each"
        " emoji a word. basic handles only case and punctuation.",
    )
    temp_dir: Location | None = declare_field(
        None,
        "Where temporary files go. The encoded corpus takes 4 bytes a word.",
        shown="$TMPDIR, else /var/tmp",
        metavar="DIRECTORY",
    )
    # Lower İ as `str.lower` does, and match words without aliases. A checkpoint records this.
    keep_dotted_i: bool = False
    # Stored as a string if there is one name, and as a tuple if there are several.
    field: str | Sequence[str] | None = declare_field(
        None,
        "Take the text from this field of JSON lines, CSV, TSV or Parquet. a.b is b inside a."
        " Repeat it to read several fields in turn.",
        metavar="NAME",
    )
    group_by: str | None = declare_field(
        None,
        "Each record is one event. Make a line of the -field items that share this field's value.",
        metavar="NAME",
    )
    order_by: str | None = declare_field(
        None,
        "Order each group by this number, timestamp or date.",
        shown="as in the file",
        metavar="NAME",
    )

    def __post_init__(self) -> None:
        is_valid = isinstance(self.field, Sequence | None) and all(
            isinstance(name, str) and name for name in self.field_names
        )
        require(is_valid, t"`field` needs a name")
        names = self.field_names
        require(len(set(names)) == len(names), t"`field` names the same field twice")
        object.__setattr__(self, "field", names[0] if len(names) == 1 else names or None)
        object.__setattr__(self, "normalize", resolve_normalization(self.normalize))
        check_encoding(self.encoding)
        require(self.order_by is None or self.group_by is not None, t"`order_by` needs `group_by`")
        if self.group_by is not None:
            require(len(names) == 1, t"`group_by` needs one `field`, which holds the items")
            fields = self.event_fields
            require(
                all(isinstance(name, str) and name for name in fields)
                and len(set(fields)) == len(fields),
                t"`field`, `group_by` and `order_by` must name different fields",
            )

    def inherit_normalization(self, *recorded: NormalizeOption | None) -> Self:
        """These settings, with the first normalisation that a model or table has recorded."""
        return replace(self, normalize=resolve_normalization(self.normalize, *recorded))

    @property
    def event_fields(self) -> list[str]:
        names = [*self.field_names, self.group_by, self.order_by]
        return [name for name in names if name is not None]

    @property
    def field_names(self) -> tuple[str, ...]:
        return (self.field,) if isinstance(self.field, str) else tuple(self.field or ())

    @property
    def temp_directory(self) -> str:
        directory = self.temp_dir or get_limits().temp_dir
        # Not /tmp, which is often memory on cluster nodes.
        return os.fspath(directory or os.environ.get("TMPDIR") or "/var/tmp")


DEFAULT_SETTINGS = CorpusSettings()
