"""mem report and c2c report.

No machine that runs this can be assumed to sample memory, so the recordings are made from the
page faults of a real one: each keeps its thread and code, and is given a load's data and latency.
"""

import random
import struct
from collections.abc import Callable

from harness import Bench, comparison_heading

SAMPLES = 1_000_000
SAMPLE = 9
# L1, fill buffer, L2, L3, L3 with HITM and DRAM: each source, its usual latency and its share.
SOURCES = [
    (0x2_6810_0142, 8, 50),
    (0x18_6810_0242, 60, 15),
    (0x4_6810_0442, 18, 15),
    (0x6_6810_0842, 70, 10),
    (0x6_6880_0842, 150, 5),
    (0x1A_6820_1042, 300, 5),
]


def loads(bench: Bench, name: str, place: Callable[[int, int], int]) -> str:
    """`place` gives an address from a fault's own and the sample's number."""
    if (bench.folder / name).exists():
        return name
    record = ["record", "-e", "page-faults:u", "-c", "1", "-d", "-W", "-o", "faults.data"]
    bench.run([bench.perf, *record, "--", "ls", "-lR", "/usr/include/linux"])
    original = (bench.folder / "faults.data").read_bytes()
    start, size = struct.unpack_from("<QQ", original, 40)
    faults: list[bytes] = []
    others: list[bytes] = []
    offset = start
    while offset < start + size:
        kind, _, length = struct.unpack_from("<IHH", original, offset)
        (faults if kind == SAMPLE else others).append(original[offset : offset + length])
        offset += length
    chance = random.Random(1)
    sources = chance.choices(SOURCES, [share for _, _, share in SOURCES], k=SAMPLES)
    data = bytearray(b"".join(others))
    for number, (source, latency, _) in enumerate(sources):
        sample = bytearray(faults[number * len(faults) // SAMPLES])
        # The address follows the header, ip, thread and time. The weight and the source come last.
        struct.pack_into("<Q", sample, 32, place(struct.unpack_from("<Q", sample, 32)[0], number))
        weight = latency + int(chance.expovariate(4 / latency))
        struct.pack_into("<QQ", sample, len(sample) - 16, weight, source)
        data += sample
    features = int.from_bytes(original[72:104], "little").bit_count()
    table = struct.iter_unpack("<QQ", original[offset : offset + 16 * features])
    moved = b"".join(struct.pack("<QQ", at + len(data) - size, length) for at, length in table)
    header = original[:48] + struct.pack("<Q", len(data)) + original[56:start]
    (bench.folder / name).write_bytes(header + data + moved + original[offset + 16 * features :])
    return name


def run(bench: Bench) -> None:
    few = loads(bench, "loads.data", lambda address, _: address)
    distinct = loads(bench, "distinct-loads.data", lambda _, number: 0x1000_0000 + 64 * number)
    comparison_heading()
    for label, name in ("a hundred or so addresses", few), ("every address distinct", distinct):
        bench.compare(f"`mem report`, {SAMPLES:,} loads, {label}", ["mem", "report", "--stdio", "-i", name])
    bench.compare(f"`c2c report`, {SAMPLES:,} loads", ["c2c", "report", "--stdio", "-i", few])
