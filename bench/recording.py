"""What recording costs: its start, its own CPU time, and the samples that it loses."""

import re
import resource
import statistics
from collections.abc import Callable
from functools import partial
from pathlib import Path

from harness import Bench, described, heading, row, versus

OUTPUT = "recorded.data"
SECONDS = 2


def children_cpu() -> float:
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


def record_busy(bench: Bench, tool: Path, *flags: str) -> float:
    """Records a program that keeps every CPU busy, and gives the recorder's own CPU time."""
    busy = bench.build("gcc", "busy.c", "-O2", "-g", "-pthread")
    (bench.folder / OUTPUT).unlink(missing_ok=True)
    before = children_cpu()
    done = bench.run([tool, "record", "-e", "cpu-clock", *flags, "-o", OUTPUT, busy, str(SECONDS)], capture=True)
    return children_cpu() - before - float(done.stdout)


def cpu_at(bench: Bench, hertz: int, tool: Path) -> tuple[float]:
    return (record_busy(bench, tool, "-F", str(hertz)),)


def samples_and_loss(bench: Bench, tool: Path) -> tuple[float, float, float]:
    """The samples kept, the percentage lost, and the percentage that found the ring full. perf reads both tools' files."""
    record_busy(bench, tool, "--call-graph", "dwarf", "-F", "50000")
    stats = bench.run([bench.perf, "report", "--stats", "-i", OUTPUT], capture=True).stdout
    script = bench.run([bench.perf, "script", "--show-lost-events", "-F", "tid", "-i", OUTPUT], capture=True).stdout
    overflowed = sum(map(int, re.findall(r"PERF_RECORD_LOST lost (\d+)", script)))
    (bench.folder / OUTPUT).unlink()
    of_event = stats.split("cpu-clock", 1)[1].split("dummy")[0]
    counts = {name: int(count) for name, count in re.findall(r"(\w+) events: +(\d+)", of_event)}
    kept, lost = counts["SAMPLE"], counts.get("LOST_SAMPLES", 0)
    return kept, 100 * lost / (kept + lost), 100 * overflowed / (kept + lost)


def in_turns(bench: Bench, measure: Callable[[Path], tuple[float, ...]]) -> list[list[float]]:
    """The median of each figure, for perf and for skidless."""
    rounds = [[measure(tool) for tool in (bench.perf, bench.skidless)] for _ in range(bench.rounds)]
    return [[statistics.median(figure) for figure in zip(*of_tool)] for of_tool in zip(*rounds)]


def run(bench: Bench) -> None:
    heading("Work", "perf 6.12", "skidless")
    commands: list[list[str | Path]] = [[tool, "record", "-o", OUTPUT, "--", "true"] for tool in (bench.perf, bench.skidless)]
    # Once beforehand, to fill the build-id cache.
    for command in commands:
        bench.run(command)
    perf, ours = bench.in_turns(commands)
    row("`record -- true`", described(perf), versus(ours, perf))

    for hertz in (1000, 10_000):
        [perf_cpu], [our_cpu] = in_turns(bench, partial(cpu_at, bench, hertz))
        label = f"The recorder's own CPU time, {SECONDS} s at {hertz // 1000} kHz"
        row(label, f"{1000 * perf_cpu:.0f} ms", f"**{our_cpu / perf_cpu:.0%}** of perf's ({1000 * our_cpu:.0f} ms)")

    losses = in_turns(bench, lambda tool: samples_and_loss(bench, tool))
    cells = (f"{loss:.1f}% ({kept:,.0f} kept)" for kept, loss, _ in losses)
    row("Samples lost, `--call-graph dwarf` at 50 kHz", *cells)
    row("Samples that found the ring full, in those runs", *(f"{overflowed:.1f}%" for *_, overflowed in losses))
