"""mix.py SECONDS THREADED_PROGRAM: runs three kinds of program until they have used that much CPU."""

import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

HERE = Path(__file__).resolve().parent


def repeat(command: list[str], seconds: float) -> None:
    while os.times().children_user + os.times().children_system < seconds:
        subprocess.run(command, check=True)


def main() -> None:
    commands = [
        ["gcc", "-O2", "-c", str(HERE / "unit.c"), "-o", os.devnull],
        [sys.executable, str(HERE / "interpreted.py")],
        [sys.argv[2]],
    ]
    with ThreadPoolExecutor(len(commands)) as pool:
        for started in [pool.submit(repeat, command, float(sys.argv[1])) for command in commands]:
            started.result()


main()
