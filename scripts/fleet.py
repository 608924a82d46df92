#!/usr/bin/env python3
"""Runs one SQL query over a fleet's Parquet files in DuckDB and in Spark, and checks both against skidless.

FOLDER holds HOST.data and HOST.parquet for each host. The query reads the table `samples`. It selects
`count(*) AS samples`, `sum(period) AS period`, and what it groups by: `event` and any other text or count fields.
Exits with 1 if an answer differs from that of `skidless report` over the recordings.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
import time
from collections import Counter
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from decimal import Decimal
from pathlib import Path
from typing import Any

import duckdb
import pyspark
from pyspark.sql import SparkSession

Row = dict[str, Any]

MEASURES = ("samples", "period")
WORKERS = 2
PATIENCE_SECONDS = 300
ROWS_SHOWN = 8


def from_duckdb(files: list[str], query: str) -> list[Row]:
    with duckdb.connect() as connection:
        connection.read_parquet(files, union_by_name=True).create_view("samples")
        answer = connection.sql(query)
        return [] if answer is None else [dict(zip(answer.columns, row)) for row in answer.fetchall()]


@contextmanager
def spark_cluster() -> Iterator[SparkSession]:
    """A master and two workers on this machine's loopback address, each worker with an executor process."""
    with tempfile.TemporaryDirectory() as scratch:
        # Workers write beneath Spark's home, which is otherwise the installed package.
        for part in ("bin", "jars", "python"):
            Path(scratch, part).symlink_to(Path(pyspark.__file__).with_name(part))
        # These short-lived JVMs start in half the time without the optimising compiler.
        java_options = f"-XX:TieredStopAtLevel=1 -XX:+UseSerialGC -Djava.io.tmpdir={scratch}"
        os.environ.update(
            SPARK_HOME=scratch,
            SPARK_LOCAL_IP="127.0.0.1",
            SPARK_LOCAL_HOSTNAME="localhost",
            SPARK_SCALA_VERSION="2.13",
            PYSPARK_PYTHON=sys.executable,
        )
        settings = {
            "spark.master": f"local-cluster[{WORKERS},1,1024]",
            "spark.ui.enabled": "false",
            "spark.ui.showConsoleProgress": "false",
            "spark.log.level": "ERROR",
            "spark.driver.extraJavaOptions": java_options,
            "spark.executor.extraJavaOptions": java_options,
            "spark.sql.shuffle.partitions": str(WORKERS),
            "spark.sql.warehouse.dir": f"{scratch}/warehouse",
        }
        spark = SparkSession.builder.config(map=dict(settings)).getOrCreate()
        try:
            wait_for_workers(spark)
            yield spark
        finally:
            spark.stop()


def wait_for_workers(spark: SparkSession) -> None:
    deadline = time.monotonic() + PATIENCE_SECONDS
    tracker = spark.sparkContext._jsc.sc().statusTracker()
    while len(tracker.getExecutorInfos()) < 1 + WORKERS:  # The driver is listed too.
        if time.monotonic() > deadline:
            sys.exit(f"error: Spark's {WORKERS} workers did not start; each needs 1 GB of memory")
        time.sleep(0.1)


def from_spark(spark: SparkSession, files: list[str], query: str) -> list[Row]:
    spark.read.option("mergeSchema", "true").parquet(*files).createOrReplaceTempView("samples")
    return [row.asDict(recursive=True) for row in spark.sql(query).collect()]


def from_report(recordings: list[Path], keys: list[str]) -> list[Row]:
    """The rows of each host's report, added up by `keys`."""
    fields = [key for key in keys if key not in ("event", "host")] or ["host"]
    sums: dict[tuple[Any, ...], Counter[str]] = {}
    for recording in recordings:
        command = ["skidless", "report", "-i", str(recording), "--no-children", "--no-branch-stack", "-g", "none"]
        command += ["--format", "json", "--sort", ",".join(fields)]
        for row in json.loads(subprocess.run(command, check=True, stdout=subprocess.PIPE).stdout):
            if is_sum_of_core_types(row["event"]):
                continue
            row["host"] = recording.stem
            sums.setdefault(tuple(row[key] for key in keys), Counter()).update({it: row[it] for it in MEASURES})
    return [dict(zip(keys, values)) | dict(measures) for values, measures in sums.items()]


def is_sum_of_core_types(event: str) -> bool:
    """A report of a hybrid CPU repeats its samples under a name such as `cpu_atom+cpu_core/cycles/`."""
    pmu, slash, _ = event.partition("/")
    return bool(slash) and "+" in pmu


def spelled(row: Mapping[str, Any]) -> str:
    """The same for equal rows. Spark gives unsigned numbers as decimals."""

    def whole(number: Decimal) -> int:
        return int(number)

    return json.dumps(row, sort_keys=True, default=whole)


def agree(answers: dict[str, list[Row]]) -> bool:
    """Says whether all have the rows of the first, in any order."""
    (reference, expected), *others = ((name, Counter(map(spelled, rows))) for name, rows in answers.items())
    for name, rows in others:
        for owner, extra in (reference, expected - rows), (name, rows - expected):
            for row in sorted(extra)[:ROWS_SHOWN]:
                print(f"only in {owner}: {row}")
        print(f"{name} {'agrees with' if rows == expected else 'DIFFERS from'} {reference} on {rows.total()} rows")
    return all(rows == expected for _, rows in others)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("query", type=Path, metavar="QUERY", help="a file of SQL")
    parser.add_argument("folder", type=Path, metavar="FOLDER")
    parser.add_argument("--cells", action="store_true", help="also compare every cell in both engines; for small files")
    arguments = parser.parse_args()
    exports = sorted(arguments.folder.resolve().glob("*.parquet"))
    recordings = [export.with_suffix(".data") for export in exports]
    if not exports or not all(recording.exists() for recording in recordings):
        parser.error(f"{arguments.folder} must hold HOST.data and HOST.parquet for each host")
    if not arguments.query.is_file():
        parser.error(f"{arguments.query} is not a file")
    files = [str(export) for export in exports]
    try:
        query = arguments.query.read_text("utf-8-sig")
        answer = from_duckdb(files, query)
    except (UnicodeDecodeError, duckdb.Error) as error:
        parser.error(f"{arguments.query} must hold a query, in UTF-8, that DuckDB can run on these files: {error}")
    if not answer or not {"event", *MEASURES} <= answer[0].keys():
        parser.error("the query must give rows with the columns event, samples and period")
    for row in answer[:ROWS_SHOWN]:
        print(json.dumps(row))
    report = from_report(recordings, [column for column in answer[0] if column not in MEASURES])
    with spark_cluster() as spark:
        is_right = agree({"skidless report": report, "DuckDB": answer, "Spark": from_spark(spark, files, query)})
        if arguments.cells:
            everything = "SELECT * FROM samples"
            is_right &= agree({"DuckDB": from_duckdb(files, everything), "Spark": from_spark(spark, files, everything)})
    return 0 if is_right else 1


if __name__ == "__main__":
    sys.exit(main())
