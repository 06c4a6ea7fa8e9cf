"""The table of file signatures, which every reader uses to tell what an input is."""

import re
from collections.abc import Collection, Mapping
from contextlib import suppress
from enum import Enum
lazy import json
lazy import tarfile
lazy import zlib

from w2v.errors import Message, W2VError

HEAD_BYTES = 4096  # the prefix of a file that `identify_format` examines
TAR_BLOCK_BYTES = 512
JSON_SAMPLE_LINES = 20
MAX_JSON_TOKEN_LENGTH = 12  # of a literal or an escape that the end of the head may split

_RENAME = "unpack it, or give it a name that ends in {}".format
_EXPORT = "export its data as CSV"
_JQ = "make a table of it with jq -r '[.FIELD, ...] | @tsv'"


class Format(Enum):
    """A format other than plain text, with its description and its default remedy."""

    GZIP = "holds gzip data", _RENAME(".gz")
    BZIP2 = "holds bzip2 data", _RENAME(".bz2")
    XZ = "holds xz data", _RENAME(".xz")
    ZSTD = "holds zstd data", _RENAME(".zst")
    ZLIB = "holds zlib (deflate) data", "unpack it"
    OTHER_COMPRESSION = "holds 7z, RAR, LZ4, Snappy, compress, lzip or LZO data", "unpack it"
    TAR = "is a tar archive", "unpack it first"
    DAMAGED_TAR = "is a tar archive whose first header is damaged", "copy or download it again"
    ZIP = "is a zip archive", "unpack it first"
    WORKBOOK = "is a spreadsheet workbook (Excel or OpenDocument)", "save the sheet as CSV"
    OLE = "is an Excel 97 workbook or another Office file", "save it as CSV or plain text"
    DOCUMENT = "is a Word, PowerPoint, OpenDocument, RTF or EPUB file", "save it as plain text"
    PDF = "is a PDF file", "export its text"
    IMAGE = "is an image", "name another file"
    PARQUET = "is a Parquet file", _EXPORT
    ARROW = "holds Arrow, Feather, Avro or ORC records", _EXPORT
    DATABASE = "is a SQLite or DuckDB database", _EXPORT
    HDF5 = "is an HDF5 file", _EXPORT
    R_DATA = "is an R data file (.rds or .RData)", "export its data with write.csv"
    STATISTICS_DATA = "is a MATLAB, Stata or SPSS data file", _EXPORT
    NPY = "is a NumPy .npy array", "name another file"
    NPZ = "is a zip archive of NumPy arrays (.npz)", "unpack it first"
    PICKLE = "is a Python pickle or a PyTorch file", "load it in Python, and export its data"
    CONTAINER = "is a w2v model or another safetensors file", "name another file"
    FASTTEXT = "is a fastText model", "name another file"
    BINARY_VECTORS = "holds binary word vectors", "name another file"
    NUL_BYTES = "holds NUL bytes, as binary files, UTF-16 and UTF-32 do", "save it as UTF-8 text"
    LFS_POINTER = "is a Git LFS pointer", "fetch the file with `git lfs pull`"
    ANNEX_POINTER = "is a git-annex pointer", "fetch the file with `git annex get`"
    DVC_POINTER = "is a DVC pointer", "run `dvc pull`, and name the file that it fetches"
    HTML = "is an HTML page", "if it is a login, error or preview page, download the file itself"
    PYTHON_VALUES = "holds printed Python lists or dicts", "write each line with json.dumps"
    JSON_LINES = "holds JSON lines", _JQ  # also a single object on one line, of any length
    JSON = "holds JSON", _JQ  # an array, an array on each line, or a multi-line object

    def __init__(self, description: str, remedy: str) -> None:
        self.description, self.remedy = description, remedy


_ZIP_MEMBER = rb"PK\x03\x04.{26}"  # followed by the path of the first member
_OFFICE_PART = rb"(\[Content_Types\]\.xml|_rels/|docProps/)"
# The first match wins.
BINARY_SIGNATURES = frozendict(
    {
        Format.GZIP: rb"\x1f\x8b",
        Format.BZIP2: rb"BZh[1-9]1AY&SY",
        Format.XZ: rb"\xfd7zXZ\0",
        Format.ZSTD: rb"\x28\xb5\x2f\xfd|[\x50-\x5f]\x2a\x4d\x18",  # or a skippable frame
        Format.OTHER_COMPRESSION: (
            rb"7z\xbc\xaf|Rar!\x1a|\x04\x22\x4d\x18|\x1f\x9d|LZIP\x01|\x89LZO"
            rb"|\xff\x06\0\0sNaPpY|\x82SNAPPY"
        ),
        Format.DAMAGED_TAR: rb".{257}ustar(\0|  \0)",
        Format.DOCUMENT: (
            rb"\{\\rtf1|%b(%b.*)?(word|ppt)/(_rels/)?(document|presentation)\.xml"
            rb"|%bmimetypeapplication/(epub|vnd\.oasis\.opendocument\.(?!spreadsheet))"
        )
        % (_ZIP_MEMBER, _OFFICE_PART, _ZIP_MEMBER),
        Format.WORKBOOK: rb"%b(%b|xl/[\w/]+\.xml|mimetypeapplication/vnd\.oasis)"
        % (_ZIP_MEMBER, _OFFICE_PART),
        Format.NPZ: _ZIP_MEMBER + rb"\w+\.npy",
        # A container starts with its header's length, which may be any two bytes.
        Format.PICKLE: rb"\x80[\x02-\x05](?!..\0{4}\{)|%b[\w.-]+/data\.pkl" % _ZIP_MEMBER,
        Format.ZIP: rb"PK(\x03\x04|\x05\x06)",
        Format.OLE: rb"\xd0\xcf\x11\xe0\xa1\xb1",
        Format.PDF: rb"%PDF-\d",
        Format.IMAGE: rb"\x89PNG\r\n|\xff\xd8\xff[\xdb\xe0-\xef]",
        Format.PARQUET: rb"PAR1[\x15\0]",
        Format.ARROW: rb"ARROW1\0|FEA1\0|\xff{4}..\0\0|Obj\x01|ORC\x11",
        Format.DATABASE: rb"SQLite format 3\0|.{8}DUCK.\0\0",
        Format.STATISTICS_DATA: rb"MATLAB \d\.\d MAT-file, |<stata_dta>|\$FL[23]@\(#\)",
        Format.HDF5: rb"\x89HDF\r\n",
        Format.R_DATA: rb"RD[AX][23]\n[AX]\n|X\n\0\0\0[\x02\x03]",
        Format.NPY: rb"\x93NUMPY",
        Format.CONTAINER: rb'.{4}\0{4}\{\s*"',
        Format.FASTTEXT: rb"\xba\x16\x4f\x2f",
        Format.BINARY_VECTORS: rb"\d+ \d+\n[^ \n]+ .*?[\0-\x08\x0e-\x19]",
    }
)
# Matched after decoding, without a byte-order mark.
TEXT_SIGNATURES = frozendict(
    {
        Format.LFS_POINTER: r"version https://(git-lfs|hawser)\.github\.com/spec/v1\r?\n",
        Format.ANNEX_POINTER: r"((\.\./)*\.git)?/annex/objects/\S+--\S+\s*\Z",
        Format.DVC_POINTER: r"((md5|frozen|deps):.*?\n)?outs:\r?\n *- (md5|hash|etag|path): ",
        # A row of a vocabulary or of vectors may start with the word <html>.
        Format.HTML: (
            r"(?i:(?>\s|<\?xml.*?>|<!--.*?-->)*"
            r"<((!doctype\s+html|html|head)(\s|>(?![ \t,]-?\d))|table\s+\w+=))"
        ),
        Format.PYTHON_VALUES: r"""((\['[^'\n]*', ['"]|\{'\w+': )[^\n]*[\]}]\r?\n){2}""",
    }
)
# Plain text often holds tags such as <p> and <b>, so those count only at the start.
HTML_TAG = (
    rb"(?i)<(html|head|body|title|meta|script|form|div|h1)[\s>]"
    rb"|\A\s*<(p|a|b|br|h[2-6]|center|font|span|pre|table|style|link|img|iframe)[\s/>]"
)
# Matched only if no encoding is specified, since text in another encoding may match them.
NON_UTF8_SIGNATURES = frozendict(
    {
        # Hadoop's default codec. Text may start with x^ too, so that needs a control byte later.
        Format.ZLIB: rb"x[\x01\x9c]|x[\^\xda].{0,512}[\0-\x08]",
        Format.NUL_BYTES: rb"(?=[^\0]*+\0).*?(\0[ \n]|[ \n]\0|\0[^\n]\0)",
    }
)


def identify_format(head: bytes, encoding: str | None = None) -> Format | None:
    """Return the format of the file that starts with `head`, or None for plain text.

    `head` holds at least HEAD_BYTES, or the whole file. `encoding` is the user's, if any.
    """
    head = head[:HEAD_BYTES]
    if _has_tar_header(head):
        return Format.TAR
    file_format = _match_signature(BINARY_SIGNATURES, head)
    if file_format is Format.GZIP:
        with suppress(zlib.error):  # R compresses its files, and gives them no .gz suffix
            content = zlib.decompressobj(wbits=31).decompress(head, 16)
            if re.match(BINARY_SIGNATURES[Format.R_DATA], content):
                return Format.R_DATA
    if not (file_format or encoding):
        file_format = _match_signature(NON_UTF8_SIGNATURES, head)
    if file_format:
        return file_format
    try:
        text = head.decode(encoding or "utf-8", "replace").removeprefix("\ufeff")
    except UnicodeError:  # a codec without "replace"; the reader reports the position
        return None
    return _match_signature(TEXT_SIGNATURES, text) or _identify_json(text, len(head) == HEAD_BYTES)


def check_format(
    head: bytes,
    name: str,
    expected: str,
    accept: Collection[Format] = (),
    *,
    encoding: str | None = None,
    remedies: Mapping[Format, Message] = frozendict(),
) -> Format | None:
    """Return `identify_format(head)` if it is None or in `accept`, and otherwise raise W2VError.

    `expected` is a noun phrase, such as "a vector file". `remedies` overrides `Format.remedy`.
    """
    file_format = identify_format(head, encoding)
    if file_format is None or file_format in accept:
        return file_format
    raise create_format_error(file_format, name, expected, remedies.get(file_format))


def create_format_error(
    file_format: Format, name: str, expected: str, remedy: Message | None = None
) -> W2VError:
    remedy = remedy or file_format.remedy
    return W2VError(t"{name}: {file_format.description}, not {expected}; {remedy}")


def is_pickle(head: bytes) -> bool:
    """Whether a file is a bare pickle, as opposed to PyTorch's archive. 16 bytes are enough."""
    return head.startswith(b"\x80") and identify_format(head) is Format.PICKLE


def is_html(head: bytes, content_type: str) -> bool:
    """Whether a download is an HTML page. Plain text is often served as text/html too."""
    has_tags = "html" in content_type.lower() and re.search(HTML_TAG, head[:1024])
    return bool(has_tags) or identify_format(head) is Format.HTML


def _match_signature[T: (str, bytes)](signatures: Mapping[Format, T], head: T) -> Format | None:
    matches = (key for key, pattern in signatures.items() if re.match(pattern, head, re.DOTALL))
    return next(matches, None)


def _has_tar_header(head: bytes) -> bool:
    """Test the header's checksum, since old archives have no magic number."""
    if b"\0" not in head[:TAR_BLOCK_BYTES]:
        return False
    try:
        tarfile.TarInfo.frombuf(head[:TAR_BLOCK_BYTES], "utf-8", "surrogateescape")
    except tarfile.HeaderError:
        return False
    return True


def _identify_json(text: str, is_truncated: bool) -> Format | None:
    """Recognise one JSON document, or lines of which at least half are JSON."""
    text = text.lstrip()
    if not text.startswith(("{", "[")):
        return None
    lines = [line for line in re.split(r"[\r\n]+", text) if line.strip()]
    is_json = [_is_json(line, is_truncated and line is lines[-1]) for line in lines]
    del is_json[JSON_SAMPLE_LINES:]
    if 2 * sum(is_json) >= len(is_json) and (is_json[0] or re.match(r'\{\s*"', lines[0])):
        return Format.JSON_LINES if text.startswith("{") else Format.JSON
    return Format.JSON if _is_json(text, is_truncated) else None


def _is_json(text: str, is_truncated: bool) -> bool:
    """Whether `text` is a sequence of objects and arrays. `{}` and `[1]` also occur in prose."""
    if not re.match(r'\s*(\{\s*"|\[\s*(["{\[]|[^,\]]+,))', text):
        return False
    decoder = json.JSONDecoder(parse_int=str)  # int() limits the number of digits
    try:
        while (text := text.lstrip()).startswith(("{", "[")):
            text = text[decoder.raw_decode(text)[1] :]
    except json.JSONDecodeError as error:
        is_at_end = len(text) - error.pos <= MAX_JSON_TOKEN_LENGTH
        return is_truncated and (is_at_end or error.msg.startswith("Unterminated string"))
    except RecursionError:
        return True
    return not text
