"""The HTML report and the exports of a million stacks: size, time to write, and time to open in Chromium."""

import statistics
from pathlib import Path

from harness import Bench, described, heading, row
from workload import sample_count

from reading import stacks

OPENER = Path(__file__).resolve().parent.parent / "tests/html/browser/large.js"


def diverse(bench: Bench) -> str:
    """The worst case for a page's size."""
    name = "diverse.data"
    if not (bench.folder / name).exists():
        program = bench.build("gcc", "wanderer.c", "-O0", "-fno-omit-frame-pointer", "-pthread")
        record = ["record", "-e", "cpu-clock", "-F", "25000", "-m", "4096", "-g", "-o", "partial"]
        bench.run([bench.perf, *record, "--", program, "41"])
        (bench.folder / "partial").rename(bench.folder / name)
    return name


def run(bench: Bench) -> None:
    recordings = {"real programs": stacks(bench), "4,000 threads, random stacks": diverse(bench)}
    commands = {"page.html": ["report", "--html"]}
    commands |= {f"export.{to}": ["export", "--to", to, "-o"] for to in ("flamegraph", "pprof", "firefox", "parquet")}
    heading("Work", "Size", "Writing", "Opening")
    for about, name in recordings.items():
        label = f"{sample_count(bench, name):,} samples of {about}"
        costs = bench.in_turns([[bench.skidless, *words, file, "-i", name] for file, words in commands.items()])
        for (file, words), cost in zip(commands.items(), costs):
            size = (bench.folder / file).stat().st_size
            opening = time_to_open(bench, file) if file.endswith(".html") else ""
            row(f"`{' '.join(words[:3])}`, {label}", f"{size / 1e6:.1f} MB", described(cost), opening)


def time_to_open(bench: Bench, file: str) -> str:
    """From the start of navigation to the first painted graph. `.ci/tools/html.sh` installs the driver."""
    runs = [bench.run(["node", OPENER, file], capture=True).stdout for _ in range(bench.rounds)]
    seconds = statistics.median(float(seen.split()[0]) for seen in runs)
    return f"{seconds:.2f} s{', pruned' if '[pruned]' in runs[0] else ''}"
