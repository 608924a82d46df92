"""How often the intervals of `skidless branches` hold the rates that callgrind counts."""

import json
import math
import os
import statistics
from bisect import bisect_right
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import pairwise
from pathlib import Path
from typing import Any

from harness import Bench, heading, row
from subjects import Subject, own_costs

Edges = defaultdict[int, Counter[int]]
# CSV and JSON round to two decimals.
ROUNDING = 0.005


@dataclass(frozen=True)
class Flow:
    """The executable's exact counts, by address. Edges go by their source, and then their target."""

    executions: Counter[int]
    jumps: Edges
    calls: Edges

    def taken(self, branch: int) -> Counter[int]:
        """Callgrind counts a jump to another function as a call."""
        return self.jumps[branch] + self.calls[branch]


@dataclass(frozen=True)
class Rate:
    exact: float
    low: float
    high: float
    varies: bool
    # How often the bursts saw the branch or the loop's head.
    seen: int

    def holds(self) -> bool:
        return self.low - ROUNDING <= self.exact <= self.high + ROUNDING


def exact_flow(bench: Bench, subject: Subject) -> Flow:
    out = subject.program.with_suffix(".jumps")
    if not out.exists():
        plain = ["--dump-instr=yes", "--dump-line=no", "--compress-pos=no", "--compress-strings=no", "--skip-plt=no"]
        tool = ["valgrind", "--tool=callgrind", "--collect-jumps=yes", f"--callgrind-out-file={out}"]
        bench.run([*tool, *plain, *subject.command(4)])
    flow = Flow(own_costs(out, subject.program), defaultdict(Counter), defaultdict(Counter))
    inside = False
    # A transfer's line has its count and its target, and the next line has its source.
    for line, following in pairwise(out.read_text().splitlines()):
        key, _, value = line.partition("=")
        if key == "ob":
            inside = os.path.realpath(value) == str(subject.program)
        elif inside and key in ("jump", "jcnd", "calls"):
            count, target = value.split()
            edges = flow.calls if key == "calls" else flow.jumps
            edges[int(following.split()[0], 16)][int(target, 16)] += int(count.split("/")[0])
    return flow


def successors(flow: Flow) -> Edges:
    """The jumps, and an edge to each instruction from the one before for what jumps and calls do not explain."""
    arrivals: Counter[int] = Counter()
    for targets in (*flow.jumps.values(), *flow.calls.values()):
        arrivals.update(targets)
    edges: Edges = defaultdict(Counter, {source: targets.copy() for source, targets in flow.jumps.items()})
    for before, address in pairwise(sorted(flow.executions)):
        if flow.executions[address] > arrivals[address]:
            edges[before][address] += flow.executions[address] - arrivals[address]
    return edges


def exact_trips(flow: Flow, edges: Edges, entry: int, head: int) -> float:
    """A visit begins where the head is reached from code that the function's entry reaches without it."""
    seen, waiting, visits = {entry}, [entry], 0
    while waiting:
        for target, count in edges[waiting.pop()].items():
            if target == head:
                visits += count
            elif target not in seen:
                seen.add(target)
                waiting.append(target)
    return flow.executions[head] / visits if visits and head != entry else math.nan


def rates(bench: Bench, subject: Subject, recording: Path) -> Iterator[tuple[str, Rate]]:
    """Every rate of the executable that has an interval and an exact value, with its kind."""
    flow = exact_flow(bench, subject)
    command = [bench.skidless, "branches", "--format", "json", "--view", "conditionals,loops,indirect"]
    views = json.loads(bench.run([*map(str, command), "-i", recording], capture=True).stdout)

    def rows(view: str) -> Iterator[tuple[int, Any]]:
        own = ((int(it["address"], 16), it) for it in views[view] if it["dso"] == subject.program.name)
        return ((address, it) for address, it in own if flow.executions[address])

    for address, it in rows("conditionals"):
        exact = 100 * flow.taken(address).total() / flow.executions[address]
        yield "Taken rates", Rate(exact, it["taken_low"], it["taken_high"], it["varies"], it["executions"])
    for address, it in rows("indirect"):
        # A library is at another address under valgrind.
        if flow.executions[target := int(it["target"], 16)]:
            exact = 100 * flow.taken(address)[target] / flow.executions[address]
            yield "Indirect targets", Rate(exact, it["percent_low"], it["percent_high"], it["varies"], it["count"])
    edges, entries = successors(flow), sorted({target for targets in flow.calls.values() for target in targets})
    for address, it in rows("loops"):
        exact = exact_trips(flow, edges, entries[bisect_right(entries, address) - 1], address)
        # With one trip, the head has no edge back to it: the loop has several ways in, and no exact value.
        if exact > 1 and it["trips_low"] is not None:
            yield "Trips", Rate(exact, it["trips_low"], it["trips_high"] or math.inf, it["varies"], it["iterations"])


def median_width(kind: str, some: Sequence[Rate]) -> str:
    if kind == "Trips":
        return f"{statistics.median(it.high / it.low for it in some):.2f}×"
    return f"{statistics.median(it.high - it.low for it in some):.1f} points"


def intervals(bench: Bench, recordings: Sequence[tuple[Subject, Path]]) -> None:
    """Prints a table. Most branches are seen a few times, so those that are seen often get rows of their own."""
    heading("Program", "Rates", "Seen at least", "Number", "Marked", "Unmarked that hold", "Their median width")
    for subject, recording in recordings:
        found = list(rates(bench, subject, recording))
        for kind in dict(found):
            for least in (1, 100):
                some = [rate for of, rate in found if of == kind and rate.seen >= least]
                if unmarked := [it for it in some if not it.varies]:
                    marked, held = 1 - len(unmarked) / len(some), statistics.mean(it.holds() for it in unmarked)
                    figures = f"{marked:.0%}", f"{held:.1%}", median_width(kind, unmarked)
                    row(subject.name, kind, str(least), str(len(some)), *figures)
