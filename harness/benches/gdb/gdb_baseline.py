"""The gdb half of gdb_baseline.sh.

Each call pushes its return address, sp and callee-saved integer registers on a
shadow stack. Before each instruction, gdb's frames up to main's caller are
compared with that stack. Output, in address order and then the speed:

    f+8 pc sp x29       unwinding from f+8 (decimal bytes) got these wrong
    f+12 no-caller      gdb stopped unwinding there
    43 instructions, 2 wrong addresses
    500 instructions per second

Only the innermost wrong frame of a backtrace is blamed; if that is not the
current frame, the address is that of its call instruction.

Limits: values are compared, so a wrong rule that happens to find the right
value passes. Signal handlers and threads are not followed. Inside longjmp,
gdb describes the setjmp caller while the shadow stack still holds the old
frames, and this is reported as a difference.
"""

import os
import re
import time
from typing import Iterator, Optional

import gdb

State = dict[str, int]


class Call:
    """One live call: where it was made, and what its caller must get back."""

    def __init__(self, site: int, caller: State) -> None:
        self.site = site
        self.caller = caller
        # (pc, sp) after each call made from this frame. Reaching one again,
        # by a return or by longjmp, ends every deeper frame.
        self.resume_points: set[tuple[int, int]] = set()


def run(command: str) -> str:
    return str(gdb.execute(command, to_string=True))


def register(frame: gdb.Frame, name: str) -> int:
    return int(frame.read_register(name)) & MASK


def read(frame: gdb.Frame, name: str) -> Optional[int]:
    """A register as gdb unwinds it, or None if gdb cannot."""
    try:
        return int(frame.pc()) & ~1 if name == "pc" else register(frame, name)
    except gdb.error:
        return None


def caller_state(frame: gdb.Frame) -> State:
    """What the caller expects back, read at the callee's first instruction."""
    state = {"pc": register(frame, LINK) & ~1}
    state.update((name, register(frame, name)) for name in ["sp"] + SAVED)
    return state


def machine_frames() -> Iterator[gdb.Frame]:
    """gdb's frames, without those it invents for inlining and tail calls."""
    frame: Optional[gdb.Frame] = gdb.newest_frame()
    try:
        while frame is not None:
            if frame.type() not in (gdb.INLINE_FRAME, gdb.TAILCALL_FRAME):
                yield frame
            frame = frame.older()
    except gdb.error:
        return


def first_wrong_frame(pc: int, shadow: list[Call]) -> Optional[tuple[int, list[str]]]:
    frames = machine_frames()
    next(frames, None)
    for call in reversed(shadow):
        frame = next(frames, None)
        if frame is None:
            return pc, ["no-caller"]
        names = [n for n, want in call.caller.items() if read(frame, n) != want]
        if names:
            return pc, names
        pc = call.site
    return None


def follow(shadow: list[Call], old_pc: int, next_pc: int) -> None:
    """Brings the shadow stack up to date after the instruction at old_pc."""
    frame = gdb.newest_frame()
    here = (frame.pc(), register(frame, "sp"))
    if here[0] == next_pc:
        return
    if register(frame, LINK) & ~1 == next_pc:
        shadow[-1].resume_points.add((next_pc, here[1]))
        shadow.append(Call(old_pc, caller_state(frame)))
        return
    for depth in reversed(range(len(shadow))):
        if here in shadow[depth].resume_points:
            del shadow[depth + 1:]
            return
    if here == (shadow[0].caller["pc"], shadow[0].caller["sp"]):
        shadow.clear()


def symbol(address: int) -> str:
    found = re.match(r"(\S+)(?: \+ (\d+))? in section", run(f"info symbol {address}"))
    return f"{found[1]}+{found[2] or 0}" if found else hex(address)


def main() -> None:
    limit = int(os.environ["BASELINE_STEPS"])
    shadow = [Call(0, caller_state(gdb.newest_frame()))]
    wrong: dict[int, dict[str, None]] = {}
    lengths: dict[int, int] = {}
    steps = 0
    start = time.monotonic()
    while shadow and steps < limit:
        frame = gdb.newest_frame()
        pc = frame.pc()
        if pc not in lengths:
            lengths[pc] = frame.architecture().disassemble(pc)[0]["length"]
        found = first_wrong_frame(pc, shadow)
        if found:
            wrong.setdefault(found[0], {}).update(dict.fromkeys(found[1]))
        run("stepi")
        steps += 1
        if not gdb.selected_inferior().pid:
            break
        follow(shadow, pc, pc + lengths[pc])
    seconds = time.monotonic() - start

    lines = [f"{symbol(pc)} {' '.join(wrong[pc])}" for pc in sorted(wrong)]
    lines.append(f"{steps} instructions, {len(wrong)} wrong addresses")
    lines.append(f"{steps / seconds:.0f} instructions per second")
    with open(os.environ["BASELINE_REPORT"], "w") as report:
        report.write("\n".join(lines) + "\n")


run("set confirm off")
run("set backtrace past-main on")
run("set backtrace past-entry on")
run("target remote " + os.environ["BASELINE_SOCKET"])
run("tbreak *main")
run("continue")

if "aarch64" in gdb.newest_frame().architecture().name():
    LINK, SAVED, MASK = "x30", [f"x{n}" for n in range(19, 30)], 2**64 - 1
else:
    LINK, SAVED, MASK = "lr", [f"r{n}" for n in range(4, 12)], 2**32 - 1

main()
