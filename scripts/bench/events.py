"""`-group-by` beside DuckDB alone, on $EVENTS synthetic events (50 million by default)."""

import os
from pathlib import Path

from scripts.bench.measure import W2V, compare, measure, measure_python

GENERATE = """
import duckdb, sys
duckdb.execute("SET enable_progress_bar = false")
duckdb.sql('''
    SELECT hash(i) % ($count // 20) AS user, 'sku' || hash(i + 1) % 200000 AS item,
        TIMESTAMP '2026-01-01' + to_seconds(hash(i + 2) % 30000000) AS time
    FROM range($count) AS events(i)
''', params={"count": int(sys.argv[1])}).to_table("events")
duckdb.table("events").to_csv(sys.argv[2])
duckdb.table("events").to_parquet(sys.argv[3])
"""
# The same sort within the same memory. An ordered string_agg would be slower.
SORT = """
import duckdb, sys
connection = duckdb.connect(config={"memory_limit": "1GB", "temp_directory": sys.argv[2]})
connection.execute("SET enable_progress_bar = false")
read = connection.read_csv if sys.argv[1].endswith(".csv") else connection.read_parquet
read(sys.argv[1]).order("user, time").select("user, item").to_csv(sys.argv[2] + ".csv")
"""


def run(corpus: Path, scratch: Path) -> None:
    count = int(os.environ.get("EVENTS", 50_000_000))
    tables = scratch / "events.csv", scratch / "events.parquet"
    measure_python(GENERATE, count, *tables)
    flags = ["-field", "item", "-group-by", "user", "-order-by", "time", "-debug", 0]
    for table in tables:
        ours = measure(*W2V, "build-vocab", "-train", table, *flags, "-output", scratch / "items")
        peer = measure_python(SORT, table, scratch / "sorted")
        compare(f"{count:,} events in {table.suffix}", ours, "DuckDB", peer)
