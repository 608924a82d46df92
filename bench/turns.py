"""Times runs that take short turns, so that a change in a shared host's speed meets them all alike."""

import os
import random
import select
import signal
import subprocess
import time
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from harness import Bench, Command

TURN_SECONDS = 0.05
# Says its process id, and waits for its first turn.
GATE = ["bash", "-c", 'echo $$; kill -STOP $$; exec "$@" >/dev/null', "gate"]


class Run:
    """A command that runs only in its turns. Its wrapper, such as a recorder, is never stopped."""

    def __init__(self, bench: Bench, wrapper: Command, command: Command) -> None:
        self.seconds, self.has_ended = 0.0, False
        self.wrapper = subprocess.Popen(
            [*wrapper, *GATE, *command], cwd=bench.folder, env=bench.environment(), stdout=subprocess.PIPE
        )
        assert self.wrapper.stdout
        pid = int(self.wrapper.stdout.readline())
        self.process = os.pidfd_open(pid)
        while not is_stopped(pid):
            time.sleep(0.001)

    def take_turn(self) -> None:
        start = time.perf_counter()
        self.send(signal.SIGCONT)
        self.has_ended = bool(select.select([self.process], [], [], TURN_SECONDS)[0])
        self.send(signal.SIGSTOP)
        self.seconds += time.perf_counter() - start

    def send(self, number: int) -> None:
        # It may have ended just as its last turn did.
        with suppress(ProcessLookupError):
            signal.pidfd_send_signal(self.process, number)

    def finish(self) -> float:
        os.close(self.process)
        self.wrapper.communicate()
        if self.wrapper.returncode:
            raise SystemExit(f"{self.wrapper.args!r} failed")
        return self.seconds


def is_stopped(pid: int) -> bool:
    return Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[0] == "T"


def elapsed(bench: Bench, wrappers: Sequence[Command], command: Command) -> list[float]:
    """The sum of the turns that the command needs under each wrapper."""
    runs = [Run(bench, wrapper, command) for wrapper in wrappers]
    while waiting := [run for run in runs if not run.has_ended]:
        # A turn may pay for what the recorder of the one before still has to do.
        random.shuffle(waiting)
        for run in waiting:
            run.take_turn()
    return [run.finish() for run in runs]
