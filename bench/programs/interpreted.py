"""Ordinary work for an interpreter: text, dictionaries, sorting and JSON."""

import json
import random
import re
from collections import Counter

random.seed(1)
for _ in range(4):
    words = ["".join(random.choices("abcdefgh", k=random.randint(2, 7))) for _ in range(20_000)]
    counts = Counter(re.findall(r"[a-d]\w+", " ".join(words)))
    ranked = sorted(json.loads(json.dumps(counts)).items(), key=lambda item: (-item[1], item[0]))
    assert len(ranked) == len(counts)
