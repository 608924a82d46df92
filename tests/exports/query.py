"""Prints DuckDB's answer to each query as JSON. The table `samples` is the Parquet files in this folder."""

import json
import sys

import duckdb

with duckdb.connect() as connection:
    connection.read_parquet("*.parquet", union_by_name=True).create_view("samples")
    print(json.dumps([connection.sql(query).fetchall() for query in sys.argv[1:]], default=int))
