"""`top`: how soon it shows rows, its CPU time beside busy cores, and its memory among short-lived processes."""

import os
import subprocess
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from harness import Bench, Command, heading, row

# By then `top` holds all the samples that it ever will.
SETTLING_SECONDS = 40
MEASURED_SECONDS = 20
CHURN_MINUTES = (1, 2, 5, 10)


def cpu_seconds(pid: int) -> float:
    """Of all its threads, also those that have ended, without its children."""
    user, system = Path(f"/proc/{pid}/stat").read_text().rsplit(")", 1)[1].split()[11:13]
    return (int(user) + int(system)) / os.sysconf("SC_CLK_TCK")


def resident_mib(pid: int) -> float:
    """With the copy of the samples that the view reads, which is in a file in memory."""
    pages = int(Path(f"/proc/{pid}/statm").read_text().split()[1])
    copies = 0
    for path in Path(f"/proc/{pid}/fd").iterdir():
        try:
            copies += path.stat().st_size if "memfd:" in str(path.readlink()) else 0
        except FileNotFoundError:
            continue
    return (pages * os.sysconf("SC_PAGE_SIZE") + copies) / 2**20


@contextmanager
def browser(bench: Bench, arguments: Command) -> Iterator[tuple[int, float]]:
    """Runs `top` in tmux. Gives its process id, and the seconds until it showed a row."""
    tmux: Command = ["tmux", "-S", "top.socket", "-f", "/dev/null"]
    start = time.perf_counter()
    bench.run([*tmux, "new-session", "-d", "-x120", "-y40", bench.skidless, "top", *arguments])
    try:
        while "%" not in bench.run([*tmux, "capture-pane", "-p"], capture=True).stdout:
            time.sleep(0.02)
        first_rows = time.perf_counter() - start
        yield int(bench.run([*tmux, "display", "-p", "#{pane_pid}"], capture=True).stdout), first_rows
    finally:
        subprocess.run([*tmux, "kill-server"], cwd=bench.folder, check=False)
        time.sleep(1)


def run(bench: Bench) -> None:
    busy = bench.build("gcc", "busy.c", "-O2", "-pthread")
    heading("Every core busy", "First rows", "`top`'s own share of a CPU", "Memory")
    for flags in [[], ["-g"], ["-F", "4001"]]:
        with browser(bench, [*flags, busy, "600"]) as (pid, first_rows):
            time.sleep(SETTLING_SECONDS)
            before = cpu_seconds(pid)
            time.sleep(MEASURED_SECONDS)
            share = (cpu_seconds(pid) - before) / MEASURED_SECONDS
            label = " ".join(["top", *flags])
            row(f"`{label}`", f"{first_rows:.2f} s", f"{share:.1%}", f"{resident_mib(pid):.0f} MiB")

    heading("A shell loop of `/bin/true`", *(f"After {minutes} min" for minutes in CHURN_MINUTES))
    with browser(bench, ["-g", "sh", "-c", "while /bin/true; do :; done"]) as (pid, _):
        start, sizes = time.monotonic(), []
        for minutes in CHURN_MINUTES:
            time.sleep(start + 60 * minutes - 10 - time.monotonic())
            readings = []
            for _ in range(100):
                readings.append(resident_mib(pid))
                time.sleep(0.1)
            sizes.append(f"{max(readings):.0f} MiB")
        row("`top -g`, the most in 10 s", *sizes)
