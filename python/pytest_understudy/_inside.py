"""The second pytest's part: it runs one test on the simulator.

It has the first one's arguments, so that it finds the same test with the same configuration.
"""

from __future__ import annotations

import faulthandler
import io
import os
import sys
from collections.abc import Generator
from pathlib import Path
from typing import Any

import pytest
from _pytest.runner import runtestprotocol
from _pytest.terminal import TerminalReporter

from . import _outcome
from ._outcome import Outcome

OPTION = "--understudy-inside"
STANDARD_ERROR = 2

# The first pytest has done these, and each would choose other tests, write its files or wait.
OVERRIDDEN_OPTIONS: dict[str, object] = {
    "cacheclear": False, "color": "no", "debug": None, "log_file": os.devnull,
    "trace": False, "usepdb": False, "xmlpath": None, "pyargs": False,
    "deselect": None, "keyword": "", "markexpr": "",
    "failedfirst": False, "lf": False, "newfirst": False,
    "stepwise": False, "stepwise_skip": False, "stepwise_reset": False,
    # These belong to pytest-xdist, pytest-timeout and pytest-forked.
    "dist": "no", "looponfail": False, "numprocesses": 0, "tx": [], "timeout": 0, "forked": False,
}


def take_over(config: pytest.Config, file: str, node_id: str) -> None:
    for name, value in OVERRIDDEN_OPTIONS.items():
        if hasattr(config.option, name):
            setattr(config.option, name, value)
    config.args = [file]
    test = OneTest(node_id)
    # pytest's usual folder must belong to the user, and the simulator makes up who that is.
    config.option.basetemp = str(test.folder / "pytest")
    config.pluginmanager.register(test)


class OneTest:
    def __init__(self, node_id: str) -> None:
        self.node_id = node_id
        self.outcome = Outcome("passed")
        # The test's own children must not see it.
        self.outcome_file = os.environ.pop(_outcome.VARIABLE, None)
        self.has_failed_assertion = False
        # Either folder belongs to this run alone.
        if self.outcome_file is None:
            self.folder = Path(os.environ["TMPDIR"])
        else:
            self.folder = Path(self.outcome_file).parent

    @pytest.hookimpl(tryfirst=True)
    def pytest_sessionstart(self, session: pytest.Session) -> None:
        """Leaves the streams to the test."""
        reporter = session.config.pluginmanager.getplugin("terminalreporter")
        if isinstance(reporter, TerminalReporter):
            reporter._tw._file = io.StringIO()

    def pytest_collectreport(self, report: pytest.CollectReport) -> None:
        if report.failed:
            self.outcome = Outcome("failed", report.longreprtext)
        elif report.skipped:
            self.outcome = Outcome("skipped", _reason(report))

    @pytest.hookimpl(hookwrapper=True, tryfirst=True)
    def pytest_runtest_makereport(self, call: pytest.CallInfo[None]) -> Generator[None, Any, None]:
        report: pytest.TestReport = (yield).get_result()
        if self.outcome.kind == "failed":
            return
        if call.excinfo is not None and _is_assertion(call.excinfo.value):
            self.has_failed_assertion = True
        # A strict `xfail` that passes has raised nothing, and is for the first pytest to judge.
        if report.failed and call.excinfo is not None:
            # The first line is what pytest's summary shows.
            headline = call.excinfo.exconly().partition("\n")[0]
            self.outcome = Outcome("failed", f"{headline}\n\n{report.longreprtext}")
        elif report.skipped and hasattr(report, "wasxfail"):
            self.outcome = Outcome("xfailed", report.wasxfail)
        elif report.skipped:
            self.outcome = Outcome("skipped", _reason(report))

    @pytest.hookimpl(tryfirst=True)
    def pytest_runtestloop(self, session: pytest.Session) -> None:
        items = [item for item in session.items if item.nodeid == self.node_id]
        if self.outcome_file is None:
            _prepare_for_search(session.config)
        if items:
            self.outcome = Outcome("passed")
            runtestprotocol(items[0], log=False, nextitem=None)
            self.outcome.properties = items[0].user_properties
        elif self.outcome.kind == "passed":
            text = f"{self.node_id} is not found again; a test's id must be the same in each run"
            self.outcome = Outcome("failed", text)

        status = self._tell_outcome()
        _drop_reporting_plugins(session.config)
        # What the test has left in a traceback would be taken for a leak.
        for name in ("last_exc", "last_traceback", "last_value"):
            vars(sys).pop(name, None)
        pytest.exit("the test is over", returncode=status)

    def _tell_outcome(self) -> int:
        """Returns the exit status."""
        has_failed = self.outcome.kind in ("failed", "xfailed")
        if self.outcome_file is not None:
            self.outcome.write(self.outcome_file)
        elif self.has_failed_assertion:
            (self.folder / _outcome.ASSERTION_FILE).write_text(self.outcome.text + "\n")
            return 0
        elif has_failed:
            print(self.outcome.text, file=sys.stderr)
        return int(has_failed)


def _is_assertion(error: BaseException) -> bool:
    is_failure = isinstance(error, (AssertionError, pytest.fail.Exception))
    return is_failure and not isinstance(error, pytest.xfail.Exception)


def _prepare_for_search(config: pytest.Config) -> None:
    # A finding shows only the last lines of the output.
    config.option.tbstyle = "short"
    # A search reads Python's backtraces from this descriptor, and pytest has moved them to a copy.
    if faulthandler.is_enabled():
        faulthandler.enable(file=STANDARD_ERROR)


def _reason(report: pytest.CollectReport | pytest.TestReport) -> str:
    if isinstance(report.longrepr, tuple):
        return report.longrepr[-1].removeprefix("Skipped: ")
    return report.longreprtext


def _drop_reporting_plugins(config: pytest.Config) -> None:
    """They would overwrite the first pytest's reports and cache. A conftest.py may clean up."""
    for hook in config.hook.pytest_sessionfinish.get_hookimpls():
        if not hook.plugin_name.endswith("conftest.py"):
            config.pluginmanager.unregister(hook.plugin)
