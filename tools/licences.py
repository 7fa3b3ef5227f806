#!/usr/bin/env python3
"""Writes COPYING and NOTICES.txt for a binary: licences.py TARGET FOLDER.

The binary links unicorn, and so is under version 2 of the GPL. This fails for a crate whose
licence does not allow that. With `--check` in place of FOLDER, it writes nothing.
"""

import json
import re
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

# Apache-2.0 alone is not among them. MPL-2.0 is, by its section 3.3.
ALLOWED_WITH_GPL = {
    "0BSD", "Apache-2.0 WITH LLVM-exception", "BSD-2-Clause", "BSD-3-Clause", "BSL-1.0",
    "bzip2-1.0.6", "GPL-2.0", "ISC", "MIT", "MPL-2.0", "MPL-2.0+", "NCSA", "Unicode-3.0",
    "Unlicense", "Zlib",
}
LICENCE_FILE = re.compile(r"(LICEN[CS]E|COPYING|COPYRIGHT|NOTICE|UNLICENSE)([-._].*)?", re.I)
INTRODUCTION = """\
The command `understudy` links unicorn, so as a whole it is under version 2 of the GNU General
Public License, which is in COPYING. Its complete source is the archive
understudy-{version}-source.tar.gz, which is published beside this one. understudy's own source,
and its Python packages, are under LICENSE-MIT or LICENSE-APACHE, at your choice.

The command also contains parts of Rust's standard library (MIT OR Apache-2.0), parts of GCC's
runtime libraries (GPL-3.0 WITH GCC-exception-3.1), and the crates below. Where a crate offers a
choice of licences, it is used under one that is compatible with the GPL.
"""


@dataclass
class Crate:
    title: str
    licence: str
    folder: Path
    authors: list[str]


def cargo(*arguments: str) -> str:
    return subprocess.check_output(["cargo", *arguments, "--locked"], text=True)


def linked_crates(target: str) -> list[Crate]:
    tree = cargo("tree", "--package=understudy", "--edges=normal,no-proc-macro", "--prefix=none",
                 f"--target={target}")
    linked = {" ".join(line.split()[:2]) for line in tree.splitlines()}
    metadata = json.loads(cargo("metadata", "--format-version=1", f"--filter-platform={target}"))
    crates = []
    for package in metadata["packages"]:
        title = f"{package['name']} v{package['version']}"
        if title in linked and package["source"] is not None:
            folder = Path(package["manifest_path"]).parent
            crates.append(Crate(title, package["license"] or "none", folder, package["authors"]))
    return sorted(crates, key=lambda crate: crate.title)


def goes_with_gpl(expression: str) -> bool:
    """Takes a conjunction of choices. Any other form is taken more strictly than it is meant."""
    for part in expression.split(" AND "):
        choices = re.split(r" OR |\s*/\s*", part.strip("()"))
        if ALLOWED_WITH_GPL.isdisjoint(choices):
            return False
    return True


def licence_files(crate: Crate) -> list[Path]:
    """Those of the C libraries that it bundles are in its folders."""
    files = crate.folder.rglob("*")
    named = [file for file in files if LICENCE_FILE.fullmatch(file.name) and file.is_file()]
    return sorted(file for file in named if file.suffix != ".rs")


def notices(crates: list[Crate], version: str) -> str:
    parts = [INTRODUCTION.format(version=version)]
    first_use: dict[str, str] = {}
    for crate in crates:
        parts.append(f"{'=' * 79}\n{crate.title}: {crate.licence}\n")
        files = licence_files(crate)
        if not files:
            parts.append(f"It has no licence file. Its authors are: {', '.join(crate.authors)}\n")
        for file in files:
            name = file.relative_to(crate.folder)
            text = file.read_text(errors="replace").strip()
            if text in first_use:
                parts.append(f"--- {name}: the same as {first_use[text]}\n")
            else:
                first_use[text] = f"{name} of {crate.title}"
                parts.append(f"--- {name}\n\n{text}\n")
    return "\n".join(parts)


def main(target: str, destination: str) -> None:
    crates = linked_crates(target)
    refused = [f"{one.title} ({one.licence})" for one in crates if not goes_with_gpl(one.licence)]
    if refused:
        sys.exit(f"licences: these cannot be linked with unicorn: {', '.join(refused)}")
    if destination == "--check":
        return
    unicorn = next(crate for crate in crates if crate.title.startswith("unicorn-engine-sys "))
    version = re.split("[@#]", cargo("pkgid", "understudy").strip())[-1]
    Path(destination, "COPYING").write_bytes((unicorn.folder / "COPYING").read_bytes())
    Path(destination, "NOTICES.txt").write_text(notices(crates, version))


if __name__ == "__main__":
    main(*sys.argv[1:])
