"""The software PMU at its default settings: what it costs, how true its profiles are, and what they are good for."""

import json
import os
import platform
import re
import statistics
from bisect import bisect_left, bisect_right
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import accumulate, pairwise
from pathlib import Path

from harness import Bench, Command, heading, mean_and_error, row
from rates import intervals
from subjects import Subject, exact_counts, instructions_run, sqlite, sqlite_with_instrumented_pgo, subjects
from turns import elapsed

CPU_SECONDS = 10
BRANCHES, EVERYTHING = "-b", "-g -b -d -I"
NOBODY = ["setpriv", "--reuid=65534", "--regid=65534", "--clear-groups"]
LLVM = Path("/usr/lib/llvm-19/bin")
# A short run of the SQLite program on each of its inputs.
TRAINING, OTHER = ["1"], ["1", "other"]
# Code that clang merges from two lines belongs to neither, and so has no place in a sample profile.
UNMERGED = [
    word
    for merging in ("simplifycfg-sink-common", "simplifycfg-hoist-common", "enable-tail-merge")
    for word in ("-mllvm", f"-{merging}=false")
]


@dataclass(frozen=True)
class Recording:
    subject: Subject
    path: Path


def recorder(bench: Bench, path: Path, flags: str = BRANCHES) -> Command:
    return [bench.skidless, "record", "-q", "-N", "--pmu", "software", *flags.split(), "-o", path, "--"]


def long_run(bench: Bench, subject: Subject) -> Command:
    return subject.command(round(CPU_SECONDS / (bench.measure(subject.command(10)).cpu / 10)))


def record(bench: Bench, subject: Subject) -> Recording:
    path = subject.program.with_suffix(".data")
    bench.run([*recorder(bench, path), *long_run(bench, subject)])
    return Recording(subject, path)


def figures(bench: Bench, path: Path) -> dict[str, int]:
    """What the recorder says of itself, by name."""
    check = json.loads(bench.run([bench.skidless, "check", "--format", "json", "-i", path], capture=True).stdout)
    return {it["kind"].removeprefix("software-"): it["count"] for it in check["findings"] if it["count"]}


def sampled_counts(bench: Bench, recording: Recording) -> Counter[int]:
    """Each instruction of the executable, as often as it lies between two entries of a stack."""
    listing = bench.run(["objdump", "-d", "--no-show-raw-insn", recording.subject.program], capture=True).stdout
    addresses = sorted(int(address, 16) for address in re.findall(r"^ +([0-9a-f]+):\t", listing, re.MULTILINE))
    changes = [0] * (len(addresses) + 1)
    for stack in bench.run(
        [bench.skidless, "script", "-G", "-F", "brstack", "-i", recording.path], capture=True
    ).stdout.splitlines():
        for newer, older in pairwise(entry.split("/") for entry in stack.split()):
            changes[bisect_left(addresses, int(older[1], 16))] += 1
            changes[bisect_right(addresses, int(newer[0], 16))] -= 1
    return Counter(dict(zip(addresses, accumulate(changes))))


def overlap(ours: Counter[int], exact: Counter[int]) -> float:
    """The sum over instructions of the smaller of the two shares."""
    our_total, exact_total = ours.total(), exact.total()
    return sum(min(ours[address] / our_total, count / exact_total) for address, count in exact.items())


def open_folder(bench: Bench) -> Path:
    """One in which any user can write."""
    folder = bench.folder / "open-to-all"
    folder.mkdir(exist_ok=True)
    folder.chmod(0o777)
    return folder


def cost_and_accuracy(bench: Bench, subject: Subject, settings: Sequence[tuple[str, bool]]) -> Recording:
    """Each setting is some flags, and whether to give up root. Gives the last recording with the first."""
    paths = [open_folder(bench) / f"{subject.program.name}-{number}.data" for number in range(len(settings))]
    wrappers: list[Command] = [
        [*(NOBODY if is_user else []), *recorder(bench, path, flags)] for path, (flags, is_user) in zip(paths, settings)
    ]
    command, exact = long_run(bench, subject), exact_counts(bench, subject)
    results: dict[Path, list[tuple[float, float, dict[str, int]]]] = {path: [] for path in paths}
    for _ in range(bench.rounds):
        plain, *recorded = elapsed(bench, [[], *wrappers], command)
        for path, seconds in zip(paths, recorded):
            counts = sampled_counts(bench, Recording(subject, path))
            results[path].append((100 * (seconds / plain - 1), overlap(counts, exact), figures(bench, path)))
    for path, (flags, is_user) in zip(paths, settings):
        slowdowns, overlaps, rounds = zip(*results[path])
        sums: Counter[str] = sum(map(Counter, rounds), Counter())
        row(
            subject.name,
            f"`{flags}`" + (", without root" if is_user else ""),
            f"{sums['stopped-ns'] / sums['cpu-ns']:.1%}",
            mean_and_error(slowdowns),
            f"{sums['branch-entries'] / sums['cpu-ns'] * 1e9:,.0f}",
            f"{statistics.median(overlaps):.3f} ({min(overlaps):.3f} to {max(overlaps):.3f})",
            f"{sums['full-bursts'] / sums['bursts']:.1%}",
        )
    return Recording(subject, paths[0])


def with_perf(bench: Bench, command: Command) -> str:
    """Runs a tool that reads the recording through perf 6.12, and gives all that it says."""
    path = f"PATH={bench.perf.parent}{os.pathsep}{os.environ['PATH']}"
    done = bench.run(["env", path, *command], capture=True)
    return done.stdout + done.stderr


def sample_pgo(bench: Bench, recording: Recording) -> Path:
    profile, program = bench.folder / "sampled.prof", recording.subject.program
    with_perf(
        bench, [LLVM / "llvm-profgen", f"--binary={program}", f"--perfdata={recording.path}", f"--output={profile}"]
    )
    name = f"{program.name}-sampled"
    (bench.folder / name).unlink(missing_ok=True)
    # Inference mends the counts of blocks that debug information cannot tell apart.
    return sqlite(bench, name, f"-fprofile-sample-use={profile}", "-fsample-profile-use-profi")


def bolt(bench: Bench, recording: Recording) -> tuple[Path, str]:
    """The optimised program, and the share of traces that do not match the code."""
    program, profile, result = recording.subject.program, bench.folder / "bolt.fdata", bench.folder / "sqlite-bolted"
    log = with_perf(bench, [LLVM / "perf2bolt", program, "-p", recording.path, "-o", profile])
    passes = ["-reorder-blocks=ext-tsp", "-reorder-functions=cdsort", "-split-functions"]
    bench.run([LLVM / "llvm-bolt", program, "-data", profile, *passes, "-o", result])
    return result, re.findall(r"traces mismatching disassembled function contents: (.*)", log)[0]


def best_times(bench: Bench, programs: Sequence[Path], arguments: Sequence[str]) -> list[float]:
    """Other tenants only ever add time, so the best of many short runs is the steadiest figure."""
    rounds = [[bench.measure([program, *arguments]).wall for program in programs] for _ in range(5 * bench.rounds)]
    return [min(times) for times in zip(*rounds)]


def optimisers(bench: Bench, recording: Recording) -> None:
    bolted, mismatching = bolt(bench, recording)
    unmerged = Subject("SQLite", sqlite(bench, "sqlite-unmerged", *UNMERGED))
    builds = {
        "`-O2`": recording.subject.program,
        "Instrumented PGO": sqlite_with_instrumented_pgo(bench),
        "Sample PGO, as in the how-to": sample_pgo(bench, record(bench, unmerged)),
        "Sample PGO, of the `-O2` build": sample_pgo(bench, recording),
        "BOLT": bolted,
    }
    programs = list(builds.values())
    for arguments in (TRAINING, OTHER):
        if len({bench.run([program, *arguments], capture=True).stdout for program in programs}) != 1:
            raise SystemExit("the builds of SQLite give different answers")
    counts = [instructions_run(bench, [program, *TRAINING]) for program in programs]
    times = zip(best_times(bench, programs, TRAINING), best_times(bench, programs, OTHER))
    heading("SQLite", "Instructions", "Of instrumented PGO's saving", "Training input", "Other input")
    for name, count, (training, other) in zip(builds, counts, times):
        saving = (counts[0] - count) / (counts[0] - counts[1])
        row(name, f"{count / 1e6:.1f} M", f"{saving:.0%}", f"{training * 1e3:.0f} ms", f"{other * 1e3:.0f} ms")
    print(f"\nAll give the same answers. Traces that BOLT found mismatching: {mismatching}.")


def false_sharing(bench: Bench) -> None:
    program = bench.build("gcc", "neighbours.c", "-O2", "-g", "-pthread")
    bench.run([bench.skidless, "c2c", "record", "--pmu", "software", "-o", "neighbours.data", "--", program])
    report = bench.run([bench.skidless, "c2c", "report", "--format", "json", "-i", "neighbours.data"], capture=True)
    first = json.loads(report.stdout)[0]
    members = " and ".join(sorted({f"`{use['symbol_daddr']}`" for use in first["uses"]}))
    print(f"\nWith planted false sharing, the first line has {first['line_sharing']} sharing, of {members}.")


def run(bench: Bench) -> None:
    if platform.machine() != "x86_64":
        print("\nThe software PMU needs x86-64.")
        return
    programs = subjects(bench)
    users = [False, True] if os.geteuid() == 0 else [False]
    settings = [(flags, is_user) for flags in (BRANCHES, EVERYTHING) for is_user in users]
    heading("Program", "Flags", "Held", "Slowdown", "Entries per CPU second", "Overlap", "Full-length bursts")
    recordings = [cost_and_accuracy(bench, subject, settings) for subject in programs[:2]]
    for subject in programs[2:]:
        cost_and_accuracy(bench, subject, settings[:1])
    intervals(bench, [(recording.subject, recording.path) for recording in recordings])
    optimisers(bench, recordings[0])
    false_sharing(bench)
