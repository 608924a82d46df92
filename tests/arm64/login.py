"""One user's commands in the guest, and what the host's tools make of its files."""

import json
import subprocess
import tempfile
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from guest import Answer, Guest


@dataclass
class Login:
    guest: Guest
    user: str
    # The guest's files, on the host.
    root: Path
    # For the report of a failure.
    transcript: str = ""

    def shell(self, command: str, status: int | None = 0) -> Answer:
        answer = self.guest.run(self.user, command)
        self.transcript += f"$ {command}\n{answer.output[:4000].decode(errors='replace')}{answer.errors}"
        assert status in (None, answer.status), f"the status is {answer.status}"
        return answer

    def skidless(self, arguments: str, status: int | None = 0) -> Answer:
        return self.shell(f"skidless {arguments}", status)

    def json(self, arguments: str) -> Any:
        return json.loads(self.skidless(f"{arguments} --format json").output)

    def on_host(self, *command: str) -> str:
        """Runs a tool in a folder that holds the guest's perf.data."""
        recording = self.guest.run(self.user, "cat perf.data").output
        with tempfile.TemporaryDirectory() as folder:
            Path(folder, "perf.data").write_bytes(recording)
            done = subprocess.run(command, cwd=folder, capture_output=True, text=True, check=False)
        assert done.returncode == 0, done.stderr
        return done.stdout
