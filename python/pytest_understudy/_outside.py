"""The first pytest's part: it starts a marked test under understudy, and reports the result."""

from __future__ import annotations

import functools
import os
import re
import shutil
import subprocess
import sys
import sysconfig
import tempfile
from pathlib import Path
from typing import NoReturn

import pytest

from . import _inside, _marks, _outcome

FINDINGS = 1
BAD_USAGE = 2


@pytest.hookimpl(tryfirst=True)
def pytest_runtest_protocol(item: pytest.Item) -> None:
    if not _marks.is_marked(item):
        return
    # Fixtures belong on the simulator with their test. All else stays as for any other item.
    setattr(item, "setup", lambda: None)
    setattr(item, "teardown", lambda: None)
    setattr(item, "runtest", functools.partial(_run_marked, item))


def _find_command() -> str:
    """The wheel's own copy comes first, since its environment need not be activated."""
    folders = [sysconfig.get_path("scripts"), os.environ.get("PATH", "")]
    folders.append(sysconfig.get_path("scripts", "posix_user"))
    found = shutil.which("understudy", path=os.pathsep.join(folders))
    if found is None:
        pytest.fail("the command `understudy` is not on the PATH", pytrace=False)
    return found


def _start(
    item: pytest.Item, arguments: list[str], variables: dict[str, str]
) -> subprocess.CompletedProcess[str]:
    invocation = item.config.invocation_params
    # A program that writes files as it starts cannot be resumed from a snapshot.
    python = [sys.executable, "-B", "-m", "pytest"]
    test = [_inside.OPTION, str(item.path), item.nodeid, "--capture=no"]
    own = [os.fspath(word) for word in invocation.args]
    # What follows `--` is paths, which the one test replaces.
    if "--" in own:
        own = own[:own.index("--")]
    return subprocess.run(
        [_find_command(), *arguments, "--", *python, *own, *test],
        cwd=invocation.dir,
        env={**os.environ, "NO_COLOR": "1", **variables},
        stdin=subprocess.DEVNULL,
        capture_output=True,
        text=True,
        errors="backslashreplace",
    )


def _fail(said: str, heading: str) -> NoReturn:
    """pytest's summary shows the first line, so that is a finding's own if there is one."""
    finding = re.search(r"\berror\[.*", said)
    if finding:
        heading = finding.group()
    pytest.fail(f"{heading}\n\n{said}", pytrace=False)


def _run_once(item: pytest.Item, simulation: _marks.Simulation) -> None:
    with tempfile.TemporaryDirectory(prefix="pytest-understudy-") as folder:
        file = Path(folder, "outcome.json")
        arguments = [simulation.suite, "run", *simulation.run_options]
        finished = _start(item, arguments, {_outcome.VARIABLE: str(file)})
        outcome = _outcome.Outcome.read(file)
    sys.stdout.write(finished.stdout)

    if outcome is None:
        heading = f"the test has not finished, and the status is {finished.returncode}"
        if finished.returncode == BAD_USAGE:
            heading = f"`understudy {' '.join(arguments)}` cannot run the test"
        _fail(finished.stderr, heading)
    if outcome.kind == "passed" and finished.returncode != 0:
        # A misuse, a run that is incomplete, or a crash on the way out.
        _fail(finished.stderr, f"the test passes, but its run ends with {finished.returncode}")
    sys.stderr.write(finished.stderr)
    if outcome.kind == "failed":
        pytest.fail(outcome.text, pytrace=False)
    if outcome.kind == "skipped":
        pytest.skip(outcome.text)
    if outcome.kind == "xfailed":
        pytest.xfail(outcome.text)


def _explore(item: pytest.Item, suite: str, options: list[str]) -> None:
    finished = _start(item, [suite, "explore", *options], {})
    if finished.returncode == 0:
        sys.stdout.write(finished.stdout)
        sys.stderr.write(finished.stderr)
    elif finished.returncode == FINDINGS:
        _fail(finished.stdout + finished.stderr, "the search has a finding")
    else:
        _fail(finished.stdout + finished.stderr, "the search has no verdict")


def _run_marked(item: pytest.Item) -> None:
    try:
        simulation = _marks.simulation_of(item)
    except _marks.MarkError as error:
        raise pytest.fail.Exception(str(error), pytrace=False) from None
    _run_once(item, simulation)
    if simulation.search_options is not None:
        _explore(item, simulation.suite, simulation.search_options)
