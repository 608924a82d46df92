"""`record -g` of programs that have no frame pointers."""

import re
import statistics
import subprocess
import sys
import time
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from harness import PROGRAMS, Bench, heading, row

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
    # In CPU seconds.
    target: float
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
    Subject("clang", ["clang++-19", "-O2", "-c", "-o", "/dev/null", "regex.cpp"]),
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
    return Run(target, (last - first_second) / later, process.communicate()[1])


def measure(bench: Bench, subject: Subject) -> None:
    methods = [["--call-graph", "fp"], ["-g"]]
    pairs = [[recorded(bench, subject, [bench.skidless, "record", *it]) for it in methods] for _ in range(bench.rounds)]
    slowdowns = [100 * (ours.target / walked.target - 1) for walked, ours in pairs]
    last = pairs[-1][1]
    whole = re.findall(r"\(([\d.]+%)\) are whole", last.said)[0]
    ours = (bench.folder / OUTPUT).replace(bench.folder / "ours.data")
    recorded(bench, subject, [bench.perf, "record", "-e", "cpu-clock", "--call-graph", "dwarf"])
    theirs = bench.folder / OUTPUT
    perf, own = bench.in_turns([[bench.perf, "report", "--stdio", "-i", theirs], [bench.skidless, "report", "-i", ours]])
    row(
        subject.name,
        whole,
        f"1/{theirs.stat().st_size / ours.stat().st_size:.0f}",
        f"{statistics.mean(slowdowns):+.1f} ± {statistics.stdev(slowdowns) / len(slowdowns) ** 0.5:.1f}",
        f"{statistics.median(run.recorder_share for _, run in pairs):.1%}",
        f"{perf.wall / own.wall:.0f}×",
    )


def run(bench: Bench) -> None:
    source = '#include <regex>\nbool has(const char *text) { return std::regex_search(text, std::regex("a+")); }\n'
    (bench.folder / "regex.cpp").write_text(source)
    heading("Program", "Whole stacks", "File, of perf's", "Slowdown over `fp`, points", "Recorder's CPU", "`report`")
    for subject in SUBJECTS:
        measure(bench, subject)
