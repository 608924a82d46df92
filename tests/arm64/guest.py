"""A QEMU machine that runs commands for the host, through its console."""

import base64
import gzip
import os
import select
import subprocess
from dataclasses import dataclass
from pathlib import Path

# Only a guest that hangs takes this long.
PATIENCE_SECONDS = 600
# With `-icount shift=1` an instruction takes 2 ns, and QEMU's cycle counter runs at 1 GHz.
CYCLES_PER_INSTRUCTION = 2
# One CPU, because QEMU would count each CPU's instructions on all of them.
MACHINE = "-M virt -cpu max,pauth-impdef=on -smp 1 -m 2048 -icount shift=1"
CONSOLE = "-nic none -display none -monitor none -serial stdio -no-reboot"


@dataclass
class Answer:
    status: int
    output: bytes
    errors: str


class Guest:
    def __init__(self, kernel: Path, initrd: Path) -> None:
        boot = ["-kernel", str(kernel), "-initrd", str(initrd), "-append", "console=ttyAMA0 quiet panic=-1"]
        command = ["qemu-system-aarch64", *MACHINE.split(), *CONSOLE.split(), *boot]
        self.qemu = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, bufsize=0)
        self.unread = b""

    def wait_for(self, mark: bytes) -> list[bytes]:
        """The words of the next line that starts with the mark. Other lines are the kernel's, and are shown."""
        assert self.qemu.stdout
        while True:
            while b"\n" not in self.unread:
                if not select.select([self.qemu.stdout], [], [], PATIENCE_SECONDS)[0]:
                    raise SystemExit(f"the guest has not answered for {PATIENCE_SECONDS} s")
                more = os.read(self.qemu.stdout.fileno(), 1 << 16)
                if not more:
                    raise SystemExit("the guest has stopped")
                self.unread += more
            line, self.unread = self.unread.split(b"\n", 1)
            if line.startswith(mark):
                return line.split()[1:]
            print("guest:", line.decode(errors="replace").rstrip())

    def run(self, user: str, command: str) -> Answer:
        """Runs a line of the shell in the user's home folder."""
        assert self.qemu.stdin
        self.qemu.stdin.write(user.encode() + b" " + base64.b64encode(command.encode()) + b"\n")
        status, *streams = self.wait_for(b"@answer")
        output, errors = (gzip.decompress(base64.b64decode(stream)) for stream in streams)
        return Answer(int(status), output, errors.decode(errors="replace"))

    def stop(self) -> None:
        self.qemu.kill()
        self.qemu.wait()
