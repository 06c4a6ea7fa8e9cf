"""Tables with one event in each record, grouped into sessions. Needs DuckDB and pyarrow."""
