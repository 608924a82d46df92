"""`record --off-cpu` of servers and of many threads."""

import json
import os
import subprocess
import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path

from harness import Bench, Command, heading, mean_and_error, row
from turns import elapsed
from unwinding import SUBJECTS, cpu_of

SLEEP_SECONDS = 12


def throughput_lost(bench: Bench, load: list[str]) -> float:
    """The percentage by which Redis is slower than under plain `record -g`."""

    def drive(folder: Path) -> None:
        own = replace(bench, folder=folder)
        while not (folder / "redis.socket").exists():
            time.sleep(0.01)
        own.run(["redis-benchmark", "-s", "redis.socket", "-r", "100000", "-t", "set,get", *load])
        own.run(["redis-cli", "-s", "redis.socket", "shutdown", "nosave"])

    wrappers: list[Command] = []
    with ThreadPoolExecutor() as pool:
        for name, flags in {"plain": [], "waiting": ["--off-cpu"]}.items():
            folder = bench.folder / name
            folder.mkdir(exist_ok=True)
            wrappers.append(["env", "-C", folder, bench.skidless, "record", "-q", "-g", *flags, "--"])
            pool.submit(drive, folder)
        plain, waiting = elapsed(bench, wrappers, SUBJECTS[0].command)
    return 100 * (1 - plain / waiting)


def recorder_share(bench: Bench, threads: int, nap: list[str]) -> float:
    """Of a CPU, in the second half of the run."""
    program = bench.build("gcc", "sleepers.c", "-O2", "-pthread")
    command: Command = [bench.skidless, "record", "-q", "--off-cpu", "-g", program, str(threads), str(SLEEP_SECONDS)]
    with subprocess.Popen([*command, *nap], cwd=bench.folder, env=bench.environment()) as recorder:
        time.sleep(SLEEP_SECONDS / 2 - 0.5)
        before = cpu_of(recorder.pid)
        time.sleep(SLEEP_SECONDS / 2)
        return (cpu_of(recorder.pid) - before) / (SLEEP_SECONDS / 2)


def postgres(bench: Bench) -> str:
    """PostgreSQL refuses root, so this needs an ordinary user."""
    programs = max(Path("/usr/lib/postgresql").glob("*/bin"))
    if not (bench.folder / "database").exists():
        bench.run([programs / "initdb", "database"])
    server: Command = [programs / "postgres", "-D", "database", "-p", "54316", "-k", bench.folder]
    client = ["-h", "127.0.0.1", "-p", "54316", "postgres"]
    with ThreadPoolExecutor() as pool:
        recorded = pool.submit(bench.run, [bench.skidless, "record", "--off-cpu", "-g", "--", *server])
        time.sleep(2)
        try:
            bench.run([programs / "pgbench", "-i", *client])
            bench.run([programs / "pgbench", "-c", "4", "-T", "5", *client])
        finally:
            bench.run([programs / "pg_ctl", "-D", "database", "stop"])
        recorded.result()
    waits = json.loads(bench.run([bench.skidless, "waits", "--format", "json"], capture=True).stdout)["waits"]
    sync = next(wait for wait in waits if wait["syscall"] == "fdatasync")
    return f"{sync['period'] / 1e9:.2f} s in `{'/'.join(Path(sync['wait']).parts[-2:])}`"


def run(bench: Bench) -> None:
    heading("Work", "With `--off-cpu`")
    for label, load in {"50 clients": ["-n", "300000"], "1 client": ["-n", "100000", "-c", "1"]}.items():
        losses = [throughput_lost(bench, load) for _ in range(bench.rounds)]
        row(f"Redis's throughput lost against `record -g`, {label}", mean_and_error(losses))
    for label, threads, nap in [("", 2000, []), ("", 20000, []), (" that wake each second", 2000, ["1000"])]:
        row(f"The recorder's CPU, {threads:,} sleeping threads{label}", f"{recorder_share(bench, threads, nap):.1%}")
    if os.geteuid() != 0:
        row("PostgreSQL's `fdatasync`, in 5 s of pgbench", postgres(bench))
