"""A `gds` subject for `exec:`: it digests a range of a device buffer, and prints digests."""
import hashlib
import json
import sys
from typing import Any

CONTENTS = bytes((index + 1) * 2654435761 >> 24 & 0xFF for index in range(1 << 18))


def copy(task: dict[str, Any], start: int, end: int) -> bytes:
    """Stands for cudaMemcpy."""
    if task["failing_byte"] is not None and start <= task["failing_byte"] < end:
        raise OSError("the copy fails")
    return CONTENTS[start:end]


def digest(task: dict[str, Any]) -> str:
    start = task["offset"]
    end = start + task["bytes"] if task["bytes"] else task["len"]
    if not start <= end <= task["len"]:
        raise OSError("no such range")
    return hashlib.sha256(copy(task, start, end)).hexdigest()


def reply(task: dict[str, Any]) -> dict[str, Any]:
    try:
        if "device-digest" in task:
            return {"answer": {"value": digest(task["device-digest"])}}
        if "print-digest" in task:
            return {"answer": {"value": bytes.fromhex(task["print-digest"]).hex()}}
    except OSError as error:
        return {"refused": str(error)}
    return {"skipped": "it has no such helper"}


for line in sys.stdin:
    print(json.dumps(reply(json.loads(line)["case"]["task"])), flush=True)
