#!/usr/bin/env python3
"""A hooking library's AArch64 jump, as an exec: subject.

understudy check patch --subject 'exec:python3 harness/examples/patcher.py'
"""

import json
import struct
import sys
from typing import TypedDict

BTI_C = 0xD503245F
LDR_X16_LITERAL = 0x58000050
BR_X16 = 0xD61F0200


class Context(TypedDict, total=False):
    site_len: int
    bti: bool


class Case(TypedDict):
    abi: str
    site: str
    hook: str
    context: Context


def reply(case: Case) -> dict[str, object]:
    if case["abi"] != "aapcs64":
        return {"skipped": "it is for AArch64 only"}
    code = struct.pack("<IIQ", LDR_X16_LITERAL, BR_X16, int(case["hook"], 16))
    if case["context"].get("bti"):
        code = struct.pack("<I", BTI_C) + code
    if len(code) > case["context"].get("site_len", len(code)):
        return {"refused": "the function is too short"}
    return {"answer": [{"address": case["site"], "bytes": code.hex()}]}


for line in sys.stdin:
    print(json.dumps(reply(json.loads(line)["case"])), flush=True)
