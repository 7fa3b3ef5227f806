"""A stack walker as an exec: subject. It follows frame pointers on AArch64 and x86-64.

    understudy frames check ./program --subject 'exec:python3 walker.py'
"""

import json
import sys
from typing import Any

FRAME_POINTERS = {"aarch64": "x29", "x86_64": "rbp"}


def walk(sample: dict[str, Any]) -> dict[str, Any]:
    if sample["arch"] not in FRAME_POINTERS:
        return {"skipped": "it knows only 64-bit CPUs"}
    start, stack = int(sample["stack"]["address"], 16), bytes.fromhex(sample["stack"]["bytes"])
    record = int(sample["registers"][FRAME_POINTERS[sample["arch"]]], 16)
    callers: list[str] = []
    while 0 <= record - start <= len(stack) - 16:
        words = stack[record - start:][:16]
        callers.append(hex(int.from_bytes(words[8:], "little")))
        following = int.from_bytes(words[:8], "little")
        record = following if following > record else 0
    return {"answer": {"callers": callers}}


for line in sys.stdin:
    print(json.dumps(walk(json.loads(line)["case"])), flush=True)
