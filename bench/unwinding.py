"""`record -g` of programs that have no frame pointers."""

import re
import statistics
import subprocess
import sys
import time
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path

from harness import PROGRAMS, Bench, Command, heading, row
from turns import elapsed

OUTPUT = "unwound.data"
SOCKET = "redis.socket"


@dataclass
class Subject:
    name: str
    command: Sequence[str | Path]
    # For a server, what keeps it busy and then ends it.
    load: Callable[[Bench], None] = lambda _: None


@dataclass
class Run:
    # The recorder's CPU time over the target's, past the first second.
    recorder_share: float
    said: str


def load_redis(bench: Bench) -> None:
    while not (bench.folder / SOCKET).exists():
        time.sleep(0.01)
    bench.run(["redis-benchmark", "-s", SOCKET, "-n", "400000", "-P", "16", "-r", "100000", "-t", "set,get,lpush,zadd"])
    bench.run(["redis-cli", "-s", SOCKET, "shutdown", "nosave"])


SUBJECTS = [
    Subject("Redis under load", ["redis-server", "--port", "0", "--unixsocket", SOCKET, "--save", ""], load_redis),
    Subject("ripgrep", ["rg", "-j1", "-c", r"\w{7}\s+\w{5}\(", *["/usr/include"] * 12]),
    Subject("clang", ["clang++-19", "-O2", "-c", "-o", "/dev/null", PROGRAMS / "regex.cpp"]),
    Subject("Python", [sys.executable, "-c", f"for _ in range(10): exec(open('{PROGRAMS}/interpreted.py').read())"]),
]


def cpu_of(pid: int) -> float:
    """Of all its threads, without its children."""
    stats = Path(f"/proc/{pid}/task").glob("*/schedstat")
    return sum(int(path.read_text().split()[0]) for path in stats) / 1e9


def recorded(bench: Bench, subject: Subject, recorder: Sequence[str | Path]) -> Run:
    (bench.folder / OUTPUT).unlink(missing_ok=True)
    timed = ["time", "-f", "%U %S", "-o", "target.time", *subject.command]
    with ThreadPoolExecutor() as pool:
        process = subprocess.Popen(
            [*recorder, "-o", OUTPUT, "--", *timed],
            cwd=bench.folder,
            env=bench.environment(),
            stdout=subprocess.DEVNULL,
            stderr=subprocess.PIPE,
            text=True,
        )
        load, began = pool.submit(subject.load, bench), time.perf_counter()
        time.sleep(1)
        first_second = last = cpu_of(process.pid)
        ended = began + 1
        # The threads that end with the target take their times with them, so the highest reading counts.
        while process.poll() is None:
            with suppress(OSError):
                if (now := cpu_of(process.pid)) > last:
                    last, ended = now, time.perf_counter()
            time.sleep(0.05)
        load.result()
    target = sum(map(float, (bench.folder / "target.time").read_text().split()))
    later = target * (ended - began - 1) / (ended - began)
    return Run((last - first_second) / later, process.communicate()[1])


def paired_slowdown(bench: Bench, subject: Subject) -> float:
    """In points over `--call-graph fp`. Each run has a folder of its own, for its socket."""
    methods = {"walked": ["--call-graph", "fp"], "unwound": ["-g"]}
    wrappers: list[Command] = []
    with ThreadPoolExecutor() as pool:
        for name, flags in methods.items():
            folder = bench.folder / name
            folder.mkdir(exist_ok=True)
            wrappers.append(["env", "-C", folder, bench.skidless, "record", "-q", *flags, "--"])
            pool.submit(subject.load, replace(bench, folder=folder))
        walked, unwound = elapsed(bench, wrappers, subject.command)
    return 100 * (unwound / walked - 1)


def measure(bench: Bench, subject: Subject) -> None:
    slowdowns = [paired_slowdown(bench, subject) for _ in range(bench.rounds)]
    runs = [recorded(bench, subject, [bench.skidless, "record", "-g"]) for _ in range(bench.rounds)]
    whole = re.findall(r"\(([\d.]+%)\) are whole", runs[-1].said)[0]
    ours = (bench.folder / OUTPUT).replace(bench.folder / "ours.data")
    recorded(bench, subject, [bench.perf, "record", "-e", "cpu-clock", "--call-graph", "dwarf"])
    theirs = bench.folder / OUTPUT
    perf, own = bench.in_turns([[bench.perf, "report", "--stdio", "-i", theirs], [bench.skidless, "report", "-i", ours]])
    row(
        subject.name,
        whole,
        f"1/{theirs.stat().st_size / ours.stat().st_size:.0f}",
        f"{statistics.mean(slowdowns):+.1f} ± {statistics.stdev(slowdowns) / len(slowdowns) ** 0.5:.1f}",
        f"{statistics.median(run.recorder_share for run in runs):.1%}",
        f"{perf.wall / own.wall:.0f}×",
    )


def run(bench: Bench) -> None:
    heading("Program", "Whole stacks", "File, of perf's", "Slowdown over `fp`, points", "Recorder's CPU", "`report`")
    for subject in SUBJECTS:
        measure(bench, subject)
