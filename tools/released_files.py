#!/usr/bin/env python3
"""Records what a release's command accepts and writes, for harness/tests/product/released.rs.

usage: released_files.py UNDERSTUDY FOLDER

FOLDER has `scenarios.json` and `inputs/`. It gets `options.txt`, `list.json`, `explain.json`,
`results/`, `saved/` and `corpus/`.
"""

import json
import os
import re
import shlex
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

# Stands for the folder in which the scenarios run. The test puts its own in its place.
PLACEHOLDER = "/WORK"
# The files that are kept of each folder of saved cases, and of inputs.
FILES_MAX = 3
# For an option whose help gives no value. Any other takes any word.
SAMPLES = {
    "DURATION": ["90", "500ms", "20m"],
    "FILE[:KEY]=VALUE": ["job/memory.stat:anon=64M"],
    "I/N": ["1/2"],
    "MAJOR:MINOR": ["8:0"],
    "N": ["1"],
    "NAME=VALUE": ["A=b"],
    "STEP": ["1"],
    "UID": ["1000"],
}
# The values that the help lists only in words, and the aliases that it leaves out.
UNLISTED = [
    *[f"cgroup {command} --kernel {kernel}"
      for command in ("run", "explore", "conform") for kernel in ("5.10", "6.12")],
    *[f"cgroup {command} --layout {layout}"
      for command in ("run", "explore", "conform") for layout in ("v1", "hybrid")],
    "cgroup conform --kernel 5.10,6.1 --layout v2,v1",
    "cgroup explore --allow-exit 0,3",
    "corpus minimize",
    "gds explore --errors errno",
    "gds run --errors errno",
    *[f"completions {shell}" for shell in ("bash", "elvish", "fish", "powershell", "zsh")],
    *[f"patch model {protocol}"
      for protocol in ("plain-copy", "self-loop", "breakpoint", "sled", "stop-threads",
                       "two-patchers", "two-libraries")],
]


class Release:
    """The command, in a folder of its own."""

    def __init__(self, binary: Path, folder: Path) -> None:
        self.folder = folder
        (folder / "bin").mkdir()
        (folder / "bin/understudy").symlink_to(binary.resolve())
        self.environment = {**os.environ, "PATH": f"{folder}/bin:{os.environ['PATH']}"}
        # `frames check` would save it with its cases.
        self.environment.pop("LD_LIBRARY_PATH", None)

    def run(self, command_line: str, status: int = 0) -> str:
        done = subprocess.run(
            shlex.split(command_line),
            cwd=self.folder,
            env=self.environment,
            stdout=subprocess.PIPE,
            text=True,
        )
        if done.returncode != status:
            sys.exit(f"{done.stdout}`{command_line}` exits with {done.returncode}, not {status}")
        return done.stdout

    def options(self, command: str) -> Iterator[str]:
        """Command lines that use every option of a command, and of those under it."""
        text = self.run(f"understudy {command} -h")
        yield command
        pattern = r"^ +(?:-\w, )?(--[\w-]+)(?: <(\S+)>)?(.*(?:\n {10,}\S.*)*)"
        for option, value_name, about in re.findall(pattern, text, re.MULTILINE):
            if option != "--help":
                for value in values(value_name, about):
                    yield f"{command} {option} {value}".strip()
        listed = text.partition("Commands:\n")[2].partition("\n\n")[0]
        for name in re.findall(r"^  (\S+)", listed, re.MULTILINE):
            if name != "help":
                yield from self.options(f"{command} {name}".strip())

    def keep(self, name: str, into: Path) -> None:
        """Copies the first few files of each folder under `name`."""
        shutil.rmtree(into / name, ignore_errors=True)
        for parent, _, files in os.walk(self.folder / name):
            for file in sorted(files)[:None if name == "results" else FILES_MAX]:
                source = Path(parent, file)
                target = into / source.relative_to(self.folder)
                target.parent.mkdir(parents=True, exist_ok=True)
                contents = source.read_bytes()
                target.write_bytes(contents.replace(bytes(self.folder), PLACEHOLDER.encode()))


def values(value_name: str, about: str) -> list[str]:
    if not value_name:
        return [""]
    if possible := re.search(r"\[possible values: (.*?)\]", about):
        return possible[1].split(", ")
    if value_name in SAMPLES:
        return SAMPLES[value_name]
    default = re.search(r"\[default: (\S+)\]", about)
    return [default[1] if default else "word"]


def main() -> None:
    if len(sys.argv) != 3:
        sys.exit(__doc__)
    fixtures = Path(sys.argv[2])
    with tempfile.TemporaryDirectory() as temporary:
        release = Release(Path(sys.argv[1]), Path(temporary).resolve())
        lines = [line for line in release.options("") if line] + UNLISTED
        (fixtures / "options.txt").write_text("\n".join(lines) + "\n")
        for name, command in [("list", "list"), ("explain", "explain crash")]:
            answer = release.run(f"understudy {command} --format json")
            (fixtures / f"{name}.json").write_text(answer)

        shutil.copytree(fixtures / "inputs", release.folder, dirs_exist_ok=True)
        release.run("sh build.sh")
        (release.folder / "results").mkdir()
        for scenario in json.loads((fixtures / "scenarios.json").read_text()):
            name = scenario["name"]
            words = ["understudy", scenario.get("under", ""), scenario["command"]]
            words.append(f"--format json --output results/{name}.json --save saved/{name}")
            if "program" in scenario:
                words += ["--", scenario["program"]]
            release.run(" ".join(words), scenario["status"])
        for name in ("results", "saved", "corpus"):
            release.keep(name, fixtures)


if __name__ == "__main__":
    main()
