"""report and script."""

import struct

from harness import Bench, comparison_heading, described, heading, row
from workload import recording, sample_count

SAMPLE = 9


def flat(bench: Bench) -> str:
    return recording(bench, "flat.data", 2_000_000)


def stacks(bench: Bench) -> str:
    return recording(bench, "stacks.data", 1_000_000, ["-g"])


def tiny(bench: Bench) -> str:
    bench.run([bench.perf, "record", "-e", "cpu-clock", "-o", "tiny.data", "--", "ls", "-lR", "/usr/include/linux"])
    return "tiny.data"


def tenfold(bench: Bench, name: str) -> str:
    """The same recording with each sample ten times over, so with no more distinct keys."""
    larger = bench.folder / f"tenfold-{name}"
    if larger.exists():
        return larger.name
    original = (bench.folder / name).read_bytes()
    start, size = struct.unpack_from("<QQ", original, 40)
    with larger.open("wb") as out:
        out.write(original[:start])
        offset = start
        while offset < start + size:
            kind, _, length = struct.unpack_from("<IHH", original, offset)
            out.write(original[offset : offset + length] * (10 if kind == SAMPLE else 1))
            offset += length
        growth = out.tell() - offset
        features = int.from_bytes(original[72:104], "little").bit_count()
        for place, length in struct.iter_unpack("<QQ", original[offset : offset + 16 * features]):
            out.write(struct.pack("<QQ", place + growth, length))
        out.write(original[offset + 16 * features :])
        out.seek(48)
        out.write(struct.pack("<Q", size + growth))
    return larger.name


def run(bench: Bench) -> None:
    files = {
        "no stacks": flat(bench),
        "frame-pointer stacks": stacks(bench),
        "no stacks, compressed": recording(bench, "compressed.data", 1_000_000, ["-z"]),
        "a tiny file": tiny(bench),
    }
    labels = {name: f"{sample_count(bench, name):,} samples, {kind}" for kind, name in files.items()}
    comparison_heading()
    for name, label in labels.items():
        bench.compare(f"`report --stdio`, {label}", ["report", "--stdio", "-i", name])
    for name in flat(bench), stacks(bench):
        bench.compare(f"`script`, {labels[name]}", ["script", "-i", name])
    scaling(bench)


def scaling(bench: Bench) -> None:
    heading("Work", "As recorded", "Each sample ten times", "Time")
    for command, name in ("report", flat(bench)), ("report", stacks(bench)), ("script", flat(bench)):
        once, ten = bench.in_turns([[bench.skidless, command, "-i", file] for file in (name, tenfold(bench, name))])
        row(f"`{command}`, {name}", described(once), described(ten), f"{ten.wall / once.wall:.1f}×")
