"""Runs a command of perf's and one of ours in turns, and prints how they compare."""

import os
import statistics
import subprocess
import tempfile
import time
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

Command = Sequence[str | Path]
PROGRAMS = Path(__file__).resolve().parent / "programs"


@dataclass(frozen=True)
class Cost:
    wall: float
    cpu: float
    peak_mib: float


@dataclass(frozen=True)
class Bench:
    skidless: Path
    perf: Path
    # Recordings are kept here between runs. It is also HOME, so both tools share a build-id cache.
    folder: Path
    rounds: int

    def environment(self) -> dict[str, str]:
        return {**os.environ, "HOME": str(self.folder), "DEBUGINFOD_URLS": ""}

    def run(self, command: Command, capture: bool = False) -> subprocess.CompletedProcess[str]:
        """Runs a command in the folder, and stops the benchmark if it fails."""
        done = subprocess.run(
            command,
            cwd=self.folder,
            env=self.environment(),
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE if capture else subprocess.DEVNULL,
            stderr=subprocess.PIPE,
            text=True,
            errors="replace",
            check=False,
        )
        if done.returncode:
            raise SystemExit(f"{' '.join(map(str, command))} failed:\n{done.stderr}")
        return done

    def measure(self, command: Command) -> Cost:
        # Through GNU time, because a direct child's peak would include this interpreter's.
        with tempfile.NamedTemporaryFile("r") as figures:
            start = time.perf_counter()
            self.run(["time", "-f", "%U %S %M", "-o", figures.name, *command])
            wall = time.perf_counter() - start
            user, system, peak = map(float, figures.read().split())
        return Cost(wall, user + system, peak / 1024)

    def in_turns(self, commands: Sequence[Command]) -> list[Cost]:
        """Each command's median, so that a change in the machine's load meets them all."""
        rounds = [[self.measure(command) for command in commands] for _ in range(self.rounds)]
        return [median(costs) for costs in zip(*rounds)]

    def compare(self, label: str, theirs: Sequence[str], ours: Sequence[str] | None = None) -> None:
        """Prints a row for a command that reads a recording. Ours is perf's unless it is given."""
        own: Command = [self.skidless, *(ours or theirs)]
        perf, all_jobs, one_job = self.in_turns([[self.perf, *theirs], own, [*own, "--jobs", "1"]])
        row(label, described(perf), versus(all_jobs, perf), versus(one_job, perf))

    def build(self, compiler: str, source: str, *flags: str) -> Path:
        """Compiles one of the benchmark's programs, unless that has been done."""
        program = self.folder / Path(source).stem
        if not program.exists():
            self.run([compiler, PROGRAMS / source, "-o", program, *flags])
        return program


def median(costs: Sequence[Cost]) -> Cost:
    return Cost(
        statistics.median(cost.wall for cost in costs),
        statistics.median(cost.cpu for cost in costs),
        statistics.median(cost.peak_mib for cost in costs),
    )


def described(cost: Cost) -> str:
    return f"{cost.wall:.3f} s, {cost.peak_mib:.0f} MiB"


def versus(ours: Cost, theirs: Cost) -> str:
    return f"**{theirs.wall / ours.wall:.1f}×** ({described(ours)})"


def mean_and_error(percents: Sequence[float]) -> str:
    return f"{statistics.mean(percents):.1f}% ± {statistics.stdev(percents) / len(percents) ** 0.5:.1f}"


def row(*cells: str) -> None:
    print("| " + " | ".join(cells) + " |", flush=True)


def heading(*cells: str) -> None:
    print()
    row(*cells)
    print("|---" * len(cells) + "|")


def comparison_heading() -> None:
    heading("Work", "perf 6.12", "skidless", "`--jobs 1`")
