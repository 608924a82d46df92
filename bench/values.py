"""values report."""

from harness import Bench, comparison_heading
from workload import sample_count

CALLS = 1_000_000


def calls(bench: Bench, kind: str) -> str:
    name = f"values-{kind}.data"
    if not (bench.folder / name).exists():
        program = bench.build("gcc", "arguments.c", "-O2", "-g", "-fno-optimize-sibling-calls")
        record = ["values", "record", "--source", "breakpoint", "--at", "work", "-o", name]
        bench.run([bench.skidless, *record, "--", program, str(CALLS), kind])
    return name


def run(bench: Bench) -> None:
    comparison_heading()
    for kind, label in ("few", "few values"), ("distinct", "every value distinct"):
        name = calls(bench, kind)
        bench.compare(
            f"`values report` against `script -F ip,iregs`, {sample_count(bench, name):,} samples, {label}",
            ["script", "-F", "ip,iregs", "-i", name],
            ["values", "report", "-i", name],
        )
