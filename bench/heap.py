"""`record --heap`: its slowdown, and its bytes beside those of valgrind's DHAT."""

import json
import re
from collections import Counter

from harness import PROGRAMS, Bench, Command, heading, mean_and_error, row
from subjects import Subject, lua, sqlite
from turns import elapsed

ROUNDS = 20
DHAT_ROUNDS = 2
LEAST_SHARE = 0.05


def slowdown(bench: Bench, subject: Subject) -> str:
    """Against plain `record`."""
    record: Command = [bench.skidless, "record", "-q"]
    wrappers: list[Command] = [[*record, "-o", "plain.data", "--"], [*record, "--heap", "-o", "heap.data", "--"]]
    pairs = [elapsed(bench, wrappers, subject.command(ROUNDS)) for _ in range(bench.rounds)]
    percents = [100 * (followed / plain - 1) for plain, followed in pairs]
    return mean_and_error(percents)


def largest_error(bench: Bench, subject: Subject) -> str:
    """DHAT gives the bytes of a `realloc` to the line of the first block, so the program must seldom call it."""
    command = subject.command(DHAT_ROUNDS)
    bench.run(["valgrind", "-q", "--tool=dhat", "--dhat-out-file=dhat.json", *command])
    dhat = json.loads((bench.folder / "dhat.json").read_text())
    exact: Counter[str] = Counter()
    for point in dhat["pps"]:
        line = re.search(r"\((\S+:\d+)\)$", dhat["ftbl"][point["fs"][1]])
        exact[line[1] if line else ""] += point["tb"]
    bench.run([bench.skidless, "record", "-q", "--heap", "-o", "heap.data", "--", *command])
    report: Command = [bench.skidless, "report", "-i", "heap.data", "--event", "alloc-bytes", "--sort", "alloc_site"]
    rows = json.loads(bench.run([*report, "--format", "json"], capture=True).stdout)
    ours = {it["alloc_site"]: it["period"] for it in rows}
    large = {site: size for site, size in exact.items() if size >= LEAST_SHARE * exact.total()}
    return f"{max(abs(ours.get(site, 0) / size - 1) for site, size in large.items()):.1%}"


def run(bench: Bench) -> None:
    database = Subject("SQLite", sqlite(bench))
    subjects = [
        Subject("Lua, mixed work", lua(bench), (PROGRAMS / "chores.lua",)),
        Subject("Lua, only garbage", lua(bench), (PROGRAMS / "garbage.lua",)),
        database,
    ]
    heading("Work", "With `--heap`")
    for subject in subjects:
        row(f"Slowdown against `record`: {subject.name}", slowdown(bench, subject))
    row("SQLite's largest error against DHAT, of the sites with 5% of the bytes", largest_error(bench, database))
