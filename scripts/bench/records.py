"""Reading records with -field, beside the plain text and beside `jq -r` in a pipe."""

import csv
import json
import shlex
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq

from scripts.bench.measure import W2V, Measurement, compare, measure

BUILD_VOCAB = [*W2V, "build-vocab", "-debug", "0"]
REPEATS = 3
SIZE_FACTOR = 4


def run(corpus: Path, scratch: Path) -> None:
    vocabulary = scratch / "vocab.txt"
    command = [*BUILD_VOCAB, "-output", vocabulary, "-train"]
    plain = measure_fastest(*command, corpus)
    expected = vocabulary.read_bytes()
    print(f"{'plain text':<34} w2v {plain}", flush=True)
    lines = corpus.read_text().splitlines()
    for suffix in ("jsonl", "csv", "tsv", "parquet"):
        write_records(path := scratch / f"corpus.{suffix}", lines)
        w2v_run = measure_fastest(*command, path, "-field", "text")
        comparison = "the same" if vocabulary.read_bytes() == expected else "A DIFFERENT"
        note = f"{w2v_run.seconds - plain.seconds:+.2f} s, {comparison} vocabulary"
        print(f"{suffix:<34} w2v {w2v_run}   {note}", flush=True)
        if suffix == "jsonl":
            jq = shlex.join(["jq", "-r", ".text", str(path)])
            piped = measure_fastest("sh", "-c", f"{jq} | {shlex.join(map(str, command))} -")
            compare(suffix, w2v_run, "jq -r | w2v", piped)
        write_records(path, lines * SIZE_FACTOR)
        larger = measure(*command, path, "-field", "text", "-min-count", 5 * SIZE_FACTOR)
        note = f"{larger.peak_mb / w2v_run.peak_mb:.2f}x memory"
        print(f"{f'{suffix}, {SIZE_FACTOR} times the size':<34} w2v {larger}   {note}", flush=True)
        path.unlink()


def measure_fastest(*command: object) -> Measurement:
    return min(
        (measure(*command) for _ in range(REPEATS)), key=lambda measurement: measurement.seconds
    )


def write_records(path: Path, lines: list[str]) -> None:
    """With the fields of Wikipedia's dumps. Parquet gets one row group, its worst case."""
    records = [
        {"id": n, "url": f"https://example.org/wiki/{n}", "title": line[:20], "text": line}
        for n, line in enumerate(lines)
    ]
    if path.suffix == ".parquet":
        pq.write_table(pa.Table.from_pylist(records), path, row_group_size=len(records))
        return
    with path.open("w", newline="") as file:
        if path.suffix == ".jsonl":
            file.writelines(json.dumps(record) + "\n" for record in records)
            return
        fields = list(records[0])
        if path.suffix == ".tsv":
            writer = csv.DictWriter(file, fields, delimiter="\t")
        else:  # prose has commas, so most of its cells are quoted
            writer = csv.DictWriter(file, fields, quoting=csv.QUOTE_STRINGS)
        writer.writeheader()
        writer.writerows(records)
