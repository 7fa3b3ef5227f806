#!/usr/bin/env python3
"""A BPF loader's choice of load, as an exec: subject.

understudy check bitfield --subject 'exec:python3 harness/examples/loader.py'
"""

import json
import sys
from typing import TypedDict


class Field(TypedDict):
    byte_order: str
    struct_size: int
    bit_offset: int
    bit_width: int
    signed: bool


def reply(field: Field) -> dict[str, object]:
    start, end = field["bit_offset"], field["bit_offset"] + field["bit_width"]
    for size in (1, 2, 4, 8):
        offset = start // (8 * size) * size
        if end > 8 * (offset + size) or offset + size > field["struct_size"]:
            continue
        if field["byte_order"] == "little":
            left_shift = 64 + 8 * offset - end
        else:
            left_shift = 64 + start - 8 * (offset + size)
        return {
            "answer": {
                "byte_offset": offset,
                "byte_size": size,
                "left_shift": left_shift,
                "right_shift": 64 - field["bit_width"],
                "signed": field["signed"],
            }
        }
    return {"refused": "no single load holds the field"}


for line in sys.stdin:
    print(json.dumps(reply(json.loads(line)["field"])), flush=True)
