"""One field of each record in JSON lines, CSV, TSV or Parquet."""
