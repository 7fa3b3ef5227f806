#!/usr/bin/env python3
"""Follows tutorials as a reader would, each in an empty folder, and compares what they show.

A fenced block whose first line has `title="NAME"` is a file, or with `diff` a change to that file.
A `console` block has commands after `$ `, each followed by its output. In that output `…` stands
for any text within a line, or on a line of its own for any number of lines. A command must exit
with 0, unless the next one is `echo $?`. Other blocks are not run.
"""

import argparse
import re
import subprocess
import sys
import tempfile
import time
from pathlib import Path

BLOCK = re.compile(r'^```(\w*)(?: title="(.+?)")?\n(.*?)^```$', re.MULTILINE | re.DOTALL)
COMMAND = re.compile(r"^\$ ((?:.*\\\n)*.*)\n", re.MULTILINE)
SHOW_STATUS = "echo $?"


class Mismatch(Exception):
    """A tutorial says something that does not happen."""


def matches(expected: str, actual: str) -> bool:
    pattern = ""
    for line in expected.splitlines():
        if line == "…":
            pattern += r"(?:.*\n)*?"
        else:
            pattern += ".*".join(re.escape(part) for part in line.split("…")) + "\n"
    trimmed = "".join(line.rstrip() + "\n" for line in actual.splitlines())
    return re.fullmatch(pattern, trimmed) is not None


def apply_change(file: Path, diff: str) -> None:
    """Each hunk is found by its text, so a diff needs no line numbers."""
    text = file.read_text()
    for hunk in re.split(r"^@@.*\n", diff, flags=re.MULTILINE):
        lines = hunk.splitlines()
        old = "".join(line[1:] + "\n" for line in lines if not line.startswith("+"))
        new = "".join(line[1:] + "\n" for line in lines if not line.startswith("-"))
        if text.count(old) != 1:
            raise Mismatch(f"{file.name} does not have this exactly once:\n{old}")
        text = text.replace(old, new)
    file.write_text(text)


def run_session(folder: Path, session: str, replacements: list[list[str]]) -> int:
    """Returns the number of commands."""
    parts = COMMAND.split(session)[1:]
    commands = parts[0::2]
    status = 0
    for index, expected in enumerate(parts[1::2]):
        command = commands[index]
        for old, new in replacements:
            command = command.replace(old, new)
        finished = subprocess.run(
            ["sh", "-c", f"(exit {status}); {command}"],
            cwd=folder, stdin=subprocess.DEVNULL, stdout=subprocess.PIPE, stderr=subprocess.STDOUT,
            encoding="utf-8", errors="backslashreplace",
        )
        status = finished.returncode
        if not matches(expected, finished.stdout):
            difference = f"--- should print\n{expected}--- prints\n{finished.stdout}"
            raise Mismatch(f"$ {command}\n{difference}")
        if status != 0 and commands[index + 1:index + 2] != [SHOW_STATUS]:
            raise Mismatch(f"$ {command}\nexits with {status}\n{finished.stdout}")
    return len(commands)


def follow(tutorial: Path, folder: Path, replacements: list[list[str]]) -> int:
    """Returns the number of commands."""
    count = 0
    for language, title, body in BLOCK.findall(tutorial.read_text(encoding="utf-8")):
        if title and language == "diff":
            apply_change(folder / title, body)
        elif title:
            (folder / title).write_text(body)
        elif language == "console":
            count += run_session(folder, body, replacements)
    if count == 0:
        raise Mismatch("it has no commands")
    return count


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tutorials", nargs="+", type=Path)
    parser.add_argument("--replace", nargs=2, action="append", default=[], metavar=("OLD", "NEW"),
                        help="change this text in every command")
    arguments = parser.parse_args()
    status = 0
    for tutorial in arguments.tutorials:
        started = time.monotonic()
        try:
            with tempfile.TemporaryDirectory() as folder:
                count = follow(tutorial, Path(folder), arguments.replace)
        except Mismatch as mismatch:
            print(f"{tutorial.name}: FAILED: {mismatch}")
            status = 1
        else:
            print(f"{tutorial.name}: {count} commands in {time.monotonic() - started:.1f} s")
    return status


if __name__ == "__main__":
    sys.exit(main())
