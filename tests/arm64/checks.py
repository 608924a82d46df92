"""What must hold in the guest. `known.c` has the workloads and their answers.

A check fails by an assertion, and else returns what it measured.
"""

import json
from collections import Counter
from collections.abc import Callable
from typing import Any

from guest import CYCLES_PER_INSTRUCTION
from session import Session

CHECKS: list[Callable[[Session], str]] = []

SPLIT = "known split 100"
INSTRUCTIONS = 100_000_000
CYCLES = INSTRUCTIONS * CYCLES_PER_INSTRUCTION


def check(function: Callable[[Session], str]) -> Callable[[Session], str]:
    CHECKS.append(function)
    return function


def near(found: float, expected: float, percent: float) -> None:
    assert abs(found - expected) <= expected * percent / 100, f"{found} is not within {percent}% of {expected}"


def counts(session: Session, arguments: str) -> Any:
    session.skidless(f"stat -j -o counts {arguments}")
    return [json.loads(line) for line in session.shell("grep '^{' counts").output.splitlines()]


def periods(session: Session, event: str, keys: str = "sym") -> Counter[str]:
    """By the values of the keys, with spaces between."""
    found: Counter[str] = Counter()
    for row in session.json(f"report --sort {keys}"):
        if row["event"].split(":")[0] == event:
            found[" ".join(str(row[key]) for key in keys.split(","))] += row["period"]
    return found


def split_of(session: Session, event: str, total: int, percent: float = 3) -> str:
    found = periods(session, event)
    near(found["divide"] + found["count_down"], total, percent)
    share = 100 * found["divide"] / (found["divide"] + found["count_down"])
    near(share, 75, 4)
    return f"{event} {share:.1f}% in divide"


def stacks(session: Session, arguments: str = "") -> Counter[str]:
    lines = session.skidless(f"export --to folded {arguments}").output.decode().splitlines()
    return Counter({stack: int(weight) for stack, weight in (line.rsplit(" ", 1) for line in lines)})


@check
def self_test(session: Session) -> str:
    results = session.json("doctor --self-test")
    assert all(it["verdict"] != "fail" for it in results)
    return str(Counter(f"{it['source']} {it['verdict']}" for it in results))


@check
def stat_counts_exactly(session: Session) -> str:
    # The difference between two runs leaves out the start of the program.
    short, long = (counts(session, f"-e cycles:u,instructions:u known split {size}") for size in (100, 200))
    cycles, instructions = (float(b["counter-value"]) - float(a["counter-value"]) for a, b in zip(short, long))
    near(instructions, INSTRUCTIONS, 0.01)
    near(cycles, CYCLES, 0.01)
    return f"{instructions:,.0f} instructions and {cycles:,.0f} cycles"


@check
def stat_by_default(session: Session) -> str:
    rows = {row["event"].split(":")[0]: row for row in counts(session, SPLIT)}
    near(float(rows["instructions"]["counter-value"]), INSTRUCTIONS, 10)
    near(float(rows["instructions"]["metric-value"]), 1 / CYCLES_PER_INSTRUCTION, 1)
    assert rows["branch-misses"]["counter-value"] == "<not supported>"
    return f"{float(rows['instructions']['metric-value']):.2f} instructions a cycle; no branch-misses"


@check
def stat_of_a_group_and_of_the_pmus_names(session: Session) -> str:
    rows = counts(session, f"-e '{{cycles,instructions}}:u' -e armv8_pmuv3/inst_retired/u,r8:u {SPLIT}")
    for row, expected in zip(rows, (CYCLES, INSTRUCTIONS, INSTRUCTIONS, INSTRUCTIONS), strict=True):
        near(float(row["counter-value"]), expected, 1)
    return ", ".join(row["event"] for row in rows)


@check
def stat_of_more_events_than_counters(session: Session) -> str:
    rows = counts(session, f"-e {','.join(['instructions:u'] * 12)} known split 400")
    assert len(rows) == 12
    for row in rows:
        assert 10 < row["pcnt-running"] < 90
        near(float(row["counter-value"]), 4 * INSTRUCTIONS, 3)
    return f"12 scaled counts, each from about {rows[0]['pcnt-running']:.0f}% of the time"


@check
def a_group_too_large_is_refused_unless_weak(session: Session) -> str:
    group = "{" + ",".join(["instructions"] * 12) + "}"
    refusal = session.skidless(f"record -e '{group}:u' {SPLIT}", status=1).errors
    assert "group" in refusal
    rows = counts(session, f"-e '{group}:uW' known split 400")
    near(float(rows[-1]["counter-value"]), 4 * INSTRUCTIONS, 3)
    return refusal.splitlines()[0]


@check
def record_by_default(session: Session) -> str:
    session.skidless(f"record {SPLIT}")
    return split_of(session, "cycles", CYCLES, percent=10)


@check
def record_two_events_as_perf_reads_them(session: Session) -> str:
    session.skidless(f"record -e cycles:u,instructions:u -c 100003 {SPLIT}")
    ours = Counter(session.skidless("script -F event,ip,sym").output.decode().split())
    theirs = Counter(session.on_host("perf", "script", "-F", "event,ip,sym", f"--symfs={session.root}").split())
    for word in ("cycles:u:", "instructions:u:", "divide", "count_down"):
        assert ours[word] == theirs[word] > 0, f"{word} {ours[word]} times, and {theirs[word]} in perf"
    return f"{split_of(session, 'cycles', CYCLES)}, {split_of(session, 'instructions', INSTRUCTIONS)}"


@check
def record_a_group_by_its_leader(session: Session) -> str:
    session.skidless(f"record -e '{{cycles,instructions}}:uS' -c 100003 {SPLIT}")
    return split_of(session, "instructions", INSTRUCTIONS)


@check
def record_more_events_than_counters(session: Session) -> str:
    events = ",".join(f"instructions/name=e{index}/u" for index in range(12))
    said = session.skidless(f"record -e {events} -c 100003 known split 400").errors
    assert "counter" in said
    rows = [row for row in session.json("report --sort sym") if row["sym"] == "divide"]
    assert len(rows) == 12
    near(sum(row["percent"] for row in rows) / 12, 75, 4)
    return said.splitlines()[0]


@check
def the_kernel_is_named_or_left_out(session: Session) -> str:
    session.skidless("record -e cycles -c 100003 dd if=/dev/zero of=/dev/null bs=1M count=300")
    kernel = {name: period for name, period in periods(session, "cycles", "dso,sym").items() if "kernel" in name}
    if session.user != "root":
        assert not kernel
        return "left out"
    hottest = max(kernel, key=lambda name: kernel[name])
    assert "clear_user" in hottest
    return hottest


@check
def whole_stacks(session: Session) -> str:
    shares = []
    for how in ("-g known", "--call-graph dwarf -F 499 known", "--call-graph fp known-fp"):
        session.skidless(f"record {how} split 200")
        in_divide = {stack: weight for stack, weight in stacks(session).items() if stack.endswith(";divide")}
        assert in_divide and all(stack.endswith(";main;split;heavy;divide") for stack in in_divide), in_divide
        assert all(stack.startswith("_start;") for stack in in_divide), in_divide
        shares.append(how.rsplit(" ", 1)[0])
    return ", ".join(shares)


@check
def waits_have_their_time_and_stacks(session: Session) -> str:
    session.skidless("record --off-cpu -g known waits")
    waits = {it["syscall"]: it for it in session.json("waits")["waits"]}
    for call, function, wait in (("clock_nanosleep", "nap", "timer"), ("futex", "queue", "lock")):
        assert (waits[call]["function"], waits[call]["wait"]) == (function, wait)
        near(waits[call]["period"], 400e6, 5)
    assert any(";main;waits;nap;" in stack for stack in stacks(session, "--event offcpu-time"))
    return f"{waits['clock_nanosleep']['period'] / 1e6:.0f} ms in nap, {waits['futex']['period'] / 1e6:.0f} in queue"


@check
def values_of_arguments(session: Session) -> str:
    sources = ["", "--trace"] + (["--source uprobe"] if session.user == "root" else [])
    for source in sources:
        session.skidless(f"values record {source} --at work known calls")
        rows = session.json("report --sort caller,arg.len")
        found = {(row["caller"], int(row["arg.len"])): row["samples"] for row in rows}
        assert found == {("small", 16): 600, ("large", 256): 300, ("large", 4096): 100}
    (function,) = session.json("values report")
    assert function["arguments"][0]["distinct"] == 3
    return "1,000 calls by " + ", ".join(source or "default" for source in sources)


@check
def values_of_an_ifunc(session: Session) -> str:
    for flag in ("", "--trace"):
        session.skidless(f"values record {flag} --at memchr known search")
        assert periods(session, "mem", "caller,arg3")["search 0x309"] == 100
    return "100 calls of memchr"


@check
def a_watchpoint_sees_each_write(session: Session) -> str:
    session.skidless("record -e mem:total:w known calls")
    rows = session.json("annotate work")
    (store,) = (row for row in rows if row["samples"])
    assert store["samples"] == 1000 and store["instruction"].startswith("str ")
    return f"1,000 at {store['instruction']}"


@check
def annotate_marks_the_division(session: Session) -> str:
    session.skidless(f"record -e cycles:u -c 100003 {SPLIT}")
    rows = session.json("annotate divide")
    program = str(session.root / "bin/known")
    listing = session.on_host("aarch64-linux-gnu-objdump", "--disassemble=divide", "--no-show-raw-insn", program)
    theirs = [line.split()[:2] for line in listing.splitlines() if ":\t" in line]
    assert [[f"{row['address'][2:]}:", row["instruction"].split()[0]] for row in rows] == theirs
    # In QEMU every instruction takes the same time, so the one after the division has a quarter of the samples.
    (division,) = (row for row in rows if row["instruction"].startswith("udiv"))
    near(division["likely_cause_percent"], 50, 20)
    assert division["source"].endswith("// the loop")
    return f"{len(rows)} instructions as in objdump; udiv caused {division['likely_cause_percent']:.0f}%"


@check
def the_heap_has_its_bytes(session: Session) -> str:
    session.skidless("record --heap -g known allocate")
    found = sum(size for stack, size in stacks(session, "--event alloc-bytes").items() if ";main;allocate" in stack)
    near(found, 64 << 20, 25)
    return f"{found / 2**20:.0f} MiB of 64"


@check
def what_the_machine_lacks_is_refused(session: Session) -> str:
    refusals = [session.skidless(f"record {flags} {SPLIT}", status=1).errors for flags in ("-b", "-e branch-misses")]
    assert "branch" in refusals[0] and "branch-misses" in refusals[1]
    return "; ".join(it.splitlines()[0] for it in refusals)
