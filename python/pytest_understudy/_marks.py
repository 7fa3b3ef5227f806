"""From a test's marks to the options of the command."""

from __future__ import annotations

import os
from dataclasses import dataclass

import pytest

from . import _outcome

SUITES = ("cgroup", "gds")
# Each option goes to both `run` and `explore`, unless it is listed here.
RUN_ONLY = {"trace"}
SEARCH_ONLY = {
    "allow_exit", "allow_failure", "baseline", "cases", "check", "depth", "faults", "faults_in",
    "jobs", "min_judged", "name", "no_reduction", "no_snapshots", "save", "time", "verbose",
}
# Any other option takes a list by being repeated.
TAKES_COMMAS = {"allow_exit", "allow_failure", "faults"}


class MarkError(Exception):
    """The marks of a test are wrong."""


@dataclass
class Simulation:
    """What a test's marks ask for."""

    suite: str
    run_options: list[str]
    # None if the test is not to be explored.
    search_options: list[str] | None


def is_marked(item: pytest.Item) -> bool:
    return any(item.get_closest_marker(suite) for suite in SUITES)


def _word(name: str, value: object) -> str:
    if name == "kernel" and not isinstance(value, str):
        raise MarkError('give `kernel` as a string, such as "5.10", which as a number is 5.1')
    if isinstance(value, os.PathLike):
        return os.fsdecode(value)
    if isinstance(value, (str, int, float)):
        return str(value)
    raise MarkError(f"`{name}` takes a string, a number or a list of them, not {value!r}")


def _options(name: str, value: object) -> list[str]:
    flag = "--" + name.replace("_", "-")
    if value is None or value is False:
        return []
    if value is True:
        return [flag]
    if isinstance(value, (list, tuple)):
        words = [_word(name, one) for one in value]
    else:
        words = [_word(name, value)]
    if name in TAKES_COMMAS:
        words = [",".join(words)]
    return [f"{flag}={word}" for word in words]


def _is_for_search_only(suite: str, name: str, explores: bool) -> bool:
    # These mean something else to `run`, and a search's meaning wins.
    if explores and name in ("seed", "timeout"):
        return True
    return name in SEARCH_ONLY or (suite == "cgroup" and name == "ignore")


def simulation_of(item: pytest.Item) -> Simulation:
    """A function's arguments join those of its class and module, and win where both have one."""
    suites = [suite for suite in SUITES if item.get_closest_marker(suite)]
    if len(suites) > 1:
        raise MarkError("a test can be marked `cgroup` or `gds`, but not both")
    suite = suites[0]
    arguments: dict[str, object] = {}
    # The closest mark comes first.
    for mark in item.iter_markers(suite):
        if mark.args:
            raise MarkError(f"`{suite}` takes only keyword arguments, such as explore=True")
        arguments = {**mark.kwargs, **arguments}

    has_explore_argument = "explore" in arguments
    explores = arguments.pop("explore", False)
    if not isinstance(explores, bool):
        raise MarkError("`explore` is True or False; give the search's options beside it")
    if explores:
        arguments.setdefault("name", item.nodeid)
        # A run includes pytest's start and the project's imports, which are no hang.
        arguments.setdefault("timeout", "1m")
        own_check = arguments.get("check") or "true"
        if not isinstance(own_check, str):
            raise MarkError(f"`check` is a shell command, not {own_check!r}")
        arguments["check"] = f"{_outcome.CHECK}\n{own_check}"
    run_options = ["--strict"] if suite == "gds" else []
    search_options = []
    for name, value in arguments.items():
        options = _options(name, value)
        if not _is_for_search_only(suite, name, explores):
            run_options += options
        elif not has_explore_argument:
            raise MarkError(f"`{name}` is an option of a search; add explore=True")
        if name not in RUN_ONLY:
            search_options += options
    return Simulation(suite, run_options, search_options if explores else None)
