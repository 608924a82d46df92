"""Recordings of real programs: short compiler processes, an interpreter and a threaded program."""

import sys
from collections.abc import Sequence

from harness import PROGRAMS, Bench

NANOSECONDS = 10**9


def recording(bench: Bench, name: str, samples: int, flags: Sequence[str] = (), hertz: int = 25_000) -> str:
    """Has perf record at least this many samples, unless the file is there already."""
    if not (bench.folder / name).exists():
        threads = bench.build("g++", "threads.cpp", "-O2", "-g", "-fno-omit-frame-pointer", "-pthread")
        # A timer misses some periods, so run a little longer.
        seconds = 1.03 * samples / hertz
        record = ["record", "-e", "cpu-clock", "-F", str(hertz), "-m", "4096", *flags, "-o", "partial"]
        bench.run([bench.perf, *record, "--", sys.executable, PROGRAMS / "mix.py", str(seconds), threads])
        (bench.folder / "partial").rename(bench.folder / name)
    return name


def sample_count(bench: Bench, name: str) -> int:
    rows = bench.run([bench.skidless, "report", "-i", name, "--sort", "event", "--format", "csv"], capture=True)
    return sum(int(line.split(",")[1]) for line in rows.stdout.splitlines()[1:])
