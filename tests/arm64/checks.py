"""What must hold in the guest. `known.c` has the workloads and their answers.

A check fails by an assertion, and else returns what it measured.
"""

import json
import re
from collections import Counter
from collections.abc import Callable
from typing import Any

from guest import CYCLES_PER_INSTRUCTION
from login import Login

CHECKS: list[Callable[[Login], str]] = []

SPLIT = "known split 100"
INSTRUCTIONS = 100_000_000
CYCLES = INSTRUCTIONS * CYCLES_PER_INSTRUCTION


def check(function: Callable[[Login], str]) -> Callable[[Login], str]:
    CHECKS.append(function)
    return function


def near(found: float, expected: float, percent: float) -> None:
    assert abs(found - expected) <= expected * percent / 100, f"{found} is not within {percent}% of {expected}"


def counts(login: Login, arguments: str) -> Any:
    login.skidless(f"stat -j -o counts {arguments}")
    return [json.loads(line) for line in login.shell("grep '^{' counts").output.splitlines()]


def periods(login: Login, event: str, keys: str = "sym") -> Counter[str]:
    """By the values of the keys, with spaces between."""
    found: Counter[str] = Counter()
    for row in login.json(f"report --no-children -g none --sort {keys}"):
        if row["event"].split(":")[0] == event:
            found[" ".join(str(row[key]) for key in keys.split(","))] += row["period"]
    return found


def split_of(login: Login, event: str, total: int, percent: float = 3) -> str:
    found = periods(login, event)
    near(found["divide"] + found["count_down"], total, percent)
    share = 100 * found["divide"] / (found["divide"] + found["count_down"])
    near(share, 75, 4)
    return f"{event} {share:.1f}% in divide"


def line_of(login: Login, comment: str) -> str:
    """The line of the workloads that ends in the comment, as `srcline` shows it."""
    lines = (login.root / "known.c").read_text().splitlines()
    (number,) = (number for number, line in enumerate(lines, 1) if line.endswith(comment))
    return f"known.c:{number}"


def stacks(login: Login, arguments: str = "") -> Counter[str]:
    lines = login.skidless(f"export --to folded {arguments}").output.decode().splitlines()
    return Counter({stack: int(weight) for stack, weight in (line.rsplit(" ", 1) for line in lines)})


@check
def self_test(login: Login) -> str:
    results = login.json("doctor --self-test")
    sources = {"timer", "counter", "breakpoint", "watchpoint", "page-faults", "switch-records"}
    if login.user == "root":
        sources |= {"uprobe", "tracepoint"}
    for result in results:
        assert result["verdict"] == ("pass" if result["source"] in sources else "unavailable"), result
    passed = [it["source"] for it in results if it["verdict"] == "pass"]
    assert set(passed) == sources
    return f"{len(passed)} checks of {', '.join(sorted(sources))}"


@check
def stat_counts_exactly(login: Login) -> str:
    # The difference between two runs leaves out the start of the program.
    short, long = (counts(login, f"-e cycles:u,instructions:u known split {size}") for size in (100, 200))
    cycles, instructions = (float(b["counter-value"]) - float(a["counter-value"]) for a, b in zip(short, long))
    near(instructions, INSTRUCTIONS, 0.01)
    near(cycles, CYCLES, 0.01)
    return f"{instructions:,.0f} instructions and {cycles:,.0f} cycles"


@check
def stat_by_default(login: Login) -> str:
    rows = {row["event"].split(":")[0]: row for row in counts(login, SPLIT)}
    near(float(rows["instructions"]["counter-value"]), INSTRUCTIONS, 10)
    near(float(rows["instructions"]["metric-value"]), 1 / CYCLES_PER_INSTRUCTION, 1)
    assert rows["branch-misses"]["counter-value"] == "<not supported>"
    return f"{float(rows['instructions']['metric-value']):.2f} instructions a cycle; no branch-misses"


@check
def stat_of_a_group_and_of_the_pmus_names(login: Login) -> str:
    rows = counts(login, f"-e '{{cycles,instructions}}:u' -e armv8_pmuv3/inst_retired/u,r8:u {SPLIT}")
    for row, expected in zip(rows, (CYCLES, INSTRUCTIONS, INSTRUCTIONS, INSTRUCTIONS), strict=True):
        near(float(row["counter-value"]), expected, 1)
    return ", ".join(row["event"] for row in rows)


@check
def stat_of_more_events_than_counters(login: Login) -> str:
    rows = counts(login, f"-e {','.join(['instructions:u'] * 12)} known split 400")
    assert len(rows) == 12
    for row in rows:
        assert 10 < row["pcnt-running"] < 90
        near(float(row["counter-value"]), 4 * INSTRUCTIONS, 3)
    return f"12 scaled counts, each from about {rows[0]['pcnt-running']:.0f}% of the time"


@check
def a_group_too_large_is_refused_unless_weak(login: Login) -> str:
    group = "{" + ",".join(["instructions"] * 12) + "}"
    refusal = login.skidless(f"record -e '{group}:u' {SPLIT}", status=1).errors
    assert "group" in refusal
    rows = counts(login, f"-e '{group}:uW' known split 400")
    near(float(rows[-1]["counter-value"]), 4 * INSTRUCTIONS, 3)
    return refusal.splitlines()[0]


@check
def record_by_default(login: Login) -> str:
    login.skidless(f"record {SPLIT}")
    return split_of(login, "cycles", CYCLES, percent=10)


@check
def record_two_events_as_perf_reads_them(login: Login) -> str:
    assert "warning" not in login.skidless(f"record -e cycles:u,instructions:u -c 100003 {SPLIT}").errors
    ours = Counter(login.skidless("script -F event,ip,sym").output.decode().split())
    theirs = Counter(login.on_host("perf", "script", "-F", "event,ip,sym", f"--symfs={login.root}").split())
    for word in ("cycles:u:", "instructions:u:", "divide", "count_down"):
        assert ours[word] == theirs[word] > 0, f"{word} {ours[word]} times, and {theirs[word]} in perf"
    return f"{split_of(login, 'cycles', CYCLES)}, {split_of(login, 'instructions', INSTRUCTIONS)}"


@check
def record_a_group_by_its_leader(login: Login) -> str:
    login.skidless(f"record -e '{{cycles,instructions}}:uS' -c 100003 {SPLIT}")
    return split_of(login, "instructions", INSTRUCTIONS)


@check
def record_more_events_than_counters(login: Login) -> str:
    events = ",".join(f"instructions/name=e{index}/u" for index in range(12))
    said = login.skidless(f"record -e {events} -c 100003 known split 400").errors
    for text in (said, login.skidless("report").errors):
        (percent,) = re.findall(r"took turns on the counters.* ([0-9.]+)% of the time", text)
        # Twelve events share six counters.
        near(float(percent), 50, 10)
    rows = [row for row in login.json("report --sort sym") if row["sym"] == "divide"]
    assert len(rows) == 12
    near(sum(row["percent"] for row in rows) / 12, 75, 4)
    return said.splitlines()[0]


@check
def the_kernel_is_named_or_left_out(login: Login) -> str:
    login.skidless("record -e cycles -c 100003 dd if=/dev/zero of=/dev/null bs=1M count=300")
    kernel = {name: period for name, period in periods(login, "cycles", "dso,sym").items() if "kernel" in name}
    if login.user != "root":
        assert not kernel
        return "left out"
    hottest = max(kernel, key=lambda name: kernel[name])
    assert "clear_user" in hottest
    return hottest


@check
def whole_stacks(login: Login) -> str:
    shares = []
    for how in ("-g known", "--call-graph dwarf -F 499 known", "--call-graph fp known-fp"):
        login.skidless(f"record {how} split 200")
        in_divide = {stack: weight for stack, weight in stacks(login).items() if stack.endswith(";divide")}
        assert in_divide and all(stack.endswith(";main;split;heavy;divide") for stack in in_divide), in_divide
        assert all(stack.startswith("_start;") for stack in in_divide), in_divide
        shares.append(how.rsplit(" ", 1)[0])
    return ", ".join(shares)


@check
def the_first_instruction_has_a_whole_stack(login: Login) -> str:
    # A process begins with a page fault, in the dynamic loader.
    login.skidless("record -e page-faults:u -c 1 -g known split 4")
    found = stacks(login)
    assert any(stack.startswith("ld-linux") and ";" not in stack for stack in found), found
    assert not any(stack.startswith("[") for stack in found), found
    return f"{found.total()} page faults, none with a cut stack"


@check
def waits_have_their_time_and_stacks(login: Login) -> str:
    login.skidless("record --off-cpu -g known waits")
    overview = login.json("waits")
    waits = {(it["function"], it["syscall"], it["wait"]): it["period"] for it in overview["waits"]}
    nap, queue = waits["nap", "clock_nanosleep", "timer"], waits["queue", "futex", "lock"]
    near(nap, 400e6, 1)
    near(queue, 400e6, 5)
    assert any(";main;waits;nap;" in stack for stack in stacks(login, "--event offcpu-time"))
    return f"{nap / 1e6:.0f} ms in nap, {queue / 1e6:.0f} in queue"


@check
def values_of_arguments(login: Login) -> str:
    sources = ["", "--trace"] + (["--source uprobe"] if login.user == "root" else [])
    for source in sources:
        login.skidless(f"values record {source} --at work known calls")
        rows = login.json("report --sort caller,arg.len")
        found = {(row["caller"], int(row["arg.len"])): row["samples"] for row in rows}
        assert found == {("small", 16): 600, ("large", 256): 300, ("large", 4096): 100}
    (function,) = login.json("values report")
    assert function["arguments"][0]["distinct"] == 3
    return "1,000 calls by " + ", ".join(source or "default" for source in sources)


@check
def values_of_an_ifunc(login: Login) -> str:
    for flag in ("", "--trace"):
        login.skidless(f"values record {flag} --at memchr known search")
        assert periods(login, "mem", "caller,arg3")["search 0x309"] == 100
    return "100 calls of memchr"


@check
def a_watchpoint_sees_each_write(login: Login) -> str:
    login.skidless("record -e mem:total:w known calls")
    rows = login.json("annotate work")
    (store,) = (row for row in rows if row["samples"])
    assert store["samples"] == 1000 and store["instruction"].startswith("str ")
    return f"1,000 at {store['instruction']}"


@check
def annotate_marks_the_division(login: Login) -> str:
    login.skidless(f"record -e cycles:u -c 100003 {SPLIT}")
    # The guest's root was a folder on the host when the workloads were compiled.
    rows = login.json(f"annotate --prefix / --prefix-strip {len(login.root.parents)} divide")
    program = str(login.root / "bin/known")
    listing = login.on_host("aarch64-linux-gnu-objdump", "--disassemble=divide", "--no-show-raw-insn", program)
    theirs = [line.split()[:2] for line in listing.splitlines() if ":\t" in line]
    assert [[f"{row['address'][2:]}:", row["instruction"].split()[0]] for row in rows] == theirs
    # In QEMU every instruction takes the same time, so the one after the division has a quarter of the samples.
    (division,) = (row for row in rows if row["instruction"].startswith("udiv"))
    near(division["likely_cause_percent"], 50, 20)
    assert division["source"].endswith("// the loop")
    return f"{len(rows)} instructions as in objdump; udiv caused {division['likely_cause_percent']:.0f}%"


@check
def report_has_the_callers_and_the_lines(login: Login) -> str:
    login.skidless("record -e cycles:u -g known split 400")
    rows = {row["sym"]: row for row in login.json("report --children -g none --sort sym")}
    for function, percent in (("split", 100), ("heavy", 75), ("light", 25)):
        near(rows[function]["percent"], percent, 4)
        assert rows[function]["self_percent"] < 1
    ((line, _),) = periods(login, "cycles", "sym,srcline").most_common(1)
    assert line == f"divide {line_of(login, '// the loop')}"
    assert re.search(r"heavy\n.*divide\n", login.skidless("report").output.decode())
    return f"{rows['heavy']['percent']:.1f}% below heavy, most at {line}"


@check
def explain_does_without_the_software_pmu(login: Login) -> str:
    screen = login.skidless("explain -- known split 400").output.decode()
    assert f"compute in divide at {line_of(login, '// the loop')}" in screen
    assert re.search("cannot show:.*mispredicted branches", screen)
    first, second = login.json("explain")
    assert [first["sym"], second["sym"]] == ["divide", "count_down"]
    share = 100 * first["percent"] / (first["percent"] + second["percent"])
    near(share, 75, 10)
    wait = json.loads(login.skidless("explain --format json -- known waits").output)[0]
    assert (wait["kind"], wait["sym"]) == ("waiting", "nap")
    return f"{share:.0f}% of the computing in divide; a wait in nap"


@check
def the_heap_has_its_bytes(login: Login) -> str:
    login.skidless("record --heap -g known allocate")
    found = sum(size for stack, size in stacks(login, "--event alloc-bytes").items() if ";main;allocate" in stack)
    near(found, 64 << 20, 25)
    return f"{found / 2**20:.0f} MiB of 64"


@check
def what_the_machine_lacks_is_refused(login: Login) -> str:
    refusals = [login.skidless(f"record {flags} {SPLIT}", status=1).errors for flags in ("-b", "-e branch-misses")]
    assert "branch" in refusals[0] and "branch-misses" in refusals[1]
    return "; ".join(it.splitlines()[0] for it in refusals)
