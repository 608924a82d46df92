"""The programs on which the software PMU is measured. What is slow to make stays in the benchmark's folder."""

import json
import os
import re
import subprocess
from collections import Counter
from dataclasses import dataclass
from pathlib import Path

from harness import PROGRAMS, Bench, Command

MANIFEST = """
[package]
name = "sources"
edition = "2024"
[lib]
path = "none.rs"
[dependencies]
libsqlite3-sys = "=0.41.0"
lua-src = "=551.1.1"
[workspace]
"""
# Fixed addresses can be compared as they are. BOLT wants the relocations, and older valgrinds DWARF 4.
CLANG = ["clang-19", "-O2", "-gdwarf-4", "-g1", "-fdebug-info-for-profiling", "-fno-pie", "-no-pie", "-Wl,-q"]


@dataclass(frozen=True)
class Subject:
    name: str
    program: Path
    arguments: tuple[Path, ...] = ()

    def command(self, rounds: int) -> Command:
        """Every round does the same kind of work, so a short run has the profile of a long one."""
        return [self.program, *self.arguments, str(rounds)]


def crate(bench: Bench, name: str) -> Path:
    """The folder of a crate's sources, which cargo fetches."""
    folder = bench.folder / "sources"
    if not (folder / "vendor").exists():
        folder.mkdir(exist_ok=True)
        (folder / "Cargo.toml").write_text(MANIFEST)
        subprocess.run(["cargo", "vendor", "--quiet"], cwd=folder, check=True)
    return folder / "vendor" / name


def built(bench: Bench, name: str, command: Command) -> Path:
    program = bench.folder / name
    if not program.exists():
        # Not through the bench, whose HOME would hide rustup's toolchains.
        subprocess.run([*command, "-o", program], cwd=bench.folder, check=True)
    return program


def sqlite(bench: Bench, name: str = "sqlite", *flags: str) -> Path:
    source = crate(bench, "libsqlite3-sys") / "sqlite3"
    return built(bench, name, [*CLANG, *flags, "-I", source, source / "sqlite3.c", PROGRAMS / "queries.c", "-lm"])


def lua(bench: Bench) -> Path:
    source = max(crate(bench, "lua-src").glob("lua-5.4.*"))
    return built(bench, "lua", [*CLANG, "-I", source, *sorted(source.glob("*.c")), PROGRAMS / "host.c", "-lm"])


def sqlite_with_instrumented_pgo(bench: Bench) -> Path:
    profile = bench.folder / "instrumented.profdata"
    if not profile.exists():
        counting = sqlite(bench, "sqlite-counting", "-fprofile-generate")
        bench.run(["env", "LLVM_PROFILE_FILE=instrumented.profraw", counting, "3"])
        bench.run(["llvm-profdata-19", "merge", "instrumented.profraw", "-o", profile])
    return sqlite(bench, "sqlite-instrumented", f"-fprofile-use={profile}")


def subjects(bench: Bench) -> list[Subject]:
    rustc = ["rustc", "--edition=2024", "-O", "-Crelocation-model=static"]
    return [
        Subject("SQLite", sqlite(bench)),
        Subject("Lua", lua(bench), (PROGRAMS / "chores.lua",)),
        Subject("Rust", built(bench, "concordance", [*rustc, PROGRAMS / "concordance.rs"])),
        Subject(
            "Floating point", built(bench, "numerics", [*CLANG, "-mavx2", "-mfma", PROGRAMS / "numerics.c", "-lm"])
        ),
    ]


def exact_counts(bench: Bench, subject: Subject) -> Counter[int]:
    """How often each instruction of the executable runs. Libraries choose other code under valgrind."""
    cached = subject.program.with_suffix(".counts")
    if not cached.exists():
        out = subject.program.with_suffix(".callgrind")
        plain = ["--dump-instr=yes", "--dump-line=no", "--compress-pos=no", "--compress-strings=no", "--skip-plt=no"]
        bench.run(["valgrind", "--tool=callgrind", f"--callgrind-out-file={out}", *plain, *subject.command(4)])
        cached.write_text(json.dumps(list(own_costs(out, subject.program).items())))
    return Counter(dict(json.loads(cached.read_text())))


def own_costs(callgrind: Path, program: Path) -> Counter[int]:
    counts: Counter[int] = Counter()
    inside, previous = False, ""
    for line in callgrind.read_text().splitlines():
        if line.startswith("ob="):
            inside = os.path.realpath(line[3:]) == str(program)
        # The line after a call holds the callee's cost, and the line after a jump holds none.
        elif inside and line.startswith("0x") and not previous.startswith(("calls=", "jump=", "jcnd=")):
            address, count = line.split()
            counts[int(address, 16)] += int(count)
        previous = line
    return counts


def instructions_run(bench: Bench, command: Command) -> int:
    log = bench.run(["valgrind", "--tool=cachegrind", "--cache-sim=no", "--cachegrind-out-file=/dev/null", *command])
    return int(re.findall(r"I\s+refs:\s+([\d,]+)", log.stderr)[0].replace(",", ""))
