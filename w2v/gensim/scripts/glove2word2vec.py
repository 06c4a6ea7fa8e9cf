"""Adds the header line of word2vec's text format to a GloVe file."""

import argparse
from collections.abc import Iterator
from io import TextIOWrapper

from w2v.corpus import to_bytes
from w2v.errors import W2VError
from w2v.gensim.errors import reraise_os_errors
from w2v.gensim.models.keyedvectors import KeyedVectors
from w2v.io import Location, get_display_name, open_input, open_output


def _read_rows(location: Location) -> Iterator[bytes]:
    with (
        open_input(location) as source,
        TextIOWrapper(source, "utf-8-sig", "surrogateescape") as lines,
    ):
        yield from filter(bytes.strip, map(to_bytes, lines))


@reraise_os_errors()
def get_glove_info(glove_file_name: Location) -> tuple[int, int]:
    """The row count and the vector size."""
    vector_size = KeyedVectors.load_word2vec_format(glove_file_name, limit=1).vector_size
    row_count = 0
    for row_count, row in enumerate(_read_rows(glove_file_name), 1):
        if len(row.split()) <= vector_size:
            raise W2VError(
                f"{get_display_name(glove_file_name)}: row {row_count} is not a word and"
                f" {vector_size} numbers; load_word2vec_format needs no conversion of any format"
            )
    return row_count, vector_size


@reraise_os_errors()
def glove2word2vec(glove_input_file: Location, word2vec_output_file: Location) -> tuple[int, int]:
    """Copy the rows after a header, and return its row count and vector size."""
    shape = get_glove_info(glove_input_file)
    with open_output(word2vec_output_file) as output:
        output.write(b"%d %d\n" % shape)
        output.writelines(_read_rows(glove_input_file))
    return shape


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("-i", "--input", required=True)
    parser.add_argument("-o", "--output", required=True)
    arguments = parser.parse_args()
    try:
        glove2word2vec(arguments.input, arguments.output)
    except (OSError, W2VError) as error:
        raise SystemExit(error) from None
