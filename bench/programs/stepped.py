"""Work for the stepper: the interpreter parses, matches and sorts, once it has stopped itself."""

import json
import os
import re
import signal

os.kill(os.getpid(), signal.SIGSTOP)
for turn in range(10_000):
    words = [f"{number * turn:x}-{number}" for number in range(20)]
    table = json.loads(json.dumps({word: len(word) for word in words}))
    sorted(word for word in table if re.match(r"[0-9a-f]*7-\d+", word))
