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
from collections.abc import Generator
from pathlib import Path
from typing import Any, NoReturn

import pytest

from . import _inside, _marks, _outcome

FINDINGS = 1
BAD_USAGE = 2
INCOMPLETE = 3

# The outer part of a backtrace, which is the same for every test.
PYTESTS_FRAMES = re.compile(
    r"^( +\S*/(_pytest|pluggy|pytest_understudy)/\S+:\d+ +\S+\n)+( +and \d+ more\n)?", re.MULTILINE
)

IS_SIMULATED = pytest.StashKey[bool]()
HAS_NO_VERDICT = pytest.StashKey[bool]()


@pytest.hookimpl(tryfirst=True)
def pytest_runtest_protocol(item: pytest.Item) -> None:
    if not _marks.is_marked(item):
        return
    item.stash[IS_SIMULATED] = True
    item.stash[HAS_NO_VERDICT] = False
    # Fixtures belong on the simulator with their test. All else stays as for any other item.
    setattr(item, "setup", lambda: None)
    setattr(item, "teardown", lambda: None)
    setattr(item, "runtest", functools.partial(_run_marked, item))


@pytest.hookimpl(tryfirst=True)
def pytest_runtest_call(item: pytest.Item) -> None:
    if _marks.is_marked(item) and IS_SIMULATED not in item.stash:
        remedy = "put the mark on the test, or add it in pytest_collection_modifyitems"
        _give_up(item, "", f"a fixture's mark comes too late for the simulator; {remedy}")


@pytest.hookimpl(hookwrapper=True, tryfirst=True)
def pytest_runtest_makereport(item: pytest.Item) -> Generator[None, Any, None]:
    """`xfail` excuses a finding, but not a test that could not be judged."""
    report: pytest.TestReport = (yield).get_result()
    if item.stash.get(HAS_NO_VERDICT, False) and hasattr(report, "wasxfail"):
        del report.wasxfail
        report.outcome = "failed"


def _find_command(item: pytest.Item) -> str:
    """The wheel's own copy comes first, since its environment need not be activated."""
    folders = [sysconfig.get_path("scripts"), os.environ.get("PATH", "")]
    folders.append(sysconfig.get_path("scripts", "posix_user"))
    found = shutil.which("understudy", path=os.pathsep.join(folders))
    if found is None:
        _give_up(item, "", "the command `understudy` is not on the PATH")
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
        [_find_command(item), *arguments, "--", *python, *own, *test],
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
    pytest.fail(f"{heading}\n\n{PYTESTS_FRAMES.sub('', said)}", pytrace=False)


def _give_up(item: pytest.Item, said: str, heading: str) -> NoReturn:
    item.stash[HAS_NO_VERDICT] = True
    _fail(said, heading)


def _run_once(item: pytest.Item, simulation: _marks.Simulation) -> None:
    with tempfile.TemporaryDirectory(prefix="pytest-understudy-") as folder:
        file = Path(folder, "outcome.json")
        arguments = [simulation.suite, "run", *simulation.run_options]
        finished = _start(item, arguments, {_outcome.VARIABLE: str(file)})
        outcome = _outcome.Outcome.read(file)
    sys.stdout.write(finished.stdout)

    if outcome is None and finished.returncode in (BAD_USAGE, INCOMPLETE):
        _give_up(item, finished.stderr, f"`understudy {' '.join(arguments)}` cannot run the test")
    if outcome is None:
        _fail(finished.stderr, f"the test has not finished; the status is {finished.returncode}")
    item.user_properties.extend((name, value) for name, value in outcome.properties)
    if outcome.kind == "passed" and finished.returncode == INCOMPLETE:
        _give_up(item, finished.stderr, "the test passes, but its run is incomplete")
    if outcome.kind == "passed" and finished.returncode != 0:
        # A misuse, or a crash on the way out.
        _fail(finished.stderr, f"the test passes, but its run ends with {finished.returncode}")
    sys.stderr.write(finished.stderr)
    if outcome.kind == "failed":
        pytest.fail(outcome.text, pytrace=False)
    if outcome.kind == "skipped":
        raise pytest.skip.Exception(outcome.text, _use_item_location=True)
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
        _give_up(item, finished.stdout + finished.stderr, "the search has no verdict")


def _run_marked(item: pytest.Item) -> None:
    try:
        simulation = _marks.simulation_of(item)
    except _marks.MarkError as error:
        item.stash[HAS_NO_VERDICT] = True
        raise pytest.fail.Exception(str(error), pytrace=False) from None
    _run_once(item, simulation)
    if simulation.search_options is not None:
        _explore(item, simulation.suite, simulation.search_options)
