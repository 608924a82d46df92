"""Branch stacks. No PMU is needed: the branches come from single-stepping the Python interpreter."""

import random
import struct
import sys

from harness import PROGRAMS, Bench, comparison_heading

SAMPLES = 200_000
DEPTH = 32
STEPS = 1_000_000
PID = 77
COMM, SAMPLE, MMAP2, USER = 3, 9, 10, 2
# IP, TID, TIME, PERIOD and BRANCH_STACK.
SAMPLE_TYPE = 0x907
ANY_USER_BRANCH = 9


def record(kind: int, body: bytes) -> bytes:
    body += bytes(-len(body) % 8)
    return struct.pack("<IHH", kind, USER, 8 + len(body)) + body


def mapping(line: str) -> bytes:
    span, _, offset, _, inode, path = line.split(maxsplit=5)
    start, end = (int(bound, 16) for bound in span.split("-"))
    fields = struct.pack("<IIQQQIIQQII", PID, PID, start, end - start, int(offset, 16), 0, 0, int(inode), 0, 5, 2)
    return record(MMAP2, fields + path.encode() + b"\0")


def entries(lines: str) -> list[bytes]:
    """Newest first. A branch counts as mispredicted when its target changes, and an instruction as a cycle."""
    last_targets: dict[int, int] = {}
    packed = []
    for line in lines.splitlines():
        source, target, _, instructions = (int(word, 16) for word in line.split())
        prediction = 2 if last_targets.get(source, target) == target else 1
        last_targets[source] = target
        packed.append(struct.pack("<QQQ", source, target, min(instructions, 0xFFFF) << 4 | prediction))
    return packed[::-1]


def header(data_size: int) -> bytes:
    attr = struct.pack("<IIQQQ40xQ", 0, 80, 0, 1000, SAMPLE_TYPE, ANY_USER_BRANCH) + bytes(16)
    return struct.pack("<8s6Q48x", b"PERFILE2", 104, len(attr), 104, len(attr), 104 + len(attr), data_size) + attr


def recording(bench: Bench) -> str:
    path = bench.folder / "branches.data"
    if not path.exists():
        stepper = bench.build("gcc", "../../tests/programs/stepper.c", "-O2")
        trace = bench.run([stepper, str(STEPS), sys.executable, PROGRAMS / "stepped.py"], capture=True)
        maps, lines = trace.stdout.split("\n\n")
        branches, chance = entries(lines), random.Random(1)
        records = [record(COMM, struct.pack("<II", PID, PID) + b"python\0"), *map(mapping, maps.splitlines())]
        for time in range(1, SAMPLES + 1):
            newest = chance.randrange(len(branches) - DEPTH)
            fields = branches[newest][8:16] + struct.pack("<IIQQQ", PID, PID, time * 250_000, 1000, DEPTH)
            records.append(record(SAMPLE, fields + b"".join(branches[newest : newest + DEPTH])))
        path.write_bytes(b"".join([header(sum(map(len, records))), *records]))
    return path.name


def run(bench: Bench) -> None:
    name, size = recording(bench), f"{SAMPLES:,} samples of {DEPTH} branches"
    comparison_heading()
    bench.compare(f"`report -b`, {size}", ["report", "-b", "--stdio", "-i", name])
    bench.compare(f"`script -F ip,brstack`, {size}", ["script", "-F", "ip,brstack", "-i", name])
