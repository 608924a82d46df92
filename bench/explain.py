"""`explain`: how much it slows a program, and how soon after the program's end it answers."""

import os
import time

from harness import Bench, Command, heading, mean_and_error, row
from software import NOBODY, long_run, open_folder
from subjects import subjects
from turns import elapsed


def seconds_to_answer(bench: Bench, wrapper: Command, command: Command) -> float:
    """The shell's last act is to print the time, which `explain` then follows with its screen."""
    said = bench.run([*wrapper, "bash", "-c", '"$@" >/dev/null; echo $EPOCHREALTIME', "bash", *command], capture=True)
    return time.time() - float(said.stdout.split()[0])


def run(bench: Bench) -> None:
    users = {"": list[str]()} | ({", without root": NOBODY} if os.geteuid() == 0 else {})
    wrappers: list[Command] = [
        [*prefix, bench.skidless, "explain", "-N", "-o", open_folder(bench) / f"explain-{number}.data", "--"]
        for number, prefix in enumerate(users.values())
    ]
    heading("Ten seconds of", "Slowdown", "Answer after")
    for subject in subjects(bench)[:3]:
        command = long_run(bench, subject)
        rounds = [elapsed(bench, [[], *wrappers], command) for _ in range(bench.rounds)]
        for number, (label, wrapper) in enumerate(zip(users, wrappers), start=1):
            slowdowns = [100 * (times[number] / times[0] - 1) for times in rounds]
            delay = seconds_to_answer(bench, wrapper, command)
            row(subject.name + label, mean_and_error(slowdowns), f"{delay:.2f} s")
