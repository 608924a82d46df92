"""How much of the time at memory operands gets a type, and what naming it costs."""

import json
import subprocess
from collections import Counter
from dataclasses import dataclass
from pathlib import Path

from harness import PROGRAMS, Bench, Command, described, heading, row
from subjects import built, crate

from reading import tenfold

PACKAGES = ["python3.11-minimal", "python3.11-dbg", "binutils-x86-64-linux-gnu", "binutils-x86-64-linux-gnu-dbg"]
MANIFEST = f"""
[package]
name = "searcher"
edition = "2024"
[[bin]]
name = "searcher"
path = "{PROGRAMS / "searcher.rs"}"
[dependencies]
regex = "=1.13.2"
serde_json = "=1.0.158"
[profile.release]
debug = true
[workspace]
"""
RECORD = ["record", "-e", "cpu-clock:u", "-F", "10000"]
# Runs a command so many times.
REPEAT = ["sh", "-c", 'for _ in $(seq "$0"); do "$@" || exit; done']


@dataclass(frozen=True)
class Subject:
    name: str
    program: Path
    command: Command


def debian_root(bench: Bench) -> Path:
    """Debian's optimised builds with their debug files, as a folder for `--symfs`."""
    root = bench.folder / "debian"
    if not root.exists():
        root.mkdir()
        subprocess.run(["apt-get", "download", *PACKAGES], cwd=root, check=True)
        for package in root.glob("*.deb"):
            subprocess.run(["dpkg", "-x", package, root], check=True)
        own = root / bench.folder.relative_to("/")
        own.parent.mkdir(parents=True, exist_ok=True)
        own.symlink_to(bench.folder)
    return root


def sqlite(bench: Bench) -> Path:
    source = crate(bench, "libsqlite3-sys") / "sqlite3"
    files = [source / "sqlite3.c", PROGRAMS / "queries.c"]
    return built(bench, "sqlite-typed", ["gcc", "-O2", "-g", "-I", source, *files, "-lm"])


def searcher(bench: Bench) -> Path:
    folder = bench.folder / "searcher"
    program = folder / "target/release/searcher"
    if not program.exists():
        folder.mkdir(exist_ok=True)
        (folder / "Cargo.toml").write_text(MANIFEST)
        subprocess.run(["cargo", "build", "--release", "--quiet"], cwd=folder, check=True)
    return program


def subjects(bench: Bench) -> list[Subject]:
    programs = debian_root(bench) / "usr/bin"
    python, gold = programs / "python3.11", programs / "x86_64-linux-gnu-ld.gold"
    names = ["crtbeginS.o", "libstdc++.a", "crtendS.o"]
    inputs = [bench.run(["g++", f"-print-file-name={name}"], capture=True).stdout.strip() for name in names]
    link = ["-shared", "--gc-sections", "--icf=safe", "--whole-archive", *inputs]
    interpret: Command = ["env", "PYTHONHOME=/usr", python, PROGRAMS / "interpreted.py"]
    return [
        Subject("SQLite (C)", sqlite(bench), [sqlite(bench), "4"]),
        Subject("CPython 3.11 (C)", python, [*REPEAT, "10", *interpret]),
        Subject("gold (C++)", gold, [*REPEAT, "10", gold, "-o", "linked", *link]),
        Subject("regex and serde_json (Rust)", searcher(bench), [searcher(bench), "40"]),
    ]


def coverage(bench: Bench) -> None:
    heading("Program", "Has a type", "Unnamed stack slots", "Unknown")
    for subject in subjects(bench):
        name = f"{subject.program.name}.types.data"
        bench.run([bench.skidless, *RECORD, "-N", "-o", name, "--", *subject.command])
        report: Command = ["annotate", "--data-type", "-i", name, "--symfs", debian_root(bench), "--format", "json"]
        periods: Counter[str] = Counter()
        for access in json.loads(bench.run([bench.skidless, *report], capture=True).stdout):
            type_name = access["type"] or ""
            # Pushing and popping have no memory operand.
            if access["dso"] == subject.program.name and type_name != "(stack operation)":
                kind = "slot" if type_name.startswith("(stack ") else "typed" if type_name else "unknown"
                periods[kind] += access["period"]
        row(subject.name, *(f"{periods[kind] / periods.total():.1%}" for kind in ("typed", "slot", "unknown")))


def speed(bench: Bench) -> None:
    name = "sqlite-typed.data"
    if not (bench.folder / name).exists():
        run_for: Command = ["sh", "-c", 'timeout 10 "$0" 100000; true', sqlite(bench)]
        bench.run([bench.skidless, *RECORD, "-o", name, "--", *run_for])
    report: Command = [bench.skidless, "report", "--stdio", "-i", tenfold(bench, name), "--sort"]
    lines, types = bench.in_turns([[*report, "srcline"], [*report, "typeoff"]])
    heading("Work", "`--sort srcline`", "`--sort typeoff`", "Ratio")
    row("`report`, 1,000,000 samples of SQLite", described(lines), described(types), f"{types.wall / lines.wall:.1f}×")


def run(bench: Bench) -> None:
    coverage(bench)
    speed(bench)
