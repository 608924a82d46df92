"""Boots the guest and runs each check in it, as root and as an ordinary user. `.ci/arm64` calls it.

Usage: run.py KERNEL INITRD ROOT_FOLDER [WORD...]
"""

import sys
import traceback
from pathlib import Path

from checks import CHECKS
from guest import Guest
from login import Login


def run_all(guest: Guest, root: Path, words: list[str]) -> list[bool]:
    guest.wait_for(b"@ready")
    print("Linux", guest.run("root", "uname -rm").output.decode().strip())
    results = []
    for user in ("root", "user"):
        for check in CHECKS:
            name = check.__name__.replace("_", " ")
            if words and not any(word in name for word in words):
                continue
            login = Login(guest, user, root)
            try:
                print(f"ok     {user}: {name}: {check(login)}", flush=True)
                results.append(True)
            except (AssertionError, AttributeError, LookupError, TypeError, ValueError):
                print(f"FAILED {user}: {name}\n{login.transcript}{traceback.format_exc()}", flush=True)
                results.append(False)
    return results


def main() -> int:
    kernel, initrd, root = map(Path, sys.argv[1:4])
    guest = Guest(kernel, initrd)
    try:
        results = run_all(guest, root, sys.argv[4:])
    finally:
        guest.stop()
    print(f"arm64: {results.count(True)} passed, {results.count(False)} failed")
    return 0 if results and all(results) else 1


if __name__ == "__main__":
    sys.exit(main())
