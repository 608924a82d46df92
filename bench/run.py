#!/usr/bin/env python3
"""Measures skidless beside perf 6.12, and prints the tables of docs/performance.md."""

import argparse
import importlib
import os
import subprocess
from pathlib import Path

from harness import Bench

HERE = Path(__file__).resolve().parent
# Every other module here with a `run(bench)` is a part of the benchmark.
PARTS = sorted(path.stem for path in HERE.glob("*.py") if "\ndef run(bench" in path.read_text())


def release_build() -> Path:
    subprocess.run(["cargo", "build", "--release", "--locked", "-p", "skidless"], cwd=HERE.parent, check=True)
    return HERE.parent / "target/release/skidless"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", metavar="PART", help=f"of {', '.join(PARTS)}; all by default")
    parser.add_argument("--perf", type=Path, default=os.environ.get("SKIDLESS_PERF"), help="or $SKIDLESS_PERF")
    parser.add_argument("--skidless", type=Path, help="by default, a fresh release build")
    parser.add_argument("--folder", type=Path, default=HERE.parent / "target/bench", help="for the recordings")
    parser.add_argument("--rounds", type=int, default=5)
    args = parser.parse_args()
    if args.perf is None:
        parser.error("name a perf 6.12 with --perf or SKIDLESS_PERF")
    if unknown := set(args.parts) - set(PARTS):
        parser.error(f"there is no part {unknown.pop()}; choose from {', '.join(PARTS)}")
    args.folder.mkdir(parents=True, exist_ok=True)
    skidless = (args.skidless or release_build()).resolve()
    bench = Bench(skidless, args.perf.resolve(), args.folder.resolve(), args.rounds)
    for part in args.parts or PARTS:
        importlib.import_module(part).run(bench)


if __name__ == "__main__":
    main()
