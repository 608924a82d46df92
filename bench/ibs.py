"""The whole catalogue of IBS pseudo events beside one plain report."""

import random
import struct

from harness import Bench, described, heading, row

SAMPLES = 2_000_000
FUNCTIONS = 500
KERNEL = 0xFFFFFFFF81000000
IBS_OP = 11
IP_TID_TIME_CPU_PERIOD_RAW = 0x587
SAMPLE_ID_ALL = 1 << 18
ZEN4_CAPS = 0xBFF
COUNTING_OPS = 0b111 << 17


def registers(chance: random.Random, ip: int) -> list[int]:
    """An op of a mix that has 20% branches, 30% loads and 15% stores, of which 8% miss."""

    def bit(number: int, share: float) -> int:
        return (chance.random() < share) << number

    data, source, access = chance.randrange(8, 400) << 16 | chance.randrange(8), 0, 0
    kind = chance.random()
    if kind < 0.2:
        data |= 1 << 37 | bit(36, 0.05) | bit(35, 0.6) | bit(34, 0.1)
    elif kind < 0.65:
        access = (1 if kind < 0.5 else 2) | 0b11 << 17 | bit(2, 0.1) | bit(3, 0.3) | bit(4, 0.2) | bit(15, 0.01)
        if chance.random() < 0.08:
            access |= 1 << 7 | bit(20, 0.5) | chance.randrange(12, 600) << 32
            source = chance.choice([1, 2, 3, 5]) | bit(4, 0.2)
    address = chance.getrandbits(40)
    return [COUNTING_OPS, ip, data, source, access, address, address, ip + 16]


def text(value: str) -> bytes:
    return struct.pack("<I64s", 64, value.encode())


def generated(bench: Bench) -> list[str]:
    """No IBS hardware is needed. The ops are in a made kernel, whose functions follow Zipf's law."""
    flags = ["-i", "ibs.data", "--kallsyms", "ibs.kallsyms"]
    if (bench.folder / "ibs.data").exists():
        return flags
    names = ["_text", *(f"function_{number}" for number in range(FUNCTIONS)), "_etext"]
    lines = (f"{KERNEL + 256 * number:x} T {name}\n" for number, name in enumerate(names))
    (bench.folder / "ibs.kallsyms").write_text("".join(lines))
    chance, ranks = random.Random(1), range(1, FUNCTIONS + 1)
    mapping = struct.pack("<IHHiiQQQ24s24x", 1, 1, 88, -1, 0, KERNEL, 256 * len(names), KERNEL, b"[kernel.kallsyms]_text")
    data, sample = bytearray(mapping), struct.Struct("<IHHQiiQQQII8Q")
    for time, function in enumerate(chance.choices(ranks, [1 / rank for rank in ranks], k=SAMPLES), 1):
        ip = KERNEL + 256 * function + 4 * chance.randrange(16)
        data += sample.pack(9, 0x4001, sample.size, ip, 1, 1, time, 0, 65536, 68, ZEN4_CAPS, *registers(chance, ip))
    attr = struct.pack("<IIQQQQQ16x", IBS_OP, 64, 1 << 19, 65536, IP_TID_TIME_CPU_PERIOD_RAW, 0, SAMPLE_ID_ALL)
    cpu, pmus = text("AuthenticAMD,25,17,1"), struct.pack("<II", 1, IBS_OP) + text("ibs_op")
    header = struct.pack("<8s6Q16xQ24x", b"PERFILE2", 104, 80, 104, 80, 184, len(data), 1 << 9 | 1 << 16)
    start = 184 + len(data) + 32
    features = struct.pack("<4Q", start, len(cpu), start + len(cpu), len(pmus)) + cpu + pmus
    (bench.folder / "ibs.data").write_bytes(header + attr + bytes(16) + data + features)
    return flags


def run(bench: Bench) -> None:
    cases = {
        "`report`": ["report"],
        "`report --event 'ibs_op:*'`": ["report", "--event", "ibs_op:*"],
        "`report --event ibs_op:LOAD`": ["report", "--event", "ibs_op:LOAD"],
        "`report --where 'ibs.dc_miss_lat > 200'`": ["report", "--where", "ibs.dc_miss_lat > 200"],
        "`ibs`": ["ibs"],
    }
    flags = generated(bench)
    heading(f"{SAMPLES:,} generated IBS samples", "All CPUs", "Of a plain report", "`--jobs 1`", "Of a plain report")
    jobs: list[list[str]] = [[], ["--jobs", "1"]]
    many, one = (bench.in_turns([[bench.skidless, *case, *flags, *it] for case in cases.values()]) for it in jobs)
    for label, shared, alone in zip(cases, many, one):
        ratios = f"{shared.wall / many[0].wall:.2f}×", f"{alone.wall / one[0].wall:.2f}×"
        row(label, described(shared), ratios[0], described(alone), ratios[1])
