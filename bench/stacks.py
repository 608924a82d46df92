"""Stack dumps, inlined calls and source lines."""

import shutil

from harness import Bench, comparison_heading, described, heading, row, versus
from workload import recording, sample_count


def run(bench: Bench) -> None:
    name = recording(bench, "dwarf.data", 50_000, ["--call-graph", "dwarf"], hertz=4_000)
    label = f"{sample_count(bench, name):,} DWARF samples"
    comparison_heading()
    by_line = "report --stdio --sort srcline"
    for command in "script", "report --stdio", by_line, f"{by_line} --no-children -g none":
        bench.compare(f"`{command}`, {label}", [*command.split(), "-i", name])
    against_samply(bench, name)
    compaction(bench, name)


def against_samply(bench: Bench, name: str) -> None:
    samply = shutil.which("samply")
    if samply is None:
        print("\nsamply is not installed, so it is left out; `cargo install --locked samply` installs it.")
        return
    theirs, ours = bench.in_turns(
        [
            [samply, "import", "--save-only", "-o", "samply.json.gz", name],
            [bench.skidless, "report", "--no-inline", "-i", name],
        ]
    )
    heading("Work", "`samply import`", "skidless")
    row("`report --no-inline`", described(theirs), versus(ours, theirs))


def compaction(bench: Bench, name: str) -> None:
    smaller = f"compact-{name}"
    (cost,) = bench.in_turns([[bench.skidless, "compact", "-i", name, "-o", smaller]])
    before, after = ((bench.folder / file).stat().st_size for file in (name, smaller))
    heading("Work", "Before", "After", "Cost")
    row("`compact`", f"{before / 1e6:.0f} MB", f"**{before / after:.0f}× smaller**", described(cost))
